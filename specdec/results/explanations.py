"""A verdict in words: its headline, what it holds for, and why drafting gains or loses."""

from collections.abc import Iterator
from typing import NamedTuple

from specdec.catalog import CURRENT, DRAFT_MODEL, NO_DRAFTING, P_MIN, is_lookup
from specdec.results.result import Gain, SweepResult, Trial, Verdict, steps_of

GOOD_ACCEPTANCE = 0.8  # of a token, given the one before. Published drafters come near it
WORTH_A_DRAFTER = 1.1
_MISSES_MORE = 1.5
_REPEATS = 1.05  # tokens a step
_ALIKE = 1.1  # a tie between speeds further apart than this says only that the runs were few
_MOST_NAMES = 4


class _Round(NamedTuple):
    n_max: int
    tokens: float
    cost: float  # in plain tokens


def explained(result: SweepResult, verdict: Verdict) -> Verdict:
    verdict.headline, verdict.untried = _headline(result, verdict), result.untried
    if verdict.leader:
        verdict.conditions = [*_conditions(result, verdict, result.trial(verdict.leader))]
        verdict.reasons = [*_reasons(result, verdict, result.trial(verdict.leader))]
    return verdict


def greedy_note(result: SweepResult) -> list[str]:
    """For figures that a server does not have unless its clients ask for them."""
    is_greedy = not (result.workload.temperature or result.workload.sampling_varies)
    if result.entry or not (is_greedy and result.recommendation.best_drafting):
        return []
    return ["Measured at temperature 0. Requests that sample, as servers do by default, may gain less."]


def _headline(result: SweepResult, verdict: Verdict) -> str:
    advice = result.recommendation
    if not (verdict.leader and advice.baseline):
        if verdict.cause == "nothing-to-compare":
            return "One setting was measured, so there is nothing to compare it with."
        return "No verdict: too many trials failed." if advice.baseline else "No verdict: the baseline failed."
    leader, baseline = result.trial(verdict.leader), result.trial(advice.baseline)
    name, gain = _name(leader), verdict.whole_requests or "an unknown speed"
    tests_drafting = baseline.method == NO_DRAFTING and leader.method != NO_DRAFTING
    present = "your present setting" if baseline.id == CURRENT else _name(baseline)
    match verdict.cause:
        case "gain" if verdict.from_server:
            both = "Other flags and drafting make" if _is_shown(verdict.from_drafting) else "Another setting makes"
            opening = "Other flags make" if leader.id == advice.tuned_baseline else both
            return f"{opening} this server faster: with {name}, whole requests run at {gain}."
        case "gain":
            opening = "Drafting pays here" if tests_drafting else f"Another setting beats {present}"
            return f"{opening}: with {name}, whole requests run at {gain}."
        case "fault":
            return f"No verdict: almost nothing was accepted in {', '.join(result.faulty_trials)}, which is a fault."
        case "seen-prompts":
            return "No verdict: a server had answered these prompts before, and drafts from its old answers."
        case "looping":
            return f"No verdict: most answers repeat themselves, which flatters {name}."
        case "reasoning":
            return "No verdict: most replies were cut off while the model was still reasoning."
        case "capacity" if leader.served and result.entry:
            losses = "; ".join(leader.served.losses_from(result.entry.served))
            return f"{name} is faster, at {gain}, but it would change what the server offers: {losses}."
        case "load":
            return f"{name} is faster for one request at a time, at {gain}, but may be slower with all slots busy."
        case "slow-prompts":
            return f"With prompts this long {name} does not pay: answers come faster, but whole requests run at {gain}."
    standing = f"With {name}, the best tried, whole requests run at {gain}."
    if not tests_drafting:
        verb = "is" if verdict.outcome == "no-gain" else "was shown to be"
        return f"Nothing {verb} faster than {present}. {standing}"
    if all(row.method == NO_DRAFTING or is_lookup(row.method) for row in result.rows):
        lost = "were not shown to" if verdict.cause == "noise" else "do not"
        return f"No drafter was tried, and n-grams {lost} pay here. {standing}"
    if verdict.cause == "untried":
        return f"{name} does not pay here, at {gain}, and nothing else was shown to."
    return f"Drafting {'does not pay' if verdict.outcome == 'no-gain' else 'was not shown to pay'} here. {standing}"


def _conditions(result: SweepResult, verdict: Verdict, leader: Trial) -> Iterator[str]:
    work = result.workload
    if verdict.from_server:
        yield from _credit(result, verdict)
    if result.load:
        are_all = not result.entry or result.load.requests >= result.entry.served.slots
        busy = f"With {'all ' * are_all}{result.load.requests} slots busy"
        yield f"{busy}, they run at {verdict.under_load}." if verdict.under_load else f"{busy}, it could not be timed."
    if result.entry:
        load = f"{work.concurrency} requests" if work.concurrency > 1 else "one request"
        answers = f"answers of up to {work.max_tokens} tokens"
        yield f"Measured at temperature {work.temperature:g}, {load} at a time, on {answers}."
        if work.depth:
            yield f"Each follows about {work.depth:,} tokens that the server has read already."
    yield from greedy_note(result)
    if verdict.cause == "noise" and _is_shown(verdict.whole_requests):
        yield "The answers were not shown to come clearly faster, so that gain may be chance."
    if verdict.cause != "looping" and any(sample.looping for sample in leader.samples):
        yield "Answers that repeat themselves do not count towards the gain."
    if verdict.outcome == "faster" and verdict.drops:
        yield f"It would take out your {' and '.join(verdict.drops)}, which only your own prompts can judge."
    yield from _ties(result, leader)


