"""ik_llama.cpp's drafting flags. Newer builds reject the older ones."""

from collections.abc import Iterable, Mapping, Sequence

from specdec.engines.llamacpp import flags
from specdec.errors import InputError
from specdec.tuning.protocol import NO_DRAFTING, Option, Setting

_RESERVED = ("-mtp", "--multi-token-prediction", "--spec-stage", "--spec-autotune", "--spec-ngram-size-m")
# Keys of a stage that `--vary` may set. The `spec-` tells a sweep that they don't concern the baseline.
_STAGE_KEYS = {"p-min": "p_min", "spec-n-min": "n_min", "spec-cross-ctx": "cross_ctx", "spec-heads": "heads"}
_OLD_FLAGS = {"n_max": "--draft-max", "p_min": "--draft-p-min", "n_min": "--draft-min"}
_OLD_FLAGS |= {"ngram_size_n": "--spec-ngram-size-n", "ngram_size_m": "--spec-ngram-size-m"}


def takes_stages(help_text: str) -> bool:
    return "--spec-type SPEC" in help_text


def check(user_flags: Sequence[str], vary: Mapping[str, Sequence[Option]], methods: Iterable[str], slots: int) -> None:
    if slots > 1 and {"mtp", "dflash"} & set(methods):
        raise InputError(
            "ik_llama.cpp drafts with MTP or DFlash for one request at a time", fix="Leave out --concurrency."
        )
    for name in (*map(flags.flag_name, user_flags), *(f"--{key}" for key in vary)):
        if name in _RESERVED:
            raise InputError(
                f"the engine flag {name} would change what the sweep controls", fix="Use --methods and --n-max."
            )
    if "p-min" in vary and not {"mtp", "draft"} & set(methods):
        raise InputError("ik_llama.cpp uses p-min only for MTP and draft models", fix="Leave out --vary p-min.")


def setting_flags(setting: Setting, *, stages: bool) -> list[str]:
    others = flags.option_flags({key: value for key, value in setting.options.items() if key not in _STAGE_KEYS})
    if setting.method == NO_DRAFTING:
        return others
    kind = "ngram-simple" if setting.method == "ngram" else setting.method
    stage: dict[str, Option] = {"n_max": setting.n_max}
    if setting.method == "ngram":  # it drafts nothing shorter than its key
        stage |= {"ngram_size_n": min(flags.NGRAM_KEY, setting.n_max), "ngram_size_m": setting.n_max}
    stage |= {_STAGE_KEYS[key]: value for key, value in setting.options.items() if key in _STAGE_KEYS}
    drafter = ["-md", str(setting.drafter)] if setting.drafter else []
    if stages:
        return [*drafter, "--spec-type", f"{kind}:" + ",".join(f"{k}={v}" for k, v in stage.items()), *others]
    switch = {"mtp": ["--multi-token-prediction"], "draft": []}.get(kind, ["--spec-type", kind])
    # A key that old builds lack goes on as a flag, which they reject by name.
    values = [word for key, value in stage.items() for word in (_OLD_FLAGS.get(key, f"--{key}"), str(value))]
    return [*drafter, *switch, *values, *others]
