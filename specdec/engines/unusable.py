"""Refuse the options that an engine can't act on, so that no result seems to have had them."""

from collections.abc import Iterable

from specdec.errors import InputError
from specdec.tuning.options import SweepOptions

_WORDING = {
    "drafters": "a drafter",
    "draft_models": "--draft-model",
    "servers": "--server",
    "pythons": "--python",
    "engine_flags": "an engine flag",
}


def refuse_options(options: SweepOptions, names: Iterable[str], subject: str, *, detail: str = "", fix: str) -> None:
    for name in names:
        if getattr(options, name) != SweepOptions.model_fields[name].default:
            wording = _WORDING.get(name, "--" + name.replace("_", "-"))
            raise InputError(f"{wording} can't be used with {subject}", detail=detail, fix=fix)
