"""Hold settings against each other in fresh runs, pass by pass, and say which leads."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from specdec import progress
from specdec.catalog import CURRENT, NO_DRAFTING, is_lookup
from specdec.engines.protocol import Setting
from specdec.measure.measurements import Measurements, RunSpec, total
from specdec.measure.runs import Runs
from specdec.results.result import Recommendation
from specdec.results.statistics import WORTHWHILE_SPEEDUP, Comparison
from specdec.results.whole_requests import is_probable

CLOSE_ENOUGH = 1.02  # no time is spent on telling such speeds apart
OPENING_PASSES = 3
ENOUGH_PASSES = 8  # to know the noise well, so that a lucky few don't end the comparison
_AS_FAST = 1.01
# Stricter than the reported intervals, because the question is asked after every pass. A search has many short ones.
_STOPPING_CONFIDENCE, _AFTER_A_SEARCH = 0.99, 0.999
_RIVALS_A_PASS = 4
_LARGE_GAIN = 1.15


@dataclass(frozen=True)
class Passes:
    """A pass starts the engine once for each of its settings, with the same prompts and seeds."""

    deadline: float = math.inf  # in the seconds of all runs
    uncut: int = 0  # so many passes are made whatever the time
    may_overrun: bool = False  # and more, while a large gain is likely but not shown
    is_dear: bool = False  # beyond the uncut ones, a pass is made only for a gain that is likely but not shown
    opening: int = OPENING_PASSES  # every setting runs in these
    ends_there: bool = False  # or else it goes on with the settings that are still close
    follows_search: bool = False  # then the leader gets enough passes, unless its interval is narrow
    doubts_the_last: bool = False  # it was estimated to lose. Beside a tuned server, a pass that agrees is its last
    shares: Sequence[Sequence[int]] = ()  # the prompts of each pass, in turn. None: all of them
    pool: float = math.inf  # the number of prompts that those were drawn from
    may_be_short: bool = False  # a prompt always gets the same answer, so later passes need only a few
    plain_tokens: int = 0  # beside a setting that drafts, those that don't end their answers here. 0: never
    first_tokens: int = 0  # the same for the first setting, which may be far slower than the tuned server
    max_tokens: int = 0  # these three are a RunSpec's
    concurrency: int = 0
    waits_for_all: bool = False


def compare(settings: Sequence[Setting], runs: Runs, passes: Passes, tuned: Setting | None = None) -> Measurements:
    """`tuned` is among them: the first, with only the server's options changed."""
    measurements = Measurements(settings, in_shares=bool(passes.shares), pool=passes.pool, tuned=tuned)
    pairing, every = repr(settings), range(runs.prompt_count)
    for number in itertools.count():
        if not (chosen := _next_settings(measurements, number, passes)):
            break
        some = passes.shares[number % len(passes.shares)] if passes.shares else every
        few = runs.few_prompts(number, every) if number and passes.may_be_short else some
        # Half a pass is of no use where its prompts are in no other. So such a pass must fit in whole.
        end = runs.seconds + sum(measurements.run_seconds(setting.id) for setting in chosen)
        is_drafted = any(setting.method != NO_DRAFTING for setting in chosen)
        deadline = _deadline(measurements, number, passes, end)
        for setting in _in_order(chosen, number):
            is_late = (end if passes.shares else runs.seconds) > deadline
            if is_late and _has_a_comparison(measurements):
                measurements.is_settled = False
                return measurements
            prompts = some if setting.looks_up else few
            sizes = passes.max_tokens, passes.concurrency, passes.waits_for_all
            spec = RunSpec(setting, number, prompts, *sizes, pairing=pairing)
            limit = passes.first_tokens if setting is settings[0] else passes.plain_tokens
            is_whole_elsewhere = is_drafted or (setting is settings[0] and tuned in chosen)
            if is_whole_elsewhere and setting.method == NO_DRAFTING and 0 < limit < passes.max_tokens:
                measurements.add_cut(runs.run(replace(spec, max_tokens=limit)), limit, passes.max_tokens)
            else:
                measurements.add(runs.run(spec))
        if passes.follows_search and not passes.concurrency:
            _show_fastest(measurements, runs)
    return measurements


