"""A sweep's result, as `--json` prints it and the result file stores it."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, FailFast, model_validator

from specdec.catalog import METHODS, NO_DRAFTING, Option, is_lookup, stack_name
from specdec.conversion.gguf.draft_vocab import CutHead
from specdec.toolchain.acceptance import is_near_zero
from specdec.toolchain.hardware import Hardware
from specdec.workload.workload import WorkloadRecord

Outcome = Literal["faster", "no-gain", "inconclusive"]
Cause = Literal[
    "gain", "slower", "slow-prompts", "noise", "untried", "load", "capacity", "looping", "reasoning", "seen-prompts",
    "fault", "failures", "nothing-to-compare"
]  # fmt: skip
NextStep = Literal[
    "download", "verify", "more-time", "better-drafter", "own-prompts", "longer-answers", "state-load", "set-context"
]  # fmt: skip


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


class Served(BaseModel):
    """What a started server says that it offers."""

    context: int  # tokens a slot
    slots: int
    sampling: dict[str, Any] = {}  # for a request that sets none

    def losses_from(self, old: "Served") -> list[str]:
        losses = []
        if self.context < old.context:
            losses.append(f"a slot's context goes from {old.context:,} to {self.context:,}")
        if self.slots != old.slots:
            losses.append(f"its slots go from {old.slots} to {self.slots}")
        changed = (name for name, value in old.sampling.items() if self.sampling.get(name) != value)
        return losses + [f"{name} goes from {old.sampling[name]} to {self.sampling.get(name)}" for name in changed]


NOT_REACHED = "not measured: the budget ran out first\nRaise --budget, or try fewer settings."  # a trial's error


class Sample(Measurement):
    start: int  # the pass in which the engine was started for it
    prompt: int  # the prompt's index
    text_digest: str  # tells whether two answers are the same, without storing them
    looping: bool = False
    reasoning_share: float = 0.0  # of the answer's text
    stands_for: int = 0  # if it was ended early, as only its pace was wanted: the timed tokens of a whole answer

    @property
    def whole_tokens(self) -> int:
        return self.stands_for or self.timed_tokens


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
    estimated_speedup: float | None = None  # what the search expected, before it ran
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
    served: Served | None = None  # by the start that had the least context
    has_seen_prompts: bool = False  # a running server that may remember had answered them before
    samples: Annotated[list[Sample], FailFast()] = []

    @property
    def drafting(self) -> str:
        return stack_name(self.method, self.stack)

    @property
    def looks_up(self) -> bool:
        return any(map(is_lookup, (self.method, *self.stack)))

    @property
    def was_not_reached(self) -> bool:
        return self.error == NOT_REACHED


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
    is_guessed: bool = False  # its length was never timed, so its cost comes from the others'
    samples: Annotated[list[Sample], FailFast()] = []  # short runs that timed its rounds


class Skipped(BaseModel):
    """Something that was not tried."""

    what: str
    reason: str
    might_win: bool = False
    needs_consent: bool = False

    def __str__(self) -> str:
        return f"Not tried: {self.what}, since {self.reason.rstrip('. ')}."


class Load(BaseModel):
    """The baseline and the leader again, with all slots busy."""

    requests: int
    trials: list[Trial]


class MeasuredEntry(BaseModel):
    """The user's server that a result is about."""

    served: Served
    fingerprint: str = ""  # of its settings, files, engine and machine. Empty: it was not confirmed as it is served
    must_gain_under_load: bool = False  # it sets several slots, and nobody has said how busy they are


class Gain(BaseModel):
    speedup: float
    interval: tuple[float, float] | None

    @property
    def lowest(self) -> float:
        """The low end of its interval. Without one, nothing is shown."""
        return self.interval[0] if self.interval else 0

    def __str__(self) -> str:
        return f"{self.speedup:.2f}x" + (" ({:.2f}-{:.2f})".format(*self.interval) if self.interval else "")


