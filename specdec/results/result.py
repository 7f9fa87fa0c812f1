"""A sweep's result, as `--json` prints it and the result file stores it."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BaseModel, FailFast, model_validator

from specdec.catalog import METHODS, NO_DRAFTING, Option, is_lookup, stack_name
from specdec.conversion.gguf.draft_vocab import CutHead
from specdec.toolchain.acceptance import is_near_zero
from specdec.toolchain.hardware import Hardware
from specdec.workload.workload import WorkloadRecord

Verdict = Literal["faster", "no-gain", "inconclusive"]


class Measurement(BaseModel):
    """The counts and times of one request."""

    prompt_tokens: int
    prompt_seconds: float
    tokens: int
    timed_tokens: int  # those made during `seconds`: the first comes with the prompt
    seconds: float
    drafted: int = 0
    accepted: int = 0
    rounds: int = 0
    accepted_at: list[int] = []  # [k]: the rounds that accepted more than k tokens


class EngineInfo(BaseModel):
    name: str
    version: str
    devices: list[str] = []
    flags: list[str] = []  # those that every trial shares


class Sample(Measurement):
    start: int  # the pass in which the engine was started for it
    prompt: int  # the prompt's index
    text_digest: str  # tells whether two answers are the same, without storing them
    looping: bool = False
    reasoning_share: float = 0.0  # of the answer's text


class CategoryFigures(BaseModel):
    tokens_per_second: float
    speedup: float | None = None
    acceptance_rate: float | None = None


class Trial(BaseModel):
    id: str
    method: str
    n_max: int
    stack: list[str] = []  # kinds of n-grams that draft beside `method`; the acceptance is then a mix of theirs
    series: str = ""  # what the trials that differ only in n-max have in common
    settings: dict[str, Option] = {}
    tokens_per_second: float | None = None
    prompt_tokens_per_second: float | None = None
    speedup: float | None = None
    speedup_interval: tuple[float, float] | None = None
    acceptance_rate: float | None = None
    mean_accepted_length: float | None = None
    accepted_at: list[float] | None = None
    error: str | None = None
    speed_by_start: list[float] = []
    request_seconds: float | None = None  # a whole request of the workload: prompt and answer
    break_even_ratio: float | None = None  # prompt tokens an answer token, above which the baseline finishes first
    categories: dict[str, CategoryFigures] = {}
    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None
    drafter: str | None = None  # the file that the engine loaded
    drafter_input: str | None = None  # the key in `inputs` of what that file was made from
    engine: str | None = None  # its own, where builds are compared
    command: list[str] = []
    placements: list[str] = []
    has_seen_prompts: bool = False  # a running server that may remember had answered them before
    samples: Annotated[list[Sample], FailFast()] = []

    @property
    def drafting(self) -> str:
        return stack_name(self.method, self.stack)

    @property
    def looks_up(self) -> bool:
        return any(map(is_lookup, (self.method, *self.stack)))

    @property
    def accepts_almost_nothing(self) -> bool:
        return not self.error and _is_near_zero(self.drafting, self.samples)


class Estimate(BaseModel):
    """A draft length that `--n-max auto` judged without running every prompt at it."""

    id: str
    method: str
    n_max: int
    stack: list[str] = []
    series: str = ""
    estimated_speedup: float
    estimated_accepted_length: float
    estimated_round_cost: float | None = None  # in plain steps, where every step drafts all of n-max
    samples: Annotated[list[Sample], FailFast()] = []  # short runs that timed its rounds


class Recommendation(BaseModel):
    trial: str
    method: str
    n_max: int
    verdict: Verdict
    best_drafting: str | None
    baseline: str | None = None  # the trial that speed-ups are relative to
    ties: list[str] = []  # the trials that can't be told from the best one


class PinnedModel(BaseModel):
    name: str
    reference: str  # a path, or a repository at a commit
    identity: str
    file: str | None = None  # what the engine loaded
    head: CutHead | None = None  # if the sweep has cut it


class SweepResult(BaseModel):
    format: Literal[1] = 1
    specdec: str
    created: str
    trials: Annotated[list[Trial], FailFast()]
    recommendation: Recommendation
    estimates: Annotated[list[Estimate], FailFast()] = []
    warnings: list[str]
    notes: list[str] = []  # the engine's advice
    reasons: list[str] = []  # why drafting gains or loses
    synthetic: bool = False  # the engine faked its acceptance
    seconds: float = 0.0  # spent on starting the engine and measuring
    inputs: dict[str, PinnedModel]
    workload: WorkloadRecord
    engine: EngineInfo
    hardware: Hardware

    @model_validator(mode="after")
    def _complete(self) -> Self:
        """Version 0.1.0 kept these facts only in a trial's id and labels."""
        for trial in (trial for trial in self.trials if not trial.series):
            trial.engine = str(trial.settings.get("engine", "")).partition(" ")[0] or None
            if trial.method in METHODS and (trial.drafter or METHODS[trial.method].named_by):
                number = re.match(r"\w+\.([2-9])", trial.id)
                loaded = (key for key, model in self.inputs.items() if model.file and model.file == trial.drafter)
                trial.drafter_input = next(loaded, f"drafter-{number[1]}" if number else "drafter")
        rows: list[Trial | Estimate] = [*self.trials, *self.estimates]
        for row in rows:
            row.series = row.series or without_n_max(row.id, row.n_max)
        return self

    @model_validator(mode="after")
    def _rests_on_no_fault(self) -> Self:
        """A drafter that is broken might be the fast one. This holds for stored results too."""
        if self.recommendation.verdict == "no-gain" and self.faulty_trials:
            self.recommendation.verdict = "inconclusive"
        return self

    @property
    def faulty_trials(self) -> list[str]:
        """Those whose acceptance is so near zero that something must be wrong."""
        faulty = [trial.id for trial in self.trials if trial.accepts_almost_nothing]
        series = {self.trial(name).series for name in faulty}
        faulty += [
            e.id
            for e in self.estimates
            if e.series not in series and _is_near_zero(stack_name(e.method, e.stack), e.samples)
        ]
        return [] if self.synthetic else faulty

    @property
    def has_too_many_failures(self) -> bool:
        """Whether the baseline, or all that was to be held against it, failed."""
        was_drafting_tried = any(trial.method != NO_DRAFTING for trial in self.trials)
        if self.recommendation.baseline is None or (was_drafting_tried and self.recommendation.best_drafting is None):
            return True
        working = [trial for trial in self.trials if not trial.error]
        return len(working) == 1 and len(self.trials) > 1

    def trial(self, trial_id: str) -> Trial:
        return next(trial for trial in self.trials if trial.id == trial_id)


def _is_near_zero(drafting: str, samples: Sequence[Sample]) -> bool:
    counts = (sum(getattr(sample, name) for sample in samples) for name in ("accepted", "drafted", "rounds"))
    return is_near_zero(drafting, *counts)


def without_n_max(name: str, n_max: int | None) -> str:
    """For a name that was stored without its parts: dflash-4 and dflash_n4 become dflash."""
    return re.sub(rf"[-_]n?{n_max}(?![\w.])", "", name, count=1)


def steps_of(sample: Sample) -> int:
    return max(sample.timed_tokens - sample.accepted, 1)
