"""What each engine tells specdec about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from pydantic import BaseModel, Field

from specdec import storage
from specdec.catalog import LLAMA_CPP, NGRAM, EngineName
from specdec.conversion.gguf.target import is_converted
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.plan import Plan
from specdec.engines.protocol import Engine, Host, SingleRounds
from specdec.errors import InputError
from specdec.formats.description import Target
from specdec.progress import Consent
from specdec.results.result import MeasuredEntry, PinnedModel, Skipped, Trial
from specdec.toolchain.llamacpp import source_tree
from specdec.workload.prompt_layouts import EXTRAS
from specdec.workload.replay_guard import digest_of
from specdec.workload.requests import Request, RequestOptions

# The unpacked source, the build tools and a CPU build, as they stay in the cache.
_BUILT_BYTES = 330 * 10**6
# Options that the sweep itself acts on, and those of any engine that specdec starts.
MEASURING = frozenset({*RequestOptions.model_fields, "budget", "passes", "fresh"}) - {"context"}
STARTING = frozenset({"engine", "target", "target_weights", "methods", "n_max", "vary", "context"})


def refuse_ngram_kinds(options: SweepOptions, engine: str) -> None:
    if options.ngram_kinds:
        raise InputError(
            f"specdec runs {options.ngram_kinds[0]} on {LLAMA_CPP}, and not on {engine}",
            fix=f"Use --methods {NGRAM}, without a stack, or measure on {LLAMA_CPP}.",
        )


class Stage(IntEnum):
    FETCH, BUILD, CONVERT_DRAFTER, CONVERT_TARGET, SWEEP = range(5)


class Step(BaseModel):
    """Work that a run has to do, and what it takes."""

    stage: Stage = Field(exclude=True)
    name: str
    done: bool = False  # before this run began
    download_bytes: int = 0
    disk_bytes: int = 0  # an estimate, except for downloads


@dataclass(frozen=True)
class Prepared:
    """An engine whose files are all in place, and what to try on it."""

    engine: Engine
    plan: Plan
    inputs: dict[str, PinnedModel]  # "target", "drafter", "drafter-2", ...
    warnings: Sequence[str] = ()
    expert_layers: int | None = None  # for a mixture of experts: how many layers n-cpu-moe can move
    synthetic: bool = False  # it fakes its acceptance
    entry: MeasuredEntry | None = None  # what the user's server offers as it is
    host: Host = field(default_factory=Host)
    untried: Sequence[Skipped] = ()  # what the plan leaves out
    single_rounds: SingleRounds | None = None  # how to time one round, if the engine can
    notes_on: Callable[[Sequence[Trial]], list[str]] = lambda trials: []
    sent_earlier: Mapping[str, Collection[str]] = field(default_factory=dict)  # digests, by a running server's trial

    def mark_seen(self, trials: Sequence[Trial], requests: Sequence[Request]) -> None:
        for trial in trials:
            if sent := self.sent_earlier.get(trial.id):
                trial.has_seen_prompts = any(digest_of(requests[s.prompt].messages) in sent for s in trial.samples)


class Adapter(ABC):
    name: str | None = None  # what --engine calls it; None: other options choose it
    label: str  # what messages call it
    accepts: frozenset[str]  # option names. The registry refuses any other that is set
    limits = ""  # why it takes no others
    replays = frozenset(EXTRAS)  # the fields of a logged request that it acts on, beside the sampling

    def claims(self, options: SweepOptions, models: Models) -> bool:
        """Whether this sweep is its own."""
        return options.engine == self.name

    @abstractmethod
    def check(self, options: SweepOptions, models: Models) -> None:
        """Refuse what can be refused before any download or build."""

    @abstractmethod
    def prepare(self, options: SweepOptions, models: Models, context: int, consent: Consent) -> Prepared:
        """Download, convert and build. `context` is the number of tokens that one request needs."""

    def steps(self, options: SweepOptions, models: Models) -> list[Step]:
        """What `prepare` has to do beyond downloading the models and converting the drafters."""
        return []

    def loads_drafters_as(self, options: SweepOptions) -> EngineName:
        return LLAMA_CPP

    def build_files(self, options: SweepOptions) -> list[Path]:
        """The programs that may run, with their libraries: two builds can share a version string."""
        return [path for path in map(storage.user_path, options.pythons) if path.is_file()]

    def own_workload(self, options: SweepOptions) -> SweepOptions | None:
        """The options to measure with, if they are not the user's."""
        return None


def build_step() -> Step:
    return Step(
        stage=Stage.BUILD, name="build llama-server", download_bytes=source_tree.PACKAGE_BYTES, disk_bytes=_BUILT_BYTES
    )


def conversion_steps(models: Iterable[Target]) -> list[Step]:
    steps = []
    for model in (model for model in models if model.format == "safetensors"):
        done = is_converted(model)
        size = 0 if done else model.size_bytes
        steps.append(
            Step(stage=Stage.CONVERT_TARGET, name=f"convert {model.label} to GGUF", done=done, disk_bytes=size)
        )
    return steps
