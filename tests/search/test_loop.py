"""What tune's search chooses, on a simulated engine with known speeds."""

import re
from collections import Counter
from dataclasses import replace

import pytest

import specdec
from specdec.errors import ExternalError
from specdec.results.result import Skipped
from tests.support import simulation
from tests.support.simulation import RECORDED, Machine, drafter, recorded, tune

QUIET = Machine(noise=0.002)
TWO_CORES = Machine(noise=0.03, start_seconds=1.5, tokens_per_second=20, slots=4, temperature=0.8)
LOSING = drafter(cost=lambda n: 2 + 0.9 * n)
# Their acceptance, and a round's cost by its length. No formula has them all.
SHAPES = {
    "straight": (0.6, lambda n: 1.2 + 0.25 * n),
    "a step after 3": (0.85, lambda n: 1.2 + 0.02 * n + 1.2 * (n > 3)),
    "a step after 8": (0.9, lambda n: 1.3 + 0.01 * n + 1.1 * (n > 8)),
    "cheap again at 12": (0.9, lambda n: 1.5 if n == 12 else 1.2 + 0.15 * n),
    "concave": (0.8, lambda n: 1 + 0.6 * n**0.4),
}


def leader_of(result):
    return result.trial(result.verdict.leader)


@pytest.mark.parametrize("shape", SHAPES)
def test_it_finds_the_best_length_whatever_shape_the_costs_have(shape):
    own = drafter(*SHAPES[shape], longest=15)
    result, _ = tune(own, Machine(noise=0.02))
    assert own.speedup(leader_of(result).n_max) >= 0.98 * own.speedup(own.best)
    assert result.verdict.outcome == "faster"


@pytest.mark.parametrize("name", RECORDED["costs"])
def test_on_recorded_costs_it_finds_the_best_length_or_that_none_pays(name):
    own, (result, engine) = recorded(name), tune(recorded(name), QUIET)
    assert engine.truth(result.trial(result.verdict.trial)) >= 0.97 * own.speedup(own.best)
    assert result.verdict.outcome == ("faster" if own.best else "no-gain")


def test_a_drafter_whose_own_work_dominates_is_timed_again_at_short_lengths():
    """Started at 15, its short rounds cost nearly as much as its long ones."""
    own = drafter(0.6, lambda n: 1.05 + 0.11 * n, longest=15, waste=0.1)
    assert own.speedup(leader_of(tune(own, QUIET)[0]).n_max) >= 0.98 * own.speedup(own.best)


@pytest.mark.parametrize(("foresight", "chosen"), [(0.8, "dflash-4,p-min=0.5"), (0.0, "dflash-2")])
def test_p_min_wins_where_the_drafter_knows_when_it_will_miss(foresight, chosen):
    result, _ = tune(drafter(foresight=foresight), QUIET)
    assert result.verdict.trial == chosen


def test_each_variation_builds_on_the_one_that_won_before():
    small = drafter(cost=lambda n: 1.0 + 0.25 * n, foresight=0.8)
    cut = drafter(cost=lambda n: 1.15 + 0.25 * n, files={"quant": small})
    result, _ = tune(drafter(cost=lambda n: 1.4 + 0.25 * n, files={"draft_vocab": cut}), QUIET)
    assert result.verdict.trial == "dflash-cut-q4_0-4,p-min=0.5"
    assert leader_of(result).drafter == "dflash+draft_vocab+quant"


@pytest.mark.parametrize(("cut", "starts"), [(drafter(), 1), (drafter(0.4, lambda n: 1.05 + 0.25 * n), 2)])
def test_a_cut_head_loses_if_it_saves_no_time_or_misses_more(cut, starts):
    result, engine = tune(drafter(files={"draft_vocab": cut}), QUIET)
    assert (result.verdict.trial, sum("cut" in setting.id for setting in engine.starts)) == ("dflash-2", starts)


@pytest.mark.parametrize("gain", [1.05, 2])
def test_ngrams_are_stacked_on_the_drafter_only_where_the_text_repeats(gain):
    result, engine = tune(drafter(), replace(QUIET, ngram_gain=gain))
    assert (leader_of(result).method, result.verdict.outcome) == ("dflash", "faster")
    assert bool(leader_of(result).stack) == any(setting.stack for setting in engine.starts) == (gain == 2)


