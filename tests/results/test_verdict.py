"""What a verdict says, on results whose figures are set by hand and on two that users got."""

import re

import pytest

import specdec
from specdec.commands.report import render
from specdec.recipe.schema import RequireTable, missed_requirements
from specdec.results.result import Load, MeasuredEntry, Served
from specdec.results.result_file import read_result
from specdec.results.verdict import judge
from tests.support.models import DATA
from tests.support.results import GAINING, LOSING, NOISY, make_result, set_speeds

SLOW_PROMPTS = dict.fromkeys(("dflash-2", "dflash-4", "dflash-8"), 50)


def with_samples(result, trial, count=None, **facts):
    for sample in result.trial(trial).samples[:count]:
        vars(sample).update(facts)
    return result


def against_current(method="none", drafter=None, **entry):
    result = make_result()
    current = result.trials[0]
    current.id = result.recommendation.baseline = "current"
    current.method, current.drafter = method, drafter
    result.entry = MeasuredEntry(served=Served(context=4096, slots=4), **entry)
    return result


@pytest.mark.parametrize(
    ("speeds", "outcome", "trial", "opening"),
    [
        (GAINING, "faster", "dflash-4", "Drafting pays here: with dflash-4, whole requests run at 1.43x"),
        (LOSING, "no-gain", "none", "Drafting does not pay here"),
        (NOISY, "inconclusive", "none", "Drafting was not shown to pay"),
    ],
)
def test_the_three_outcomes(speeds, outcome, trial, opening):
    verdict = judge(make_result(speeds=speeds))
    assert (verdict.outcome, verdict.trial, verdict.headline[: len(opening)]) == (outcome, trial, opening)


def test_a_gain_that_the_prompts_eat_is_no_gain_and_meets_no_requirement():
    result = make_result()
    set_speeds(result.trials, GAINING, SLOW_PROMPTS)
    verdict = judge(result)
    assert (verdict.outcome, verdict.cause, result.trial("dflash-4").speedup > 1.4) == ("no-gain", "slow-prompts", True)
    seconds = [result.trial(name).request_seconds for name in ("none", "dflash-4")]
    assert verdict.whole_requests.speedup == pytest.approx(seconds[0] / seconds[1], rel=1e-3)
    assert "on whole requests" in next(missed_requirements(RequireTable(speedup=1.1), result))
    for trial in result.trials:  # as someone may cut it down, to share it
        trial.samples = []
    assert judge(result).cause == "slow-prompts"


def test_a_slower_writer_wins_if_it_reads_prompts_faster():
    result = make_result()
    set_speeds(result.trials, GAINING, {"dflash-4": 50})
    assert (judge(result).outcome, judge(result).trial) == ("faster", "dflash-2")


def test_luck_in_reading_the_prompts_is_no_gain_of_drafting():
    result, speeds = make_result(), dict.fromkeys(GAINING, (26, 26.1))
    set_speeds(result.trials, speeds, {"none": 200})
    verdict = judge(result)
    assert (verdict.outcome, verdict.whole_requests.interval[0] > 1) == ("inconclusive", True)
    assert "may be chance" in " ".join(verdict.conditions)


def test_an_answer_that_loops_adds_nothing_to_the_gain():
    result = make_result(speeds=GAINING | {"dflash-2": [20, 20.1], "dflash-8": [20, 20.1]})
    for sample in result.trial("dflash-4").samples:  # 39 tokens a second in all, and the baseline's 26 without the loop
        sample.looping = sample.prompt == 0
        sample.seconds *= 0.5 if sample.looping else 1.5
    assert (judge(result).outcome, judge(result).whole_requests.speedup) == ("no-gain", pytest.approx(1, abs=0.01))


@pytest.mark.parametrize("speeds", [GAINING, LOSING])
def test_reasoning_alone_gives_no_verdict_either_way(speeds):
    verdict = judge(with_samples(make_result(speeds=speeds), "dflash-4", reasoning_share=1.0))
    assert (verdict.outcome, verdict.cause, verdict.next_step) == ("inconclusive", "reasoning", "longer-answers")
    assert judge(with_samples(make_result(speeds=speeds), "dflash-4", reasoning_share=0.9)).outcome != "inconclusive"


