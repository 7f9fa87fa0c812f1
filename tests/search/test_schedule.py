"""Where a sweep spends its time, on a simulated machine with known speeds."""

import pytest

from specdec.engines import plan
from specdec.engines.protocol import Candidate
from specdec.measure import figures
from specdec.search import posterior, schedule
from specdec.search.loop import decide
from tests.support import simulation
from tests.support.simulation import Machine

QUIET = Machine(noise=0.01)


def test_auto_finds_the_best_length_with_a_third_of_the_tokens():
    spent = 0
    for seed, curve in enumerate(simulation.curves(1)):
        evidence, comparison, advice = simulation.simulate(curve, QUIET, seed)
        assert curve.speedup(advice.n_max) >= 0.97 * curve.speedup(curve.best)
        trials = figures.trials(evidence, advice.baseline, [], lambda setting: [])
        estimates = posterior.estimates(evidence, comparison, advice.baseline)
        assert advice.trial in {trial.id for trial in trials}
        assert sorted(row.n_max for row in (*trials, *estimates)) == list(range(16))
        spent += sum(len(row.samples) for row in (*trials, *estimates))
    assert spent / 16 <= 16 * simulation.PROMPTS * 3 / 3


def test_the_search_finds_the_best_length_though_single_rounds_flatter_long_drafts():
    found = simulation.score_search([[curve] for curve in simulation.curves(2)], Machine(noise=0.05))
    assert min(found["close"], found["covered"], found["found"]) > 0.9


def test_choosing_among_ten_that_break_even_makes_no_winner():
    even = [simulation.break_even(curve) for curve in simulation.curves(5, seed=2)]
    cases = [even[first::8] for first in range(8)]
    assert simulation.score_search(cases, Machine(), budget=400)["faster"] <= 1 / 8


def tuned(ngram_gain, drafting_cost=1):
    """The settings in the order of their first start, and the decision. Answers cost more than single rounds say."""
    drafter, ngrams = simulation.curves(1, bests=[3]) + simulation.curves(1, bests=[3])
    drafter.costs = [1.0] + [cost * drafter.speedup(3) / 1.6 for cost in drafter.costs[1:]]
    ngrams.shares, ngrams.costs = [[ngram_gain - 1] + [0] * 14] * simulation.PROMPTS, [1.0] * 16
    visit, started = simulation.visitor({"dflash": drafter, "ngram": ngrams}, Machine(noise=0.001), 0), {}

    def recording(order):
        started[order.setting.id] = None
        done = visit(order)
        for sample in done.samples if order.setting.n_max and not order.is_scouting else ():
            sample.seconds *= drafting_cost
        return done

    settings = plan.make_plan([Candidate("dflash", "dflash", 15), Candidate("ngram", "ngram", 8)], "auto", {})
    return started, decide(settings, simulation.PROMPTS, schedule.Limits(900), recording, True, [])


@pytest.mark.parametrize(("ngram_gain", "first"), [(1.18, "p-min"), (1.4, "ngram-mod")])
def test_a_stack_comes_before_the_variants_only_where_text_repeats_much(ngram_gain, first):
    started, _ = tuned(ngram_gain)
    order = [kind for name in started for kind in ("p-min", "ngram-mod") if kind in name]
    assert order[0] == first and {*order} == {"p-min", "ngram-mod"}


def test_a_variant_is_estimated_as_much_lower_as_its_drafter_ran():
    def p_min_estimate(drafting_cost):
        return next(each.estimated_speedup for each in tuned(1, drafting_cost)[1].estimates if "p-min" in each.id)

    assert p_min_estimate(1.2) == pytest.approx(p_min_estimate(1) / 1.2, rel=0.02)


def test_samples_go_where_the_winner_is_in_doubt():
    curve = simulation.curves(1)[12]
    evidence, _, _ = simulation.simulate(curve, Machine(noise=0.05), 0, n_max="1,11,12")
    visits = {name: len(record.visits) for name, record in evidence.records.items()}
    assert visits["dflash-1"] == 3 < visits["dflash-11"]


def test_a_budget_is_kept_and_what_it_cut_is_no_result():
    evidence, _, advice = simulation.simulate(simulation.curves(1)[0], QUIET, 0, n_max="1-15", budget=60)
    assert 60 <= evidence.seconds < 100
    last = figures.trials(evidence, advice.baseline, [], lambda setting: [])[-1]
    assert ("budget" in last.error, last.speedup, advice.verdict) == (True, None, "inconclusive")


def slow_sweeps(**limits):
    """Each curve that has a clear gain, with the advice from a machine too slow to finish."""
    slow = Machine(noise=0.01, tokens_per_second=3)
    curves = enumerate(simulation.curves(3, bests=[1, 2, 4]))
    gaining = [(seed, curve) for seed, curve in curves if curve.speedup(curve.best) > 1.1]
    assert gaining
    return [(curve, simulation.simulate(curve, slow, seed, **limits)[2]) for seed, curve in gaining]


@pytest.mark.parametrize("limits", [{}, {"budget": 1}, {"budget": 900}])
def test_running_out_of_time_never_hides_a_gain(limits):
    assert "no-gain" not in [advice.verdict for _, advice in slow_sweeps(**limits)]


def test_the_default_budget_finds_most_of_the_gain_on_a_slow_machine():
    for curve, advice in slow_sweeps():
        assert curve.speedup(advice.n_max) > 0.9 * curve.speedup(curve.best)


def test_the_shortest_budget_still_compares_drafting():
    advice = simulation.simulate(simulation.curves(1)[4], QUIET, 0, n_max="2", vary={"s": [1, 2]}, budget=0.1)[2]
    assert advice.best_drafting == "dflash-2,s=1"