def test_under_a_stated_load_whole_answers_choose_and_p_min_is_still_tried():
    result, engine = tune(drafter(foresight=0.8), replace(QUIET, slots=4), concurrency=2)
    assert (result.load, result.workload.concurrency, "p-min" in result.verdict.trial) == (None, 2, True)
    assert not any("spec-synth-rates" in setting.options for setting in engine.starts)


def test_an_engine_without_single_rounds_gets_a_length_and_says_what_it_left():
    result, _ = tune(drafter(), replace(QUIET, times_rounds=False))
    assert (result.verdict.trial, "p-min" in result.untried[0].what) == ("dflash-2", True)


@pytest.mark.parametrize(
    ("own", "words", "step"),
    [(LOSING, "Rounds cost too much here", None), (drafter(0.25), "A better drafter could", "better-drafter")],
)
def test_a_loss_has_its_reason(own, words, step):
    verdict = tune(own, QUIET)[0].verdict
    assert (verdict.trial, verdict.outcome, verdict.next_step) == ("none", "no-gain", step)
    assert [reason for reason in verdict.reasons if reason.startswith(words)]
    assert "N-grams find too little" in verdict.reasons[-1]


def test_estimates_that_mislead_rule_nothing_out(monkeypatch):
    monkeypatch.setattr("specdec.search.estimators._MISLEADING", 10)  # so that scouting does not notice
    result, _ = tune(LOSING, replace(QUIET, single_rounds_cost=0.75))
    assert (result.verdict.outcome, result.recommendation.others_ruled_out) == ("inconclusive", False)
    assert [warning for warning in result.warnings if "estimates mislead" in warning]


@pytest.mark.parametrize(
    ("own", "machine"), [(drafter(), replace(QUIET, single_rounds_cost=1.8)), (drafter(burden=1.5), QUIET)]
)
def test_where_single_rounds_mislead_whole_answers_choose(own, machine):
    """On a GPU single rounds cost almost twice what they do in an answer. A drafter may also slow every step."""
    result, engine = tune(own, machine)
    assert sum("spec-synth-rates" in setting.options for setting in engine.starts) == 1
    assert leader_of(result).estimated_speedup == pytest.approx(leader_of(result).speedup, rel=0.05)


@pytest.mark.parametrize(("placement", "is_kept"), [(None, True), ("33/33 layers", False)])
def test_on_a_cpu_uneven_plain_steps_are_no_reason_to_give_up_single_rounds(placement, is_kept):
    machine = replace(QUIET, speed=lambda setting: 1 if setting.drafter else 1.3, placement=lambda setting: placement)
    events = []
    with specdec.listening(events.append):
        tune(drafter(), machine)
    assert any("Single rounds mislead" in event.message for event in events) != is_kept


def test_that_is_also_noticed_where_only_short_rounds_mislead():
    """As with experts on the CPU: a long round is all their work, and a short one mostly the GPU's."""
    own = drafter(0.75, alone=lambda n: 1.6 if n < 6 else 1)
    result, _ = tune(own, QUIET)
    assert own.speedup(leader_of(result).n_max) >= 0.98 * own.speedup(own.best)
    for row in result.estimates:
        assert row.method == "ngram" or row.estimated_speedup == pytest.approx(own.speedup(row.n_max), rel=0.2)


def test_a_variation_is_estimated_as_much_lower_as_its_drafter_ran():
    def p_min_estimate(machine):
        return next(row.estimated_speedup for row in tune(drafter(), machine)[0].estimates if "p-min" in row.id)

    assert p_min_estimate(replace(QUIET, single_rounds_cost=0.85)) == pytest.approx(p_min_estimate(QUIET), rel=0.02)


@pytest.mark.parametrize(("name", "is_ruled_out"), [("draft", False), ("dflash", True)])
def test_a_draft_model_alone_does_not_rule_out_the_drafters_that_were_not_tried(name, is_ruled_out):
    result, _ = tune({name: LOSING}, QUIET, untried=[Skipped(what="the Hub's", reason="it could not be searched")])
    assert result.recommendation.others_ruled_out == is_ruled_out


def test_what_the_budget_leaves_out_is_named():
    result, _ = tune({"one": drafter(), "two": drafter()}, QUIET, budget=10)
    assert [each.what for each in result.untried] == ["two", "n-grams", "a cut head", "4 bits", "p-min"]
    assert all(each.might_win and "budget" in each.reason for each in result.untried)


