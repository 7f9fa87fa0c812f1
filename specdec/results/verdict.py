"""Does it pay, and may a server be changed for it? `judge` alone answers; everything else reads its verdict."""

from collections.abc import Iterable, Mapping

from specdec.catalog import CURRENT, METHODS, NGRAM, NGRAM_SIMPLE, NO_DRAFTING, is_lookup
from specdec.results import explanations
from specdec.results.result import Cause, Gain, NextStep, Outcome, SweepResult, Trial, Verdict, steps_of
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.results.whole_requests import request_gains

_HARMLESS_LOSS = 0.95  # how far below 1 the interval with all slots busy may reach
_ONLY_REASONING = 0.99  # of a reply's text
_LEARNT = 1.5  # times fewer steps for the same answer


def judge(result: SweepResult) -> Verdict:
    advice = result.recommendation
    if result.has_too_many_failures or not (advice.baseline and advice.leader):
        cause: Cause = "failures" if result.has_too_many_failures else "nothing-to-compare"
        trial = advice.baseline or advice.trial
        return explanations.explained(result, Verdict(outcome="inconclusive", cause=cause, trial=trial))
    baseline = result.trial(advice.baseline)
    gains = request_gains(result.trials, baseline)
    leader = _leader(result, result.trial(advice.leader), baseline, gains)
    under_load = _gain_under_load(result, leader, baseline)
    outcome, cause = _outcome(result, leader, baseline, gains, under_load)
    verdict = Verdict(
        outcome=outcome,
        cause=cause,
        trial=leader.id if outcome == "faster" else baseline.id,
        leader=leader.id,
        whole_requests=gains.get(leader.id),
        under_load=under_load,
        drops=_drafting_dropped(result, leader, baseline),
    )
    verdict.may_apply = outcome == "faster" and not (verdict.drops or result.synthetic)
    verdict.next_step = None if verdict.may_apply else _next_step(result, verdict)
    return explanations.explained(result, verdict)


def judged(result: SweepResult) -> SweepResult:
    """With its verdict written into it, for whoever reads the JSON."""
    verdict = judge(result)
    chosen = result.trial(verdict.trial)
    advice = {"verdict": verdict.outcome, "trial": chosen.id, "method": chosen.method, "n_max": chosen.n_max}
    recommendation = result.recommendation.model_copy(update=advice)
    return result.model_copy(update={"verdict": verdict, "recommendation": recommendation, "reasons": verdict.reasons})


def _leader(result: SweepResult, fastest_writer: Trial, baseline: Trial, gains: Mapping[str, Gain]) -> Trial:
    """If slow prompts eat the gain of the one that writes fastest, another may still pay."""
    own = gains.get(fastest_writer.id)
    if not own or _pays(own) or not _writes_faster(fastest_writer):
        return fastest_writer
    paying = [trial for trial in _rivals(result, baseline, gains) if _pays(gains[trial.id])]
    return max(paying, key=lambda trial: gains[trial.id].speedup, default=fastest_writer)


def _rivals(result: SweepResult, baseline: Trial, gains: Mapping[str, Gain]) -> list[Trial]:
    """N-grams that found nothing to draft decode as the baseline does: only noise could tell the two apart."""

    def is_the_baseline_again(trial: Trial) -> bool:
        is_alike = baseline.method == NO_DRAFTING and trial.settings == baseline.settings and is_lookup(trial.method)
        return trial is baseline or (is_alike and bool(trial.samples) and not any(s.drafted for s in trial.samples))

    return [trial for trial in result.trials if trial.id in gains and not is_the_baseline_again(trial)]


def _outcome(
    result: SweepResult, leader: Trial, baseline: Trial, gains: Mapping[str, Gain], under_load: Gain | None
) -> tuple[Outcome, Cause]:
    rivals = _rivals(result, baseline, gains)
    if _has_seen_prompts(leader) or _has_seen_prompts(baseline):
        return "inconclusive", "seen-prompts"
    if leader in rivals and _pays(gains[leader.id]):
        flaw = _flaw_of_a_gain(result, leader, under_load)
        return ("inconclusive", flaw) if flaw else ("faster", "gain")
    if result.faulty_trials:
        return "inconclusive", "fault"
    all_lose = all(_loses(gains[trial.id]) for trial in rivals)
    is_complete = result.recommendation.others_ruled_out and not any(each.might_win for each in result.untried)
    outcome: Outcome = "no-gain" if all_lose and is_complete else "inconclusive"
    if leader in rivals and _writes_faster(leader) and gains[leader.id].speedup < 1:
        return outcome, "slow-prompts"
    return outcome, "noise" if not all_lose else "slower" if is_complete else "untried"


