"""Make a prompt of one entry: a string, a row of a data set, or a logged request."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import UnionType
from typing import Any

from specdec.textfiles import encodable
from specdec.workload.logged_requests import ANSWER_TOKENS, AT_ONCE, NOT_TEXT, OddEntryError, as_chat_request
from specdec.workload.prompt_files import MOST_NESTING
from specdec.workload.requests import TEMPLATED, Message, Sampling

# A logged request's fields that go to the engine as they are.
EXTRAS: dict[str, type | UnionType] = {
    "tools": list,
    "tool_choice": str | dict,
    "parallel_tool_calls": bool,
    "response_format": dict,
    "stop": str | list,
    "reasoning_effort": str,
    "chat_template_kwargs": dict,
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "repeat_penalty", "repetition_penalty"), int | float),
}
# The first that an entry has is its prompt. `text` comes late, since it often holds the answer too.
_PROMPT_KEYS = (
    *("messages", "conversations", "conversation", "turns", "prompt", "question", "instruction", "problem", "query"),
    *("text", "input", "inputs", "content"),
)
_ANSWER_KEYS = ("response", "output", "answer", "completion", "solution")
_MESSAGE_KEYS = ("name", "tool_calls", "tool_call_id", "reasoning_content")
_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user", "tool": "tool"}
_ROLES |= dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant")
_LIMIT_KEYS = ("max_tokens", "max_completion_tokens", "n_predict", "num_predict")
_TELLING_LIMIT = 192  # tokens; a higher limit says little of how long the answer was


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    category: str = ""
    answers: tuple[str, ...] = field(default=(), compare=False)  # all that the assistant says in its entry
    settings: Mapping[str, Any] = field(default_factory=dict)  # its own sampling and EXTRAS
    place: str = field(default="", compare=False)  # such as "line 3"
    unused: tuple[str, ...] = field(default=(), compare=False)  # its entry's fields that are not sent
    answer_tokens: int | None = field(default=None, compare=False)  # of the answer that it really got
    at_once: int | None = field(default=None, compare=False)  # the requests that ran with it, itself included


def make_prompt(entry: object, place: str) -> Prompt:
    """Each step takes what it uses out of `fields`, so that the rest can be named."""
    fields = _fields(entry)
    messages = _messages(fields)
    said = [message.get("content") for message in messages if message["role"] == "assistant"]
    answers = tuple(text for text in (*said, *map(fields.get, _ANSWER_KEYS)) if text and isinstance(text, str))
    while messages and messages[-1]["role"] not in ("user", "tool"):  # the model writes the last answer itself
        messages.pop()
    questions = [message["content"] for message in messages if message["role"] == "user"]
    if not questions or not questions[-1].strip():
        raise OddEntryError("no message from the user")
    category, settings = str(fields.pop("category", "")).strip(), _settings(fields)
    limits = [limit for limit in map(_count, map(fields.get, _LIMIT_KEYS)) if limit and limit <= _TELLING_LIMIT]
    answer_tokens = _count(fields.pop(ANSWER_TOKENS, None)) or min(limits, default=None)
    at_once = _count(fields.pop(AT_ONCE, None))
    return Prompt(tuple(messages), category, answers, settings, place, tuple(fields), answer_tokens, at_once)


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None


def _sendable(value: object, depth: int = 0) -> Any:
    """JSON can spell what a request can't hold: half a character, or NaN, which data frames write for a gap."""
    if isinstance(value, str):
        return encodable(value)
    if depth > MOST_NESTING:
        raise OddEntryError(f"nested more than {MOST_NESTING} deep")
    if isinstance(value, dict):
        return {encodable(str(key)): _sendable(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_sendable(inner, depth + 1) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _fields(entry: Any) -> dict[str, Any]:
    entry = _sendable(entry if isinstance(entry, dict) else {"prompt": entry})
    fields = {key.lower(): value for key, value in entry.items()}
    for wrapper in ("body", "request"):  # a line of an OpenAI batch, or of a proxy's log
        if isinstance(fields.get(wrapper), dict):
            fields |= fields.pop(wrapper)
    fields = _sendable(as_chat_request(fields))  # a capture's body was hidden from the first pass
    return {key: value for key, value in fields.items() if value not in (None, "", [])}


def _messages(fields: dict[str, Any]) -> list[Message]:
    key = next((key for key in _PROMPT_KEYS if key in fields), None)
    if key is None:
        raise OddEntryError("no field holds a prompt")
    found = fields.pop(key)
    if fields.pop(TEMPLATED, None):
        if not isinstance(found, str):
            raise OddEntryError("token ids or several prompts, in place of one text")
        return [{"role": "user", "content": found, TEMPLATED: True}]
    if key == "content" and "role" in fields:
        found = [{"role": fields.pop("role"), "content": found}]
    if key == "turns" and isinstance(found, list):  # later turns follow answers that we don't have
        fields |= {"turns after the first": True} if found[1:] else {}
        found = found[0].get("content") if isinstance(found[0], dict) else found[0]
    if isinstance(found, str):
        found = [{"role": "user", "content": _question(found, fields)}]
    if not isinstance(found, list):
        raise OddEntryError("neither text nor a list of messages")
    messages = [_message(item, fields) for item in found]
    for key in ("system", "system_prompt"):
        if isinstance(fields.get(key), str) and messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": fields.pop(key)})
    return messages


def _question(text: str, fields: dict[str, Any]) -> str:
    """With the passage that it is about, and the answers to choose from."""
    parts = [text, *(fields.pop(key) for key in ("input", "context") if isinstance(fields.get(key), str))]
    for key in ("choices", "options"):
        if isinstance(fields.get(key), list) and all(isinstance(choice, str) for choice in fields[key]):
            parts.append("\n".join(f"{number}. {choice}" for number, choice in enumerate(fields.pop(key), 1)))
    return "\n\n".join(parts).strip()


def _message(item: object, unused: dict[str, Any]) -> Message:
    if not isinstance(item, dict):
        raise OddEntryError("neither text nor a list of messages")
    role = str(item.pop("role", item.pop("from", None))).lower()
    if role not in _ROLES:
        raise OddEntryError("a role other than system, user, assistant or tool")
    content = item.pop("content", item.pop("value", None))
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "\n".join(str(part.get("text", "")) for part in content)
    if not isinstance(content, str) and (content is not None or _ROLES[role] != "assistant"):
        raise OddEntryError(NOT_TEXT)
    kept = {key: item.pop(key) for key in _MESSAGE_KEYS if item.get(key) is not None}
    if not _are_functions(kept.get("tool_calls", []), "arguments"):
        raise OddEntryError("a tool call that is not in OpenAI's form")
    unused |= {f"a message's {key}": value for key, value in item.items() if value is not None}
    return {"role": _ROLES[role], "content": content, **kept}


def _settings(fields: dict[str, Any]) -> dict[str, Any]:
    """A value that no engine would take stays among the unused fields."""
    if isinstance(fields.get("tools"), str):  # as data sets keep them
        with suppress(ValueError, RecursionError):
            fields["tools"] = _sendable(json.loads(fields["tools"]))
    if not _are_functions(fields.get("tools", [])):
        raise OddEntryError("tools that are not in OpenAI's form")
    settings = {name: fields.pop(name) for name in [*fields] if isinstance(fields[name], EXTRAS.get(name, ()))}
    for name in filter(fields.__contains__, Sampling.model_fields):
        with suppress(ValueError):
            settings[name] = getattr(Sampling(**{name: fields[name]}), name)
            del fields[name]
    return settings


def _are_functions(items: object, *needed: str) -> bool:
    return isinstance(items, list) and all(
        isinstance(item, dict)
        and item.get("type") == "function"
        and isinstance(item.get("function"), dict)
        and item["function"].keys() >= {"name", *needed}
        for item in items
    )
