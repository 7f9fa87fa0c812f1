"""Runs, and the figures of the settings that they compare.

Speed is tokens a step divided by time a step, where a step is one pass of the target. With greedy decoding the first
is fixed by the prompts, so it takes one run of them all. The second is noisy but hardly depends on the prompt, so
further runs can be short.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from pydantic import BaseModel

from specdec.catalog import is_lookup
from specdec.engines.protocol import Setting
from specdec.results.result import NOT_REACHED, CategoryFigures, Gain, Sample, Served, Trial, steps_of
from specdec.results.statistics import Comparison, Observation
from specdec.results.whole_requests import gain_through

_ANSWER_NOISE = 2.5


@dataclass(frozen=True)
class RunSpec:
    setting: Setting
    pass_number: int
    prompts: Sequence[int]
    max_tokens: int = 0  # 0: as the workload has it
    concurrency: int = 0  # likewise
    waits_for_all: bool = False  # requests that run together take as long as the last of them
    round_lengths: Sequence[int] = ()  # if given, single rounds of these are timed in turns, in place of answers
    seconds: float = 0  # for those turns
    pairing: str = ""  # the settings that its pass compares: it is of no use beside others
    is_scouting: bool = False  # it helps to choose a leader, and has no part in the verdict
    fills_context: bool = False  # in place of answers: only to see the engine survive that


class Run(BaseModel):
    """One start of the engine with one setting."""

    trial: str
    pass_number: int
    seconds: float
    filling_seconds: float = 0  # on filling a context. They come on top, and on top of the budget
    spare_mib: int | None = None  # on the GPUs, beyond their margin, before anything was moved off them
    samples: list[Sample] = []
    error: str | None = None
    placement: str | None = None
    served: Served | None = None
    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None
    others_cpu_share: float = 0.0
    throttled: bool = False
    key: str = ""  # of its RunSpec


def total(samples: Iterable[Sample], count: str) -> float:
    return float(sum(getattr(sample, count) for sample in samples))


def tokens_a_step(samples: Sequence[Sample]) -> float:
    return total(samples, "timed_tokens") / sum(map(steps_of, samples))


def seconds_a_step(samples: Sequence[Sample]) -> float:
    return total(samples, "seconds") / sum(map(steps_of, samples))


def acceptance_error(a_step: float, tokens: float) -> float:
    """The relative standard error of `a_step` tokens a step, if that was seen in so many `tokens` of answers."""
    return _ANSWER_NOISE * (1 - 1 / a_step) / math.sqrt(tokens)


def accepted_at(samples: Iterable[Sample]) -> list[int]:
    return [*map(sum, zip_longest(*(sample.accepted_at for sample in samples), fillvalue=0))]


class Measurements:
    def __init__(
        self,
        settings: Sequence[Setting],
        *,
        in_shares: bool = False,
        pool: float = math.inf,
        tuned: Setting | None = None,
    ) -> None:
        """With `in_shares` each pass has prompts of its own, from a `pool` of so many. Or else the first has all."""
        self.settings, self.in_shares, self._pool = settings, in_shares, pool
        self.tuned = tuned  # the first setting, with only the server's options changed
        self.runs: dict[str, list[Run]] = {setting.id: [] for setting in settings}
        self.errors: dict[str, str] = {}
        self.is_settled = True  # or else the budget ran out first

    def add(self, run: Run) -> None:
        if run.error:
            self.errors[run.trial] = run.error
        else:
            self.runs[run.trial].append(run)

    def add_cut(self, run: Run, limit: int, usual_limit: int) -> None:
        """A run whose answers were ended at `limit` tokens."""
        whole = {"stands_for": usual_limit - 1}
        samples = [sample.model_copy(update=whole) if sample.tokens >= limit else sample for sample in run.samples]
        self.add(run.model_copy(update={"samples": samples}))

    def working(self) -> list[Setting]:
        return [setting for setting in self.settings if setting.id not in self.errors]

    def measured(self) -> list[Setting]:
        return [setting for setting in self.working() if self.runs[setting.id]]

    def samples(self, name: str) -> list[Sample]:
        return [sample for run in self.runs[name] for sample in run.samples]

    def run_seconds(self, name: str) -> float:
        return sum(run.seconds for run in self.runs[name]) / max(len(self.runs[name]), 1)

    def speeds(self, name: str) -> list[float]:
        """On the whole workload, as each run tells it."""
        runs = [run.samples for run in self.runs[name]]
        if self.in_shares:
            looks_up = next(setting.looks_up for setting in self.settings if setting.id == name)
            return _speeds_of_shares(runs, math.inf if looks_up else self._pool)
        return [tokens_a_step(run if len(run) >= len(runs[0]) else runs[0]) / seconds_a_step(run) for run in runs]

    def comparison(self, settings: Sequence[Setting] = ()) -> Comparison:
        """Of these, or else of all."""
        return Comparison(
            [
                Observation(setting.id, run.pass_number, math.log(speed))
                for setting in settings or self.measured()
                for run, speed in zip(self.runs[setting.id], self.speeds(setting.id), strict=True)
            ]
        )

    def request_gain(self, setting: Setting, other: Setting) -> Gain | None:
        """On whole requests, as the verdict would have it now."""
        middle = self.tuned if self.tuned and self.tuned in self.measured() else other
        trials = {each.id: bare_trial(each, self.runs[each.id], None, []) for each in (setting, middle, other)}
        for trial in trials.values():
            trial.speed_by_start = self.speeds(trial.id)
        return gain_through(trials[setting.id], trials[middle.id], trials[other.id])

    def trials(
        self, baseline: str | None, kinds: Sequence[str], command: Callable[[Setting], list[str]]
    ) -> list[Trial]:
        """`kinds` are the prompts' categories."""
        self._lengthen_cut_answers()
        trials = {}
        for setting in self.settings:
            runs = self.runs[setting.id]
            error = self.errors.get(setting.id) or (None if runs else NOT_REACHED)
            trials[setting.id] = bare_trial(setting, runs, error, command(setting))
        if not (working := [trial for trial in trials.values() if not trial.error]):
            return [*trials.values()]
        comparison = self.comparison()
        for trial in working:
            trial.speed_by_start = self.speeds(trial.id)
            _add_speeds(trial, comparison.speed(trial.id), kinds)
            _add_acceptance(trial, by_step=next(s.looks_up for s in self.settings if s.id == trial.id))
        for trial in working if baseline and not trials[baseline].error else ():
            _add_comparison(trial, trials[str(baseline)], comparison)
        return [*trials.values()]

    def _lengthen_cut_answers(self) -> None:
        """Each stands for the whole answer that another setting gave in its pass."""
        samples = [sample for name in self.runs for sample in self.samples(name)]
        whole = {(each.start, each.prompt): each.timed_tokens for each in samples if not each.stands_for}
        for cut in (each for each in samples if each.stands_for):
            cut.stands_for = max(whole.get((cut.start, cut.prompt), cut.stands_for), cut.timed_tokens)


