"""Choose a leader, then hold it against the baseline in runs that had no part in the choice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from specdec.catalog import NO_DRAFTING
from specdec.tuning import schedule
from specdec.tuning.forecasts import Forecast
from specdec.tuning.measurements import Measurements, Visit
from specdec.tuning.plan import Plan
from specdec.tuning.posterior import Posterior
from specdec.tuning.protocol import Setting
from specdec.tuning.recommend import WORTHWHILE_SPEEDUP, recommend
from specdec.tuning.result import Estimate, Recommendation
from specdec.tuning.search import Search, Variant

_SEARCH_SHARE = 0.65  # of the budget
_MISLED = 1.15  # a forecast this far outside the measured interval

Visitor = Callable[[schedule.Order], Visit]


@dataclass
class Decision:
    measurements: Measurements  # of the baseline and the leader
    settled: bool = True
    estimates: list[Estimate] = field(default_factory=list)  # of all else
    failures: Sequence[tuple[Setting, str]] = ()
    warnings: list[str] = field(default_factory=list)
    has_doubts: bool = False  # something but the leader might have been the fast one

    def advice(self) -> Recommendation:
        advice = recommend(self.measurements, self.measurements.comparison())
        if advice.verdict == "no-gain" and self.has_doubts:
            advice.verdict = "inconclusive"
        return advice


@dataclass(frozen=True)
class _Shortlist:
    leader: Forecast | None
    forecasts: Sequence[Forecast]
    failures: Sequence[tuple[Setting, str]]
    seconds: float
    left_out: Sequence[str] = ()


def decide(
    plan: Plan,
    prompt_count: int,
    limits: schedule.Limits,
    visit: Visitor,
    times_rounds: bool,
    variants: Sequence[Variant] | None = None,
    on_leader: Callable[[Forecast], None] = lambda leader: None,
) -> Decision:
    """The plan's first setting is the baseline. With `variants`, the search also improves on the plan."""
    baseline, *rivals = plan.settings
    budget = limits.budget or schedule.DEFAULT_BUDGET
    if times_rounds:
        search = Search(Plan(rivals, plan.ladders), prompt_count, visit, _SEARCH_SHARE * budget, on_leader)
        search.run()
        if variants is not None:
            search.improve(variants)
        found = _Shortlist(search.leader, search.forecasts(), search.failures, search.seconds, search.left_out)
    elif len(rivals) == 1:
        found = _Shortlist(Forecast(rivals[0], 1, 1), [], [], 0)
    else:
        found = _by_sweeping(plan, prompt_count, replace(limits, budget=_SEARCH_SHARE * budget), visit)

    plain = [Forecast(setting, 1, 1) for setting in rivals if setting.method == NO_DRAFTING]
    leader = max(filter(None, (found.leader, *plain)), key=lambda forecast: forecast.speedup, default=None)
    measurements = Measurements(Plan([baseline, *([leader.setting] if leader else [])]), prompt_count)
    measurements.seconds = found.seconds
    decision = Decision(measurements, failures=found.failures, has_doubts=bool(found.failures or found.left_out))
    decision.settled = schedule.confirm(measurements, replace(limits, budget=budget), visit)
    if found.left_out:
        decision.warnings.append(f"Not tried, for lack of time: {', '.join(found.left_out)}. --budget gives more.")
    if leader and found.forecasts and len(measurements.measured()) == 2:
        _add_estimates(decision, baseline, leader, found.forecasts)
    return decision


def _by_sweeping(plan: Plan, prompt_count: int, limits: schedule.Limits, visit: Visitor) -> _Shortlist:
    """For an engine that can't time single rounds. Forecasts are against the baseline, whatever that is."""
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
    return _Shortlist(leader, forecasts, failures, scouted.seconds, [*left_out])


def _add_estimates(decision: Decision, baseline: Setting, leader: Forecast, forecasts: Sequence[Forecast]) -> None:
    comparison, name = decision.measurements.comparison(), leader.setting.id
    measured = comparison.ratio(name, baseline.id)
    # Forecasts are against plain decoding. A baseline that drafts is tied to that through the leader.
    scale = 1 if baseline.method == NO_DRAFTING else leader.speedup / measured
    decision.estimates = [found.as_estimate(scale) for found in forecasts if found.setting.id != name]
    low, high = comparison.interval(name, baseline.id) or (measured, measured)
    if not low / _MISLED <= leader.speedup / scale <= high * _MISLED:
        decision.warnings.append(
            f"{name} was estimated at {leader.speedup:.2f}x and ran at {measured:.2f}x, so the estimates mislead here. "
            "A sweep with a list of lengths, such as --n-max 2,4,8, runs each in full."
        )
        decision.has_doubts |= any(found.estimated_speedup >= WORTHWHILE_SPEEDUP for found in decision.estimates)
