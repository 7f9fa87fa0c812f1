"""Does it pay, and may a server be changed for it? `judge` alone answers; everything else reads its verdict."""

from collections.abc import Iterable, Mapping, Sequence

from specdec.catalog import CURRENT, METHODS, NGRAM, NGRAM_SIMPLE, NO_DRAFTING, is_lookup
from specdec.quoting import file_name
from specdec.results import explanations
from specdec.results.result import Cause, Gain, NextStep, Outcome, SweepResult, Trial, Verdict, steps_of
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.results.whole_requests import gain_between, gain_through, is_probable, request_gains

_HARMLESS_LOSS = 0.95  # how far below 1 the interval with all slots busy may reach
_ONLY_REASONING = 0.99  # of a reply's text
_LEARNT = 1.5  # times fewer steps for the same answer
_STEP_FOR: dict[Cause, NextStep] = {
    "fault": "verify",
    "reasoning": "longer-answers",
    "load": "state-load",
    "capacity": "set-context",
}


def judge(result: SweepResult) -> Verdict:
    advice = result.recommendation
    if result.has_too_many_failures or not (advice.baseline and advice.leader):
        cause: Cause = "failures" if result.has_too_many_failures else "nothing-to-compare"
        trial = advice.baseline or advice.trial
        return explanations.explained(result, Verdict(outcome="inconclusive", cause=cause, trial=trial))
    baseline = result.trial(advice.baseline)
    if advice.tuned_baseline:
        verdict = _with_tuned_server(result, baseline, result.trial(advice.tuned_baseline))
    else:
        gains = request_gains(result.trials, baseline)
        verdict = _about(result, _leader(result, result.trial(advice.leader), baseline, gains), baseline, gains)
    verdict.next_step = None if verdict.may_apply else _next_step(result, verdict)
    return explanations.explained(result, verdict)


def _about(result: SweepResult, leader: Trial, baseline: Trial, gains: Mapping[str, Gain]) -> Verdict:
    under_load = _gain_under_load(result, leader, baseline)
    outcome, cause = _outcome(result, leader, baseline, gains, under_load)
    drops = _drafting_dropped(result, leader, baseline)
    return Verdict(
        outcome=outcome,
        cause=cause,
        trial=leader.id if outcome == "faster" else baseline.id,
        leader=leader.id,
        whole_requests=gains.get(leader.id),
        under_load=under_load,
        drops=drops,
        may_apply=outcome == "faster" and not (drops or result.synthetic),
    )


def _with_tuned_server(result: SweepResult, baseline: Trial, tuned: Trial) -> Verdict:
    """Either must be shown to beat the baseline. Between the two, drafting leads if it probably adds to the flags."""
    rivals = [trial for trial in result.trials if not (trial.error or trial is baseline or trial is tuned)]
    added = {rival.id: gain for rival in rivals if (gain := gain_between(rival, tuned))}
    gains = {each.id: gain for each in (tuned, *rivals) if (gain := gain_through(each, tuned, baseline))}
    verdicts = [_about(result, tuned, baseline, gains)]
    best = max((rival for rival in rivals if rival.id in added), key=lambda t: added[t.id].speedup, default=None)
    if best and added[best.id].speedup > 1:
        adds = is_probable(added[best.id]) and not _never_drafted(best, tuned)
        verdicts.insert(0 if adds else 1, _about(result, best, baseline, gains))
    verdict = next((each for each in verdicts if each.may_apply), verdicts[0])
    verdict.from_server, verdict.from_drafting = gains.get(tuned.id), added[best.id] if best else None
    return verdict


def judged(result: SweepResult) -> SweepResult:
    """With its verdict written into it, for whoever reads the JSON."""
    verdict = judge(result)
    chosen = result.trial(verdict.trial)
    advice = {"verdict": verdict.outcome, "trial": chosen.id, "method": chosen.method, "n_max": chosen.n_max}
    recommendation = result.recommendation.model_copy(update=advice)
    return result.model_copy(update={"verdict": verdict, "recommendation": recommendation, "reasons": verdict.reasons})


def _leader(result: SweepResult, fastest_writer: Trial, baseline: Trial, gains: Mapping[str, Gain]) -> Trial:
    """If slow prompts eat the gain of the one that writes fastest, another may still pay."""
    paying = [trial for trial in _rivals(result, baseline, gains) if _pays(result, trial, baseline, gains)]
    if fastest_writer in paying or not _writes_faster(fastest_writer):
        return fastest_writer
    return max(paying, key=lambda trial: gains[trial.id].speedup, default=fastest_writer)


def _rivals(result: SweepResult, baseline: Trial, gains: Mapping[str, Gain]) -> list[Trial]:
    others = (trial for trial in result.trials if trial.id in gains and trial is not baseline)
    return [trial for trial in others if not _never_drafted(trial, baseline)]


def _never_drafted(trial: Trial, baseline: Trial) -> bool:
    """N-grams that found nothing to draft decode as the baseline does: only noise could tell the two apart."""
    if baseline.method != NO_DRAFTING or trial.settings != baseline.settings or not is_lookup(trial.method):
        return False
    return bool(trial.samples) and not any(sample.drafted for sample in trial.samples)


