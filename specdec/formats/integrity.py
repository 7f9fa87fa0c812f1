"""Limits on what a header may claim, and the words for files that are not whole."""

from collections.abc import Iterable

from specdec.errors import InputError
from specdec.formats.description import Tensor

# Real headers reach about 16 MB, with 800,000 tokens and merges; real GGUFs have a few thousand tensors.
MAX_HEADER_BYTES = 100 * 10**6
MAX_CONFIG_BYTES = 10 * 10**6
MAX_TENSORS = 100_000
MAX_DRAFTER_LAYERS = 512  # llama.cpp's own limit
MAX_VOCABULARY = 2_000_000
MAX_NESTING = 64


def damaged(name: str, reason: str) -> InputError:
    return InputError(f"{name} is damaged", detail=reason, fix="Download or convert it again.")


def require_shallow(value: object, name: str) -> None:
    """Code that walks a model's JSON may then recurse."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        holders = [item for item in level if isinstance(item, dict | list)]
        if not holders:
            return
        level = [item for holder in holders for item in (holder.values() if isinstance(holder, dict) else holder)]
    raise damaged(name, f"It nests more than {MAX_NESTING} levels deep.")


def describe_cut(name: str, size: int, tensors: Iterable[Tensor]) -> tuple[str, ...]:
    needed = max((tensor.offset + tensor.size for tensor in tensors), default=0)
    return (f"{name} is cut off: it has {size:,} of {needed:,} bytes.",) if size < needed else ()
