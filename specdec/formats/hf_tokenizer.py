"""Read a Hugging Face tokenizer's files as data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from specdec.formats.description import CONTROL, NORMAL, UNUSED, USER_DEFINED, Vocabulary
from specdec.formats.integrity import MAX_CONFIG_BYTES, damaged, require_shallow
from specdec.sources.source import Source
from specdec.textfiles import read_json_object

TEMPLATES = "additional_chat_templates/"
VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "tiktoken.model", "tekken.json")
TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "chat_template.jinja",
    "chat_template.json",
)
# Tokens that llama.cpp treats as control tokens even where the tokenizer does not flag them.
_CONTROL_NAMES = ("<pad>", "<mask>", "<2mass>", "[@BOS@]")
_CONTROL_BRACKETS = (("<|", "|>"), ("<｜", "｜>"), ("<unused", ">"))


@dataclass(frozen=True)
class HfTokenizer:
    definition: dict[str, Any]  # tokenizer.json
    settings: dict[str, Any]  # tokenizer_config.json
    named_specials: frozenset[str]
    vocabulary: Vocabulary


def read_tokenizer(source: Source, vocab_size: int) -> HfTokenizer | None:
    if "tokenizer.json" not in source.files:
        return None
    definition = read_json_object(source.path("tokenizer.json"))
    # The model is nearly all of the file, and nothing recurses into it.
    require_shallow(definition | {"model": None}, f"the tokenizer.json of {source.label}")
    settings = optional_json(source, "tokenizer_config.json")
    try:
        legacy = {} if "added_tokens_decoder" in settings else optional_json(source, "special_tokens_map.json")
        named = frozenset(_named_specials(settings | legacy))
        return HfTokenizer(definition, settings, named, _vocabulary(definition, settings, named, vocab_size))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(f"the tokenizer of {source.label}", f"Its files are malformed ({error!r}).") from error


def optional_json(source: Source, name: str) -> dict[str, Any]:
    content = read_json_object(source.path(name), MAX_CONFIG_BYTES) if name in source.files else {}
    require_shallow(content, f"the {name} of {source.label}")
    return content


def token_text(entry: object) -> str | None:
    """A token in tokenizer_config.json is a string, or an object that holds one."""
    text = entry.get("content") if isinstance(entry, dict) else entry
    return text if isinstance(text, str) else None


def _named_specials(settings: dict[str, Any]) -> Iterator[str]:
    for key, value in settings.items():
        if key.endswith("_special_tokens") and isinstance(value, list | dict):
            yield from filter(None, map(token_text, value.values() if isinstance(value, dict) else value))
        elif key.endswith("_token") and (text := token_text(value)):
            yield text


def _vocabulary(definition: dict[str, Any], settings: dict[str, Any], named: frozenset[str], size: int) -> Vocabulary:
    base = definition["model"]["vocab"]
    # A unigram model lists (token, score) pairs in the order of their ids.
    by_id = {i: token for token, i in base.items()} if isinstance(base, dict) else dict(enumerate(p[0] for p in base))
    added = {entry["id"]: entry for entry in definition.get("added_tokens") or ()}
    added |= {int(i): entry for i, entry in (settings.get("added_tokens_decoder") or {}).items()}
    tokens, types = [], []
    for i in range(size):
        if i in added:
            text = added[i]["content"]
            is_control = added[i].get("special") or text in named or _looks_like_control(text)
            text, kind = (text, CONTROL) if is_control else (text.replace("▁", " "), USER_DEFINED)
        elif i in by_id:
            text, kind = by_id[i], CONTROL if by_id[i] in named else NORMAL
        else:  # the embedding table is longer than the tokenizer
            text, kind = f"[PAD{i}]", UNUSED
        tokens.append(text)
        types.append(kind)
    return Vocabulary(tokens, types)


def _looks_like_control(text: str) -> bool:
    return text in _CONTROL_NAMES or any(text.startswith(a) and text.endswith(b) for a, b in _CONTROL_BRACKETS)
