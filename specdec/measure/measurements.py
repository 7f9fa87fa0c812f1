"""What has been measured so far.

Speed is tokens a step divided by time a step, where a step is one pass of the target. With greedy decoding the first
is fixed by the prompts, so it takes one full visit. The second is noisy but hardly depends on the prompt, so further
visits can be short.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from specdec.engines.plan import Plan
from specdec.engines.protocol import Setting
from specdec.results.result import Sample, Served, steps_of
from specdec.results.statistics import Comparison, Observation


class Run(BaseModel):
    """One start of the engine with one setting."""

    trial: str
    pass_number: int
    seconds: float
    samples: list[Sample] = []
    error: str | None = None
    placement: str | None = None
    served: Served | None = None
    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None
    others_cpu_share: float = 0.0
    throttled: bool = False
    order_key: str = ""  # what was asked of it, for a search that goes on after an interruption


def speed_of(samples: Sequence[Sample]) -> float:
    return sum(sample.timed_tokens for sample in samples) / sum(sample.seconds for sample in samples)


def _weighed_speeds(runs: Sequence[Run]) -> list[float]:
    """For runs of different answers. Their geometric mean is all tokens over all seconds, as a user would count.

    A mean of the plain speeds would flatter drafting, since its slow answers take the most time. So each run counts by
    its pull on that quotient: the usual linearisation of a ratio estimator.
    """
    tokens = [sum(sample.timed_tokens for sample in run.samples) for run in runs]
    seconds = [sum(sample.seconds for sample in run.samples) for run in runs]
    speed, usual = sum(tokens) / sum(seconds), sum(tokens) / len(runs)
    return [speed * math.exp((made - speed * took) / usual) for made, took in zip(tokens, seconds, strict=True)]


@dataclass(frozen=True)
class Timing:
    """One visit's speed."""

    pass_number: int
    speed: float
    tokens_per_step: float  # on the prompts that it ran
    is_full: bool  # it ran every prompt, or all that its pass has

    def speed_at(self, tokens_per_step: float) -> float:
        """Its speed on the whole workload, which yields so many tokens a step."""
        return self.speed if self.is_full else self.speed * tokens_per_step / self.tokens_per_step


@dataclass
class Record:
    """One setting's visits."""

    visits: list[Run] = field(default_factory=list)
    error: str | None = None
    complete: bool = False  # every prompt has run
    timings: list[Timing] = field(default_factory=list)
    by_prompt: dict[int, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    tokens_per_step: float = 1.0

    def total(self, values: Iterable[tuple[Sample, float]]) -> float:
        """A sum over one run of the workload, however often each prompt ran."""
        # Requests that ran together share their counts, so whole visits must weigh alike.
        if all(timing.is_full for timing in self.timings):
            return sum(value for _, value in values) / len(self.visits)
        return sum(value / len(self.by_prompt[sample.prompt]) for sample, value in values)

    def sum_of(self, count: str) -> float:
        return self.total((sample, getattr(sample, count)) for sample in self.samples)

    def accepted_beyond(self, position: int) -> float:
        return self.total((s, s.accepted_at[position]) for s in self.samples if position < len(s.accepted_at))

    @property
    def steps(self) -> float:
        return self.total((sample, steps_of(sample)) for sample in self.samples)

    @property
    def samples(self) -> list[Sample]:
        return [sample for visit in self.visits for sample in visit.samples]


class Measurements:
    def __init__(self, plan: Plan, prompt_count: int, *, in_shares: bool = False) -> None:
        """`in_shares`: each pass has prompts of its own, so that the intervals also cover how prompts differ."""
        self.plan, self.prompt_count, self.in_shares = plan, prompt_count, in_shares or plan.sends_once
        self.records = {setting.id: Record() for setting in plan.settings}
        self.seconds = 0.0
        self.next_pass = 0
        self._estimates: dict[str, float] = {}
        self.estimated_lengths: dict[str, float] = {}  # tokens a round; a step that drafts nothing is no round

    def add(self, visit: Run) -> None:
        self.seconds += visit.seconds
        self.next_pass = max(self.next_pass, visit.pass_number + 1)
        record = self.records[visit.trial]
        if visit.error:
            record.error = visit.error
            return
        record.visits.append(visit)
        for sample in visit.samples:
            record.by_prompt[sample.prompt].append(sample)
        is_full = len(visit.samples) >= self.prompt_count or self.in_shares
        own_length = sum(sample.timed_tokens for sample in visit.samples) / sum(map(steps_of, visit.samples))
        record.timings.append(Timing(visit.pass_number, speed_of(visit.samples), own_length, is_full))
        if self.in_shares:
            speeds = _weighed_speeds(record.visits)
            record.timings = [replace(each, speed=speed) for each, speed in zip(record.timings, speeds, strict=True)]
        record.tokens_per_step = record.sum_of("timed_tokens") / record.steps
        if (is_full or len(record.by_prompt) >= self.prompt_count) and not record.complete:
            record.complete = True
            self._estimate_shorter_drafts()

    def working(self) -> list[Setting]:
        return [setting for setting in self.plan.settings if not self.records[setting.id].error]

    def measured(self) -> list[Setting]:
        return [setting for setting in self.working() if self.records[setting.id].complete]

    def tokens_per_step(self, name: str) -> float | None:
        """Measured if every prompt has run, else estimated from a longer draft, else unknown."""
        record = self.records[name]
        return record.tokens_per_step if record.complete else self._estimates.get(name)

    def comparison(self) -> Comparison:
        observations = []
        for setting in self.working():
            if length := self.tokens_per_step(setting.id):
                for timing in self.records[setting.id].timings:
                    observations.append(Observation(setting.id, timing.pass_number, math.log(timing.speed_at(length))))
        return Comparison(observations)

    def _estimate_shorter_drafts(self) -> None:
        """A draft of n accepts what the first n positions of the next longer measured draft accepted."""
        for ladder in self.plan.ladders:
            longer: Record | None = None
            for setting in reversed(ladder):
                record = self.records[setting.id]
                if record.complete and any(sample.accepted_at and sample.rounds for sample in record.samples):
                    longer = record
                elif longer:
                    self._estimate(setting, longer)

    def _estimate(self, setting: Setting, longer: Record) -> None:
        """The text that was drafted takes more rounds, and the rest as many plain steps as before."""
        rounds = longer.sum_of("rounds")
        length = 1 + sum(map(longer.accepted_beyond, range(setting.n_max))) / rounds
        in_rounds, plain = rounds + longer.sum_of("accepted"), max(longer.steps - rounds, 0)
        self.estimated_lengths[setting.id] = length
        self._estimates[setting.id] = (plain + in_rounds) / (plain + in_rounds / length)


@dataclass(frozen=True)
class RunSpec:
    setting: Setting
    pass_number: int
    prompts: Sequence[int]
    round_lengths: Sequence[int] = ()  # if given, single rounds of these are timed in turns, in place of answers
    seconds: float = 0  # for those turns
    pairing: str = ""  # the settings that its pass compares, if it is of no use beside others
    is_scouting: bool = False  # it helps to choose a leader, and has no part in the verdict
    max_tokens: int | None = None  # None: as the workload has it
    concurrency: int | None = None
    waits_for_all: bool = False  # requests that run together take as long as the last of them
