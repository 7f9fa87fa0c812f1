"""Decide what to measure next: everything at first, then only where the winner is in doubt."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from specdec.catalog import NO_DRAFTING
from specdec.engines.protocol import Setting
from specdec.measure.measurements import Measurements, Run, RunSpec
from specdec.results.statistics import WORTHWHILE_SPEEDUP, Comparison, t_critical
from specdec.search.posterior import Posterior
from specdec.search.recommend import CLOSE_ENOUGH, baseline_and_rivals, never_drafted

DEFAULT_BUDGET = 600
DEFAULT_AUTO_BUDGET = 1800

_OPENING_PASSES = 3
# Stricter than the reported intervals, because the question is asked again after every pass.
_STOPPING_CONFIDENCE = 0.99
_RIVALS_A_PASS = 4
_BASELINE_EVERY = 4
_FEWEST_PROMPTS = 2
_CONFIRMING_PASSES, _SURE_PASSES = 6, 8  # that share out the prompts; that tell the noise well enough to stop early
_CONFIRMED = 0.999  # stricter again: an early stop on a lucky run of starts would bias the one figure that counts


@dataclass(frozen=True)
class Limits:
    budget: float | None = None  # seconds; the default one never cuts the opening passes short
    passes: int | None = None  # exactly so many full passes
    short_visits: bool = True  # false where the same prompt gives another answer each time


@dataclass(frozen=True)
class _Pass:
    """The settings that the next pass visits."""

    names: Collection[str] = ()
    in_full: Collection[str] = ()  # those that run every prompt; for the others a few prompts do


def measure(measurements: Measurements, limits: Limits, visit: Callable[[RunSpec], Run]) -> bool:
    """Add visits to `measurements`. True if that settled the question, false if the budget ran out first."""
    while True:
        chosen = _opening_pass(measurements, limits.passes or _OPENING_PASSES)
        budget = limits.budget or math.inf
        if not chosen.names and not limits.passes:
            chosen = _deciding_pass(measurements)
            budget = limits.budget or (DEFAULT_AUTO_BUDGET if measurements.plan.ladders else DEFAULT_BUDGET)
        if not chosen.names:
            return True
        number, few_prompts = measurements.next_pass, _next_prompts(measurements)
        settings = [setting for setting in measurements.plan.settings if setting.id in chosen.names]
        for setting in order_of_pass(settings, number):
            if measurements.seconds >= budget and _has_a_comparison(measurements):
                return False
            is_full = setting.id in chosen.in_full or limits.passes or not limits.short_visits
            measurements.add(
                visit(RunSpec(setting, number, range(measurements.prompt_count) if is_full else few_prompts))
            )


def outlook(measurements: Measurements, limits: Limits) -> tuple[float, int]:
    """The seconds that `measure` may yet take, and the starts that it makes in any case."""
    usual = DEFAULT_AUTO_BUDGET if measurements.plan.ladders else DEFAULT_BUDGET
    passes, records = limits.passes or _OPENING_PASSES, measurements.records
    starts = sum(max(passes - len(records[setting.id].visits), 0) for setting in measurements.plan.opening())
    return (limits.budget or (math.inf if limits.passes else usual)) - measurements.seconds, starts


def confirm(measurements: Measurements, limits: Limits, visit: Callable[[RunSpec], Run]) -> bool:
    """Measure a baseline and a leader until the verdict is clear. False if the budget ran out first.

    Starts differ more than prompts do, so the prompts are shared out among many short starts where that is sound.
    """
    settings, count, began = measurements.plan.settings, measurements.prompt_count, measurements.seconds
    is_shared = limits.short_visits and not any(setting.looks_up for setting in settings)
    shares = min(count, _CONFIRMING_PASSES) if is_shared else 1
    while len(measurements.working()) == 2:
        number = measurements.next_pass
        if number >= 2 and never_drafted(measurements, settings[1], settings[0]):
            break
        if number >= max(shares, _OPENING_PASSES):
            low, high = measurements.comparison().interval(settings[1].id, settings[0].id, _CONFIRMED) or (0, 1)
            is_open = low <= 1 <= high and high > low * WORTHWHILE_SPEEDUP
            pass_seconds = (measurements.seconds - began) / number
            is_late = measurements.seconds + pass_seconds > (limits.budget or math.inf)
            if is_late or not (is_open or (number < _SURE_PASSES and high > low * WORTHWHILE_SPEEDUP)):
                return not is_open
        for setting in settings[:: -1 if number % 2 else 1]:
            prompts = range(number % shares, count, shares)
            measurements.add(visit(RunSpec(setting, number, prompts, pairing=repr(settings))))
    for setting in measurements.working():  # one that has no rival is still reported
        if not measurements.records[setting.id].complete:
            measurements.add(visit(RunSpec(setting, measurements.next_pass, range(count))))
    return True


def confirm_in_shares(
    measurements: Measurements, budget: float, like: RunSpec, fewest: int, visit: Callable[[RunSpec], Run]
) -> bool:
    """As `confirm`, but each pass takes the next prompts, as many as `like` has, and the budget may leave some out."""
    settings, count, began = measurements.plan.settings, measurements.prompt_count, measurements.seconds
    size = len(like.prompts)
    for number in itertools.count():
        if number and len(measurements.working()) < 2:
            break
        if number >= fewest:
            low, high = measurements.comparison().interval(settings[1].id, settings[0].id, _CONFIRMED) or (0, 1)
            is_idle, is_narrow = never_drafted(measurements, settings[1], settings[0]), high <= low * WORTHWHILE_SPEEDUP
            is_open = low <= 1 <= high and not (is_idle or is_narrow)
            is_enough = is_idle or is_narrow or number >= _SURE_PASSES
            if measurements.seconds + (measurements.seconds - began) / number > budget:
                return not is_open
            if is_enough and not is_open and number >= _OPENING_PASSES and number * size >= count:
                break
        prompts = sorted((number * size + offset) % count for offset in range(size))
        for setting in settings[:: -1 if number % 2 else 1]:
            order = replace(like, setting=setting, pass_number=number, prompts=prompts, pairing=repr(settings))
            measurements.add(visit(order))
    return True


def order_of_pass(settings: Sequence[Setting], number: int) -> list[Setting]:
    """Every second pass runs backwards, so that drift cancels; each pair of passes starts elsewhere."""
    shift = number // 2 % len(settings)
    rotated = [*settings[shift:], *settings[:shift]]
    return rotated[::-1] if number % 2 else rotated


def _has_a_comparison(measurements: Measurements) -> bool:
    """No budget is so short that it stops before one setting with drafting and one without have run."""
    measured, working = measurements.measured(), measurements.working()
    kinds = [{setting.method == NO_DRAFTING for setting in group} for group in (measured, working)]
    return kinds[0] == kinds[1] and len(measured) >= min(2, len(working))


def _most_promising(measurements: Measurements, posterior: Posterior) -> str | None:
    drafting = {setting.id for setting in measurements.working() if setting.method != NO_DRAFTING}
    return max((name for name in posterior.names if name in drafting), key=posterior.log_speed, default=None)


def _opening_pass(measurements: Measurements, passes: int) -> _Pass:
    """The settings that have had the fewest of their first `passes` visits."""
    records = {
        s.id: measurements.records[s.id] for s in measurements.plan.opening() if not measurements.records[s.id].error
    }
    fewest = min((len(record.visits) for record in records.values()), default=passes)
    # On a ladder the longest draft's acceptance stands in for the shorter ones', once it has run.
    estimable = {s.id for ladder in measurements.plan.ladders for s in ladder[:-1]} if fewest == 0 else set()
    behind = [name for name, record in records.items() if len(record.visits) == fewest < passes]
    in_full = [name for name in behind if name not in estimable and measurements.tokens_per_step(name) is None]
    # However soon the time ends, the length that looks best has run in full and can be recommended.
    if behind and fewest and measurements.plan.ladders and measurements.measured():
        favourite = _most_promising(measurements, Posterior(measurements, measurements.comparison()))
        if favourite and not measurements.records[favourite].complete:
            return _Pass([*behind, favourite], [*in_full, favourite])
    return _Pass(behind, in_full)


def _deciding_pass(measurements: Measurements) -> _Pass:
    """The leader, and the settings that may still beat it or change the verdict."""
    measured = measurements.measured()
    if len(measured) < 2:
        return _Pass()
    comparison = measurements.comparison()
    posterior = Posterior(measurements, comparison)
    leader = max(posterior.names, key=posterior.log_speed)
    limit = -t_critical(max(comparison.freedom, 1), _STOPPING_CONFIDENCE)
    baseline, rivals = baseline_and_rivals(measured, comparison)
    if all(never_drafted(measurements, setting, baseline) for setting in measurements.working() if setting != baseline):
        return _Pass()
    in_doubt = [
        name for name in posterior.names if name != leader and posterior.z_score(name, leader, CLOSE_ENOUGH) > limit
    ]
    names = sorted(in_doubt, key=lambda name: -posterior.expected_improvement(name, leader, CLOSE_ENOUGH))[
        :_RIVALS_A_PASS
    ]

    fastest = max((baseline.id, rivals[0].id), key=comparison.speed)
    if comparison.ratio(fastest, leader if leader in comparison.index else fastest) > CLOSE_ENOUGH:
        names.append(fastest)  # a lucky start must not win the table unchallenged
    if _is_verdict_open(comparison, rivals[0].id, baseline.id):
        names += [rivals[0].id, baseline.id]
    best_drafting = _most_promising(measurements, posterior) or leader
    if not measurements.records[best_drafting].complete:
        names.append(best_drafting)
    if not names:
        return _Pass()
    if measurements.next_pass % _BASELINE_EVERY == 0 or set(names) == {leader}:
        names.append(baseline.id)

    def is_shortlisted(name: str) -> bool:
        record = measurements.records[name]
        return not record.complete and len(record.visits) >= (1 if name == best_drafting else _OPENING_PASSES)

    return _Pass([leader, *names], [*filter(is_shortlisted, (leader, *names))])


def _is_verdict_open(comparison: Comparison, best: str, baseline: str) -> bool:
    low, high = comparison.interval(best, baseline, _STOPPING_CONFIDENCE) or (0, math.inf)
    return low <= 1 and high >= WORTHWHILE_SPEEDUP


def _next_prompts(measurements: Measurements) -> list[int]:
    """The prompts of a short visit, in turn: enough of them that starting the engine is at most half its time."""
    count, size = measurements.prompt_count, _FEWEST_PROMPTS
    for setting in measurements.measured()[:1]:
        latest = measurements.records[setting.id].visits[-1]
        answering = sum(sample.prompt_seconds + sample.seconds for sample in latest.samples)
        size = max(size, round((latest.seconds - answering) / answering * len(latest.samples)))
    size = min(size, count)
    return [(measurements.next_pass + i * count // size) % count for i in range(size)]
