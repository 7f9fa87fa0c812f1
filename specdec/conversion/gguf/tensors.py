"""Stream tensors in their output type, a few rows at a time."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from numpy.typing import NDArray

from specdec.conversion.gguf.encoding import encode
from specdec.errors import InputError
from specdec.formats.description import Drafter, Tensor
from specdec.formats.integrity import damaged
from specdec.formats.tensor_layout import EMBEDDINGS
from specdec.formats.weights import as_float32, read_chunks
from specdec.sources.source import Source

_WORKERS = min(os.cpu_count() or 1, 8)
_ROTATED = (".attn_q.weight", ".attn_k.weight", ".attn_q_norm.weight", ".attn_k_norm.weight", "_q.bias", "_k.bias")


@dataclass(frozen=True)
class OutputTensor:
    name: str
    shape: tuple[int, ...]
    type: int  # ggml's number
    size: int
    chunks: Iterable[bytes]


def output_tensors(drafter: Drafter, matrix_type: GGMLQuantizationType) -> list[OutputTensor]:
    """A checkpoint's tensors as llama.cpp wants them. Nothing is read until a tensor's chunks are."""
    tensors = []
    for name, tensor in sorted(drafter.tensors.items()):
        if name == "d2t":
            tensors.append(OutputTensor(name, tensor.shape, GGMLQuantizationType.I64, tensor.size, _token_map(drafter)))
        else:
            head_size = drafter.head_size if drafter.rope.interleaved and name.endswith(_ROTATED) else None
            tensors.append(with_own_mask(drafter, converted(drafter.source, name, tensor, matrix_type, head_size)))
    if drafter.rope.scaling == "llama3":
        tensors.append(rope_factors(drafter))
    return tensors


def copied(source: Source, name: str, tensor: Tensor) -> OutputTensor:
    """A GGUF's tensor, bit for bit."""
    known = GGMLQuantizationType.__members__.get(tensor.dtype)
    kind = int(tensor.dtype.removeprefix("TYPE_")) if known is None else known
    return OutputTensor(name, tensor.shape, kind, tensor.size, read_chunks(source, tensor, 1))


def converted(
    source: Source, name: str, tensor: Tensor, matrix_type: GGMLQuantizationType, interleaved_head: int | None = None
) -> OutputTensor:
    kind = _stored_type(name, tensor, matrix_type)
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

    chunks = read_chunks(source, tensor, tensor.size // tensor.shape[0] * (interleaved_head or 1))
    if interleaved_head or kind.name != tensor.dtype:
        chunks = _in_parallel(encoded, chunks)
    return OutputTensor(name, tensor.shape, kind, math.prod(tensor.shape) // block_items * block_bytes, chunks)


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


def _stored_type(name: str, tensor: Tensor, matrix_type: GGMLQuantizationType) -> GGMLQuantizationType:
    if len(tensor.shape) == 1 or not name.endswith(".weight"):
        return GGMLQuantizationType.F32
    return GGMLQuantizationType.F16 if tensor.shape[-1] % GGML_QUANT_SIZES[matrix_type][0] else matrix_type


def _token_map(drafter: Drafter) -> Iterator[bytes]:
    """A checkpoint holds the distance from each drafted token's id to the target's; llama.cpp wants the id."""
    tensor = drafter.tensors["d2t"]
    if tensor.dtype != "I64" or tensor.size != 8 * drafter.draft_vocab_size:
        raise damaged(tensor.file, "Its d2t is not a list of 64-bit integers.")
    distances = np.frombuffer(b"".join(read_chunks(drafter.source, tensor, 8)), "<i8")
    ids = distances + np.arange(len(distances))
    if ids.min() < 0 or ids.max() >= drafter.vocab_size or len(np.unique(ids)) < len(ids):
        raise damaged(tensor.file, "Its d2t does not map each drafted token to a token of its own.")
    yield ids.astype("<i8").tobytes()


def _llama3_rope_factors(drafter: Drafter) -> NDArray[np.float32]:
    """What each frequency is divided by: 1 for fast ones, the full factor for slow ones, a blend between."""
    given, size = drafter.rope.parameters, drafter.head_size
    frequencies = drafter.rope.base ** (-np.arange(0, size, 2) / (drafter.rope.rotated_size or size))
    turns = given["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    kept = np.interp(turns, [given["low_freq_factor"], given["high_freq_factor"]], [0.0, 1.0])
    return np.asarray(1 / (kept + (1 - kept) / given["factor"]), dtype=np.float32)
