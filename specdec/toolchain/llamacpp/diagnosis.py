"""Read llama-server's log: where the layers went, and why it failed."""

import re

from specdec import processes
from specdec.errors import ExternalError, OutOfMemoryError

_LESS_MEMORY = "Pass a smaller context or fewer GPU layers after `--` (-c, -ngl, --n-cpu-moe), or use a smaller quant."
# A pattern in the log, its cause, and the next step.
_CAUSES = (
    (r"invalid argument|error while handling argument", "it rejected a flag", "Check the flags after `--`."),
    (
        r"split_states_equal",
        "a drafter that borrows the target's embeddings can't run with a split by tensor",
        "Pass `-- --split-mode layer`.",
    ),
    (
        r"out of memory|failed to allocate|unable to allocate|bad_alloc|_M_range_check",
        "it ran out of memory",
        _LESS_MEMORY,
    ),
    (r"exceeds the available context", "a prompt is longer than its context", "Pass a larger -c after `--`."),
    (r"failed to open GGUF file", "it could not open a model's file", "Check the path, and that you may read it."),
    (
        r"unknown model architecture",
        "it does not know a model's architecture",
        "Name a newer llama-server with --server.",
    ),
    (
        r"error loading model|failed to load (draft )?model",
        "it could not load a model",
        "Run specdec verify on the pair.",
    ),
)
# Logged as errors in every healthy DFlash start, while the server estimates its memory.
_HARMLESS = re.compile(r"requires ctx_other|failed to measure the memory of the extra model")
_NOT_AS_ASKED = re.compile(r".*(clamping to \d+|failed to initialize speculative decoding).*")


def explain(what_happened: str, log: str) -> ExternalError:
    lines = [line for line in log.splitlines() if not _HARMLESS.search(line)]
    for pattern, cause, fix in _CAUSES:
        if evidence := [line for line in lines if re.search(pattern, line)]:
            kind = OutOfMemoryError if fix == _LESS_MEMORY else ExternalError
            return kind(f"{what_happened}: {cause}", detail=processes.last_lines(evidence[0]), fix=fix)
    if what_happened.endswith("signal 9"):
        return OutOfMemoryError(
            f"{what_happened}: it was killed, as the system does when memory runs out", fix=_LESS_MEMORY
        )
    fix = "Run the trial's command by hand to see the whole log."
    return ExternalError(what_happened, detail=processes.last_lines("\n".join(lines), 4), fix=fix)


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
