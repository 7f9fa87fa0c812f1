"""Stream tensors in their output type, a few rows at a time."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants
from numpy.typing import NDArray

from specdec.errors import InputError
from specdec.formats.description import MOVED_FROM, Drafter, Tensor
from specdec.formats.integrity import damaged
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD
from specdec.formats.weights import as_float32, read_chunks
from specdec.sources.source import Source

_WORKERS = min(os.cpu_count() or 1, 8)
_ROTATED = (".attn_q.weight", ".attn_k.weight", ".attn_q_norm.weight", ".attn_k_norm.weight", "_q.bias", "_k.bias")
_BY_DRAFTED_TOKEN = (HEAD, "markov_w2.weight")
_Q8_BLOCK = np.dtype([("scale", "<f2"), ("values", "i1", 32)])
_SIGN = np.uint32(0x8000_0000)
# The float just below one half: adding it and cutting off rounds halves away from zero, and nothing else wrongly.
_ALMOST_HALF = np.uint32(0x3EFF_FFFF)
_WINDOW_BYTES, _REMOTE_WINDOW_BYTES = 2**19, 16 * 2**20

Rows = Sequence[int] | None  # None: all


@dataclass(frozen=True)
class OutputTensor:
    name: str
    shape: tuple[int, ...]
    type: int  # ggml's number
    size: int
    chunks: Iterable[bytes]


def output_tensors(drafter: Drafter, matrix_type: GGMLQuantizationType, ids: Rows = None) -> list[OutputTensor]:
    """A checkpoint's tensors as llama.cpp wants them. With `ids`, cut to those tokens and without a token map."""
    tensors, rows = [], own_rows(drafter, ids) if ids else {}
    for name, tensor in sorted(drafter.tensors.items()):
        if name != "d2t":
            head_size = drafter.head_size if drafter.rope.interleaved and name.endswith(_ROTATED) else None
            made = converted(
                drafter.source, name, tensor, _type_for(drafter, name, matrix_type), head_size, rows.get(name)
            )
            tensors.append(with_own_mask(drafter, made))
        elif not ids:
            tensors.append(token_map(token_ids(drafter)))
    if drafter.rope.scaling == "llama3":
        tensors.append(rope_factors(drafter))
    return tensors


def _type_for(drafter: Drafter, name: str, matrix_type: GGMLQuantizationType) -> GGMLQuantizationType:
    """A moved drafter's tables are most of its file, and 4 bits cost it about 1% of its tokens."""
    is_moved_table = MOVED_FROM in drafter.provenance and name in (EMBEDDINGS, HEAD)
    return GGMLQuantizationType.Q4_0 if is_moved_table and matrix_type == GGMLQuantizationType.Q8_0 else matrix_type


def token_ids(drafter: Drafter) -> Sequence[int]:
    """The token that each row of its head stands for."""
    tensor = drafter.tensors.get("d2t")
    if not tensor:
        return range(drafter.vocab_size)
    if tensor.dtype != "I64" or not tensor.size or tensor.size != 8 * drafter.draft_vocab_size:
        raise damaged(tensor.file, "Its d2t is not a list of 64-bit integers.")
    ids = np.frombuffer(b"".join(read_chunks(drafter.source, tensor, 8)), "<i8")
    if drafter.format != "gguf":  # a checkpoint holds the distance from the row's number to the id
        ids = ids + np.arange(len(ids))
    if ids.min() < 0 or ids.max() >= drafter.vocab_size or len(np.unique(ids)) < len(ids):
        raise damaged(tensor.file, "Its d2t does not map each drafted token to a token of its own.")
    return list(ids.tolist())


def token_map(ids: Sequence[int]) -> OutputTensor:
    data = np.array(ids, "<i8").tobytes()
    return OutputTensor("d2t", (len(ids),), GGMLQuantizationType.I64, len(data), [data])


def own_rows(drafter: Drafter, ids: Sequence[int]) -> dict[str, list[int]]:
    """Where these tokens are in the drafter's tensors that have a row for each token that it can draft."""
    row_of = {token: row for row, token in enumerate(token_ids(drafter))}
    return {name: [row_of[token] for token in ids] for name in _BY_DRAFTED_TOKEN}


def copied(source: Source, name: str, tensor: Tensor, rows: Rows = None) -> OutputTensor:
    """A GGUF's tensor, or some of its rows, bit for bit."""
    known = GGMLQuantizationType.__members__.get(tensor.dtype)
    kind = int(tensor.dtype.removeprefix("TYPE_")) if known is None else known
    if not rows:
        return OutputTensor(name, tensor.shape, kind, tensor.size, read_chunks(source, tensor, 1))
    if known is None:
        raise InputError(f"{name} is of a type whose rows specdec can't cut", fix="Name the original drafter.")
    size = tensor.size // tensor.shape[0] * len(rows)
    return OutputTensor(name, (len(rows), *tensor.shape[1:]), kind, size, _read_rows(source, tensor, rows))


