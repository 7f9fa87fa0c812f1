"""Read a tensor's values, a few rows at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from gguf import GGMLQuantizationType, quants
from numpy.typing import NDArray

from specdec.formats.description import Tensor
from specdec.formats.integrity import damaged
from specdec.sources.source import Source

_CHUNK_BYTES = 2**19  # the work on it stays in the processor's cache
_REMOTE_CHUNK_BYTES = 32 * 2**20


def read_chunks(source: Source, tensor: Tensor, unit: int) -> Iterator[bytes]:
    """The tensor's bytes, in pieces that are multiples of `unit`."""
    # Few large requests, but small pieces to work on.
    step = max(1, _CHUNK_BYTES // unit) * unit
    fetched = step if source.is_here(tensor.file) else max(1, _REMOTE_CHUNK_BYTES // step) * step
    for start in range(0, tensor.size, fetched):
        size = min(fetched, tensor.size - start)
        data = source.read(tensor.file, tensor.offset + start, size)
        if len(data) != size:
            raise damaged(tensor.file, "It became shorter while it was read.")
        yield from (data[at : at + step] for at in range(0, size, step))


def float_rows(source: Source, tensor: Tensor, rows: Sequence[int] | None = None) -> NDArray[np.float32]:
    """These rows of a tensor of any type, or all of it."""
    count, *rest = tensor.shape
    stored = np.memmap(source.path(tensor.file), np.uint8, "r", tensor.offset, (count, tensor.size // count))
    return as_float32((stored if rows is None else stored[list(rows)]).tobytes(), tensor.dtype).reshape(-1, *rest)


def as_float32(data: bytes, dtype: str) -> NDArray[np.float32]:
    if dtype == "BF16":  # the upper half of a float32
        bits: NDArray[np.uint32] = np.left_shift(np.frombuffer(data, "<u2"), 16, dtype=np.uint32)
        return bits.view(np.float32)
    if dtype in ("F16", "F32"):
        return np.frombuffer(data, "<f2" if dtype == "F16" else "<f4").astype(np.float32)
    return quants.dequantize(np.frombuffer(data, np.uint8), GGMLQuantizationType[dtype])
