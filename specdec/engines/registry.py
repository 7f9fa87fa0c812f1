"""The adapters, and the one place where an engine is chosen and its options are held against it."""

from specdec.engines.adapter import Adapter
from specdec.engines.builds import Builds
from specdec.engines.exllama.adapter import ExLlamaAdapter
from specdec.engines.live.adapter import LiveAdapter
from specdec.engines.llama_python.adapter import LlamaPythonAdapter
from specdec.engines.llamacpp.adapter import LlamaServerAdapter
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions, flag_of
from specdec.errors import InputError
from specdec.workload.requests import DEFAULT_SAMPLING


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
