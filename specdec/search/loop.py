"""Choose a leader, then hold it against the baseline in runs that had no part in the choice."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from specdec.catalog import NO_DRAFTING
from specdec.engines.plan import Plan
from specdec.engines.protocol import Setting
from specdec.measure.measurements import Measurements, Run, RunSpec
from specdec.measure.runner import Share
from specdec.results.result import Estimate, Recommendation, Skipped
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.search import schedule
from specdec.search.forecasts import Forecast
from specdec.search.posterior import Posterior
from specdec.search.recommend import recommend
from specdec.search.search import Search, Variant
from specdec.search.sizing import LOAD_PASSES, SCOUTING_SHARE, Sizes

_SEARCH_SHARE = 0.65  # of the budget
_MOST_REPLACED = 2  # leaders that fail
_MAY_REPEAT, _MAY_PAY = 1.05, 0.93  # n-grams' tokens a step, and their rough speed-up
_MISLED = 1.15  # a forecast this far outside the measured interval

Visitor = Callable[[RunSpec], Run]


@dataclass
class Decision:
    measurements: Measurements  # of the baseline and the leader
    settled: bool = True
    estimates: list[Estimate] = field(default_factory=list)  # of all else
    failures: Sequence[tuple[Setting, str]] = ()
    warnings: list[str] = field(default_factory=list)
    untried: list[Skipped] = field(default_factory=list)
    load: Measurements | None = None  # of the same two, with all slots busy
    has_doubts: bool = False  # something but the leader might have been the fast one

    def advice(self) -> Recommendation:
        advice = recommend(self.measurements, self.measurements.comparison())
        advice.others_ruled_out = advice.others_ruled_out and not self.has_doubts
        return advice


@dataclass(frozen=True)
class _Shortlist:
    leader: Forecast | None
    forecasts: Sequence[Forecast]
    failures: Sequence[tuple[Setting, str]]
    seconds: float
    left_out: Sequence[str] = ()
    against_baseline: bool = False  # or else the forecasts are against plain decoding


def decide(
    plan: Plan,
    prompt_count: int,
    limits: schedule.Limits,
    visit: Visitor,
    times_rounds: bool,
    variants: Sequence[Variant] | None = None,
    on_leader: Callable[[Forecast], None] = lambda leader: None,
    sizes: Sizes | None = None,
) -> Decision:
    """The plan's first setting is the baseline. With `variants`, the search also improves on the plan.

    Without them, whatever the user asked to compare gets a trial, at its best length.
    """
    baseline, *rivals = plan.settings
    limits = replace(limits, budget=(budget := limits.budget or schedule.DEFAULT_BUDGET))
    on_ladders = [setting for ladder in plan.ladders for setting in ladder]
    others = [setting for setting in rivals if setting not in on_ladders] if variants is None else []
    scouted, scouting = (
        (sizes.scouting_prompts, SCOUTING_SHARE * budget) if sizes else (prompt_count, _SEARCH_SHARE * budget)
    )

    def scout(order: RunSpec) -> Run:
        if order.setting.looks_up:
            order = replace(order, prompts=range(scouted))
        return visit(replace(order, max_tokens=sizes.scouting_tokens if sizes else None))

    if len(rivals) == 1 and not (times_rounds and (plan.ladders or variants)):
        found = _Shortlist(Forecast(rivals[0], 1, 1), [], [], 0)
    elif times_rounds:
        searched = Plan([setting for setting in rivals if setting not in others], plan.ladders)
        found = _by_rounds(Search(searched, scouted, scout, scouting, on_leader), rivals, variants)
    else:
        found = _by_sweeping(plan, scouted, replace(limits, budget=scouting), scout)
    if found.leader and found.forecasts:
        on_leader(found.leader)

    ranked = sorted(found.forecasts, key=lambda forecast: -forecast.speedup)
    best_of_series = {forecast.setting.series: forecast.setting for forecast in reversed(ranked)}
    if variants is None and len(best_of_series) + len(others) > 1:
        finalists = [setting for setting in rivals if setting in (*others, *best_of_series.values())]
        measurements = Measurements(Plan([baseline, *finalists]), prompt_count)
        measurements.seconds = found.seconds
        decision = Decision(measurements, schedule.measure(measurements, limits, visit), failures=found.failures)
    else:
        leaders = [*(each.setting for each in (found.leader, *ranked) if each and each.setting not in others), *others]
        decision = _confirm_first_that_runs(baseline, leaders, prompt_count, found, limits, visit, sizes)
    decision.has_doubts = bool(decision.failures or found.left_out)
    decision.untried = [Skipped(what=name, reason="the budget ran out", might_win=True) for name in found.left_out]
    if baseline in decision.measurements.measured():
        _add_estimates(decision, baseline, found)
    return decision


def _confirm_first_that_runs(
    baseline: Setting,
    leaders: Sequence[Setting],
    prompt_count: int,
    found: _Shortlist,
    limits: schedule.Limits,
    visit: Visitor,
    sizes: Sizes | None,
) -> Decision:
    failures, seconds = [*found.failures], found.seconds
    while True:
        leader = next((setting for setting in leaders if setting not in (failed for failed, _ in failures)), None)
        measurements = Measurements(Plan([baseline, *filter(None, [leader])]), prompt_count, in_shares=bool(sizes))
        measurements.seconds = seconds
        if sizes:
            like = Share(baseline, 0, range(sizes.prompts_a_pass), waits_for_all=True)
            settled = schedule.confirm_in_shares(measurements, sizes.budget - sizes.load_seconds, like, 2, visit)
        else:
            settled = schedule.confirm(measurements, limits, visit)
        error = leader and measurements.records[leader.id].error
        if not (leader and error) or len(failures) - len(found.failures) >= _MOST_REPLACED:
            return Decision(measurements, settled, failures=failures)
        failures, seconds = [*failures, (leader, error)], measurements.seconds


def under_load(alone: Measurements, sizes: Sizes, visit: Visitor, *, decides: bool) -> Measurements:
    """The baseline and the leader again, with all slots busy. Only a figure that decides gets the time that is left."""
    load = Measurements(alone.plan, alone.prompt_count, in_shares=True)
    load.seconds = alone.seconds
    prompts = range(min(sizes.load_slots, alone.prompt_count))
    like = Share(
        alone.plan.settings[0],
        0,
        prompts,
        max_tokens=sizes.load_tokens,
        concurrency=sizes.load_slots,
        waits_for_all=True,
    )
    schedule.confirm_in_shares(load, sizes.budget if decides else 0, like, LOAD_PASSES, visit)
    return load


def _by_rounds(search: Search, rivals: Sequence[Setting], variants: Sequence[Variant] | None) -> _Shortlist:
    search.run()
    if variants is not None:
        search.improve(variants)
    plain = [Forecast(setting, 1, 1) for setting in rivals if setting.method == NO_DRAFTING]
    leader = max(filter(None, (search.leader, *plain)), key=lambda forecast: forecast.speedup, default=None)
    return _Shortlist(leader, [*search.forecasts(), *plain], search.failures, search.seconds, search.left_out)


def _by_sweeping(plan: Plan, prompt_count: int, limits: schedule.Limits, visit: Visitor) -> _Shortlist:
    """For an engine that can't time single rounds."""
    scouted = Measurements(plan, prompt_count)
    schedule.measure(scouted, limits, lambda order: visit(replace(order, is_scouting=True)))
    failures = [(setting, error) for setting in plan.settings[1:] if (error := scouted.records[setting.id].error)]
    if plan.settings[0] not in scouted.measured():
        return _Shortlist(None, [], failures, scouted.seconds)
    posterior, forecasts = Posterior(scouted, scouted.comparison()), []
    for setting in scouted.working()[1:]:
        if tokens := scouted.tokens_per_step(setting.id):
            cost = tokens / posterior.ratio(setting.id, plan.settings[0].id)
            forecasts.append(Forecast(setting, tokens, cost, scouted.records[setting.id].samples))
    leader = max(forecasts, key=lambda forecast: forecast.speedup, default=None)
    left_out = {s.series: None for s in scouted.working() if not scouted.tokens_per_step(s.id)}
    return _Shortlist(leader, forecasts, failures, scouted.seconds, [*left_out], against_baseline=True)


