"""Where a sweep spends its time, on a simulated engine with known speeds."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.support import simulation
from tests.support.simulation import Machine, drafter, drafters, sweep

QUIET = Machine(noise=0.01)
WITHOUT_ROUNDS = replace(QUIET, times_rounds=False)


def test_auto_finds_the_best_length_though_single_rounds_flatter_long_drafts():
    found = simulation.score(sweep, drafters(1), Machine(noise=0.05))
    assert min(found["close"], found["covered"], found["found"]) > 0.9


def test_by_whole_answers_auto_finds_the_best_length_with_half_of_the_tokens():
    spent = 0
    for seed, own in enumerate(drafters(1)):
        result, engine = sweep(own, WITHOUT_ROUNDS, seed)
        assert own.speedup(result.recommendation.n_max) >= 0.97 * own.speedup(own.best)
        assert sorted(row.n_max for row in result.rows) == list(range(16))
        spent += sum(request.max_tokens == 128 for request in engine.requests)
    assert spent / 16 <= 16 * simulation.PROMPTS * 3 / 2


def test_whole_answers_find_a_step_between_the_first_lengths():
    own = drafter(0.85, lambda n: 1.2 + 0.02 * n + 0.8 * (n > 5), longest=15)
    assert sweep(own, WITHOUT_ROUNDS)[0].recommendation.n_max == own.best == 5


def test_auto_gives_a_trial_to_each_thing_that_was_asked_for():
    result, _ = sweep({"one": drafter(), "two": drafter(0.95)}, QUIET, vary={"threads": [1, 2]})
    trials = [f"{name},threads={n}" for name in ("none", "one-2", "two-7") for n in (1, 2)]
    assert [trial.id for trial in result.trials] == trials


def test_a_list_of_lengths_is_not_scouted_and_runs_go_where_the_winner_is_in_doubt():
    result, engine = sweep(drafter(0.9, lambda n: 1.2 + 0.1 * n, longest=15), Machine(noise=0.05), n_max="1,11,12")
    starts = Counter(setting.id for setting in engine.starts)
    assert starts == {trial.id: len(trial.speed_by_start) for trial in result.trials}
    assert starts["dflash-1"] == 3 < starts["dflash-11"]


def test_passes_are_exactly_so_many_and_run_every_prompt():
    result, _ = sweep(drafter(), Machine(), n_max="2,4", passes=4)
    assert [len(trial.samples) for trial in result.trials] == [4 * simulation.PROMPTS] * 3


def test_a_budget_is_kept_and_what_it_cut_is_no_result():
    result, _ = sweep(drafter(0.1, longest=15), QUIET, n_max="1-15", budget=60)
    last = result.trials[-1]
    assert 60 <= result.seconds < 100
    assert ("budget" in last.error, last.speedup, result.verdict.outcome) == (True, None, "inconclusive")


def slow_sweeps(**options):
    """Each drafter that has a clear gain, with the result from a machine too slow to finish."""
    slow = replace(WITHOUT_ROUNDS, tokens_per_second=3)
    gaining = [own for own in drafters(3, bests=[1, 2, 4]) if own.speedup(own.best) > 1.1]
    assert gaining
    return [(own, sweep(own, slow, seed, **options)[0]) for seed, own in enumerate(gaining)]


@pytest.mark.parametrize("options", [{}, {"budget": 1}, {"budget": 900}])
def test_running_out_of_time_never_hides_a_gain(options):
    assert "no-gain" not in [result.verdict.outcome for _, result in slow_sweeps(**options)]


def test_the_default_budget_finds_most_of_the_gain_on_a_slow_machine():
    for own, result in slow_sweeps():
        assert own.speedup(result.recommendation.n_max) > 0.9 * own.speedup(own.best)


def test_the_shortest_budget_still_compares_drafting():
    result, _ = sweep(drafter(), QUIET, n_max="2", vary={"s": [1, 2]}, budget=0.1)
    assert result.recommendation.best_drafting == "dflash-2,s=1"


def test_a_short_drafts_estimate_counts_rounds_as_a_measurement_does():
    result, _ = sweep(drafter(0.95), QUIET)
    expected = {n: pytest.approx(sum(0.95**k for k in range(n + 1)), rel=0.03) for n in range(1, 7)}
    assert {row.n_max: row.estimated_accepted_length for row in result.estimates} == expected
