"""Read and write a sweep's result file."""

import hashlib
import json
import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from specdec import own_files, progress, storage, version
from specdec.errors import InputError
from specdec.results.permissions import is_remote
from specdec.results.result import SweepResult
from specdec.results.verdict import judged
from specdec.textfiles import first_characters, parse_json, read_text
from specdec.toolchain.hardware import describe_hardware

_MAKE_ONE = "Make one with: specdec sweep ... -o result.json"
_OTHER_FILE = "Remove it, or choose another output file."
_START = re.compile(r'\s*\{\s*"(format|specdec|trials)"')
# A sweep of 400 settings, 24 prompts and 10 passes comes to 35 MB and 200,000 lists and objects, 6 deep.
_MOST_BYTES = 50 * 10**6
_MOST_CONTAINERS = 500_000
_MOST_VALUES = 3_000_000
_DEEPEST = 20


def starts_as_result(path: Path) -> bool:
    return bool(_START.match(first_characters(path, 200)))


def require_result_file(path: Path) -> None:
    """An earlier result may be replaced; an edited one, or a model or a prompt file named by mistake, may not."""
    storage.require_writable(path)
    if not is_unrecorded_result(path):
        own_files.require_replaceable(path, _OTHER_FILE)


def is_unrecorded_result(path: Path) -> bool:
    """Its content shows that specdec wrote it: in version 0.1, say, or before its folder was moved."""
    with suppress(InputError, OSError):
        return own_files.state(path) is own_files.State.UNKNOWN and starts_as_result(path) and bool(read_result(path))
    return False


def write_result(path: Path, result: SweepResult) -> None:
    """For a result that was measured on this machine."""
    own_files.write_text(path, _text_of(result), _OTHER_FILE, force=is_unrecorded_result(path))
    remember_as_measured_here(result)


def keep_result(result: SweepResult) -> Path:
    """In the cache, as the last one."""
    time = re.sub(r"\D", "", result.created)[:14]
    path = storage.cache_path(
        "results", f"{time[:8]}-{time[8:]}-{storage.short_digest(result.model_dump_json())[:6]}.json"
    )
    storage.write_text(path, _text_of(result))
    remember_as_measured_here(result)
    return path


def _text_of(result: SweepResult) -> str:
    return result.model_dump_json(indent=1) + "\n"


def last_result() -> Path:
    """Says which it is, since nobody named it."""
    kept = storage.cache_path("results").glob("*.json")
    path = max(kept, key=lambda file: (file.stat().st_mtime_ns, file.name), default=None)
    if path is None:
        raise InputError("no result is named, and none is kept", fix="Name a result's file, or measure one first.")
    progress.note(f"Using the last result, {path}")
    return path


def remember_as_measured_here(result: SweepResult) -> None:
    """Outside the result, since whatever is written in one can be forged."""
    mark = _mark_of(result)
    with suppress(OSError):  # then it is judged as a stranger's
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def was_measured_here(result: SweepResult) -> bool:
    return _mark_of(result).is_file()


def has_its_models_here(result: SweepResult) -> bool:
    """By paths that are this machine's own. A relative one, or /proc/self/cwd, finds what came with the result."""

    def is_here(name: str) -> bool:
        is_fixed = Path(name).is_absolute() and not os.path.normpath(name).startswith(("/proc/", "/dev/"))
        return is_fixed and not is_remote(name) and os.path.exists(name)  # noqa: PTH110

    return "target" in result.inputs and all(is_here(model.file or "") for model in result.inputs.values())


def _predates_marks(result: SweepResult, path: Path) -> bool:
    """Version 0.1.0 left no mark. Nobody can set a file's ctime, so one that came after the upgrade does not count."""
    if result.specdec != "0.1.0" or path.stat().st_ctime >= Path(version.__file__).stat().st_ctime:
        return False
    return has_its_models_here(result) and result.hardware == describe_hardware()


def _mark_of(result: SweepResult) -> Path:
    """Named after all that an export or a report's command is made from."""
    trials = [(trial.command, trial.settings, trial.drafter, trial.engine) for trial in result.trials]
    models = {role: (model.reference, model.file) for role, model in result.inputs.items()}
    content = json.dumps([trials, models, result.engine.name, result.engine.flags], sort_keys=True)
    return storage.permanent_path("measured", hashlib.sha256(content.encode()).hexdigest())


def read_result(path: Path) -> SweepResult:
    stored = _read_within_limits(path)
    if isinstance(number := stored.get("format"), int) and number > 1:
        raise InputError(f"{path} is in format {number}, from a newer specdec", fix="Update specdec.")
    try:
        result = SweepResult.model_validate(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        detail = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."
        raise InputError(f"{path} is not a sweep's result", detail=detail, fix=_MAKE_ONE) from error
    advice = result.recommendation
    named = {advice.trial, advice.best_drafting or advice.trial, advice.baseline or advice.trial}
    named |= {advice.leader or advice.trial, advice.tuned_baseline or advice.trial}
    if missing := named - {trial.id for trial in result.trials}:
        raise InputError(f"{path} recommends {min(missing)}, which is not among its trials", fix=_MAKE_ONE)
    if not was_measured_here(result) and _predates_marks(result, path):
        remember_as_measured_here(result)
    return judged(result)


def _read_within_limits(path: Path) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES)
    if text.count("{") + text.count("[") > _MOST_CONTAINERS or text.count(",") > _MOST_VALUES:
        raise InputError(
            f"{path} holds more than a sweep's result does",
            detail=f"The limits are {_MOST_VALUES:,} values and {_MOST_CONTAINERS:,} lists and objects.",
            fix="Check that it is the file you meant.",
        )
    stored = parse_json(text, path)
    if not isinstance(stored, dict):
        raise InputError(f"{path} is not a sweep's result", fix=_MAKE_ONE)
    level: list[Any] = [stored]
    for _ in range(_DEEPEST):
        values = [value for each in level for value in (each.values() if isinstance(each, dict) else each)]
        if not all(math.isfinite(value) for value in values if isinstance(value, float)):
            raise InputError(f"{path} holds NaN or Infinity, which no sweep writes", fix=_MAKE_ONE)
        level = [value for value in values if isinstance(value, dict | list)]
    if level:
        raise InputError(f"{path} is nested more than {_DEEPEST} deep, which no sweep writes", fix=_MAKE_ONE)
    return stored
