"""Decide what to measure next: everything at first, then only where the winner is in doubt."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from specdec.tuning.measurements import Evidence, Visit
from specdec.tuning.posterior import Outlook
from specdec.tuning.protocol import NO_DRAFTING, Setting
from specdec.tuning.recommend import CLOSE_ENOUGH, WORTHWHILE_SPEEDUP, baseline_and_rivals
from specdec.tuning.statistics import Comparison, t_critical

DEFAULT_BUDGET = 600
DEFAULT_AUTO_BUDGET = 1800

_OPENING_PASSES = 3
# Stricter than the reported intervals, because the question is asked again after every pass.
_STOPPING_CONFIDENCE = 0.99
_RIVALS_A_PASS = 4
_BASELINE_EVERY = 4
_FEWEST_PROMPTS = 2


@dataclass(frozen=True)
class Order:
    setting: Setting
    pass_number: int
    prompts: Sequence[int]


@dataclass(frozen=True)
class Limits:
    budget: float | None = None  # seconds; the default one never cuts the opening passes short
    passes: int | None = None  # exactly so many full passes
    short_visits: bool = True  # false where the same prompt gives another answer each time


def measure(evidence: Evidence, limits: Limits, visit: Callable[[Order], Visit]) -> bool:
    """Add visits to `evidence`. True if that settled the question, false if the budget ran out first."""
    default = math.inf if limits.passes else DEFAULT_AUTO_BUDGET if evidence.plan.ladders else DEFAULT_BUDGET
    while True:
        opening = _opening_pass(evidence, limits.passes or _OPENING_PASSES)
        chosen = opening or ({} if limits.passes else _doubtful(evidence))
        if not chosen:
            return True
        budget = limits.budget or (math.inf if opening else default)
        number, subset = evidence.next_pass, _next_prompts(evidence)
        settings = [setting for setting in evidence.plan.settings if setting.id in chosen]
        for setting in order_of_pass(settings, number):
            if evidence.seconds >= budget and _has_a_comparison(evidence):
                return False
            is_full = chosen[setting.id] or limits.passes or not limits.short_visits
            evidence.add(visit(Order(setting, number, range(evidence.prompt_count) if is_full else subset)))


def order_of_pass(settings: Sequence[Setting], number: int) -> list[Setting]:
    """Every second pass runs backwards, so that drift cancels; each pair of passes starts elsewhere."""
    shift = number // 2 % len(settings)
    rotated = [*settings[shift:], *settings[:shift]]
    return rotated[::-1] if number % 2 else rotated


def _has_a_comparison(evidence: Evidence) -> bool:
    """No budget is so short that it stops before one setting with drafting and one without have run."""
    measured, working = evidence.measured(), evidence.working()
    kinds = [{setting.method == NO_DRAFTING for setting in group} for group in (measured, working)]
    return kinds[0] == kinds[1] and len(measured) >= min(2, len(working))


def _most_promising(evidence: Evidence, outlook: Outlook) -> str | None:
    drafting = {setting.id for setting in evidence.working() if setting.method != NO_DRAFTING}
    return max((name for name in outlook.names if name in drafting), key=outlook.log_speed, default=None)


def _opening_pass(evidence: Evidence, passes: int) -> dict[str, bool]:
    """The ids of the settings that are behind, each with whether its visit must be full."""
    records = {s.id: evidence.records[s.id] for s in evidence.plan.opening() if not evidence.records[s.id].error}
    fewest = min((len(record.visits) for record in records.values()), default=passes)
    # On a ladder the longest draft's acceptance stands in for the shorter ones', once it has run.
    estimable = {s.id for ladder in evidence.plan.ladders for s in ladder[:-1]} if fewest == 0 else set()
    chosen = {
        name: name not in estimable and evidence.tokens_per_step(name) is None
        for name, record in records.items()
        if len(record.visits) == fewest < passes
    }
    # However soon the time ends, the length that looks best has run in full and can be recommended.
    if chosen and fewest and evidence.plan.ladders and evidence.measured():
        favourite = _most_promising(evidence, Outlook(evidence, evidence.comparison()))
        if favourite and not evidence.records[favourite].complete:
            chosen[favourite] = True
    return chosen


def _doubtful(evidence: Evidence) -> dict[str, bool]:
    measured = evidence.measured()
    if len(measured) < 2:
        return {}
    comparison = evidence.comparison()
    outlook = Outlook(evidence, comparison)
    leader = max(outlook.names, key=outlook.log_speed)
    limit = -t_critical(max(comparison.freedom, 1), _STOPPING_CONFIDENCE)
    in_doubt = [name for name in outlook.names if name != leader and outlook.doubt(name, leader, CLOSE_ENOUGH) > limit]
    names = sorted(in_doubt, key=lambda name: -outlook.prospect(name, leader, CLOSE_ENOUGH))[:_RIVALS_A_PASS]

    baseline, rivals = baseline_and_rivals(measured, comparison)
    fastest = max((baseline.id, rivals[0].id), key=comparison.speed)
    if comparison.ratio(fastest, leader if leader in comparison.index else fastest) > CLOSE_ENOUGH:
        names.append(fastest)  # a lucky start must not win the table unchallenged
    if _is_verdict_open(comparison, rivals[0].id, baseline.id):
        names += [rivals[0].id, baseline.id]
    best_drafting = _most_promising(evidence, outlook) or leader
    if not evidence.records[best_drafting].complete:
        names.append(best_drafting)
    if not names:
        return {}
    if evidence.next_pass % _BASELINE_EVERY == 0 or set(names) == {leader}:
        names.append(baseline.id)

    def is_shortlisted(name: str) -> bool:
        record = evidence.records[name]
        return not record.complete and len(record.visits) >= (1 if name == best_drafting else _OPENING_PASSES)

    return {name: is_shortlisted(name) for name in (leader, *names)}


def _is_verdict_open(comparison: Comparison, best: str, baseline: str) -> bool:
    low, high = comparison.interval(best, baseline, _STOPPING_CONFIDENCE) or (0, math.inf)
    return low <= 1 and high >= WORTHWHILE_SPEEDUP


def _next_prompts(evidence: Evidence) -> list[int]:
    """The prompts of a short visit, in turn: enough of them that starting the engine is at most half its time."""
    count, size = evidence.prompt_count, _FEWEST_PROMPTS
    for setting in evidence.measured()[:1]:
        latest = evidence.records[setting.id].visits[-1]
        answering = sum(sample.prompt_seconds + sample.seconds for sample in latest.samples)
        size = max(size, round((latest.seconds - answering) / answering * len(latest.samples)))
    size = min(size, count)
    return [(evidence.next_pass + i * count // size) % count for i in range(size)]
