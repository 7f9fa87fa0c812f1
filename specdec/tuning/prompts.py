"""Read prompts in the forms that people keep them in."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from specdec import storage
from specdec.errors import InputError
from specdec.textfiles import encodable, parse_json, read_text
from specdec.tuning.protocol import Message

_BUILT_IN = Path(__file__).with_name("builtin_prompts.json")
_FORMS = 'Write a string, {"prompt": ...}, OpenAI\'s "messages", ShareGPT\'s "conversations" or Spec-Bench\'s "turns".'
_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ROLES |= dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant")


@dataclass(frozen=True)
class Prompt:
    messages: tuple[Message, ...]
    category: str = ""
    answers: tuple[str, ...] = field(default=(), compare=False)  # all that the assistant says in its entry


def each_prompt(given: Path | list[object] | None) -> Iterator[Prompt]:
    yield from load_prompts(given)


def load_prompts(given: Path | list[object] | None) -> list[Prompt]:
    """From a JSON list, JSON Lines, or plain text with one prompt a line; or from such a list itself."""
    path = "the list" if isinstance(given, list) else storage.user_path(given or _BUILT_IN)
    entries = _entries(path) if isinstance(path, Path) else _numbered(given)
    prompts = [_prompt(entry, f"{place} of {path}") for place, entry in entries if str(entry).strip()]
    if not prompts:
        raise InputError(f"{path} holds no prompts", fix="Add some, or leave out --prompts to use the built-in ones.")
    return prompts


def _entries(path: Path) -> list[tuple[str, object]]:
    text, suffix = read_text(path), path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        raise InputError(f"{path} is a table", fix="Save its prompts as text, one a line, or as a JSON list.")
    lines = [(f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    is_named_json = suffix in (".json", ".jsonl", ".ndjson")
    if not lines or not (is_named_json or "".join(text.split())[:2] in ('["', "[{", '{"')):
        return list(lines)
    if len(lines) > 1 and (suffix in (".jsonl", ".ndjson") or _is_json(lines[0][1])) and not _is_json(text):
        return [(place, parse_json(line, f"{place} of {path}")) for place, line in lines]
    whole = parse_json(text, path)
    if isinstance(whole, dict) and isinstance(whole.get("prompts"), list):
        whole = whole["prompts"]
    return _numbered(whole)


def _numbered(whole: object) -> list[tuple[str, object]]:
    if not isinstance(whole, list) or any(isinstance(item, dict) and "role" in item for item in whole):
        return [("entry 1", whole)]
    return [(f"entry {number}", entry) for number, entry in enumerate(whole, 1)]


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def _prompt(entry: object, place: str) -> Prompt:
    fields = {str(k).lower(): v for k, v in entry.items()} if isinstance(entry, dict) else {"prompt": entry}
    if isinstance(body := fields.get("body"), dict):  # a line of an OpenAI batch
        fields |= body
    keys = ("messages", "conversations", "turns", "prompt", "text", "question", "instruction")
    key = next((key for key in keys if fields.get(key)), "")
    found = fields.get(key)
    if key == "turns" and isinstance(found, list):  # later turns follow answers that we don't have
        found = found[0]
    if key == "instruction" and isinstance(found, str) and isinstance(fields.get("input"), str):
        found = f"{found}\n\n{fields['input']}"
    messages = (
        [_message(item, place) for item in found]
        if isinstance(found, list)
        else [_message({"role": "user", "content": found}, place)]
    )
    beside = [fields.get(key) for key in ("response", "output", "answer", "completion")]
    said = [message["content"] for message in messages if message["role"] == "assistant"]
    answers = tuple(encodable(answer) for answer in (*said, *beside) if answer and isinstance(answer, str))
    while messages and messages[-1]["role"] != "user":  # the model writes the last answer itself
        messages.pop()
    if not messages or not messages[-1]["content"]:
        raise InputError(f"{place} has no message from the user", fix=_FORMS)
    return Prompt(tuple(messages), str(fields.get("category") or "").strip(), answers)


def _message(item: object, place: str) -> Message:
    fields = item if isinstance(item, dict) else {}
    role, content = fields.get("role", fields.get("from")), fields.get("content", fields.get("value"))
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "\n".join(str(part.get("text", "")) for part in content)
    if not isinstance(content, str) or str(role).lower() not in _ROLES:
        raise InputError(f"{place} is not a prompt of plain text from a user, a system or an assistant", fix=_FORMS)
    return {"role": _ROLES[str(role).lower()], "content": encodable(content.strip())}
