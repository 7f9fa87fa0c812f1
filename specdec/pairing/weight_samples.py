"""Look at a drafter's weights, where headers can't tell."""

from contextlib import suppress

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from numpy.typing import NDArray

from specdec import progress
from specdec.checks.findings import WeightState
from specdec.formats import safetensors_header
from specdec.formats.description import Drafter, Sidecar, Tensor
from specdec.formats.reader import stored_tensors
from specdec.formats.weights import as_float32, read_chunks
from specdec.sources.source import Source

# Norms are trained, small, and kept as floats by every converter and quantiser.
_NORMS = ("output_norm.weight", "enc.output_norm.weight", "blk.0.attn_norm.weight")
_SIZES = ("hidden_size", "depth", "heads", "kv_heads", "head_size", "feed_forward_size")
_INTEGER_TYPES = ("I8", "I16", "I32", "I64", "U8", "BOOL")


def is_made_from(drafter: Drafter, original: Drafter) -> bool:
    """False if the sizes or a few kilobytes of the weights differ."""
    if any(getattr(drafter, name) != getattr(original, name) for name in _SIZES):
        return False
    for name in () if drafter.damage or original.damage else _NORMS:
        found = _in_both(name, original.hidden_size, drafter, original)
        if found and not _are_close(*found):
            return False
    return True


def has_rope_order(drafter: Drafter, original: Drafter) -> bool | None:
    """Whether the rows that an interleaved rope turns were reordered for llama.cpp's. None if no norm shows it."""
    if not original.rope.interleaved:
        return True
    if drafter.damage or original.damage:
        return None
    found = _in_both("blk.0.attn_q_norm.weight", original.head_size, drafter, original)
    if not found or _are_close(found[1], reordered := np.concatenate([found[1][::2], found[1][1::2]])):
        return None
    return _are_close(found[0], reordered)


def _in_both(name: str, size: int, *models: Drafter) -> list[NDArray[np.float32]]:
    """A vector's values in each model, or nothing."""
    found = [
        as_float32(b"".join(read_chunks(model.source, tensor, 4)), tensor.dtype)
        for model in models
        if (tensor := model.tensors.get(name))
        and tensor.dtype in safetensors_header.FLOAT_SIZES
        and tensor.shape == (size,)
    ]
    return found if len(found) == len(models) else []


def _are_close(one: NDArray[np.float32], other: NDArray[np.float32]) -> bool:
    return np.allclose(one, other, rtol=2**-7, atol=1e-6, equal_nan=True)


def scan_weights(drafter: Drafter | Sidecar) -> dict[str, WeightState]:
    """Read every tensor."""
    source = drafter.source
    for name in drafter.weight_files:
        source.path(name)
    tensors = stored_tensors(drafter)
    results: dict[str, WeightState] = {}
    with progress.Task("Reading the weights", sum(t.size for t in tensors.values()), in_bytes=True) as task:
        for name, tensor in tensors.items():
            results[name] = _state(source, tensor)
            task.advance(tensor.size)
    return results


def _state(source: Source, tensor: Tensor) -> WeightState:
    if tensor.dtype in _INTEGER_TYPES:
        return "sound"
    with suppress(KeyError, NotImplementedError, ValueError), np.errstate(all="ignore"):
        chunks = read_chunks(source, tensor, GGML_QUANT_SIZES[GGMLQuantizationType[tensor.dtype]][1])
        return "sound" if all(np.isfinite(as_float32(chunk, tensor.dtype)).all() for chunk in chunks) else "not finite"
    return "undecodable"
