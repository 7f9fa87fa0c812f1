"""The adapters, and the one place where an engine is chosen and its options are held against it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from specdec import progress
from specdec.engines.adapter import Adapter
from specdec.engines.builds import Builds
from specdec.engines.context import context_on
from specdec.engines.exllama.adapter import ExLlamaAdapter
from specdec.engines.live.adapter import LiveAdapter
from specdec.engines.llama_python.adapter import LlamaPythonAdapter
from specdec.engines.llamacpp.adapter import LlamaServerAdapter
from specdec.engines.models import Models
from specdec.errors import InputError
from specdec.progress import Consent
from specdec.sources.names import published_drafter
from specdec.sources.published import TRAINED_WITHOUT_THINKING
from specdec.toolchain import hardware
from specdec.tuning.options import DEFAULT_SAMPLING, SweepOptions, flag_of
from specdec.tuning.sweep import Sweep
from specdec.tuning.workload import Workload


def choose(options: SweepOptions, models: Models) -> Adapter:
    """An option that the engine can't act on is refused, so that no result seems to have had it."""
    require_known(options.engine)
    adapter = next(adapter for adapter in ADAPTERS if adapter.claims(options, models))
    for option, value in options.given().items():
        if option not in adapter.accepts and value != DEFAULT_SAMPLING.get(option):
            others = [f"--engine {other.name}" for other in ADAPTERS if other.name and option in other.accepts]
            raise InputError(
                f"{flag_of(option)} can't be used with {adapter.label}",
                detail=adapter.limits,
                fix=f"Leave it out, or use {' or '.join(others)}." if others and adapter.name else "Leave it out.",
            )
    return adapter


# The first that claims a sweep gets it. Builds of those below `Builds` can be compared.
ADAPTERS: list[Adapter] = [
    LiveAdapter(),
    ExLlamaAdapter(),
    Builds(choose),
    LlamaPythonAdapter(),
    LlamaServerAdapter(),
]


def engine_names() -> list[str]:
    """What --engine takes."""
    return sorted(adapter.name for adapter in ADAPTERS if adapter.name)


def require_known(engine: str | None) -> None:
    if engine not in (None, *engine_names()):
        raise InputError(f"--engine can't be {engine!r}", fix=f"Choose one of: {', '.join(engine_names())}.")


@contextmanager
def prepared_sweep(options: SweepOptions, consent: Consent) -> Iterator[Sweep]:
    """All that can be refused cheaply is, before the first download or build. The engine ends with the block."""
    workload, models = Workload(options), Models(options)
    adapter = choose(options, models)
    adapter.check(options, models)
    if own := adapter.own_workload(options):
        workload = Workload(own)
    else:
        workload.fit(adapter.label, adapter.replays)
        workload.announce()
    context = context_on(models.target, workload) if "target" in adapter.accepts else workload.context
    if "target" in adapter.accepts:  # a running server is meant to hold its GPU
        for warning in hardware.busy_gpu_warnings():
            progress.warn(warning)
    prepared = adapter.prepare(options, models, context, consent)
    with closing(prepared.engine):
        untrained = [d.label for d in models.drafters if published_drafter(d.all_names) in TRAINED_WITHOUT_THINKING]
        yield Sweep(prepared, workload, untrained)