def _speeds_of_shares(runs: Sequence[Sequence[Sample]], pool: float) -> list[float]:
    """For runs of different prompts. They centre on all tokens over all seconds, and spread as far as that is unsure.

    A mean of speeds would flatter drafting, whose slow answers take the most time. So each run counts by its pull on
    the quotient: a ratio estimator, linearised. The part of that pull which comes from how prompts differ in their
    acceptance matters only as far as the pool has prompts that did not run: the finite population correction.
    """
    repeats = Counter(sample.prompt for run in runs for sample in run)
    lengths = np.array([total(run, "timed_tokens") for run in runs])

    def tokens_per(cost: Callable[[Sample], float]) -> tuple[float, np.ndarray]:
        """With each prompt counted once; and each run's pull on that."""
        samples = [sample for run in runs for sample in run]
        rate = sum(s.timed_tokens / repeats[s.prompt] for s in samples) / sum(
            cost(s) / repeats[s.prompt] for s in samples
        )
        pulls = (lengths - rate * np.array([sum(map(cost, run)) for run in runs])) / lengths.mean()
        return rate, pulls - pulls.mean()

    speed, pulls = tokens_per(lambda sample: sample.seconds)
    a_step, of_acceptance = tokens_per(steps_of)
    by_chance = acceptance_error(a_step, lengths.mean()) ** 2  # a variance, as are the next two
    if len(runs[0]) < len(repeats) and (seen := of_acceptance.var(ddof=1)) > by_chance > 0:
        unsure = by_chance + (seen - by_chance) * (1 - len(repeats) / pool)
        pulls -= (1 - math.sqrt(unsure / seen)) * of_acceptance
    return [speed * math.exp(pull) for pull in pulls]


