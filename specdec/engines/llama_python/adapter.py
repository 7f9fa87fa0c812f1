"""Get a GGUF ready for llama-cpp-python."""

from dataclasses import replace

from specdec.conversion.gguf import target as gguf_target
from specdec.engines.adapter import LONGEST_OPEN_DRAFT, Models, Rig, pinned
from specdec.engines.llama_python.engine import Environment, LlamaPython, find_python
from specdec.engines.unusable import refuse_options
from specdec.errors import InputError
from specdec.progress import Consent
from specdec.toolchain import hardware
from specdec.tuning.options import SweepOptions
from specdec.tuning.protocol import Candidate

_NAME = "llama-cpp-python"


def prepare(options: SweepOptions, models: Models, context: int, consent: Consent) -> Rig:
    if options.drafters or options.draft_models or options.eagle3 or set(options.methods) - {"ngram"}:
        raise InputError(
            f"{_NAME} has no DFlash, MTP or draft models",
            detail="It drafts only by looking up the prompt, which is the method ngram.",
            fix="Leave out --engine and --python to measure those on llama-server, which Python can call over HTTP.",
        )
    refuse_options(options, ("concurrency", "thinking", "servers"), _NAME, fix="Leave it out, or use llama-server.")
    environment = Environment(find_python(options.pythons[0] if options.pythons else None))
    environment.check(options.engine_flags, options.vary)
    gguf_target.approve_target(models.target, consent)
    file = gguf_target.runnable_target(models.target)
    rig = Rig(
        LlamaPython(environment, file, options.engine_flags, context),
        {"target": pinned(models.target, file)},
        [Candidate("ngram", "ngram", LONGEST_OPEN_DRAFT)],
    )
    if (gpus := hardware.gpus()) and not environment.uses_gpu:
        warning = (
            f"The {_NAME} of {environment.python} runs on the CPU only, but this machine has a GPU ({gpus[0].name}). "
            "Install it again with CMAKE_ARGS=-DGGML_CUDA=on, or -DGGML_METAL=on."
        )
        return replace(rig, warnings=[warning])
    return rig