def converted(
    source: Source,
    name: str,
    tensor: Tensor,
    matrix_type: GGMLQuantizationType,
    interleaved_head: int | None = None,
    rows: Rows = None,
) -> OutputTensor:
    kind = stored_type(name, tensor.shape, matrix_type)
    block_items, block_bytes = GGML_QUANT_SIZES[kind]
    row = tensor.shape[-1] if len(tensor.shape) > 1 else 1

    def encoded(data: bytes) -> bytes:
        values = as_float32(data, tensor.dtype)
        if interleaved_head:  # in each head, the even rows go first and the odd ones after them
            values = values.reshape(-1, interleaved_head // 2, 2, row).swapaxes(1, 2).reshape(-1)
        try:
            return encode(values, kind)
        except FloatingPointError as error:
            raise InputError(f"{name} has values too large for {kind.name}", fix="Use --quant bf16.") from error

    unit = tensor.size // tensor.shape[0] * (interleaved_head or 1)
    chunks = _read_rows(source, tensor, rows) if rows else read_chunks(source, tensor, unit)
    shape = (len(rows), *tensor.shape[1:]) if rows else tensor.shape
    if interleaved_head or kind.name != tensor.dtype:
        chunks = _in_parallel(encoded, chunks)
    return OutputTensor(name, shape, kind, math.prod(shape) // block_items * block_bytes, chunks)


def with_own_mask(drafter: Drafter, tensor: OutputTensor) -> OutputTensor:
    """The embeddings with the drafter's own vector in the mask token's row. Any other tensor is unchanged."""
    own = drafter.mask_embedding
    if not own or tensor.name != EMBEDDINGS:
        return tensor
    row = encode(as_float32(own.data, own.dtype), GGMLQuantizationType(tensor.type))

    def chunks() -> Iterator[bytes]:
        at = (drafter.mask_token_id or 0) * len(row)
        for chunk in tensor.chunks:  # each holds whole rows
            yield chunk[:at] + row + chunk[at + len(row) :] if 0 <= at < len(chunk) else chunk
            at -= len(chunk)

    return replace(tensor, chunks=chunks())


def rope_factors(drafter: Drafter) -> OutputTensor:
    factors = _llama3_rope_factors(drafter)
    kind = GGMLQuantizationType.F32
    return OutputTensor("rope_freqs.weight", factors.shape, kind, factors.nbytes, [factors.tobytes()])


def _in_parallel(work: Callable[[bytes], bytes], chunks: Iterator[bytes]) -> Iterator[bytes]:
    """In order, and never more than a few chunks ahead of the writer."""
    pending: deque[Future[bytes]] = deque()
    with ThreadPoolExecutor(_WORKERS) as pool:
        for chunk in chunks:
            pending.append(pool.submit(work, chunk))
            if len(pending) > 2 * _WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def stored_type(name: str, shape: tuple[int, ...], matrix_type: GGMLQuantizationType) -> GGMLQuantizationType:
    if len(shape) == 1 or not name.endswith(".weight"):
        return GGMLQuantizationType.F32
    return GGMLQuantizationType.F16 if shape[-1] % GGML_QUANT_SIZES[matrix_type][0] else matrix_type


def _read_rows(source: Source, tensor: Tensor, rows: Sequence[int]) -> Iterator[bytes]:
    """One read for the rows that lie near each other, and none for a stretch without any."""
    size = tensor.size // tensor.shape[0]
    window = _WINDOW_BYTES if source.is_here(tensor.file) else _REMOTE_WINDOW_BYTES
    step = max(1, _WINDOW_BYTES // size)
    for _, group in groupby(rows, lambda row: row * size // window):
        near = np.array(list(group))
        first, last = int(near.min()), int(near.max())
        span = replace(tensor, offset=tensor.offset + first * size, size=(last + 1 - first) * size)
        table = np.frombuffer(b"".join(read_chunks(source, span, size)), np.uint8).reshape(-1, size)
        yield from (table[near[at : at + step] - first].tobytes() for at in range(0, len(near), step))


def _llama3_rope_factors(drafter: Drafter) -> NDArray[np.float32]:
    """What each frequency is divided by: 1 for fast ones, the full factor for slow ones, a blend between."""
    given, size = drafter.rope.parameters, drafter.head_size
    frequencies = drafter.rope.base ** (-np.arange(0, size, 2) / (drafter.rope.rotated_size or size))
    turns = given["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    kept = np.interp(turns, [given["low_freq_factor"], given["high_freq_factor"]], [0.0, 1.0])
    return np.asarray(1 / (kept + (1 - kept) / given["factor"]), dtype=np.float32)


def encode(values: NDArray[np.float32], kind: GGMLQuantizationType) -> bytes:
    """The same bytes as llama.cpp's converter writes.

    Raises FloatingPointError if a value does not fit. `values` is overwritten.
    """
    with np.errstate(over="raise", invalid="ignore", divide="ignore"):
        return _q8_0(values) if kind == GGMLQuantizationType.Q8_0 else quants.quantize(values, kind).tobytes()


def _q8_0(values: NDArray[np.float32]) -> bytes:
    """Several times as fast as the gguf package's, by working in place."""
    peaks = np.abs(values).view(np.uint32)  # without a sign, floats sort as their bits do
    for _ in range(5):
        peaks = np.maximum(peaks[0::2], peaks[1::2])
    scales = peaks.view(np.float32) / np.float32(127)
    blocks = values.reshape(-1, 32)
    with np.errstate(over="ignore"):
        blocks *= np.where(scales == 0, np.float32(0), 1 / scales)[:, None]
    halves = blocks.view(np.uint32) & _SIGN
    halves |= _ALMOST_HALF
    blocks += halves.view(np.float32)
    result = np.empty(len(blocks), _Q8_BLOCK)
    result["scale"], result["values"] = scales, blocks.astype(np.int8)
    return result.tobytes()