def _credit(result: SweepResult, verdict: Verdict) -> Iterator[str]:
    tuned = result.trial(str(result.recommendation.tuned_baseline))
    server = f"Threads and placement alone give {verdict.from_server}"
    change = "drafting" if tuned.method == NO_DRAFTING else "the change of drafting"
    if not verdict.from_drafting:
        yield f"{server}."
    elif verdict.leader == tuned.id:
        yield f"{server}. On top of that, {change} measured {verdict.from_drafting}, and is left out."
    elif _is_shown(verdict.from_drafting):
        yield f"{server}, and {change} {verdict.from_drafting} on top of that."
    else:
        yield f"{server}. On top of that, {change} measured {verdict.from_drafting}: it is kept, but may add nothing."


def _is_shown(gain: Gain | None) -> bool:
    return gain is not None and gain.lowest > 1


def _ties(result: SweepResult, leader: Trial) -> Iterator[str]:
    advice = result.recommendation
    compared = (leader.id, advice.baseline)  # by the headline
    tied = [trial for trial in result.trials if trial.id in advice.ties and trial.id not in compared]
    if not tied or leader.id != advice.leader:
        return
    more = f" and {len(tied) - _MOST_NAMES} more" if len(tied) > _MOST_NAMES else ""
    names = ", ".join(map(_name, tied[:_MOST_NAMES])) + more
    speeds = [trial.tokens_per_second or 0 for trial in (leader, *tied)]
    is_wide = max(speeds) > _ALIKE * min(speeds)
    yield f"The runs were too few to tell it from {names}." if is_wide else f"It ties with {names}."


def _name(trial: Trial) -> str:
    return "no drafting" if trial.id == NO_DRAFTING else trial.id


def _reasons(result: SweepResult, verdict: Verdict, leader: Trial) -> Iterator[str]:
    if result.synthetic or result.faulty_trials or leader.method == NO_DRAFTING:
        return
    if (own := _round_of(result, leader)) and own.tokens > 1:
        unit = "round" if _always_drafts(leader) else "step"
        yield f"A {unit} of {leader.id} yields {own.tokens:.1f} tokens in the time of {own.cost:.1f} without drafting."
    has_lost = verdict.cause in ("noise", "slower", "untried") and verdict.next_step != "more-time"
    if has_lost and _has_plain_baseline(result):
        yield from (*_misses(leader), *_better_drafter(result), *_lookups(result))


def is_held_back_by_acceptance(result: SweepResult) -> bool:
    so_far = max((each.tokens / each.cost for each in _rounds(result)), default=1)
    return _with_a_good_drafter(result) > WORTH_A_DRAFTER * max(so_far, 1)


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
        good = f"one that got {GOOD_ACCEPTANCE:.0%} of its tokens accepted would give about {speedup:.1f}x"
        if is_held_back_by_acceptance(result):
            yield f"A better drafter could pay: {good}."
        elif speedup < WORTH_A_DRAFTER:
            yield f"Rounds cost too much here for a better drafter to pay: {good}."


def _lookups(result: SweepResult) -> Iterator[str]:
    yields = [row.estimated_accepted_length for row in result.estimates if is_lookup(row.method)]
    yields += [
        trial.mean_accepted_length or 1 for trial in result.trials if is_lookup(trial.method) and not trial.error
    ]
    if yields and max(yields) < _REPEATS:
        yield f"N-grams find too little to repeat in this text: {max(yields):.2f} tokens a step."


def good_yield(n_max: int) -> float:
    """The tokens a round of a good drafter."""
    return (1 - GOOD_ACCEPTANCE ** (max(n_max, 0) + 1)) / (1 - GOOD_ACCEPTANCE)


def _with_a_good_drafter(result: SweepResult) -> float:
    """The speed-up if its rounds cost what the present ones do; 0 if that is not known."""
    return max((good_yield(each.n_max) / each.cost for each in _rounds(result)), default=0)


def _rounds(result: SweepResult) -> list[_Round]:
    """Of the trained drafters, where every step drafts all of n-max. A draft model's rounds cost far more."""
    whole = (trial for trial in result.trials if _always_drafts(trial) and trial.method != DRAFT_MODEL)
    return [*filter(None, (_round_of(result, trial) for trial in whole))] + [
        _Round(row.n_max, row.estimated_accepted_length, row.estimated_round_cost)
        for row in result.timed_estimates
        if row.estimated_round_cost and row.method != DRAFT_MODEL
    ]


def _round_of(result: SweepResult, trial: Trial) -> _Round | None:
    if not (trial.speedup and trial.samples and _has_plain_baseline(result)):
        return None
    plain = result.trial(result.recommendation.tuned_baseline or str(result.recommendation.baseline))
    speedup = trial.speedup / (plain.speedup or 1)
    tokens = sum(sample.timed_tokens for sample in trial.samples) / sum(map(steps_of, trial.samples))
    tokens = (trial.mean_accepted_length or tokens) if _always_drafts(trial) else tokens
    return _Round(trial.n_max, tokens, tokens / speedup) if tokens > 0 else None


def _has_plain_baseline(result: SweepResult) -> bool:
    baseline = result.recommendation.baseline
    return baseline is not None and result.trial(baseline).method == NO_DRAFTING


def _always_drafts(trial: Trial) -> bool:
    return bool(trial.n_max) and not trial.looks_up and not trial.settings.get(P_MIN)
