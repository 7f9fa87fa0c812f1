"""The adapter for llama-cpp-python."""

from pathlib import Path

from specdec.catalog import LLAMA_PYTHON, NGRAM
from specdec.conversion.gguf.target import approve_target, runnable_target
from specdec.engines.adapter import MEASURING, STARTING, Adapter, Prepared, Step, conversion_steps
from specdec.engines.llama_python import arguments
from specdec.engines.llama_python.engine import Environment, LlamaPython
from specdec.engines.models import Inputs, Models, built_in_candidates, check_drafting
from specdec.engines.options import SweepOptions
from specdec.engines.plan import make_plan
from specdec.errors import InputError
from specdec.progress import Consent
from specdec.toolchain import hardware
from specdec.toolchain.python import find_python


class LlamaPythonAdapter(Adapter):
    name = label = LLAMA_PYTHON
    accepts = (MEASURING | STARTING | {"pythons", "engine_flags"}) - {"concurrency", "thinking"}
    replays = frozenset({"stop", "presence_penalty", "frequency_penalty"})  # most of its chat formats ignore tools
    limits = (
        "It has no DFlash, MTP or draft models: it drafts only by looking up the prompt, which is the method ngram. "
        "Python can call llama-server over HTTP."
    )

    def claims(self, options: SweepOptions, models: Models) -> bool:
        return options.engine == self.name if options.engine else bool(options.pythons)

    def check(self, options: SweepOptions, models: Models) -> None:
        if others := set(options.methods) - {NGRAM}:
            fix = "Leave out --engine and --python to measure it on llama-server."
            raise InputError(f"{self.name} can't draft by {min(others)}", detail=self.limits, fix=fix)
        check_drafting(_with_lookup(options), models)
        if options.context and "n_ctx" in arguments.from_flags(options.engine_flags):
            raise InputError("--context and the engine's -c both set the context", fix="Leave one out.")
        Environment(_python(options)).check(options.engine_flags, options.vary)

    def steps(self, options: SweepOptions, models: Models) -> list[Step]:
        return conversion_steps([models.target])

    def prepare(self, options: SweepOptions, models: Models, context: int, consent: Consent) -> Prepared:
        approve_target(models.target, consent)
        environment, file = Environment(_python(options)), runnable_target(models.target)
        warnings = []
        if (gpus := hardware.gpus()) and not environment.uses_gpu:
            warnings.append(
                f"The {self.name} of {environment.python} runs on the CPU only, but this machine has a GPU "
                f"({gpus[0].name}). Install it again with CMAKE_ARGS=-DGGML_CUDA=on, or -DGGML_METAL=on."
            )
        return Prepared(
            LlamaPython(environment, file, options.engine_flags, context),
            make_plan(built_in_candidates(_with_lookup(options), models), options.n_max, options.vary),
            Inputs().with_target(models.target, file),
            warnings,
        )


def _python(options: SweepOptions) -> Path:
    return find_python(next(iter(options.pythons), None))


def _with_lookup(options: SweepOptions) -> SweepOptions:
    """Its one method, also for a target that has an MTP head."""
    return options.model_copy(update={"methods": [NGRAM]})
