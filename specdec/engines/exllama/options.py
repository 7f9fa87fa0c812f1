"""The settings that a sweep can vary on ExLlamaV3."""

from collections.abc import Mapping, Sequence

from specdec.catalog import CACHE_TYPE, DRAFT_CACHE_TYPE, TAP_SHIFT, Option
from specdec.errors import InputError

# TabbyAPI's names, and llama.cpp's for the same widths.
_CACHE_BITS = {"fp16": 16, "q8": 8, "q6": 6, "q4": 4, "f16": 16, "q8_0": 8, "q4_0": 4}


def check_options(vary: Mapping[str, Sequence[Option]]) -> None:
    for key, values in vary.items():
        if key == TAP_SHIFT:
            raise InputError(
                f"{key} can't be varied by hand",
                fix="Sweep a drafter whose config.json has no tap_shift, and both values are measured.",
            )
        if key not in (CACHE_TYPE, DRAFT_CACHE_TYPE):
            raise InputError(f"ExLlamaV3 has no setting {key!r}", fix=f"Vary {CACHE_TYPE} or {DRAFT_CACHE_TYPE}.")
        for value in values:
            cache_bits({key: value}, key)


def cache_bits(options: Mapping[str, Option], key: str) -> int:
    name = str(options.get(key, "fp16"))
    if name.lower() not in _CACHE_BITS:
        raise InputError(f"ExLlamaV3 has no cache type {name!r}", fix="Use fp16, q8, q6 or q4.")
    return _CACHE_BITS[name.lower()]
