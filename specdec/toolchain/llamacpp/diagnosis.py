"""Read llama-server's log: where the layers went, and why it failed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from specdec import processes
from specdec.errors import ExternalError
from specdec.toolchain.llamacpp import symptoms as table
from specdec.toolchain.llamacpp.symptoms import Symptom

RUNNING_SYMPTOMS, LOADING_SYMPTOMS = table.RUNNING, table.LOADING
_KILLED = -9
_WHERE_FLAGS_GO = "In a sweep, the engine's flags go after `--`."
_NOT_AS_ASKED = re.compile(rf"clamping to \d+|{table.DRAFTING_FAILED}")
_OFFLOADED = re.compile(r"offloaded (\d+/\d+) layers to GPU")
_WEIGHTS = re.compile(r"load_tensors: +(\S.{0,60}?) (?:model )?buffer size = +(\d+[.,]\d+) MiB")
_UNUSED = re.compile(r"has unused tensor \S+ \(size = (\d+) bytes\)")


@dataclass(frozen=True)
class Diagnosis:
    symptom: Symptom
    line: str
    sign: str  # the words in the line that gave it away


def diagnose(lines: Sequence[str], symptoms: Sequence[Symptom] = table.SYMPTOMS) -> Diagnosis | None:
    """The first of `symptoms` that one start's `lines` show, with the first line that shows it."""
    whole, suspect = "\n".join(lines), "\n".join(_without_harmless(lines))
    for symptom in symptoms:
        signs = [sign for sign in symptom.signs if sign in suspect]
        if signs and (not symptom.given or any(words in whole for words in symptom.given)):
            found = (Diagnosis(symptom, line, sign) for line in suspect.split("\n") for sign in signs if sign in line)
            return next(found)
    return None


def explain(
    what_happened: str, log: str, status: int | None = None, symptoms: Sequence[Symptom] = table.SYMPTOMS
) -> ExternalError:
    """`status` is the program's exit status, if it has ended."""
    lines = log.splitlines()
    if found := diagnose(lines, symptoms):
        symptom, detail = found.symptom, processes.last_lines(found.line)
        return symptom.error(f"{what_happened}: {symptom.cause}", detail=detail, fix=_fix_in_a_sweep(symptom))
    if status == _KILLED:
        cause = "it was killed, as the system does when memory runs out"
        return table.NO_MEMORY.error(f"{what_happened}: {cause}", fix=_fix_in_a_sweep(table.NO_MEMORY))
    ending = processes.last_lines("\n".join(_without_harmless(lines)), 6)
    return ExternalError(what_happened, detail=ending, fix="Run the trial's command by hand to see the whole log.")


def require_as_asked(log: str) -> None:
    """The server goes on with a shorter draft, or with none, and only logs it."""
    if lines := [line for line in log.splitlines() if _NOT_AS_ASKED.search(line)]:
        found = diagnose(lines)
        raise ExternalError(
            "llama-server did not draft as it was asked to" + (f": {found.symptom.cause}" if found else ""),
            detail=lines[0],
            fix=_fix_in_a_sweep(found.symptom) if found else "Run specdec verify on the pair.",
        )


def placement(log: str) -> str | None:
    """Where the target's weights went. Their size shows moved experts, which the count of layers does not."""
    layers, unused_mib, buffers = None, 0.0, list[tuple[str, float]]()
    for line in log.splitlines():
        if found := _WEIGHTS.search(line):
            buffers.append((found[1], float(found[2].replace(",", "."))))
        elif any(size for _, size in buffers):
            break  # what follows is the drafter's
        elif buffers:  # empty ones, from a dry run of --fit
            layers, unused_mib, buffers = None, 0.0, []
        elif found := _OFFLOADED.search(line):
            layers = layers or found[1]
        elif found := _UNUSED.search(line):  # an MTP head, which other trials load
            unused_mib += int(found[1]) / 2**20
    if layers is None:
        return None
    on_gpu = sum(size for name, size in buffers if not name.startswith(("CPU", "AMX")) and not name.endswith("_Host"))
    weights = f", {(on_gpu + unused_mib) / 1024:.2f} GiB of weights off the CPU" if on_gpu else ""
    return f"{layers} layers on GPU{weights}"


def _without_harmless(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not any(words in line for words in table.HARMLESS)]


def _fix_in_a_sweep(symptom: Symptom) -> str:
    return f"{symptom.fix} {_WHERE_FLAGS_GO}" if symptom.changes_flags else symptom.fix
