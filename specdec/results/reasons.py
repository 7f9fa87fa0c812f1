"""Why drafting gains or loses, from a result's own figures."""

from collections.abc import Iterator
from typing import NamedTuple

from specdec.catalog import NO_DRAFTING, P_MIN, is_lookup
from specdec.results.result import SweepResult, Trial, steps_of

_GOOD_ACCEPTANCE = 0.8  # of a token, given the one before. Published drafters come near it
_WORTH_A_DRAFTER = 1.1
_MISSES_MORE = 1.5
_REPEATS = 1.05  # tokens a step


class _Round(NamedTuple):
    n_max: int
    tokens: float
    cost: float  # in plain tokens


def reasons_for(result: SweepResult) -> list[str]:
    advice = result.recommendation
    if result.synthetic or result.faulty_trials or not advice.best_drafting or result.has_too_many_failures:
        return []
    best = result.trial(advice.best_drafting)
    reasons = []
    if (own := _round_of(result, best)) and own.tokens > 1:
        unit = "step" if best.looks_up else "round"
        reasons.append(f"A {unit} of {best.id} costs {own.cost:.1f} plain tokens and yields {own.tokens:.1f}.")
    if advice.verdict != "faster" and _has_plain_baseline(result):
        reasons += [*_misses(best), *_better_drafter(result), *_lookups(result)]
    return reasons


def is_held_back_by_acceptance(result: SweepResult) -> bool:
    so_far = max((each.tokens / each.cost for each in _rounds(result)), default=1)
    return _with_a_good_drafter(result) > _WORTH_A_DRAFTER * max(so_far, 1)


def _misses(best: Trial) -> Iterator[str]:
    rates = {name: own.acceptance_rate for name, own in best.categories.items() if own.acceptance_rate is not None}
    if best.looks_up:
        return
    if len(rates) > 1 and max(rates.values()) > _MISSES_MORE * min(rates.values()):
        worst, *_, surest = sorted(rates, key=rates.__getitem__)
        yield f"It misses most on {worst} ({rates[worst]:.0%} accepted, against {rates[surest]:.0%} on {surest})."
    elif best.accepted_at:
        yield f"It misses its first token in {1 - best.accepted_at[0]:.0%} of rounds."


def _better_drafter(result: SweepResult) -> Iterator[str]:
    if speedup := _with_a_good_drafter(result):
        good = f"one that got {_GOOD_ACCEPTANCE:.0%} of its tokens accepted would give about {speedup:.1f}x"
        if is_held_back_by_acceptance(result):
            yield f"A better drafter could pay: {good}."
        else:
            yield f"Rounds cost too much here for a better drafter to pay: {good}."


def _lookups(result: SweepResult) -> Iterator[str]:
    yields = [row.estimated_accepted_length for row in result.estimates if is_lookup(row.method)]
    yields += [
        trial.mean_accepted_length or 1 for trial in result.trials if is_lookup(trial.method) and not trial.error
    ]
    if yields and max(yields) < _REPEATS:
        yield f"N-grams find too little to repeat in this text: {max(yields):.2f} tokens a step."


def _with_a_good_drafter(result: SweepResult) -> float:
    """The speed-up if its rounds cost what the present ones do; 0 if that is not known."""
    speedups = [sum(_GOOD_ACCEPTANCE**k for k in range(each.n_max + 1)) / each.cost for each in _rounds(result)]
    return max(speedups, default=0)


def _rounds(result: SweepResult) -> list[_Round]:
    """Of the settings that draft all of n-max in every step."""
    whole = (trial for trial in result.trials if trial.n_max and not trial.looks_up and not trial.settings.get(P_MIN))
    return [*filter(None, (_round_of(result, trial) for trial in whole))] + [
        _Round(row.n_max, row.estimated_accepted_length, row.estimated_round_cost)
        for row in result.estimates
        if row.estimated_round_cost
    ]


def _round_of(result: SweepResult, trial: Trial) -> _Round | None:
    if not (trial.speedup and trial.samples and _has_plain_baseline(result)):
        return None
    tokens = sum(sample.timed_tokens for sample in trial.samples) / sum(map(steps_of, trial.samples))
    return _Round(trial.n_max, tokens, tokens / trial.speedup)


def _has_plain_baseline(result: SweepResult) -> bool:
    baseline = result.recommendation.baseline
    return baseline is not None and result.trial(baseline).method == NO_DRAFTING
