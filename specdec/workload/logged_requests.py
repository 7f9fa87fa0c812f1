"""Put what servers and chat programs keep into one form: a request to OpenAI's chat API.

A new kind is one function and one row of `_KINDS`.
"""

import base64
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from specdec.workload.requests import TEMPLATED

Fields = dict[str, Any]

ANSWER_TOKENS, AT_ONCE = "answer_tokens", "at_once"  # fields that tell the load
NOT_TEXT = "content that is not text, such as an image"
_CHAT_PATH = re.compile(r".*/(chat/completions|responses|messages)")
_COMPLETION_PATH = re.compile(r".*(?<!/chat)/completions?")
_TOKEN_COUNT = re.compile(r'"(?:completion_tokens|output_tokens|predicted_n|eval_count)":\s*(\d{1,9})')
_BYTES_A_TOKEN = 4
_FOLDED_AWAY = re.compile(r'<details\s+type="\w+".*?</details>', re.DOTALL)


class OddEntryError(Exception):
    """Why an entry gives no prompt."""


def as_chat_request(fields: Fields) -> Fields:
    """One kind may hold another, as a capture holds a request."""
    for name, is_kind, translate in _KINDS:
        try:
            if is_kind(fields):
                translate(fields)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise OddEntryError(f"{name} that is damaged or of an unknown form") from None
    return fields


def _from_capture(fields: Fields) -> None:
    """llama-swap's. Its headers may hold secrets, and are dropped unread."""
    capture = fields.copy()
    is_completion = bool(_COMPLETION_PATH.fullmatch(capture["req_path"]))
    if not (is_completion or _CHAT_PATH.fullmatch(capture["req_path"])):
        raise OddEntryError("a request for something other than an answer")
    fields.clear()
    fields |= json.loads(base64.b64decode(capture["req_body"]))
    answer = base64.b64decode(capture.get("resp_body") or "").decode(errors="replace")
    fields |= {TEMPLATED: is_completion or None, ANSWER_TOKENS: _counted_tokens(answer), AT_ONCE: capture.get(AT_ONCE)}


def _counted_tokens(answer: str) -> int | None:
    """A stream may count them more than once."""
    return max(map(int, _TOKEN_COUNT.findall(answer)), default=None)


def _is_open_webuis(fields: Fields) -> bool:
    chat = fields.get("chat", fields)
    return isinstance(chat, dict) and isinstance(chat.get("history"), dict) and "messages" in chat["history"]


def _from_open_webui(fields: Fields) -> None:
    """Edited and regenerated messages make a tree. The branch that is shown leads back from the current one."""
    chat = fields.get("chat", fields).copy()
    tree, key = dict(chat["history"]["messages"]), chat["history"].get("currentId")
    branch: list[Fields] = []
    while message := tree.pop(key, None):
        branch.insert(0, message)
        key = message.get("parentId")
    if any(message.get("files") for message in branch if message["role"] == "user"):
        raise OddEntryError("a chat with attached files")
    fields.clear()
    fields |= {"system": chat.get("system")} | (chat.get("params") or {})
    fields["messages"] = [{"role": message["role"], "content": _as_sent_again(message)} for message in branch]
    if branch and branch[-1]["role"] == "assistant":
        by_size = len(str(branch[-1].get("content") or fields["messages"][-1]["content"]).encode()) // _BYTES_A_TOKEN
        fields[ANSWER_TOKENS] = _counted_tokens(json.dumps(branch[-1].get("usage"))) or by_size


def _as_sent_again(message: Fields) -> str:
    """Without the reasoning and the tools' output, which Open WebUI folds into an answer."""
    if message["role"] != "assistant":
        return str(message["content"])
    said = (_text_of(item["content"]) for item in message.get("output") or () if item.get("type") == "message")
    return "\n".join(said) or _FOLDED_AWAY.sub("", message.get("content") or "").strip()


def _is_for_responses(fields: Fields) -> bool:
    """A data set's `input` goes with a question, or has none of a request's fields beside it."""
    if "input" not in fields or fields.keys() & {"messages", "prompt", "question", "instruction", "problem", "query"}:
        return False
    is_typed = any("type" in item or isinstance(item.get("content"), list) for item in _objects(fields["input"]))
    return is_typed or bool(fields.keys() & {"model", "instructions", "max_output_tokens", "previous_response_id"})


