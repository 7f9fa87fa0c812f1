"""Two ways to estimate speed-ups over plain decoding from few runs. An estimate chooses, and is never a verdict.

A speed-up is tokens a step over a step's cost, in plain steps. Both take the tokens from answers. They differ in how
they come by the cost: from timed rounds, or from whole answers.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from specdec import progress
from specdec.catalog import N_MIN, NO_DRAFTING, P_MIN, STREAM_BATCH
from specdec.engines.protocol import Setting
from specdec.measure.measurements import (
    Run,
    RunSpec,
    acceptance_error,
    accepted_at,
    seconds_a_step,
    tokens_a_step,
    total,
)
from specdec.measure.runs import Runs
from specdec.results.result import Estimate, Sample, steps_of
from specdec.results.statistics import WORTHWHILE_SPEEDUP, Comparison, Observation

# What is believed before measuring, as standard deviations.
_ANYTHING = 30.0
_START_NOISE, _LEAST_NOISE = 0.08, 0.01  # of a time, as a share of it
_DRIFT = 0.08  # of a machine's log speed, from pass to pass
_WASTE = 0.08  # plain steps, for each token that a drafter computes beyond a round's length
_TREND, _BEND, _STEP = 0.1, 0.3, 0.07  # of the log cost: with the length, with its logarithm, and from one to the next
_OFF_THE_CURVE = 2  # standard errors
_MISLEADING = 1.18  # a real round's cost against a single one's
_BEYOND_PLAIN_NOISE = 1.4  # the same, where their times agree: on a CPU, plain steps differ widely between starts
_CUT_DRAFTS = (P_MIN, N_MIN)
_FIRST_LENGTHS, _RIVALS_A_PASS = (1, 3, 7), 3
_LONGEST_PASS = 5  # runs, over which a machine's speed is taken to hold
_TELLING_SECONDS = 1.5  # of steps

_Terms = Mapping[Any, float]  # a sum of unknowns, each with its factor


class _Regression:
    """Bayesian linear regression. Each unknown is standard normal at first, so a factor is also a prior's width."""

    def __init__(self, rows: Sequence[tuple[_Terms, float, float]]) -> None:
        """A row is a sum, its measured value, and the standard error of that."""
        self._index = {name: at for at, name in enumerate(dict.fromkeys(name for row in rows for name in row[0]))}
        design = np.array([self._factors(terms) / error for terms, _, error in rows])
        self._covariance = np.linalg.inv(np.eye(len(self._index)) + design.T @ design)
        self._means = self._covariance @ design.T @ np.array([value / error for _, value, error in rows])

    def _factors(self, terms: _Terms) -> np.ndarray:
        factors = np.zeros(len(self._index))
        for name in terms.keys() & self._index.keys():
            factors[self._index[name]] = terms[name]
        return factors

    def value(self, terms: _Terms) -> float:
        return float(self._factors(terms) @ self._means)

    def error_of_difference(self, terms: _Terms, other: _Terms) -> float:
        factors = self._factors(terms) - self._factors(other)
        return math.sqrt(max(factors @ self._covariance @ factors, 0))


