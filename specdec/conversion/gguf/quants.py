"""The GGUF types that a drafter can be written in."""

from collections import Counter

from specdec.errors import InputError
from specdec.formats.description import Drafter

DEFAULT_QUANT = "q8_0"
# Written by specdec itself: each with its general.file_type.
DIRECT_QUANTS = {"f32": 0, "f16": 1, "q8_0": 7, "bf16": 32}
# Written by llama.cpp's quantiser. Smaller types need an importance matrix, which can't be computed for a drafter.
QUANTISER_QUANTS = (
    *("q6_k", "q5_k_m", "q5_k_s", "q4_k_m", "q4_k_s", "q3_k_l", "q3_k_m", "q3_k_s", "q2_k"),
    *("q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl", "iq4_xs"),
)
_ALIASES = {"fp16": "f16", "fp32": "f32", "q8": "q8_0", "q5_k": "q5_k_m", "q4_k": "q4_k_m", "q3_k": "q3_k_m"}


def type_of(drafter: Drafter) -> str:
    """The type that most of its layers' matrices have."""
    layers = (tensor for name, tensor in drafter.tensors.items() if name.startswith("blk.") and len(tensor.shape) > 1)
    types = Counter(tensor.dtype.lower() for tensor in layers)
    return max(sorted(types), key=types.__getitem__, default="gguf")


def parse_quant(text: str) -> str:
    name = text.strip().lower().replace("-", "_")
    name = _ALIASES.get(name, name)
    if name not in (*DIRECT_QUANTS, *QUANTISER_QUANTS):
        raise InputError(
            f"{text!r} is not a GGUF type that specdec writes",
            fix=f"Choose one of: {', '.join((*DIRECT_QUANTS, *QUANTISER_QUANTS))}.",
        )
    return name
