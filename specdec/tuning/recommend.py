"""Choose among the measured settings."""

from collections.abc import Sequence

from specdec.tuning.measurements import Evidence
from specdec.tuning.posterior import Outlook
from specdec.tuning.protocol import NO_DRAFTING, Setting
from specdec.tuning.result import Recommendation, Verdict
from specdec.tuning.statistics import Comparison

WORTHWHILE_SPEEDUP = 1.03
CLOSE_ENOUGH = 1.02
# On a noisy machine many settings tie. The shorter draft wins a tie if it seems as fast, or is surely close enough.
_AS_FAST = 1.01
_AS_FAST_ON_A_LADDER = 1.003  # where the next shorter draft saves a single token
_SURELY = -2.0  # standard deviations


def baseline_and_rivals(measured: Sequence[Setting], comparison: Comparison) -> tuple[Setting, list[Setting]]:
    """Drafting must beat the best way not to draft. Settings all of one kind are held against the first.

    The rivals come fastest first.
    """
    by_speed = sorted(measured, key=lambda setting: comparison.speed(setting.id), reverse=True)
    plain = [setting for setting in by_speed if setting.method == NO_DRAFTING]
    if plain and len(plain) < len(measured):
        return plain[0], [setting for setting in by_speed if setting.method != NO_DRAFTING]
    return measured[0], [setting for setting in by_speed if setting is not measured[0]]


def recommend(evidence: Evidence, comparison: Comparison) -> Recommendation:
    measured = evidence.measured()
    baseline, rivals = baseline_and_rivals(measured, comparison)
    best = _cheapest_of_the_fastest(rivals, evidence, comparison, baseline) if rivals else baseline
    planned_plain = any(setting.method == NO_DRAFTING for setting in evidence.plan.settings)
    has_baseline = baseline.method == NO_DRAFTING or not planned_plain
    verdict = _verdict(evidence, comparison, best, rivals, baseline) if rivals and has_baseline else "inconclusive"
    if not has_baseline:
        best = max(measured, key=lambda setting: comparison.speed(setting.id))
    chosen = best if verdict == "faster" or not has_baseline else baseline
    drafting = [setting for setting in (best, *rivals, baseline) if setting.method != NO_DRAFTING]
    return Recommendation(
        trial=chosen.id,
        method=chosen.method,
        n_max=chosen.n_max,
        verdict=verdict,
        best_drafting=drafting[0].id if drafting else None,
        baseline=baseline.id if has_baseline else None,
        ties=[other.id for other in measured if other is not best and comparison.tie(other.id, best.id)],
    )


def _cheapest_of_the_fastest(
    rivals: Sequence[Setting], evidence: Evidence, comparison: Comparison, baseline: Setting
) -> Setting:
    """Among ties the outlook judges, since it knows that one lucky start beside slow neighbours means little."""
    fastest, outlook = rivals[0].id, Outlook(evidence, comparison)
    as_fast = _AS_FAST_ON_A_LADDER if evidence.plan.ladders else _AS_FAST
    wins = _beats(comparison, fastest, baseline.id)
    tied = [r for r in rivals if comparison.tie(r.id, fastest) and _beats(comparison, r.id, baseline.id) >= wins]
    leader = max((rival.id for rival in tied), key=outlook.log_speed)
    harmless = [
        rival
        for rival in tied
        if outlook.doubt(leader, rival.id, as_fast) <= 0 or outlook.doubt(leader, rival.id, CLOSE_ENOUGH) < _SURELY
    ]
    return min(harmless, key=lambda rival: rival.n_max)


def _beats(comparison: Comparison, name: str, other: str) -> bool:
    return (comparison.interval(name, other) or (0, 0))[0] > 1


def _verdict(
    evidence: Evidence, comparison: Comparison, best: Setting, rivals: Sequence[Setting], baseline: Setting
) -> Verdict:
    planned_drafting = any(setting.method != NO_DRAFTING for setting in evidence.plan.settings)
    if planned_drafting and best.method == baseline.method == NO_DRAFTING:
        return "inconclusive"
    if _beats(comparison, best.id, baseline.id):
        return "faster"
    intervals = [comparison.interval(rival.id, baseline.id) for rival in rivals]
    # A setting that failed, that the budget left out, or that was only estimated might be the fast one.
    outlook = Outlook(evidence, comparison)
    others_ruled_out = all(
        setting.id in outlook.names and outlook.doubt(setting.id, baseline.id, WORTHWHILE_SPEEDUP) < _SURELY
        for setting in evidence.plan.settings
        if setting not in (baseline, *rivals) and setting.method != NO_DRAFTING
    )
    is_slow = all(pair and pair[1] < WORTHWHILE_SPEEDUP for pair in intervals)
    return "no-gain" if is_slow and others_ruled_out else "inconclusive"
