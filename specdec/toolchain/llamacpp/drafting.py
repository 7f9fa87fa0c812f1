"""How llama.cpp and ik_llama.cpp spell a way of drafting, for a sweep and for an export alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from specdec.catalog import (
    IK,
    LLAMA_CPP,
    MTP,
    NGRAM,
    NGRAM_KEY,
    NGRAM_KINDS,
    NGRAM_MOD,
    NO_DRAFTING,
    P_MIN,
    UNKNOWN_METHOD,
    EngineName,
    Option,
    Spellings,
    by_method,
    is_lookup,
    split_stack,
)
from specdec.toolchain.llamacpp.flags import Flag, parse_flags, values_of

SPEC_TYPE = "--spec-type"
SPEC_TYPES: dict[EngineName, Spellings] = {
    LLAMA_CPP: by_method(
        {
            "dflash": "draft-dflash",
            "dflash2": "draft-dflash",  # only late builds have a second name for it
            "dspark": "draft-dspark",
            "mtp": "draft-mtp",
            "eagle3": "draft-eagle3",
            "draft": "draft-simple",
            "ngram": "ngram-simple",
            **{kind: kind for kind in NGRAM_KINDS},
        }
    ),
    IK: by_method(
        {
            "dflash": "dflash",
            "dflash2": None,
            "dspark": "dspark",
            "mtp": "mtp",
            "eagle3": None,
            "draft": "draft",
            "ngram": "ngram-simple",
            **dict.fromkeys(NGRAM_KINDS),
        }
    ),
}
# The keys of --vary that ik_llama.cpp packs into its --spec-type. Their `spec-` says that they concern drafting.
IK_STAGE_KEYS = {P_MIN: "p_min", "spec-n-min": "n_min", "spec-cross-ctx": "cross_ctx", "spec-heads": "heads"}
_OLD_IK_FLAGS = {"n_max": "--draft-max", "p_min": "--draft-p-min", "n_min": "--draft-min"}
_OLD_IK_FLAGS |= {"ngram_size_n": "--spec-ngram-size-n", "ngram_size_m": "--spec-ngram-size-m"}
_USUAL_N_MAX = 3  # llama.cpp's


@dataclass(frozen=True)
class Drafting:
    """How a command line drafts. A type that specdec does not know keeps its own name."""

    method: str = NO_DRAFTING  # UNKNOWN_METHOD: it names a drafter and no type, so the file decides
    stack: tuple[str, ...] = ()
    n_max: int = 0


def method_of(spec_type: str) -> str:
    """From a type as a server or its log names it."""
    known = (name for table in SPEC_TYPES.values() for name, kind in table.items() if kind == spec_type)
    return next(known, NGRAM if spec_type.startswith(NGRAM) else spec_type.removeprefix("draft-"))


def read_drafting(words: Sequence[str]) -> Drafting:
    """From a server's flags, in any spelling. Those that are not about drafting are passed over."""
    flags = parse_flags(words)
    values = values_of(flags)
    types = [kind for flag in flags if flag.name == "--spec-type" for value in flag.values for kind in _types(value)]
    types += [NGRAM_MOD] * ("--spec-default" in values) + [MTP] * ("--multi-token-prediction" in values)
    methods = [kind if kind in NGRAM_KINDS else method_of(kind) for kind in types]
    if not methods and values.keys().isdisjoint(("--spec-draft-model", "--spec-draft-hf")):
        return Drafting()
    method, stack = split_stack(methods or [UNKNOWN_METHOD])
    packed = re.findall(r"(?<![\w-])(?!ngram)[\w-]+:(?:\w+=[^,]*,)*?n_max=(\d+)", values.get("--spec-type", ""))
    length = packed[-1] if packed else values.get("--spec-draft-n-max", "")
    n_max = int(length) if re.fullmatch(r"[0-9]{1,9}", length) else _USUAL_N_MAX
    return Drafting(method, stack, 0 if is_lookup(method) else n_max)


def types_in(flags: Iterable[Flag]) -> list[str]:
    """As they are written. Repeats of the flag add up. After a colon, ik_llama.cpp has the one type's own settings."""
    values = [value for flag in flags if flag.name == SPEC_TYPE for value in flag.values]
    kinds = (kind for value in values for kind in ([value] if ":" in value else value.split(",")))
    return [kind for kind in dict.fromkeys(kinds) if kind not in ("", NO_DRAFTING)]


def _types(value: str) -> list[str]:
    """`none` voids its own list. After a colon, ik_llama.cpp has the one type's settings."""
    types = [kind for kind in value.partition(":")[0].split(",") if kind]
    return [] if NO_DRAFTING in types else types


def llama_flags(method: str, n_max: int, drafter: object = None, stack: Sequence[str] = ()) -> list[str]:
    if method == NO_DRAFTING:
        return []
    kind = ["--spec-type", ",".join(str(SPEC_TYPES[LLAMA_CPP][name]) for name in (*stack, method))]
    if method in NGRAM_KINDS:
        return kind
    if method == NGRAM:  # it ignores --spec-draft-n-max
        key = min(NGRAM_KEY, n_max)
        return [*kind, "--spec-ngram-simple-size-n", str(key), "--spec-ngram-simple-size-m", str(n_max)]
    return [*_drafter_flags(drafter), *kind, "--spec-draft-n-max", str(n_max)]


def ik_flags(method: str, n_max: int, drafter: object, more: Mapping[str, Option], *, packed: bool = True) -> list[str]:
    """`more` has further keys of the stage. Newer builds take them `packed`, and reject the older builds' flags."""
    kind = str(SPEC_TYPES[IK][method])
    lookup = {"ngram_size_n": min(NGRAM_KEY, n_max), "ngram_size_m": n_max} if method == NGRAM else {}
    stage = {"n_max": n_max, **lookup, **more}
    if packed:
        return [*_drafter_flags(drafter), "--spec-type", f"{kind}:" + ",".join(f"{k}={v}" for k, v in stage.items())]
    switch = {MTP: ["--multi-token-prediction"], "draft": []}.get(kind, ["--spec-type", kind])
    # A key that old builds lack goes on as a flag, which they reject by name.
    values = [word for key, value in stage.items() for word in (_OLD_IK_FLAGS.get(key, f"--{key}"), str(value))]
    return [*_drafter_flags(drafter), *switch, *values]


def _drafter_flags(drafter: object) -> list[str]:
    return ["-md", str(drafter)] if drafter else []
