"""Speculative decoding for local language models: one function a command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from specdec.errors import SpecdecError
from specdec.progress import listening
from specdec.version import __version__

if TYPE_CHECKING:
    from specdec.commands.adapt import adapt
    from specdec.commands.cache import cache
    from specdec.commands.convert import convert
    from specdec.commands.doctor import doctor
    from specdec.commands.export import export
    from specdec.commands.fetch import fetch
    from specdec.commands.inspect import inspect
    from specdec.commands.repair import repair
    from specdec.commands.report import report
    from specdec.commands.run import run
    from specdec.commands.sweep import sweep
    from specdec.commands.tune import tune
    from specdec.commands.verify import verify

__all__ = [
    "SpecdecError",
    "__version__",
    "adapt",
    "cache",
    "convert",
    "doctor",
    "export",
    "fetch",
    "inspect",
    "listening",
    "repair",
    "report",
    "run",
    "sweep",
    "tune",
    "verify",
]


def __getattr__(name: str) -> Any:
    """Load a verb on first use, so that `specdec --help` does not wait for numpy."""
    if name in __all__:
        return getattr(import_module(f"specdec.commands.{name}"), name)
    raise AttributeError(f"module 'specdec' has no attribute {name!r}")
