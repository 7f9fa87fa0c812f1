"""Say how an updated entry differs from what was measured, and how to measure it as it is."""

from collections.abc import Iterator, Sequence

from specdec.catalog import CURRENT
from specdec.exports.deployment import Deployment
from specdec.exports.entries import loads_same_file
from specdec.quoting import shell_line
from specdec.results.permissions import TUNING_FLAGS
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, is_about_drafting, values_of

_TAKE_MEMORY = (
    *("--ctx-size", "--parallel", "--batch-size", "--ubatch-size", "--cache-type-k", "--cache-type-v", "--swa-full"),
    *("--n-gpu-layers", "--n-cpu-moe", "--n-cpu-ffn", "--cpu-moe", "--override-tensor", "--no-kv-offload", "--device"),
    *("--split-mode", "--tensor-split", "--main-gpu", "--fit", "--fit-ctx", "--flash-attn", "--mmproj", "--lora"),
)
_ALWAYS_SET_BY_SWEEP = ("--ctx-size", "--parallel")
# A sweep sets these in each request. By their flags: the workload's fields, which are the sweep's own options too.
SAMPLING_FLAGS = {"--temp": "temperature", "--top-p": "top_p", "--top-k": "top_k", "--min-p": "min_p"}


def differences(entry: Sequence[Flag], measured: Sequence[Flag], deployment: Deployment) -> Iterator[str]:
    """Only flags that tune the engine are quoted: the others may hold keys."""
    own, swept = values_of(entry), values_of(measured)
    if not loads_same_file(own, deployment):
        model = next((own[name] for name in MODEL_FLAGS if name in own), "its model")
        yield (
            f"The entry keeps {model}, but the sweep measured {deployment.measured_file}. "
            "A drafter fits only the model that it was trained for: `specdec verify` checks that."
        )
    extra = [name for name in own if _tunes_drafter(name) and name not in swept]
    if extra and (_has_drafter(swept) or "--spec-draft-model" in extra):
        yield f"The entry also gets {', '.join(extra)}, which the sweep ran without."

    if "--hf-repo" in own and "--mmproj" not in own:  # the repository's own comes with it
        swept.pop("--mmproj", None)
    own, swept = _tuning(own), _tuning(swept)
    names = [name for name in own | swept if own.get(name) != swept.get(name) and name not in SAMPLING_FLAGS]
    items = [f"{name} is {_shown(own.get(name))} (measured: {_shown(swept.get(name))})" for name in names]
    options = []
    for name, field in SAMPLING_FLAGS.items():
        used = getattr(deployment.result.workload, field)
        used = swept.get(name) if used is None else f"{used:g}"
        if name in own:
            options += [f"--{field.replace('_', '-')}", own[name]]
        if name in own and _number(own[name]) != _number(used):
            items.append(f"{name} is {own[name]} (measured: {_shown(used)})")
    if not items:
        return
    unset = [name for name in names if name in _ALWAYS_SET_BY_SWEEP and name not in own]
    if len(unset) == len(items) and any(trial.id == CURRENT for trial in deployment.result.trials):
        pinned = " ".join(f"{name} {swept[name]}" for name in unset)
        yield f"The entry leaves {' and '.join(unset)} to the server, and was measured with {pinned}."
        return
    flags = [word for name, value in own.items() if name not in SAMPLING_FLAGS for word in (name, value) if word]
    flags += [word for name in _ALWAYS_SET_BY_SWEEP if name not in own for word in (name, "N")]
    may_not_fit = deployment.drafts and any(name in _TAKE_MEMORY for name in names)
    yield (
        f"The entry differs from what was measured: {', '.join(items)}. "
        + ("It may not fit in memory with this drafting, and its" if may_not_fit else "Its")
        + f" speed may differ. To measure it as it is, sweep with: {shell_line([*options, '--', *flags])}"
        + (
            " (N as the server's log shows it)"
            if own.keys() & {*_ALWAYS_SET_BY_SWEEP} != {*_ALWAYS_SET_BY_SWEEP}
            else ""
        )
    )


def _has_drafter(values: dict[str, str]) -> bool:
    return "--spec-draft-n-max" in values


def _tunes_drafter(name: str) -> bool:
    return name.startswith("--spec-draft-")


def _tuning(values: dict[str, str]) -> dict[str, str]:
    known = {*TUNING_FLAGS, *_TAKE_MEMORY, *SAMPLING_FLAGS}
    return {name: value for name, value in values.items() if name in known and not is_about_drafting(name)}


def _shown(value: str | None) -> str:
    return "not set" if value is None else value or "set"


def _number(text: str | None) -> float | None:
    try:
        return float(text or "")
    except ValueError:
        return None