def test_short_drafts_are_tried_where_long_ones_do_not_fit():
    result, _ = tune(drafter(longest=15, fails_above=3), QUIET)
    assert (result.verdict.trial, [trial.id for trial in result.trials if trial.error]) == ("dflash-2", ["dflash-15"])


def test_a_leader_that_fails_is_replaced_by_the_next(monkeypatch):
    answer = simulation.Engine.generate_together

    def fail_on_long_answers(self, requests):
        if self.starts[-1].id == "dflash-2" and requests[0].max_tokens == 192:
            raise ExternalError("it crashed")
        return answer(self, requests)

    monkeypatch.setattr(simulation.Engine, "generate_together", fail_on_long_answers)
    result, _ = tune(drafter(), QUIET)
    assert (result.verdict.outcome, result.trial("dflash-2").error) == ("faster", "it crashed")


def test_it_scouts_on_short_answers_and_confirms_on_ordinary_ones_with_new_seeds():
    result, engine = tune(drafter(), TWO_CORES)
    assert {sample.tokens for sample in leader_of(result).samples} == {192}
    assert {sample.tokens for row in result.estimates for sample in row.samples} == {32}
    assert (result.workload.max_tokens, result.workload.temperature) == (192, 0.8)
    assert {*Counter(request.seed for request in engine.requests if request.max_tokens in (64, 192)).values()} == {2}
    baseline, leader = ([(sample.start, sample.prompt) for sample in trial.samples] for trial in result.trials)
    assert baseline == leader == [(number, number % simulation.PROMPTS) for number in range(len(leader))]


def test_a_slow_model_is_confirmed_on_as_many_prompts_as_the_time_holds():
    result, _ = tune(drafter(), replace(TWO_CORES, tokens_per_second=10))
    assert 4 <= result.workload.prompts < simulation.PROMPTS
    assert {sample.prompt for sample in leader_of(result).samples} == {*range(result.workload.prompts)}


@pytest.mark.parametrize(("speed", "asked", "timed"), [(8, 192, 16), (20, 192, 56), (100, 192, 192), (20, 1000, 824)])
def test_plain_decoding_is_timed_briefly_and_counts_as_whole_answers(speed, asked, timed):
    result, engine = tune(drafter(0.8), replace(QUIET, tokens_per_second=speed), max_tokens=asked)
    plain, leader = result.trials
    assert {sample.tokens for sample in plain.samples} <= {timed, timed + 8}
    assert plain.request_seconds == pytest.approx((2 + asked - 1) / speed, rel=0.02)
    whole_gain = (2 + asked - 1) / (2 + (asked - 1) / engine.truth(leader))  # a prompt takes two steps
    assert result.verdict.whole_requests.speedup == pytest.approx(whole_gain, rel=0.015)
    assert not [warning for warning in result.warnings if "answers" in warning or "Greedy" in warning]


@pytest.mark.parametrize("speed", [15, 26])
def test_on_two_cores_it_keeps_to_five_minutes(speed):
    result, engine = tune(recorded("1.7B F16"), replace(TWO_CORES, tokens_per_second=speed))
    assert (result.verdict.outcome, bool(result.load), engine.clock < 290) == ("faster", True, True)


def test_a_slow_model_gets_passes_enough_for_an_interval_though_scouting_overran():
    result, _ = tune(recorded("1.7B F16"), replace(TWO_CORES, tokens_per_second=5, single_rounds_cost=1.8))
    assert len(leader_of(result).samples) >= 4


@pytest.mark.parametrize(("speed", "tokens"), [(400, range(2048, 2049)), (100, range(1000, 2048))])
def test_a_model_that_reasons_first_gets_as_much_room_to_answer_as_the_budget_has(speed, tokens):
    result, engine = tune(drafter(), replace(QUIET, reasons_for=500, tokens_per_second=speed))
    assert (result.workload.max_tokens in tokens, result.verdict.outcome, engine.clock < 280) == (True, "faster", True)


@pytest.mark.parametrize(("sets_slots", "cause"), [(True, "load"), (False, "gain")])
def test_a_loss_with_all_slots_busy_decides_only_where_the_entry_sets_them(sets_slots, cause):
    result, _ = tune(drafter(busy_slowdown=2), replace(QUIET, slots=4, sets_slots=sets_slots))
    assert (result.verdict.cause, result.verdict.under_load.speedup) == (cause, pytest.approx(0.58, abs=0.03))
    assert all(len(trial.speed_by_start) >= 3 for trial in result.load.trials)


