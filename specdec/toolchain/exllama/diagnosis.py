"""From the end of ExLlamaV3's log to a cause and a next step."""

import re
from dataclasses import dataclass

from specdec import processes
from specdec.errors import ExternalError, OutOfMemoryError


@dataclass(frozen=True)
class Symptom:
    pattern: str  # in one line of the log
    cause: str
    fix: str
    error: type[ExternalError] = ExternalError


_SYMPTOMS = (
    Symptom(
        r"(?i)out of memory|Insufficient VRAM",
        "the GPU's memory ran out",
        "Try fewer --bits, --vary cache-type=q4, a smaller --context, or close other programs that use the GPU.",
        OutOfMemoryError,
    ),
    Symptom(
        r"undefined symbol|DLL load failed|no kernel image",
        "its kernels were built for another torch, CUDA or GPU",
        "Install the ExLlamaV3 wheel that fits your torch; docs/engines.md#exllamav3 says which.",
    ),
    Symptom(
        r"Error building extension|Ninja is required",
        "its kernels could not be compiled",
        "Install a prebuilt ExLlamaV3 wheel; docs/engines.md#exllamav3 says which.",
    ),
    Symptom(r"Unknown architecture", "it does not know the model's architecture", "Upgrade ExLlamaV3."),
    Symptom(r"define a 'mtp'", "it can't run this architecture's MTP head", "Upgrade ExLlamaV3, or use --methods."),
    Symptom(
        r"No module named", "a package that it needs is missing", "Install ExLlamaV3 again, with its dependencies."
    ),
    Symptom(r"the context is too small", "a prompt does not fit", "Raise --context."),
    Symptom(
        r"the chat template refused", "the chat template refused a prompt", "Change the prompt's roles, or --system."
    ),
    Symptom(
        r"CUDA error|GPU assert", "a CUDA kernel crashed", "Try another cache type or n-max, or a newer ExLlamaV3."
    ),
)


def explain(what_happened: str, log: str) -> ExternalError:
    # A traceback's frames say nothing to a user; its unindented lines do.
    ending = re.sub(r"(?m)^(  .*|Traceback .*)$", "", processes.last_lines(log, 40))
    for symptom in _SYMPTOMS:
        for line in filter(re.compile(symptom.pattern).search, ending.splitlines()):
            return symptom.error(
                f"{what_happened}: {symptom.cause}", detail=processes.last_lines(line), fix=symptom.fix
            )
    fix = "Check that ExLlamaV3 runs the model by itself, or upgrade it."
    return ExternalError(what_happened, detail=processes.last_lines(ending, 6), fix=fix)
