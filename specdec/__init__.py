"""Speculative decoding for local language models: one function a command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from specdec.errors import SpecdecError
from specdec.progress import Event, listening
from specdec.version import __version__

if TYPE_CHECKING:
    from specdec.adaptation.result import Adapted
    from specdec.checks.findings import Verification
    from specdec.commands.adapt import adapt
    from specdec.commands.cache import Cache, cache
    from specdec.commands.convert import convert
    from specdec.commands.doctor import Checkup, doctor
    from specdec.commands.export import Exported, export
    from specdec.commands.fetch import Fetched, fetch
    from specdec.commands.inspect import Inspected, inspect
    from specdec.commands.preview import Preview, preview
    from specdec.commands.repair import Repaired, repair
    from specdec.commands.report import report
    from specdec.commands.run import Ran, run
    from specdec.commands.sweep import sweep
    from specdec.commands.tune import Tuning, tune
    from specdec.commands.tune_all import Tunings, tune_all
    from specdec.commands.verify import verify
    from specdec.conversion.drafter import Converted
    from specdec.pairing.search import FoundDrafters
    from specdec.reports.summary import Report
    from specdec.results.result import SweepResult

__all__ = [
    "Adapted",
    "Cache",
    "Checkup",
    "Converted",
    "Event",
    "Exported",
    "Fetched",
    "FoundDrafters",
    "Inspected",
    "Preview",
    "Ran",
    "Repaired",
    "Report",
    "SpecdecError",
    "SweepResult",
    "Tuning",
    "Tunings",
    "Verification",
    "__version__",
    "adapt",
    "cache",
    "convert",
    "doctor",
    "export",
    "fetch",
    "inspect",
    "listening",
    "preview",
    "repair",
    "report",
    "run",
    "sweep",
    "tune",
    "tune_all",
    "verify",
]


_VERB_OF = {
    "Adapted": "adapt",
    "Cache": "cache",
    "Converted": "convert",
    "Checkup": "doctor",
    "Exported": "export",
    "Fetched": "fetch",
    "FoundDrafters": "fetch",
    "Inspected": "inspect",
    "Preview": "preview",
    "Repaired": "repair",
    "Report": "report",
    "Ran": "run",
    "SweepResult": "sweep",
    "Tuning": "tune",
    "Tunings": "tune_all",
    "Verification": "verify",
}


def __getattr__(name: str) -> Any:
    """Load a verb, or the type that it returns, on first use, so that `specdec --help` does not wait for numpy."""
    if name in __all__:
        return getattr(import_module(f"specdec.commands.{_VERB_OF.get(name, name)}"), name)
    raise AttributeError(f"module 'specdec' has no attribute {name!r}")
