"""Choose among the measured settings."""

from collections.abc import Sequence

from specdec.catalog import CURRENT, NO_DRAFTING, is_lookup
from specdec.engines.protocol import Setting
from specdec.measure.measurements import Measurements
from specdec.results.result import Recommendation
from specdec.results.statistics import WORTHWHILE_SPEEDUP, Comparison
from specdec.search.posterior import Posterior

CLOSE_ENOUGH = 1.02
# On a noisy machine many settings tie. The shorter draft wins a tie if it seems as fast, or is surely close enough.
_AS_FAST = 1.01
_AS_FAST_ON_A_LADDER = 1.003  # where the next shorter draft saves a single token
_SURELY = -2.0  # standard deviations


def baseline_and_rivals(measured: Sequence[Setting], comparison: Comparison) -> tuple[Setting, list[Setting]]:
    """Drafting must beat the user's own setting, or else the best way not to draft.

    Settings all of one kind are held against the first. The rivals come fastest first.
    """
    by_speed = sorted(measured, key=lambda setting: comparison.speed(setting.id), reverse=True)
    if len(measured) > 1 and measured[0].id == CURRENT:
        return measured[0], [setting for setting in by_speed if setting.id != CURRENT]
    plain = [setting for setting in by_speed if setting.method == NO_DRAFTING]
    if plain and len(plain) < len(measured):
        return plain[0], [setting for setting in by_speed if setting.method != NO_DRAFTING]
    return measured[0], [setting for setting in by_speed if setting is not measured[0]]


def recommend(measurements: Measurements, comparison: Comparison) -> Recommendation:
    measured = measurements.measured()
    baseline, rivals = baseline_and_rivals(measured, comparison)
    planned = {setting.method for setting in measurements.plan.settings}
    if (
        planned != {NO_DRAFTING}
        and all(setting.method == NO_DRAFTING for setting in measured)
        and baseline.id != CURRENT
    ):
        # All drafting failed, which leaves the best way not to draft, and no verdict.
        baseline, rivals = max(measured, key=lambda setting: comparison.speed(setting.id)), []
    best = _cheapest_of_the_fastest(rivals, measurements, comparison, baseline) if rivals else baseline
    has_baseline = baseline.method == NO_DRAFTING or NO_DRAFTING not in planned
    if measurements.plan.settings[0].id == CURRENT:
        has_baseline = baseline.id == CURRENT
    if not has_baseline:
        best = max(measured, key=lambda setting: comparison.speed(setting.id))
    drafting = [setting for setting in (best, *rivals, baseline) if setting.method != NO_DRAFTING]
    return Recommendation(
        trial=best.id,
        method=best.method,
        n_max=best.n_max,
        verdict="inconclusive",
        best_drafting=drafting[0].id if drafting else None,
        baseline=baseline.id if has_baseline else None,
        leader=best.id if rivals and has_baseline else None,
        others_ruled_out=_others_ruled_out(measurements, comparison, rivals, baseline),
        ties=[other.id for other in measured if other is not best and comparison.tie(other.id, best.id)],
    )


def _cheapest_of_the_fastest(
    rivals: Sequence[Setting], measurements: Measurements, comparison: Comparison, baseline: Setting
) -> Setting:
    """Among ties the posterior judges, since it knows that one lucky start beside slow neighbours means little."""
    fastest, posterior = rivals[0].id, Posterior(measurements, comparison)
    as_fast = _AS_FAST_ON_A_LADDER if measurements.plan.ladders else _AS_FAST
    wins = _beats(comparison, fastest, baseline.id)
    tied = [r for r in rivals if comparison.tie(r.id, fastest) and _beats(comparison, r.id, baseline.id) >= wins]
    leader = max((rival.id for rival in tied), key=posterior.log_speed)
    harmless = [
        rival
        for rival in tied
        if posterior.z_score(leader, rival.id, as_fast) <= 0
        or posterior.z_score(leader, rival.id, CLOSE_ENOUGH) < _SURELY
    ]
    return min(harmless, key=lambda rival: (len(rival.stack), rival.n_max))


def never_drafted(measurements: Measurements, setting: Setting, baseline: Setting) -> bool:
    """N-grams that found nothing to draft decode as the baseline does: only noise could tell the two apart."""
    record = measurements.records[setting.id]
    is_alike = baseline.method == NO_DRAFTING and setting.options == baseline.options and not setting.never_forgets
    return is_alike and is_lookup(setting.method) and record.complete and not record.sum_of("drafted")


def _beats(comparison: Comparison, name: str, other: str) -> bool:
    return (comparison.interval(name, other) or (0, 0))[0] > 1


def _others_ruled_out(
    measurements: Measurements, comparison: Comparison, rivals: Sequence[Setting], baseline: Setting
) -> bool:
    """A setting that failed, that the budget left out, or that was only estimated might be the fast one."""
    posterior = Posterior(measurements, comparison)
    return all(
        setting.id in posterior.names and posterior.z_score(setting.id, baseline.id, WORTHWHILE_SPEEDUP) < _SURELY
        for setting in measurements.plan.settings
        if setting not in (baseline, *rivals) and setting.method != NO_DRAFTING
    )