def test_a_batch_takes_as_long_as_its_slowest_answer():
    """Three in four of its prompts gain much, and the fourth keeps all waiting."""
    uneven = replace(drafter(), shares=[*drafter(0.9).shares * 3, *drafter(0.1).shares])
    result, _ = tune(uneven, replace(QUIET, slots=8))
    assert result.verdict.under_load.speedup < 0.9 < 1.05 < result.verdict.whole_requests.speedup


def test_what_is_measured_takes_the_estimates_place_in_the_progress():
    events = []
    with specdec.listening(events.append):
        result, _ = tune(drafter(0.8), TWO_CORES)
    first, *_, last = (event.summary for event in events if event.summary)
    assert first.startswith("Best so far")
    assert last == f"Measured so far: {leader_of(result).id}, {leader_of(result).speedup:.2f}x"


@pytest.mark.parametrize("machine", [TWO_CORES, simulation.small_card(noise=0.06)], ids=["two cores", "a small card"])
def test_the_range_that_is_shown_for_a_leader_holds_its_true_speed(machine):
    held = []
    for seed in range(12):
        events = []
        with specdec.listening(events.append):
            result, engine = tune(recorded("360M F16").gaining(1.4), machine, seed)
        shown = (re.fullmatch(r"Best so far: (\S+), ~(.+)-(.+)x", event.summary or "") for event in events)
        ranges = {found[1]: (float(found[2]), float(found[3])) for found in shown if found}
        low, high = ranges[result.verdict.leader]
        assert high < 2.5 * low
        held.append(low <= engine.truth(leader_of(result)) <= high)
    assert sum(held) >= 11


def test_a_leader_that_clearly_loses_gets_few_passes():
    result, _ = tune(LOSING, TWO_CORES)
    assert (result.verdict.outcome, len(leader_of(result).speed_by_start) < 8) == ("no-gain", True)


def test_a_leader_that_loses_is_not_timed_under_load():
    assert tune(LOSING, replace(QUIET, slots=4))[0].load is None


def test_an_interrupted_run_repeats_no_start():
    def interrupt(event):
        if event.kind == "start" and event.message == "Measuring none, pass 2":
            raise KeyboardInterrupt

    with specdec.listening(interrupt), pytest.raises(KeyboardInterrupt):
        tune(drafter(), QUIET)
    result, engine = tune(drafter(), QUIET)
    confirming = sum(len(trial.speed_by_start) for trial in result.trials)
    assert (result.verdict.trial, len(engine.starts)) == ("dflash-2", confirming - 3)


def test_choosing_among_several_that_break_even_makes_no_winner():
    even = [own.gaining(1) for own in simulation.drafters(1, seed=2)]
    cases = [dict(zip("abc", even[first:], strict=False)) for first in range(12)]
    assert simulation.score(tune, cases, Machine(temperature=0.8), budget=200)["faster"] <= 1 / 12


def test_on_two_cores_it_finds_a_gain_and_its_interval_holds_the_truth():
    """The prompts differ much in their acceptance, and the budget leaves some of them out."""
    found = simulation.score(tune, [recorded("360M F16").gaining(1.3)] * 20, TWO_CORES)
    assert min(found["found"], found["covered"]) >= 0.9


@pytest.mark.parametrize("machine", [TWO_CORES, Machine(noise=0.03, start_seconds=10, temperature=0.8)])
def test_the_usual_budget_has_time_for_every_row(machine):
    """Also where the lengths are hard to tell apart, and a cut head wins."""
    whole = recorded("360M F16, one thread")
    cut = replace(whole.gaining(1.5), files={"quant": whole.gaining(1.5)})
    assert tune(replace(whole, files={"draft_vocab": cut}), machine)[0].untried == []


@pytest.mark.parametrize(("slowdown", "is_told"), [(1, False), (2, True)])
def test_a_machine_that_slows_under_the_verdicts_passes_is_named(slowdown, is_told):
    passes = []

    def speed(setting):
        return 1 / slowdown if len(passes) > 4 else 1

    with specdec.listening(lambda event: event.kind == "start" and "Measuring" in event.message and passes.append(1)):
        result, _ = tune(drafter(0.8), replace(QUIET, speed=speed))
    assert any("machine slowed" in warning for warning in result.warnings) == is_told