class Verdict(BaseModel):
    outcome: Outcome
    cause: Cause
    trial: str  # the one to run
    leader: str | None = None  # the one that was held against the baseline
    whole_requests: Gain | None = None  # the leader's
    under_load: Gain | None = None
    from_server: Gain | None = None  # the part of threads and placement, if those changed
    from_drafting: Gain | None = None  # what the best drafting adds to that, whether or not it leads
    drops: list[str] = []  # the user's drafting that the leader would take out, on prompts that are not theirs
    may_apply: bool = False
    next_step: NextStep | None = None
    headline: str = ""
    conditions: list[str] = []  # what the headline holds for
    reasons: list[str] = []  # why drafting gains or loses
    untried: list[Skipped] = []

    @property
    def shows_a_loss(self) -> bool:
        """The leader surely does not pay, or does not work."""
        return self.cause in ("slower", "slow-prompts", "fault", "failures")


class Recommendation(BaseModel):
    """The search gives all but the first four fields, which repeat the verdict."""

    trial: str
    method: str
    n_max: int
    verdict: Outcome
    best_drafting: str | None
    baseline: str | None = None  # the trial that speed-ups are relative to
    tuned_baseline: str | None = None  # that one with only the server's threads or placement changed
    leader: str | None = None  # its strongest rival
    others_ruled_out: bool | None = None  # none of the settings that failed or were only estimated might gain
    ties: list[str] = []  # the trials that can't be told from the best one


class PinnedModel(BaseModel):
    name: str
    reference: str  # a path, or a repository at a commit
    identity: str
    file: str | None = None  # what the engine loaded
    stamp: str | None = None  # of that file, when it was measured
    head: CutHead | None = None  # if the sweep has cut it
    quant: str | None = None  # if the search has converted it anew


class SweepResult(BaseModel):
    format: Literal[1] = 1
    specdec: str
    created: str
    trials: Annotated[list[Trial], FailFast()]
    recommendation: Recommendation
    verdict: Verdict | None = None  # for other programs: specdec judges a result anew whenever it reads one
    entry: MeasuredEntry | None = None
    load: Load | None = None
    untried: list[Skipped] = []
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
        for row in self.rows:
            row.series = row.series or without_n_max(row.id, row.n_max)
        return self

    @model_validator(mode="after")
    def _name_leader(self) -> Self:
        """Version 0.1.0 kept only the verdict that followed from these two, and what spoke against it as warnings."""
        advice = self.recommendation
        if advice.others_ruled_out is None:
            is_open = any(re.search(r"^Not tried|the estimates mislead", warning) for warning in self.warnings)
            advice.others_ruled_out = advice.verdict == "no-gain" and not is_open
            rivals = {t.id: t.tokens_per_second or 0 for t in self.trials if t.id != advice.baseline and not t.error}
            named = (name for name in (advice.trial, advice.best_drafting) if name in rivals)
            advice.leader = next(named, max(rivals, key=rivals.__getitem__, default=None))
        return self

    @property
    def rows(self) -> list[Trial | Estimate]:
        return [*self.trials, *self.estimates]

    @property
    def timed_estimates(self) -> list[Estimate]:
        """The only ones to show or to act on: a round of one length can cost twice what its neighbours' do."""
        return [row for row in self.estimates if not row.is_guessed]

    @property
    def faulty_trials(self) -> list[str]:
        """Those whose acceptance is so near zero that something must be wrong.

        One short answer can miss by chance, so the drafter's other lengths must not speak against it.
        """
        rows = [row for row in self.rows if not (isinstance(row, Trial) and row.error)]
        faulty: dict[str, str] = {}  # each with its series
        for row in () if self.synthetic else rows:
            drafting = stack_name(row.method, row.stack)
            of_series = [sample for other in rows if other.series == row.series for sample in other.samples]
            is_news = isinstance(row, Trial) or row.series not in faulty.values()
            if is_news and _is_near_zero(drafting, row.samples) and _is_near_zero(drafting, of_series):
                faulty[row.id] = row.series
        return [*faulty]

    @property
    def has_too_many_failures(self) -> bool:
        """Whether the baseline, or all that was to be held against it, failed."""
        was_drafting_tried = any(trial.method != NO_DRAFTING for trial in self.trials)
        if self.recommendation.baseline is None or (was_drafting_tried and self.recommendation.best_drafting is None):
            return True
        working = [trial.id for trial in self.trials if not trial.error]
        return self.recommendation.baseline not in working or (len(working) == 1 and len(self.trials) > 1)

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