class Estimator(ABC):
    def __init__(self, runs: Runs, plain: Setting, prompts: Sequence[int], max_tokens: int = 0) -> None:
        """It scouts on these prompts, with answers of up to `max_tokens`."""
        self.plain, self._runs, self._prompts, self._max_tokens = plain, runs, prompts, max_tokens
        self.known: dict[str, Setting] = {}  # those that have an estimate
        self.failures: list[tuple[Setting, str]] = []
        self.answering_seconds = 0.0  # of the latest run of all its prompts
        self.answers: dict[str, Run] = {}  # of those that ran all its prompts
        self._tokens: dict[str, tuple[float, float]] = {}  # a step, and a round: a step that drafts nothing is none

    @abstractmethod
    def scout(self, series: Sequence[Setting], parent: Setting | None = None, *, only_saves_time: bool = False) -> None:
        """Get first estimates of settings that differ in their length alone, shortest first.

        `parent` is the setting that they vary. With `only_saves_time`, they accept no more than it does.
        """

    @abstractmethod
    def look_closer(self, best: Setting, rivals: Sequence[Setting]) -> bool:
        """Spend a little time on telling them apart; the likeliest rival is first. False if that would not help."""

    @abstractmethod
    def cost(self, setting: Setting) -> float: ...

    @abstractmethod
    def error(self, setting: Setting, other: Setting) -> float:
        """The standard error of the logarithm of their speeds' ratio."""

    def successor(self, setting: Setting) -> "Estimator | None":
        """The estimator to go on with, if real answers show this one to be wrong about the setting."""
        return None

    def is_guessed(self, setting: Setting) -> bool:
        """Its cost comes from other lengths alone. That is enough to say what to time next, and no more."""
        return False

    def tokens(self, setting: Setting) -> float:
        return self._tokens[setting.id][0]

    def speedup(self, setting: Setting) -> float:
        return self.tokens(setting) / self.cost(setting)

    def speedup_error(self, setting: Setting) -> float:
        """Of its logarithm, against a later run: that has other text, and the machine may have changed its pace."""
        seen = min((total(run.samples, "timed_tokens") for run in self.answers.values()), default=math.inf)
        return math.hypot(self.error(setting, self.plain), acceptance_error(self.tokens(setting), seen), _DRIFT)

    def estimate(self, setting: Setting, correction: float, *, corrects_cost: bool) -> Estimate:
        cost = self.cost(setting) / (correction if corrects_cost else 1)
        return Estimate(
            id=setting.id,
            method=setting.method,
            n_max=setting.n_max,
            stack=list(setting.stack),
            series=setting.series,
            estimated_speedup=self.speedup(setting) * correction,
            estimated_accepted_length=self._tokens[setting.id][0 if setting.looks_up else 1],
            estimated_round_cost=cost if _drafts_in_full(setting) else None,
            is_guessed=self.is_guessed(setting),
            samples=self.answers[setting.id].samples if setting.id in self.answers else [],
        )

    def _run(self, spec: RunSpec) -> Run | None:
        run = self._runs.run(replace(spec, max_tokens=self._max_tokens, is_scouting=True))
        if run.error:
            self.failures.append((spec.setting, run.error))
            self.known.pop(spec.setting.id, None)
        return None if run.error else run

    def _answer(self, setting: Setting, series: Collection[Setting] = ()) -> Run | None:
        """Run all prompts, as pass 0 so that sampled answers have the same seeds for every setting."""
        if run := self._run(RunSpec(setting, 0, self._prompts)):
            self._note_answers(setting, run, series)
        return run

    def _note_answers(self, setting: Setting, run: Run, series: Collection[Setting] = ()) -> None:
        self.answering_seconds, samples = run.seconds, run.samples
        self._infer(samples, [each for each in series if each.n_max < setting.n_max and each.id not in self.answers])
        rounds, accepted = total(samples, "rounds"), total(samples, "accepted")
        self._tokens[setting.id] = tokens_a_step(samples), 1 + accepted / rounds if rounds else tokens_a_step(samples)
        self.answers[setting.id], self.known[setting.id] = run, setting

    def _infer(self, samples: Sequence[Sample], settings: Sequence[Setting]) -> None:
        """A draft of at most their length accepts what the first positions of these answers accepted."""
        rounds, accepted, by_position = total(samples, "rounds"), total(samples, "accepted"), accepted_at(samples)
        plain_steps = max(sum(map(steps_of, samples)) - rounds, 0)
        for setting in settings if rounds and by_position else ():
            a_round = 1 + sum(by_position[: setting.n_max]) / rounds
            steps = plain_steps + (rounds + accepted) / a_round  # the text that was drafted takes more rounds
            self._tokens[setting.id] = (plain_steps + rounds + accepted) / steps, a_round
            self.known[setting.id] = setting


