"""Read llama-server's log: where the layers went, and why it failed."""

import re
from collections.abc import Sequence

from specdec.errors import ExternalError, OutOfMemoryError
from specdec.toolchain.diagnosis import Symptom, diagnose, find_symptom

_LESS_MEMORY = "Pass a smaller context or fewer GPU layers after `--` (-c, -ngl, --n-cpu-moe), or use a smaller quant."
RUNNING_SYMPTOMS = (
    Symptom(r"invalid argument|error while handling argument", "it rejected a flag", "Check the flags after `--`."),
    Symptom(
        r"split_states_equal",
        "a drafter that borrows the target's embeddings can't run with a split by tensor",
        "Pass `-- --split-mode layer`.",
    ),
    Symptom(
        r"out of memory|failed to allocate|unable to allocate|bad_alloc|_M_range_check",
        "it ran out of memory",
        _LESS_MEMORY,
        OutOfMemoryError,
    ),
    Symptom(r"exceeds the available context", "a prompt is longer than its context", "Pass a larger -c after `--`."),
    Symptom(
        r"failed to open GGUF file", "it could not open a model's file", "Check the path, and that you may read it."
    ),
)
LOADING_SYMPTOMS = (
    Symptom(
        r"unknown model architecture",
        "it does not know a model's architecture",
        "Name a newer llama-server with --server.",
    ),
    Symptom(
        r"error loading model|failed to load (draft )?model",
        "it could not load a model",
        "Run specdec verify on the pair.",
    ),
)
SYMPTOMS = (*RUNNING_SYMPTOMS, *LOADING_SYMPTOMS)
_KILLED = -9
# Logged as errors in every healthy DFlash start, while the server estimates its memory.
_HARMLESS = re.compile(r"requires ctx_other|failed to measure the memory of the extra model")
_NOT_AS_ASKED = re.compile(r".*(clamping to \d+|failed to initialize speculative decoding).*")


def explain(
    what_happened: str, log: str, status: int | None = None, symptoms: Sequence[Symptom] = SYMPTOMS
) -> ExternalError:
    """`status` is the program's exit status, if it has ended."""
    log = without_harmless(log)
    if status == _KILLED and not find_symptom(log, symptoms):
        return OutOfMemoryError(
            f"{what_happened}: it was killed, as the system does when memory runs out", fix=_LESS_MEMORY
        )
    return diagnose(what_happened, log, symptoms, "Run the trial's command by hand to see the whole log.")


def without_harmless(log: str) -> str:
    return "\n".join(line for line in log.splitlines() if not _HARMLESS.search(line))


def require_as_asked(log: str) -> None:
    """The server goes on with a shorter draft, or with none, and only logs it."""
    if found := _NOT_AS_ASKED.search(log):
        raise ExternalError(
            "llama-server did not draft as it was asked to", detail=found[0], fix="Run specdec verify on the pair."
        )


def placement(log: str) -> str | None:
    """The first such line is the target's; a drafter's follows it."""
    found = re.search(r"offloaded (\d+/\d+) layers to GPU", log)
    return f"{found[1]} layers on GPU" if found else None