def _from_responses(fields: Fields) -> None:
    if fields.get("previous_response_id"):
        raise OddEntryError("a conversation whose earlier turns only the server has")
    given = fields.pop("input")
    messages: list[Fields] = []
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
        match item.get("type", "message"):
            case "message":
                messages.append({"role": item["role"], "content": _text_of(item["content"])})
            case "function_call":
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                messages[-1].setdefault("tool_calls", []).append(
                    _call(item["call_id"], item["name"], item["arguments"])
                )
            case "function_call_output":
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": _text_of(item["output"])})
            case "reasoning":
                fields["earlier reasoning"] = True  # so that it is named as not sent
            case _:
                raise OddEntryError("a call of a tool that is no function")
    if instructions := fields.pop("instructions", None):
        messages.insert(0, {"role": "system", "content": instructions})
    functions = [tool for tool in fields.get("tools") or () if tool["type"] == "function"]
    fields |= {"messages": messages, "tools": [_tool(tool, "parameters") for tool in functions]}
    fields["max_tokens"] = fields.pop("max_output_tokens", None)
    if isinstance(fields.get("reasoning"), dict):
        fields["reasoning_effort"] = fields.pop("reasoning").get("effort")
    if isinstance(fields.get("tool_choice"), dict):
        fields["tool_choice"] = "required"


def _is_anthropics(fields: Fields) -> bool:
    blocks = (block for message in _objects(fields.get("messages")) for block in _objects(message.get("content")))
    return "messages" in fields and (
        isinstance(fields.get("system"), list)
        or "stop_sequences" in fields
        or any("input_schema" in tool for tool in _objects(fields.get("tools")))
        or any(block.get("type") in ("tool_use", "tool_result", "thinking", "redacted_thinking") for block in blocks)
    )


def _from_anthropic(fields: Fields) -> None:
    fields["messages"] = [part for message in fields["messages"] for part in _anthropic_messages(message)]
    fields["system"] = _text_of(fields.get("system") or "")
    fields["tools"] = [_tool(tool, "input_schema") for tool in fields.get("tools") or () if "input_schema" in tool]
    fields["stop"] = fields.pop("stop_sequences", None)
    if choice := fields.get("tool_choice"):
        fields["tool_choice"] = choice["type"] if choice["type"] in ("auto", "none") else "required"


def _anthropic_messages(message: Fields) -> Iterator[Fields]:
    """Tools' results come as blocks of a message from the user. Each becomes a message of its own."""
    content = message["content"]
    texts, thoughts, calls = [], [], []
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        match block["type"]:
            case "tool_result":
                result = _text_of(block.get("content") or "")
                yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
            case "tool_use":
                calls.append(_call(block["id"], block["name"], block["input"]))
            case "thinking" | "redacted_thinking":
                thoughts.append(block.get("thinking", ""))
            case _:
                texts.append(block)
    if texts or calls or thoughts:
        more = {"tool_calls": calls or None, "reasoning_content": "".join(thoughts) or None}
        yield {"role": message["role"], "content": _text_of(texts), **more}


def _from_ollama(fields: Fields) -> None:
    """A request to /api/chat or /api/generate. OpenAI's own form passes unchanged."""
    messages = _objects(fields.get("messages"))
    if any(part.get("images") for part in (fields, *messages)):
        raise OddEntryError(NOT_TEXT)
    if fields.get("suffix"):
        raise OddEntryError("a request to fill in the middle of a text")
    if isinstance(fields.get("options"), dict):
        fields |= fields.pop("options")
    if fields.get("raw") is True:
        fields[TEMPLATED] = fields.pop("raw")
    if isinstance(fields.get("think"), bool):
        fields["chat_template_kwargs"] = {"enable_thinking": fields.pop("think")}
    elif fields.get("think") in ("low", "medium", "high", "max"):
        fields["reasoning_effort"] = fields.pop("think")
    if fields.get("format") == "json" or isinstance(fields.get("format"), dict):
        schema = fields.pop("format")
        fields["response_format"] = {"type": "json_object"} | ({} if schema == "json" else {"schema": schema})
    for message in messages:
        for own, usual in (("thinking", "reasoning_content"), ("tool_name", "name")):
            if own in message:
                message[usual] = message.pop(own)
        if calls := message.get("tool_calls"):
            functions = ((call.get("id"), call["function"]) for call in calls)
            message["tool_calls"] = [_call(id_, called["name"], called["arguments"]) for id_, called in functions]


def _objects(value: object) -> list[Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text_of(content: str | list[Fields]) -> str:
    if isinstance(content, str):
        return content
    with suppress(KeyError):
        return "\n".join(part["text"] for part in content)
    raise OddEntryError(NOT_TEXT)


def _call(call_id: str | None, name: str, arguments: object) -> Fields:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ({"id": call_id} if call_id else {}) | {"type": "function", "function": {"name": name, "arguments": text}}


def _tool(tool: Fields, schema_key: str) -> Fields:
    function = {"name": tool["name"], "description": tool.get("description") or ""}
    return {"type": "function", "function": function | {"parameters": tool.get(schema_key) or {}}}


# What to call it, how to know it, and how to translate it.
_KINDS: tuple[tuple[str, Callable[[Fields], bool], Callable[[Fields], None]], ...] = (
    ("a capture", lambda fields: "req_path" in fields, _from_capture),
    ("a chat of Open WebUI", _is_open_webuis, _from_open_webui),
    ("a Responses request", _is_for_responses, _from_responses),
    ("an Anthropic request", _is_anthropics, _from_anthropic),
    ("a request", lambda fields: "model" in fields, _from_ollama),
)
