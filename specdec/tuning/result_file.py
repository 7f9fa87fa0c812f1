"""Read and write a sweep's result file."""

import math
import re
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from specdec import storage
from specdec.errors import InputError
from specdec.textfiles import first_characters, read_json_object
from specdec.tuning.result import SweepResult

_MAKE_ONE = "Make one with: specdec sweep ... -o result.json"
_START = re.compile(r'\s*\{\s*"(format|specdec|trials)"')


def starts_as_result(path: Path) -> bool:
    return bool(_START.match(first_characters(path, 200)))


def require_result_file(path: Path) -> None:
    """An earlier result may be replaced; a model or a prompt file named by mistake may not."""
    storage.require_writable(path)
    if not (path.exists() and path.stat().st_size):
        return
    with suppress(InputError):
        if starts_as_result(path) and read_result(path):
            return
    raise InputError(f"{path} exists and is not a sweep's result", fix="Choose another output file.")


def write_result(path: Path, result: SweepResult) -> None:
    storage.write_text(path, result.model_dump_json(indent=1) + "\n")


def read_result(path: Path) -> SweepResult:
    stored = read_json_object(path)
    if isinstance(version := stored.get("format"), int) and version > 1:
        raise InputError(f"{path} is in format {version}, from a newer specdec", fix="Update specdec.")
    try:
        result = SweepResult.model_validate(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        detail = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."
        raise InputError(f"{path} is not a sweep's result", detail=detail, fix=_MAKE_ONE) from error
    if not _is_finite(stored):
        raise InputError(f"{path} holds NaN or Infinity, which no sweep writes", fix=_MAKE_ONE)
    advice = result.recommendation
    named = {advice.trial, advice.best_drafting or advice.trial, advice.baseline or advice.trial}
    if missing := named - {trial.id for trial in result.trials}:
        raise InputError(f"{path} recommends {min(missing)}, which is not among its trials", fix=_MAKE_ONE)
    return result


def _is_finite(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)