def _add_estimates(decision: Decision, baseline: Setting, found: _Shortlist) -> None:
    """A forecast is corrected by how far off it was for the trial of its own series, or else of its method."""
    measurements = decision.measurements
    comparison, measured = measurements.comparison(), measurements.measured()
    tried = [forecast for forecast in found.forecasts if forecast.setting in measured]
    excess = {each.setting.series: each.speedup / comparison.ratio(each.setting.id, baseline.id) for each in tried}
    is_comparable = found.against_baseline or baseline.method == NO_DRAFTING
    if not (is_comparable or excess):
        return
    usual = 1 if is_comparable else next(iter(excess.values()))  # only a trial ties the baseline to plain decoding
    of_method = {each.setting.method: excess[each.setting.series] for each in tried if not each.setting.looks_up}
    for forecast in (each for each in found.forecasts if each.setting.id not in measurements.records):
        setting = forecast.setting
        of_its_kind = usual if setting.looks_up else of_method.get(setting.method, usual)
        estimate = forecast.as_estimate(excess.get(setting.series, of_its_kind), corrects_cost=is_comparable)
        may_repeat = setting.looks_up and forecast.tokens_per_step > _MAY_REPEAT
        decision.estimates.append(estimate)
        decision.has_doubts |= estimate.estimated_speedup >= (_MAY_PAY if may_repeat else WORTHWHILE_SPEEDUP)
    for forecast in tried if is_comparable else ():
        name = forecast.setting.id
        low, high = comparison.interval(name, baseline.id) or (0, math.inf)
        if not low / _MISLED <= forecast.speedup <= high * _MISLED:
            decision.has_doubts = True
            ran_at = comparison.ratio(name, baseline.id)
            decision.warnings.append(
                f"{name} was estimated at {forecast.speedup:.2f}x and ran at {ran_at:.2f}x, so the estimates mislead "
                "here. A sweep with a list of lengths, such as --n-max 2,4,8, runs each in full."
            )