def _deadline(measurements: Measurements, number: int, passes: Passes, end: float) -> float:
    """For the pass that would `end` then."""
    if number < passes.uncut:
        return math.inf
    may_overrun = passes.may_overrun and number < ENOUGH_PASSES
    if may_overrun and end > passes.deadline and _is_gain_unproven(measurements, _LARGE_GAIN):
        progress.note("The time is up, but a large gain is likely, so one more pass is made to show it.")
        return math.inf
    return passes.deadline


def _show_fastest(measurements: Measurements, runs: Runs) -> None:
    """In place of the search's estimate, which rests on short answers."""
    if len(measured := measurements.measured()) > 1:
        comparison, first = measurements.comparison(), measured[0].id
        fastest = max((setting.id for setting in measured[1:]), key=comparison.speed)
        runs.progress.summary = f"Measured so far: {fastest}, {comparison.ratio(fastest, first):.2f}x"


def _next_settings(measurements: Measurements, number: int, passes: Passes) -> list[Setting]:
    working = measurements.working()
    if passes.ends_there:
        return working if number < passes.opening else []
    if number and len(working) < min(len(measurements.settings), 2):
        return []
    if number and passes.doubts_the_last and _is_last_behind_the_tuned(measurements):
        working = working[:-1]
    if number >= OPENING_PASSES and _is_first_outclassed(measurements):
        working = working[1:]
    if passes.is_dear and number >= passes.uncut and not _is_gain_unproven(measurements, WORTHWHILE_SPEEDUP):
        return []
    if number < passes.opening:
        return working
    if len(working) < 2:
        return []
    comparison = measurements.comparison()
    baseline, rivals = _baseline_and_rivals(working, comparison)
    if all(_never_drafted(measurements, rival, baseline) for rival in rivals):
        return []

    def interval(setting: Setting, other: Setting) -> tuple[float, float]:
        confidence = _AFTER_A_SEARCH if passes.follows_search else _STOPPING_CONFIDENCE
        return comparison.interval(setting.id, other.id, confidence) or (0, math.inf)

    fastest, *others = sorted(working, key=lambda setting: -comparison.speed(setting.id))
    others.sort(key=lambda setting: -interval(setting, fastest)[1])
    chosen = [setting for setting in others[:_RIVALS_A_PASS] if interval(setting, fastest)[1] > CLOSE_ENOUGH]
    low, high = interval(rivals[0], baseline)
    is_open = low <= 1 and high >= WORTHWHILE_SPEEDUP
    is_early = passes.follows_search and number < ENOUGH_PASSES and high > max(low * WORTHWHILE_SPEEDUP, 1)
    if is_open or is_early or (chosen and number % _RIVALS_A_PASS == 0):  # the baseline must keep in touch
        chosen += [rivals[0], baseline]
    # Where each pass has its own prompts, only settings that ran in the same ones compare fairly.
    return [setting for setting in working if chosen and (passes.shares or setting in (fastest, *chosen))]


def _is_gain_unproven(measurements: Measurements, least: float) -> bool:
    """Of the fastest setting over any before it. Over the tuned server, the verdict asks only for a probable one."""
    if not (measured := measurements.measured()):
        return False
    speed = measurements.comparison().speed
    fastest = max(measured[1:] or measured, key=lambda setting: speed(setting.id))

    def is_unproven(other: Setting) -> bool:
        if not (gain := measurements.request_gain(fastest, other)) or gain.speedup <= least:
            return False
        if other is measurements.tuned:
            return not is_probable(gain)
        return gain.lowest < WORTHWHILE_SPEEDUP

    return any(map(is_unproven, measured[: measured.index(fastest)]))


def _is_last_behind_the_tuned(measurements: Measurements) -> bool:
    tuned, last = measurements.tuned, measurements.settings[-1]
    if not (tuned and (pair := _of_the_two(measurements, tuned, last))):
        return False
    return pair.ratio(last.id, tuned.id) < 1


def _is_first_outclassed(measurements: Measurements) -> bool:
    """Plain decoding hardly depends on the prompt, so a few passes show what the server's options gain for it."""
    first, tuned = measurements.settings[0], measurements.tuned
    if not (tuned and first.method == NO_DRAFTING and (pair := _of_the_two(measurements, first, tuned))):
        return False
    interval = pair.interval(tuned.id, first.id, _STOPPING_CONFIDENCE)
    return interval is not None and interval[0] > WORTHWHILE_SPEEDUP