def bare_trial(setting: Setting, runs: Sequence[Run], error: str | None, command: list[str]) -> Trial:
    return Trial(
        id=setting.id,
        method=setting.method,
        n_max=setting.n_max,
        stack=list(setting.stack),
        series=setting.series or setting.id,
        drafter_input=setting.drafter_input,
        engine=setting.engine,
        settings=dict(setting.options),
        error=error,
        drafter=str(setting.drafter) if setting.drafter else None,
        command=command,
        placements=list(dict.fromkeys(run.placement for run in runs if run.placement)),
        peak_ram_bytes=max((run.peak_ram_bytes or 0 for run in runs), default=0) or None,
        peak_vram_bytes=max((run.peak_vram_bytes or 0 for run in runs), default=0) or None,
        served=min((run.served for run in runs if run.served), key=lambda each: each.context, default=None),
        samples=[sample for run in runs for sample in run.samples],
    )


def _add_speeds(trial: Trial, speed: float, categories: Sequence[str]) -> None:
    repeats = Counter(sample.prompt for sample in trial.samples)

    def once(count: str, category: str | None = None) -> float:
        """A sum that has each prompt once, however often it ran."""
        samples = (sample for sample in trial.samples if category in (None, categories[sample.prompt]))
        return float(sum(getattr(sample, count) / repeats[sample.prompt] for sample in samples))

    trial.tokens_per_second, prompt_seconds = speed, once("prompt_seconds")
    if prompt_seconds:
        trial.prompt_tokens_per_second = once("prompt_tokens") / prompt_seconds
    trial.request_seconds = (prompt_seconds + once("whole_tokens") / speed) / len(repeats)

    # Prompts ran in different passes, so each category is scaled as the whole trial was.
    scale = speed * once("seconds") / once("timed_tokens")
    for category in dict.fromkeys(filter(None, categories)):
        tokens, seconds, drafted = (once(count, category) for count in ("timed_tokens", "seconds", "drafted"))
        if tokens and seconds:
            rate = once("accepted", category) / drafted if drafted else None
            trial.categories[category] = CategoryFigures(
                tokens_per_second=scale * tokens / seconds, acceptance_rate=rate
            )


def _add_acceptance(trial: Trial, *, by_step: bool) -> None:
    """A round is counted only where something was drafted, and n-grams often find nothing."""
    accepted, drafted, rounds = (total(trial.samples, count) for count in ("accepted", "drafted", "rounds"))
    if drafted:
        trial.acceptance_rate = accepted / drafted
    if rounds:
        trial.mean_accepted_length = 1 + accepted / rounds
    if rounds and not trial.stack:  # its positions are those of drafts of two kinds and lengths
        trial.accepted_at = [count / rounds for count in accepted_at(trial.samples)] or None
    if by_step and (drafted or is_lookup(trial.method)):  # else the server may only be silent about its drafts
        trial.mean_accepted_length = tokens_a_step(trial.samples)


def _add_comparison(trial: Trial, baseline: Trial, comparison: Comparison) -> None:
    trial.speedup = comparison.ratio(trial.id, baseline.id)
    trial.speedup_interval = comparison.interval(trial.id, baseline.id)
    for category in trial.categories.keys() & baseline.categories.keys():
        own = trial.categories[category]
        own.speedup = own.tokens_per_second / baseline.categories[category].tokens_per_second
    if trial.prompt_tokens_per_second and baseline.prompt_tokens_per_second:
        saved = 1 / comparison.speed(baseline.id) - 1 / comparison.speed(trial.id)
        lost = 1 / trial.prompt_tokens_per_second - 1 / baseline.prompt_tokens_per_second
        if saved > 0 and lost > 0:
            trial.break_even_ratio = saved / lost
