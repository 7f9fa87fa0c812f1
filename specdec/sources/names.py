"""Tell from a file's or a repository's name which model it holds."""

import re
from collections.abc import Iterable, Sequence

from specdec.sources.gguf_names import drafter_prefix, without_prefix
from specdec.sources.published import PUBLISHED_TARGETS

# Words that say how a model is stored, not which one it is.
_PACKAGING = re.compile(
    r"(?<![a-z0-9])(?:\d{5}-of-\d{5}|gguf|exl3|hf|ud|i1|imatrix|mtp|meta|[\d.]+bpw|b?f(?:p)?(?:8|16|32)|(?:mx|nv)fp4(?:_moe)?"
    r"|awq|gptq|int[48]|[it]?q\d(?:_[a-z0-9]{1,3}){0,3})(?![a-z0-9])"
)
_OWNER_IN_NAME = re.compile(r"^[a-z][a-z-]*_(?=[a-z])")  # as in Qwen_Qwen3-14B
_WORD = re.compile(r"[a-z]+|\d+(?:\.\d+)?")


def words(name: str) -> tuple[str, ...]:
    """`unsloth/Qwen3.5-4B-GGUF`, `Qwen3.5-4B-Q4_K_M.gguf` and `Qwen3.5 4B` give the same."""
    return tuple(_WORD.findall(_PACKAGING.sub(" ", name.rpartition("/")[2].lower())))


def search_texts(names: Iterable[str]) -> list[str]:
    """What a drafter's repository may call the model: its names without owner, packaging and `-Base`."""
    texts: dict[tuple[str, ...], str] = {}
    for name in names:
        bare = _OWNER_IN_NAME.sub("", _PACKAGING.sub(" ", name.rpartition("/")[2].lower()))
        text = " ".join(word for word in re.findall(r"\w+(?:\.\w+)*", bare) if word != "base")
        if text not in ("", "model"):
            texts.setdefault(words(text), text)
    return list(texts.values())


def is_same(name: str, other: str) -> bool:
    return bool(words(name)) and words(name) == words(other)


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many of their first words or tokens are the same."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((number for number, (own, theirs) in pairs if own != theirs), min(len(one), len(other)))


def mentions(name: str, model: str) -> bool:
    """Whether `name` holds the model's whole name, as a fine-tune's does."""
    return bool(words(model)) and f" {' '.join(words(model))} " in f" {' '.join(words(name))} "


def published_model(names: Iterable[str]) -> str | None:
    """The target of a published drafter that the first telling name mentions."""
    for name in names:
        if found := [target for target in PUBLISHED_TARGETS.values() if mentions(name, target)]:
            return max(found, key=len)
    return None


def published_drafter(names: Iterable[str]) -> str | None:
    names = list(names)
    exact = (drafter for name in names for drafter in PUBLISHED_TARGETS if is_same(name, drafter))
    return next(exact, None) or next(filter(None, map(_drafter_named_after_target, names)), None)


def _drafter_named_after_target(name: str) -> str | None:
    """`dflash-Qwen3.6-27B-Q8_0.gguf` is called after its method and its target."""
    if method := drafter_prefix(name):
        for drafter, target in PUBLISHED_TARGETS.items():
            if method in drafter.lower() and is_same(without_prefix(name), target):
                return drafter
    return None