class TimedRounds(Estimator):
    """An engine that accepts every draft can be asked for one round of any length up to its n-max, or one plain step.

    Taken in turns within one start, these are free of the noise between starts. No shape is assumed of the costs. But
    a drafter works through all of n-max however short the round, which flatters the length that it was started with.
    """

    def __init__(self, runs: Runs, plain: Setting, prompts: Sequence[int], max_tokens: int, seconds: float) -> None:
        """Each start times rounds for so many `seconds`."""
        super().__init__(runs, plain, prompts, max_tokens)
        self._seconds = seconds
        self._rows: list[tuple[_Terms, float, float]] = []
        self._starts = Counter[tuple[str, int]]()  # by drafter and n-max
        self._round_seconds: dict[tuple[str, int], float] = {}  # by drafter and length, as last timed
        self._plain_seconds = 0.0  # of a step with no drafter loaded; 0 if the engine does not run so

    def scout(self, series: Sequence[Setting], parent: Setting | None = None, *, only_saves_time: bool = False) -> None:
        setting = series[-1]
        if not self._plain_seconds and not (run := self._runs.short_answer(self.plain)).error:
            self._plain_seconds = seconds_a_step(run.samples)
        if setting.method == NO_DRAFTING:
            self.known[setting.id], self._tokens[setting.id] = setting, (1, 1)
            return
        if setting.looks_up:
            self._answer(setting)
            return
        lengths = {each.n_max for each in series} if _drafts_in_full(setting) else {*range(1, setting.n_max + 1)}
        is_timed = all((_drafter_of(setting), n) in self._round_seconds for n in lengths)
        if not (is_timed or self._time(setting, lengths)):
            return
        if parent and only_saves_time:
            if not self._starts[_drafter_of(parent), parent.n_max]:
                self._time(parent, [parent.n_max])
            if self._alone(setting) * math.exp(self.error(setting, parent)) >= self._alone(parent):
                progress.note(f"Rounds of {setting.id} are not clearly faster than those of {parent.id}.")
                return
        if parent:  # drafts depend a little on n-max, so only its own answers compare fairly
            self._answer(parent)
        self._answer(setting, series)

    def look_closer(self, best: Setting, rivals: Sequence[Setting]) -> bool:
        """The best and its likeliest rival get starts at their own n-max, in turn."""
        timeable = [setting for setting in (*rivals, best) if _drafts_in_full(setting)]
        if len(timeable) < 2:
            return False
        started = min(timeable[0], timeable[-1], key=lambda each: self._starts[_drafter_of(each), each.n_max])
        lengths = {each.n_max for each in timeable if each.series == started.series and each.n_max <= started.n_max}
        return self._time(started, lengths)

    def cost(self, setting: Setting) -> float:
        if setting.method == NO_DRAFTING:
            return 1
        if setting.looks_up:  # against a plain step of another start, so it is rough
            return max(seconds_a_step(self.answers[setting.id].samples) / (self._plain_seconds or math.inf), 1)
        return self._alone(setting)

    def error(self, setting: Setting, other: Setting) -> float:
        pair = (setting, other)
        if any(each.looks_up for each in pair):
            return math.sqrt(2) * _START_NOISE
        if not any(each.n_max for each in pair):  # then perhaps no round was timed
            return 0
        if any(each.n_max and not _drafts_in_full(each) for each in pair):
            return math.log(WORTHWHILE_SPEEDUP)
        terms = ({(_drafter_of(each), each.n_max): _ANYTHING / self._alone(each)} for each in pair)
        return self._fit.error_of_difference(*terms)

    def _alone(self, setting: Setting) -> float:
        """A step's cost by single rounds. With p-min, it is read off at the mean number of tokens drafted."""
        drafter, n_max = _drafter_of(setting), setting.n_max
        if not n_max or _drafts_in_full(setting):
            return max(self._fit.value({(drafter, n_max): _ANYTHING}), 0.5) if n_max else 1
        samples, waste = self.answers[setting.id].samples, max(self._fit.value({drafter: _WASTE}), 0)
        costs = [self._fit.value({(drafter, n): _ANYTHING}) + waste * (n_max - n) for n in range(1, n_max + 1)]
        undrafted = max(costs[0] - (costs[-1] - costs[0]) / max(n_max - 1, 1), 1)
        drafted = total(samples, "drafted") / sum(map(steps_of, samples))
        return float(np.interp(drafted, range(n_max + 1), [undrafted, *costs]))

    def _time(self, setting: Setting, lengths: Collection[int]) -> bool:
        """A round's time over a plain step's = its length's cost + the drafter's waste x the tokens cut off."""
        drafter, n_max = _drafter_of(setting), setting.n_max
        spec = RunSpec(_without_p_min(setting), self._starts[drafter, n_max], [], seconds=self._seconds)
        if not (run := self._run(replace(spec, round_lengths=[0, *sorted(lengths)]))):
            return False
        self._starts[drafter, n_max] += 1
        table = np.log([[sample.seconds for sample in run.samples if sample.drafted == n] for n in (0, *lengths)])
        residuals = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
        turns = table.shape[1]
        noise = math.sqrt((residuals**2).sum() / (len(lengths) * max(turns - 1, 1)))
        error, plain_step = max(noise, _LEAST_NOISE) / math.sqrt(turns), len(self._rows)  # its error is in every ratio
        for n, ratio in zip(lengths, np.exp(table[1:].mean(axis=1) - table[0].mean()), strict=True):
            terms: _Terms = {(drafter, n): _ANYTHING, drafter: _WASTE * (n_max - n), plain_step: ratio * error}
            self._rows.append((terms, ratio, ratio * error))
            self._round_seconds[drafter, n] = ratio * math.exp(table[0].mean())
        self._fit = _Regression(self._rows)
        return True

    def successor(self, setting: Setting) -> "Estimator | None":
        """Real rounds can cost less than single ones: a GPU replays its graph only while they are alike.

        And they can cost more: real text wakes more experts, a draft model reads every token, and any drafter may push
        layers off the GPU. How much differs from length to length, so no correction would hold.
        """
        if not (self._plain_seconds and _drafts_in_full(setting) and (run := self._answer(setting))):
            return None
        real_seconds = seconds_a_step(run.samples)
        single_seconds = self._round_seconds.get((_drafter_of(setting), setting.n_max), 0)
        is_alike_on_a_cpu = not run.placement and 1 / _MISLEADING < single_seconds / real_seconds < _MISLEADING
        limit = math.log(_BEYOND_PLAIN_NOISE if is_alike_on_a_cpu else _MISLEADING)
        errors = [math.log(real_seconds / self._plain_seconds / self._alone(setting))]
        if abs(errors[0]) > limit:  # one start may only have been unlucky
            few = self._runs.few_prompts(1, self._prompts)
            drafted, plain = (self._run(RunSpec(each, 1, few)) for each in (setting, self.plain))
            if drafted and plain:
                real_cost = seconds_a_step(drafted.samples) / seconds_a_step(plain.samples)
                errors.append(math.log(real_cost / self._alone(setting)))
        if min(map(abs, (fmean(errors), errors[-1]))) <= limit:
            return None
        progress.note("Single rounds mislead on this machine, so whole answers are timed instead.")
        successor = WholeAnswers(self._runs, self.plain, self._prompts, self._max_tokens)
        successor.failures = self.failures
        return successor


