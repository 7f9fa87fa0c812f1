"""Turn stored floats into another type's bytes, the same bytes as llama.cpp's converter writes."""

import numpy as np
from gguf import GGMLQuantizationType, quants
from numpy.typing import NDArray

_Q8_BLOCK = np.dtype([("scale", "<f2"), ("values", "i1", 32)])
_SIGN = np.uint32(0x8000_0000)
# The float just below one half: adding it and cutting off rounds halves away from zero, and nothing else wrongly.
_ALMOST_HALF = np.uint32(0x3EFF_FFFF)


def encode(values: NDArray[np.float32], kind: GGMLQuantizationType) -> bytes:
    """Raises FloatingPointError if a value does not fit. `values` is overwritten."""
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
