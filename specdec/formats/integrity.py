"""Limits on what a header may claim, and the signs of a file that is not whole."""

from collections.abc import Iterable, Mapping

from specdec.errors import InputError
from specdec.formats.description import Tensor
from specdec.sources.source import Source

# Real headers reach about 16 MB, with 800,000 tokens and merges; real GGUFs have a few thousand tensors.
MAX_HEADER_BYTES = 100 * 10**6
MAX_CONFIG_BYTES = 10 * 10**6
MAX_TENSORS = 100_000
MAX_DRAFTER_LAYERS = 512  # llama.cpp's own limit
MAX_VOCABULARY = 2_000_000
MAX_NESTING = 64

_SAMPLE_BYTES, _BLOCK_BYTES = 4096, 2**20
# The share of a sound tensor's end that may be zeros. A matrix is padded to a kernel's size, a vocabulary by little.
_PADDING, _VOCABULARY_PADDING = 5 / 8, 1 / 16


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


def blank_tensors(source: Source, tensors: Mapping[str, Tensor], vocab_size: int | None = None) -> list[str]:
    """Those that end in zeros, as an unfinished download leaves them. Of a remote file, only the last is sampled."""
    # A bias or a sink may be zero.
    weights = {n: t for n, t in tensors.items() if n.endswith((".weight", ".trellis")) and "sink" not in n}
    blank: list[str] = []
    for file in sorted({tensor.file for tensor in weights.values()}):
        inside = sorted((tensor.offset, name) for name, tensor in weights.items() if tensor.file == file)
        for _, name in inside if source.is_here(file) else inside[-1:]:
            is_table = name in ("token_embd.weight", "output.weight") and weights[name].shape[:1] == (vocab_size,)
            if _ends_in_zeros(source, weights[name], _VOCABULARY_PADDING if is_table else _PADDING):
                blank.append(name)
    return blank


def _ends_in_zeros(source: Source, tensor: Tensor, share: float) -> bool:
    """One small read clears a sound tensor. Zeros are followed to its end, or in a remote file for one block."""
    end = tensor.offset + tensor.size
    at, size = end - int(tensor.size * share), _SAMPLE_BYTES
    if not source.is_here(tensor.file):
        end = min(end, at + _BLOCK_BYTES)
    while at < end:
        data = source.read(tensor.file, at, min(size, end - at))
        if data.count(0) < len(data):
            return False
        at, size = at + size, _BLOCK_BYTES
    return tensor.size >= 64
