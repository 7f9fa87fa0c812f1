"""How llama.cpp and ik_llama.cpp spell a way of drafting, for a sweep and for an export alike."""

from collections.abc import Mapping

from specdec.catalog import IK, LLAMA_CPP, MTP, NGRAM, P_MIN, EngineName, Option, Spellings, by_method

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
        }
    ),
}
# The keys of --vary that ik_llama.cpp packs into its --spec-type. Their `spec-` says that they concern drafting.
IK_STAGE_KEYS = {P_MIN: "p_min", "spec-n-min": "n_min", "spec-cross-ctx": "cross_ctx", "spec-heads": "heads"}
_OLD_IK_FLAGS = {"n_max": "--draft-max", "p_min": "--draft-p-min", "n_min": "--draft-min"}
_OLD_IK_FLAGS |= {"ngram_size_n": "--spec-ngram-size-n", "ngram_size_m": "--spec-ngram-size-m"}
_NGRAM_KEY = 3  # tokens that must match; it drafts nothing shorter than that


def method_of(spec_type: str) -> str:
    """From a type as a server or its log names it."""
    known = (name for table in SPEC_TYPES.values() for name, kind in table.items() if kind == spec_type)
    return next(known, NGRAM if spec_type.startswith(NGRAM) else spec_type.removeprefix("draft-"))


def llama_flags(method: str, n_max: int, drafter: object = None) -> list[str]:
    kind = ["--spec-type", str(SPEC_TYPES[LLAMA_CPP][method])]
    if method == NGRAM:  # it ignores --spec-draft-n-max
        key = min(_NGRAM_KEY, n_max)
        return [*kind, "--spec-ngram-simple-size-n", str(key), "--spec-ngram-simple-size-m", str(n_max)]
    return [*_drafter_flags(drafter), *kind, "--spec-draft-n-max", str(n_max)]


def ik_flags(method: str, n_max: int, drafter: object, more: Mapping[str, Option], *, packed: bool = True) -> list[str]:
    """`more` has further keys of the stage. Newer builds take them `packed`, and reject the older builds' flags."""
    kind = str(SPEC_TYPES[IK][method])
    lookup = {"ngram_size_n": min(_NGRAM_KEY, n_max), "ngram_size_m": n_max} if method == NGRAM else {}
    stage = {"n_max": n_max, **lookup, **more}
    if packed:
        return [*_drafter_flags(drafter), "--spec-type", f"{kind}:" + ",".join(f"{k}={v}" for k, v in stage.items())]
    switch = {MTP: ["--multi-token-prediction"], "draft": []}.get(kind, ["--spec-type", kind])
    # A key that old builds lack goes on as a flag, which they reject by name.
    values = [word for key, value in stage.items() for word in (_OLD_IK_FLAGS.get(key, f"--{key}"), str(value))]
    return [*_drafter_flags(drafter), *switch, *values]


def _drafter_flags(drafter: object) -> list[str]:
    return ["-md", str(drafter)] if drafter else []