def _outcome(
    result: SweepResult, leader: Trial, baseline: Trial, gains: Mapping[str, Gain], under_load: Gain | None
) -> tuple[Outcome, Cause]:
    rivals = _rivals(result, baseline, gains)
    pays = leader in rivals and _pays(result, leader, baseline, gains)
    if _has_seen_prompts(leader) or _has_seen_prompts(baseline):
        return "inconclusive", "seen-prompts"
    if result.faulty_trials and (not pays or leader.id in result.faulty_trials):
        return "inconclusive", "fault"
    is_about_drafting = {leader.method, baseline.method} != {NO_DRAFTING}
    is_about_drafting &= leader.id != result.recommendation.tuned_baseline
    whole = baseline if any(sample.stands_for for sample in leader.samples) else leader
    if is_about_drafting and _most([sample.reasoning_share >= _ONLY_REASONING for sample in whole.samples]):
        return "inconclusive", "reasoning"
    if pays:
        flaw = _flaw_of_a_gain(result, leader, under_load)
        return ("inconclusive", flaw) if flaw else ("faster", "gain")

    if not all(_loses(gains[trial.id]) for trial in rivals):
        return "inconclusive", "noise"
    if not result.recommendation.others_ruled_out or any(each.might_win for each in result.untried):
        return "inconclusive", "slow-prompts" if _writes_faster(leader) else "untried"
    return "no-gain", "slow-prompts" if _writes_faster(leader) else "slower"


def _flaw_of_a_gain(result: SweepResult, leader: Trial, under_load: Gain | None) -> Cause | None:
    """Why a measured gain would not be the user's."""
    entry = result.entry
    if leader.method != NO_DRAFTING and _most([sample.looping for sample in leader.samples]):
        return "looping"
    if entry and leader.served and leader.served.losses_from(entry.served):
        return "capacity"
    if entry and entry.must_gain_under_load and not _is_no_loss(under_load):
        return "load"
    return None


def _gain_under_load(result: SweepResult, leader: Trial, baseline: Trial) -> Gain | None:
    trials = {trial.id: trial for trial in result.load.trials if not trial.error} if result.load else {}
    if not {leader.id, baseline.id} <= trials.keys():
        return None
    return gain_between(trials[leader.id], trials[baseline.id])


def _drafting_dropped(result: SweepResult, leader: Trial, baseline: Trial) -> list[str]:
    if baseline.id != CURRENT or result.workload.own_prompts:
        return []
    return drafting_dropped(result, leader, (*baseline.stack, baseline.method), baseline.drafter)


def drafting_dropped(result: SweepResult, trial: Trial, methods: Iterable[str], drafter: str | None) -> list[str]:
    """What the trial lacks of the user's drafting. Only their own prompts can show that it is no use."""
    kept = {*map(_kind_of, (NO_DRAFTING, trial.method, *trial.stack))}
    if dropped := [method for method in methods if _kind_of(method) not in kept]:
        return dropped
    # By name, since a kept file lies in another folder. Theirs may have been adapted to their text.
    source = result.inputs.get(trial.drafter_input or "")
    own_names = {file_name(path) for path in (trial.drafter, source and source.reference) if path}
    return [file_name(drafter)] if drafter and file_name(drafter) not in own_names else []


def _kind_of(method: str) -> str:
    if method == NGRAM:
        return NGRAM_SIMPLE
    return METHODS[method].family if method in METHODS else method


def _next_step(result: SweepResult, verdict: Verdict) -> NextStep | None:
    if any(each.needs_consent for each in result.untried):
        return "download"
    if verdict.cause in _STEP_FOR:
        return _STEP_FOR[verdict.cause]
    if verdict.cause == "noise" and verdict.whole_requests and verdict.whole_requests.speedup >= WORTHWHILE_SPEEDUP:
        return "more-time"
    if verdict.cause in ("noise", "slower", "untried") and explanations.is_held_back_by_acceptance(result):
        return "better-drafter"
    return None if result.workload.own_prompts else "own-prompts"


def _has_seen_prompts(trial: Trial) -> bool:
    """Also for a server that does not say how it drafts: the same answer should take as many steps each time."""
    if trial.has_seen_prompts or "url" not in trial.settings:
        return trial.has_seen_prompts
    first = {sample.prompt: sample for sample in reversed(trial.samples)}
    last = {sample.prompt: sample for sample in trial.samples}
    same = [prompt for prompt in first if first[prompt].text_digest == last[prompt].text_digest]
    return sum(steps_of(first[prompt]) for prompt in same) > _LEARNT * sum(steps_of(last[prompt]) for prompt in same)


def _most(facts: Sequence[bool]) -> bool:
    return 2 * sum(facts) > len(facts)


def _pays(result: SweepResult, trial: Trial, baseline: Trial, gains: Mapping[str, Gain]) -> bool:
    """Unlike the server's flags, drafting reads no prompt faster. So its own gain must show in the answers too."""
    only_drafts = baseline.method == NO_DRAFTING != trial.method and not result.recommendation.tuned_baseline
    gain = gains[trial.id]
    return _is_gain(gain.speedup, gain.interval) and (_writes_faster(trial) or not only_drafts)


def _writes_faster(trial: Trial) -> bool:
    return _is_gain(trial.speedup or 0, trial.speedup_interval)


def _is_gain(speedup: float, interval: tuple[float, float] | None) -> bool:
    return interval is not None and interval[0] > 1 and speedup >= WORTHWHILE_SPEEDUP


def _loses(gain: Gain) -> bool:
    return gain.interval is not None and gain.interval[1] < WORTHWHILE_SPEEDUP


def _is_no_loss(gain: Gain | None) -> bool:
    return gain is not None and gain.speedup >= 1 and gain.lowest >= _HARMLESS_LOSS