def _flaw_of_a_gain(result: SweepResult, leader: Trial, under_load: Gain | None) -> Cause | None:
    """Why a measured gain would not be the user's."""
    samples, entry = leader.samples, result.entry
    if leader.method != NO_DRAFTING and 2 * sum(sample.looping for sample in samples) > len(samples):
        return "looping"
    if 2 * sum(sample.reasoning_share >= _ONLY_REASONING for sample in samples) > len(samples):
        return "reasoning"
    if entry and leader.served and leader.served.losses_from(entry.served):
        return "capacity"
    if entry and entry.must_gain_under_load and not (under_load and _is_no_loss(under_load)):
        return "load"
    return None


def _gain_under_load(result: SweepResult, leader: Trial, baseline: Trial) -> Gain | None:
    trials = {trial.id: trial for trial in result.load.trials if not trial.error} if result.load else {}
    if not {leader.id, baseline.id} <= trials.keys():
        return None
    return request_gains([*trials.values()], trials[baseline.id]).get(leader.id)


def _drafting_dropped(result: SweepResult, leader: Trial, baseline: Trial) -> list[str]:
    is_judged_by_strangers = baseline.id == CURRENT and not result.workload.own_prompts
    return kinds_dropped((*baseline.stack, baseline.method), leader) if is_judged_by_strangers else []


def kinds_dropped(present: Iterable[str], trial: Trial) -> list[str]:
    """The user's kinds of drafting that the trial lacks. Only their own prompts can show that those are no use."""

    def kind(method: str) -> str:
        return NGRAM_SIMPLE if method == NGRAM else METHODS[method].family if method in METHODS else method

    kept = {*map(kind, (NO_DRAFTING, trial.method, *trial.stack))}
    return [method for method in present if kind(method) not in kept]


def _next_step(result: SweepResult, verdict: Verdict) -> NextStep | None:
    if any(each.needs_consent for each in result.untried):
        return "download"
    if verdict.cause == "fault":
        return "verify"
    if verdict.cause == "reasoning":
        return "longer-answers"
    if verdict.cause == "load":
        return "state-load"
    if verdict.cause == "noise" and verdict.whole_requests and verdict.whole_requests.speedup >= WORTHWHILE_SPEEDUP:
        return "more-time"
    if verdict.cause in ("noise", "slower", "untried") and explanations.is_held_back_by_acceptance(result):
        return "better-drafter"
    return None if result.workload.own_prompts else "own-prompts"


def _has_seen_prompts(trial: Trial) -> bool:
    """Also for a server that does not say how it drafts: the same answer should take as many steps each time."""
    first = {sample.prompt: sample for sample in reversed(trial.samples)}
    last = {sample.prompt: sample for sample in trial.samples}
    same = [prompt for prompt in first if first[prompt].text_digest == last[prompt].text_digest]
    has_learnt = "url" in trial.settings and sum(steps_of(first[p]) for p in same) > _LEARNT * sum(
        steps_of(last[p]) for p in same
    )
    return trial.has_seen_prompts or has_learnt


def _pays(gain: Gain) -> bool:
    return gain.interval is not None and gain.interval[0] > 1 and gain.speedup >= WORTHWHILE_SPEEDUP


def _loses(gain: Gain) -> bool:
    return gain.interval is not None and gain.interval[1] < WORTHWHILE_SPEEDUP


def _is_no_loss(gain: Gain) -> bool:
    return gain.interval is not None and gain.interval[0] >= _HARMLESS_LOSS and gain.speedup >= 1


def _writes_faster(trial: Trial) -> bool:
    return trial.speedup_interval is not None and trial.speedup_interval[0] > 1
