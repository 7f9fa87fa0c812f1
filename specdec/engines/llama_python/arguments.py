"""From llama-server's flags and a setting's options to the arguments of `Llama`."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from specdec.catalog import Option
from specdec.errors import InputError

_ALIASES = {
    "t threads": ("n_threads", "n_threads_batch"),
    "tb threads-batch": ("n_threads_batch",),
    "ngl gpu-layers": ("n_gpu_layers",),
    "c ctx-size": ("n_ctx",),
    "b batch-size": ("n_batch",),
    "ub ubatch-size": ("n_ubatch",),
    "fa": ("flash_attn",),
    "sm": ("split_mode",),
    "cache-type": ("type_k", "type_v"),
    "ctk cache-type-k": ("type_k",),
    "ctv cache-type-v": ("type_v",),
}
# ggml's and llama.cpp's numbers for them.
_CACHE_TYPES = {"f32": 0, "f16": 1, "q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "iq4_nl": 20, "bf16": 30}
_NAMED_VALUES = {"type_k": _CACHE_TYPES, "type_v": _CACHE_TYPES, "split_mode": {"none": 0, "layer": 1, "row": 2}}
_SWITCHES = {"on": True, "true": True, "off": False, "false": False}
_RESERVED = ("model_path", "draft_model", "verbose")
_FLAG = re.compile(r"--?[a-z]")


def from_flags(words: Sequence[str]) -> dict[str, object]:
    options: dict[str, Option] = {}
    key = None
    for word in words:
        if _FLAG.match(word):
            name, has_value, value = word.lstrip("-").partition("=")
            options[name], key = (value, None) if has_value else (True, name)
        elif key:
            options[key], key = word, None
        else:
            raise InputError(f"{word!r} follows no flag", fix="Write Llama's arguments as flags: -- --n-batch 256")
    return from_options(options)


def from_options(options: Mapping[str, Option]) -> dict[str, object]:
    arguments: dict[str, object] = {}
    for key, value in options.items():
        names = next((names for keys, names in _ALIASES.items() if key in keys.split()), (key.replace("-", "_"),))
        arguments |= {name: _value(name, value) for name in names}
    return arguments


def require_known(arguments: Mapping[str, object], known: Sequence[str]) -> None:
    """`Llama` takes any keyword and ignores those that it doesn't know."""
    for name in arguments:
        if name in _RESERVED or name not in known:
            raise InputError(
                f"{name} is not a setting that a sweep can give llama-cpp-python",
                fix="Use an argument of llama_cpp.Llama, such as --n-batch or --flash-attn.",
            )


def _value(name: str, value: Option) -> object:
    word = str(value).lower()
    if choices := _NAMED_VALUES.get(name):
        if word not in choices:
            raise InputError(f"{name} can't be {value!r}", fix=f"Use one of: {', '.join(choices)}.")
        return choices[word]
    if name == "flash_attn" and word not in (*_SWITCHES, "0", "1"):  # any other word would count as true
        raise InputError(f"{name} can't be {value!r}", fix="Use on or off.")
    with suppress(ValueError):
        return _SWITCHES[word] if word in _SWITCHES else json.loads(word)
    return value