def _of_the_two(measurements: Measurements, *pair: Setting) -> Comparison | None:
    """None unless both have run."""
    return measurements.comparison(pair) if all(each in measurements.measured() for each in pair) else None


def _in_order(settings: Sequence[Setting], number: int) -> list[Setting]:
    """Every second pass runs backwards, so that drift cancels; each pair of passes starts elsewhere."""
    shift = number // 2 % len(settings)
    rotated = [*settings[shift:], *settings[:shift]]
    return rotated[::-1] if number % 2 else rotated


def _has_a_comparison(measurements: Measurements) -> bool:
    """No budget is so short that it stops before one setting with drafting and one without have run."""
    measured, working = measurements.measured(), measurements.working()
    kinds = [{setting.method == NO_DRAFTING for setting in group} for group in (measured, working)]
    return kinds[0] == kinds[1] and len(measured) >= min(2, len(working))


def _never_drafted(measurements: Measurements, setting: Setting, baseline: Setting) -> bool:
    """N-grams that found nothing to draft decode as the baseline does: only noise could tell the two apart."""
    is_alike = baseline.method == NO_DRAFTING and setting.options == baseline.options and not setting.never_forgets
    return is_alike and is_lookup(setting.method) and not total(measurements.samples(setting.id), "drafted")


def _baseline_and_rivals(measured: Sequence[Setting], comparison: Comparison) -> tuple[Setting, list[Setting]]:
    """Drafting must beat the user's own setting, or else the best way not to draft.

    Settings all of one kind are held against the first. The rivals come fastest first.
    """
    by_speed = sorted(measured, key=lambda setting: comparison.speed(setting.id), reverse=True)
    plain = [setting for setting in by_speed if setting.method == NO_DRAFTING]
    if measured[0].id != CURRENT and plain and len(plain) < len(measured):
        return plain[0], [setting for setting in by_speed if setting.method != NO_DRAFTING]
    return measured[0], [setting for setting in by_speed if setting is not measured[0]]


def recommend(measurements: Measurements, planned: Sequence[Setting]) -> Recommendation:
    measured, comparison = measurements.measured(), measurements.comparison()
    baseline, rivals = _baseline_and_rivals(measured, comparison)
    fastest = max(measured, key=lambda setting: comparison.speed(setting.id))
    methods = {setting.method for setting in planned}
    if methods != {NO_DRAFTING} == {setting.method for setting in measured} and baseline.id != CURRENT:
        baseline, rivals = fastest, []  # all drafting failed, which leaves the best way not to draft, and no verdict
    if planned[0].id == CURRENT:
        has_baseline = baseline.id == CURRENT
    else:
        has_baseline = baseline.method == NO_DRAFTING or NO_DRAFTING not in methods
    best = _cheapest_of_the_fastest(rivals, baseline, comparison) if rivals and has_baseline else fastest
    drafting = [setting for setting in (best, *rivals, baseline) if setting.method != NO_DRAFTING]
    return Recommendation(
        trial=best.id,
        method=best.method,
        n_max=best.n_max,
        verdict="inconclusive",
        best_drafting=drafting[0].id if drafting else None,
        baseline=baseline.id if has_baseline else None,
        tuned_baseline=tuned.id if (tuned := measurements.tuned) and tuned in measured and has_baseline else None,
        leader=best.id if rivals and has_baseline else None,
        others_ruled_out=all(setting in measured or setting.method == NO_DRAFTING for setting in measurements.settings),
        ties=[other.id for other in measured if other is not best and comparison.tie(other.id, best.id)],
    )


def _cheapest_of_the_fastest(rivals: Sequence[Setting], baseline: Setting, comparison: Comparison) -> Setting:
    """On a noisy machine many settings tie. The shorter draft wins a tie if it seems as fast, or is surely close."""
    fastest = rivals[0].id

    def beats_baseline(name: str) -> bool:
        return (comparison.interval(name, baseline.id) or (0, 0))[0] > 1

    def is_as_good(name: str) -> bool:
        _, most_lost = comparison.interval(fastest, name) or (0, math.inf)
        is_close = comparison.ratio(fastest, name) <= _AS_FAST or most_lost < CLOSE_ENOUGH
        return is_close and comparison.tie(name, fastest) and beats_baseline(name) >= beats_baseline(fastest)

    return min((rival for rival in rivals if is_as_good(rival.id)), key=lambda rival: (len(rival.stack), rival.n_max))
