"""The sweep's statistics and choices, on a simulated machine with known speeds."""

import pytest

from specdec.engines import plan
from specdec.engines.protocol import Candidate
from specdec.measure.measurements import Measurements, Run
from specdec.results.result import Sample
from specdec.results.statistics import t_critical
from specdec.results.verdict import judged
from specdec.search.confirm import recommend
from tests.support import simulation
from tests.support.results import make_result
from tests.support.simulation import Machine


@pytest.mark.parametrize(("freedom", "expected"), [(1, 12.706), (2, 4.303), (3, 3.182), (6, 2.447), (31, 2.040)])
def test_t_matches_the_printed_tables(freedom, expected):
    assert t_critical(freedom, 0.95) == pytest.approx(expected, abs=1e-3)


def test_intervals_cover_the_truth_despite_noise_and_drift():
    found = simulation.score(simulation.sweep, simulation.drafters(4), Machine(), n_max="2,4,8", budget=200)
    assert 0.92 <= found["covered"] <= 0.99


def test_only_drafting_can_be_called_faster():
    speeds = {"none,s=a": [100, 101], "none,s=b": [200, 201], "dflash-2,s=a": [], "dflash-2,s=b": []}
    assert measured(speeds, {"s": ["a", "b"]})[1].verdict == "inconclusive"


def measured(speeds, vary=None, **counts):
    """Trials and advice from each setting's speed in each pass. An empty list is a crash."""
    lengths = sorted({int(name.split(",")[0][7:]) for name in speeds if name.startswith("dflash")})
    settings = plan.make_plan([Candidate("dflash", "dflash", 15)], lengths, vary or {}).settings
    measurements = Measurements(settings)
    for name, row in speeds.items():
        own = {"prompt_seconds": 0.1} | (counts if name.startswith("dflash") else {})
        common = {"prompt": 0, "text_digest": "", "prompt_tokens": 50, "tokens": 101, "timed_tokens": 100, **own}
        for number, speed in enumerate(row):
            sample = Sample(start=number, seconds=100 / speed, **common)
            measurements.add(Run(trial=name, pass_number=number, seconds=1, samples=[sample]))
        if not row:
            measurements.add(Run(trial=name, pass_number=0, seconds=1, error="crashed"))
    advice = recommend(measurements, settings)
    trials = measurements.trials(advice.baseline, ["code"], lambda setting: [])
    result = make_result().model_copy(update={"trials": trials, "recommendation": advice})
    return trials, judged(result).recommendation


@pytest.mark.parametrize(
    ("two", "four", "outcome", "chosen"),
    [
        ([120, 121, 119], [150, 149, 151], "faster", "dflash-4"),
        ([90, 91, 89], [101, 100, 100], "no-gain", "none"),
        ([90, 91, 89], [125, 85, 110], "inconclusive", "none"),
        ([], [90, 91, 89], "inconclusive", "none"),
    ],
)
def test_verdicts(two, four, outcome, chosen):
    _, advice = measured({"none": [100, 100, 100], "dflash-2": two, "dflash-4": four})
    assert (advice.verdict, advice.trial, advice.best_drafting) == (outcome, chosen, "dflash-4")


def test_a_tie_goes_to_the_shorter_draft():
    _, advice = measured({"none": [100, 100, 100], "dflash-2": [148, 152, 149], "dflash-4": [152, 149, 151]})
    assert (advice.trial, advice.ties) == ("dflash-2", ["dflash-4"])


def test_drafting_must_beat_the_best_way_not_to_draft():
    speeds = {"none,s=a": 100, "none,s=b": 160, "dflash-2,s=a": 140, "dflash-2,s=b": 130}
    _, advice = measured({name: [speed, speed + 1] for name, speed in speeds.items()}, {"s": ["a", "b"]})
    assert (advice.verdict, advice.trial, advice.baseline) == ("no-gain", "none,s=b", "none,s=b")


def test_without_a_baseline_nothing_is_called_faster():
    trials, advice = measured({"none": [], "dflash-2": [100, 101], "dflash-4": [150, 151]})
    assert (advice.verdict, advice.baseline, trials[2].speedup) == ("inconclusive", None, None)


def test_figures_follow_their_definitions():
    counts = {"drafted": 80, "accepted": 50, "rounds": 40, "accepted_at": [30, 20], "prompt_seconds": 0.125}
    (_, drafting), _ = measured({"none": [100, 100], "dflash-2": [200, 200]}, **counts)
    assert (drafting.acceptance_rate, drafting.mean_accepted_length) == (0.625, 2.25)
    assert drafting.accepted_at == [0.75, 0.5]
    assert (drafting.speedup, drafting.categories["code"].speedup) == pytest.approx((2, 2))
    assert (drafting.prompt_tokens_per_second, drafting.request_seconds) == pytest.approx((400, 0.625))
    assert drafting.break_even_ratio == pytest.approx(10)
