"""From a program's log to a cause and a next step."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from specdec import processes
from specdec.errors import ExternalError


@dataclass(frozen=True)
class Symptom:
    pattern: str  # in one line of the log
    cause: str
    fix: str
    error: type[ExternalError] = ExternalError


def find_symptom(log: str, symptoms: Iterable[Symptom]) -> tuple[Symptom, str] | None:
    """The first of `symptoms` that the log shows, with the first line that shows it."""
    lines = log.splitlines()
    found = ((symptom, line) for symptom in symptoms for line in lines if re.search(symptom.pattern, line))
    return next(found, None)


def diagnose(what_happened: str, log: str, symptoms: Iterable[Symptom], otherwise: str) -> ExternalError:
    """`otherwise` is the next step where the log shows no known symptom."""
    if found := find_symptom(log, symptoms):
        symptom, line = found
        return symptom.error(f"{what_happened}: {symptom.cause}", detail=processes.last_lines(line), fix=symptom.fix)
    return ExternalError(what_happened, detail=processes.last_lines(log, 6), fix=otherwise)