class WholeAnswers(Estimator):
    """For any engine and load: passes of answers, and a smooth guess at the lengths between those that ran.

    The guess has room for steps, since engines switch kernels at certain batch sizes.
    """

    def __init__(self, runs: Runs, plain: Setting, prompts: Sequence[int], max_tokens: int = 0) -> None:
        """If `plain` has only just run, that opens the first pass, which saves a start."""
        super().__init__(runs, plain, prompts, max_tokens)
        self._timings: list[tuple[Setting, int, float]] = []  # with their pass, and the log time of a step
        self._passes = 0
        self._odd: set[str] = set()  # the settings whose cost no smooth guess can follow
        if (run := runs.just_run(plain)) and total(run.samples, "seconds") >= _TELLING_SECONDS:
            self._timings.append((plain, 0, math.log(seconds_a_step(run.samples))))
            if [sample.prompt for sample in run.samples] == [*prompts]:
                self._note_answers(plain, run)

    def scout(self, series: Sequence[Setting], parent: Setting | None = None, *, only_saves_time: bool = False) -> None:
        first = [setting for setting in series[:-1] if setting.n_max in _FIRST_LENGTHS and self.is_guessed(setting)]
        if not parent and (streamed := self._streamed_answers(series[-1])):
            self._infer(streamed.samples, series)  # so that luck in their texts does not choose between the two
        in_full = [parent] if parent and not self._streamed_answers(parent) else []
        in_full += [series[-1]] if parent or series[-1].id not in self._tokens else []
        self._beside(parent or self.plain, [series[-1], *first], in_full, series)
        if all(each.series != series[-1].series for each, _, _ in self._timings):  # it failed, so it has no cost
            for setting in series:
                self.known.pop(setting.id, None)

    def _streamed_answers(self, setting: Setting) -> Run | None:
        """Of the same drafter. Streaming changes only what a round costs."""
        streamed = (each for each in self.known.values() if STREAM_BATCH in each.options and each.id in self.answers)
        alike = (each for each in streamed if (each.method, each.drafter) == (setting.method, setting.drafter))
        return next((self.answers[each.id] for each in alike if each.n_max >= setting.n_max), None)

    def scout_beside(self, parent: Setting, others: Sequence[Setting]) -> None:
        """In one pass, for settings that each differ from `parent` in one way."""
        self._beside(parent, others, [parent], ())

    def look_closer(self, best: Setting, rivals: Sequence[Setting]) -> bool:
        settings = [best, *rivals[:_RIVALS_A_PASS]]
        self._passes += 1
        keeps_in_touch = self._passes % _RIVALS_A_PASS == 1 and all(each.method != NO_DRAFTING for each in settings)
        in_turn = [*settings, *[self.plain] * keeps_in_touch][:: -1 if self._passes % 2 else 1]
        self._run_all(in_turn, settings[:2], ())
        return True

    def cost(self, setting: Setting) -> float:
        cost = math.exp(self._fit.value(self._log_cost(setting)) - self._fit.value(self._log_cost(self.plain)))
        # N-grams add to a plain step, and often nothing. If they seem cheaper, that is luck.
        return max(cost, 1) if setting.looks_up and self.plain.method == NO_DRAFTING else cost

    def error(self, setting: Setting, other: Setting) -> float:
        return self._fit.error_of_difference(self._log_cost(setting), self._log_cost(other))

    def is_guessed(self, setting: Setting) -> bool:
        return all(each.id != setting.id for each, _, _ in self._timings)

    def _beside(
        self, parent: Setting, others: Sequence[Setting], in_full: Sequence[Setting], series: Sequence[Setting]
    ) -> None:
        """They join the latest pass if the parent has just run in it, which saves a start."""
        latest = [setting for setting, number, _ in self._timings if number == self._passes]
        is_answered = parent not in in_full or parent.id in self.answers
        if parent not in latest or not is_answered or len(latest) + len(others) > _LONGEST_PASS:
            self._passes += 1
            others = [*others, parent]
        self._run_all(others, in_full, series)

    def _run_all(self, settings: Sequence[Setting], in_full: Sequence[Setting], series: Sequence[Setting]) -> None:
        """Those `in_full` run all prompts if they never have. A few will do for a step's time."""
        few = self._runs.few_prompts(self._passes, self._prompts)
        for setting in settings:
            is_unknown = setting.id not in self._tokens and setting is not self.plain
            if is_unknown or (setting in in_full and setting.id not in self.answers):
                run = self._answer(setting, series)
            else:
                run = self._run(RunSpec(setting, self._passes, self._prompts if setting.looks_up else few))
            if run:
                self._timings.append((setting, self._passes, math.log(seconds_a_step(run.samples))))
            elif series and setting is series[-1]:
                return
        if self._timings:
            self._refit()

    def _refit(self) -> None:
        """A CPU may lack a fast kernel for one batch size. That length must keep its cost, and not bend the others."""
        seen = Comparison([Observation(setting.id, number, time) for setting, number, time in self._timings])
        noise = math.sqrt((seen.variance * seen.freedom + _START_NOISE**2) / (seen.freedom + 1))
        self._odd.clear()
        while True:
            rows = [({**self._log_cost(each), number: _DRIFT}, time, noise) for each, number, time in self._timings]
            self._fit = _Regression(rows)
            misses = defaultdict[str, list[float]](list)
            for (setting, _, time), (terms, _, _) in zip(self._timings, rows, strict=True):
                misses[setting.id].append((time - self._fit.value(terms)) / noise)
            miss, name = max((sum(own) / math.sqrt(len(own)), name) for name, own in misses.items())
            if miss < _OFF_THE_CURVE or name in self._odd:
                return
            self._odd.add(name)

    def _log_cost(self, setting: Setting) -> _Terms:
        series, n = setting.series or setting.id, setting.n_max
        curve = {series: _ANYTHING, (series, "trend"): _TREND * n, (series, "bend"): _BEND * math.log(n or 1)}
        steps = {(series, length): _STEP for length in range(n)}
        return curve | steps | ({(setting.id, "odd"): _ANYTHING} if setting.id in self._odd else {})


def _drafts_in_full(setting: Setting) -> bool:
    return bool(setting.n_max) and not setting.looks_up and not setting.options.get(P_MIN)


def _without_p_min(setting: Setting) -> Setting:
    return replace(setting, options={key: value for key, value in setting.options.items() if key not in _CUT_DRAFTS})


def _drafter_of(setting: Setting) -> str:
    """What the settings have in common whose rounds of one length cost the same."""
    return repr(
        (setting.method, setting.drafter, [item for item in setting.options.items() if item[0] not in _CUT_DRAFTS])
    )