def test_answers_that_were_ended_early_on_purpose_say_nothing_of_reasoning():
    assert judge(with_samples(make_result(), "dflash-4", reasoning_share=1.0, stands_for=400)).cause == "gain"


def test_a_server_that_needs_fewer_steps_for_the_same_answer_has_seen_the_prompts():
    result = make_result(settings={"url": "http://127.0.0.1:8080"})
    assert judge(result).cause == "gain"
    assert judge(with_samples(result, "dflash-4", 2, accepted=0)).cause == "seen-prompts"


@pytest.mark.parametrize(("accepted", "headline"), [(0, "which is a fault"), (10, "does not pay")])
def test_a_drafter_that_is_never_right_is_not_said_not_to_pay(accepted, headline):
    result = make_result(speeds=LOSING)
    for name in ("dflash-4", "dflash-2", "dflash-8"):
        result = with_samples(result, name, accepted=accepted, drafted=100, rounds=25)
    assert headline in judge(result).headline


def test_one_unlucky_length_of_a_sound_drafter_is_no_fault():
    result = with_samples(make_result(speeds=LOSING), "dflash-4", accepted=0, drafted=40, rounds=10)
    assert result.faulty_trials == [] and "does not pay" in judge(result).headline


@pytest.mark.parametrize(
    ("busy", "must_gain", "cause"),
    [([33, 33.1], True, "gain"), ([25, 25.1], True, "load"), ([24, 40], True, "load"), ([25, 25.1], False, "gain")],
)
def test_both_loads_are_given_and_set_slots_must_lose_in_neither(busy, must_gain, cause):
    result = against_current(must_gain_under_load=must_gain)
    assert judge(result).cause == ("load" if must_gain else "gain")  # it was not timed so
    result.load = Load(
        requests=4, trials=[result.trial(name).model_copy(deep=True) for name in ("current", "dflash-4")]
    )
    set_speeds(result.load.trials, {"current": [30, 30.1], "dflash-4": busy})
    verdict = judge(result)
    assert (verdict.cause, verdict.conditions[0]) == (
        cause,
        f"With all 4 slots busy, they run at {verdict.under_load}.",
    )


@pytest.mark.parametrize(
    ("method", "drafter", "drops"),
    [
        ("ngram-mod", None, ["ngram-mod"]),
        ("mtp", None, ["mtp"]),
        ("dflash", "/mine/adapted.gguf", ["adapted.gguf"]),
        ("dflash", "/kept/d.gguf", []),
    ],
)
def test_only_the_users_prompts_can_take_out_their_drafting(method, drafter, drops):
    result = against_current(method, drafter)
    verdict = judge(result)
    assert (verdict.outcome, verdict.drops, verdict.may_apply) == ("faster", drops, not drops)
    result.workload.own_prompts = True
    assert judge(result).may_apply


def test_a_noisy_gain_asks_for_more_time_and_blames_no_drafter():
    verdict = read_result(DATA / "results" / "noisy-gain.json").verdict
    assert (verdict.outcome, verdict.next_step) == ("inconclusive", "more-time")
    assert not re.search("better drafter|misses", " ".join(verdict.reasons))


def test_a_draft_model_that_loses_rules_out_neither_drafting_nor_a_better_drafter():
    verdict = read_result(DATA / "results" / "draft-model-only.json").verdict
    assert (verdict.outcome, verdict.cause) == ("inconclusive", "untried")
    assert verdict.headline.startswith("draft-1 does not pay") and "better drafter" not in " ".join(verdict.reasons)


def test_the_figures_of_one_report_follow_from_each_other():
    text = render(specdec.report(DATA / "results" / "draft-model-only.json"), "md")
    accepted, drafted, rate, length = map(float, re.search(r"(\d+) / (\d+) \| ([\d.]+)% \| ([\d.]+)", text).groups())
    assert rate == round(100 * accepted / drafted, 1) and f"yields {length:.1f} tokens" in text
