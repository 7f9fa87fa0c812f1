"""What a long draft tells of shorter ones."""

import pytest

from specdec.engines.plan import make_plan
from specdec.engines.protocol import Candidate
from specdec.measure import figures
from specdec.measure.measurements import Measurements, Run
from specdec.results.result import Sample
from specdec.search import posterior


def test_an_estimate_counts_rounds_as_a_measurement_does():
    """40 tokens: 6 plain steps, and two rounds in which all 16 drafted tokens are accepted."""
    measurements = Measurements(make_plan([Candidate("draft", "draft", 16)], "auto", {}), 1)
    shared = {"start": 0, "prompt": 0, "text_digest": "", "prompt_tokens": 9, "prompt_seconds": 1}
    drafts = {"drafted": 32, "accepted": 32, "rounds": 2, "accepted_at": [2] * 16}
    for name, counts in {"none": {}, "draft-16": drafts}.items():
        sample = Sample(**shared, **counts, tokens=41, timed_tokens=40, seconds=1)
        measurements.add(Run(trial=name, pass_number=0, seconds=1, samples=[sample]))
    estimates = posterior.estimates(measurements, measurements.comparison(), "none")
    assert {row.n_max: row.estimated_accepted_length for row in estimates} == {n: n + 1 for n in range(1, 16)}
    assert measurements.tokens_per_step("draft-1") == pytest.approx(40 / (6 + 34 / 2))


def measured(runs, **options):
    """The trial of a setting whose starts each have these samples."""
    measurements = Measurements(make_plan([Candidate("dflash", "dflash", 15)], [2], {}), 2, **options)
    for start, samples in enumerate(runs):
        shared = {"start": start, "text_digest": "", "prompt_tokens": 9, "prompt_seconds": 1, "tokens": 101}
        made = [Sample(**shared | {"timed_tokens": 100, "seconds": 1} | own) for own in samples]
        measurements.add(Run(trial="dflash-2", pass_number=start, seconds=1, samples=made))
    return figures.trials(measurements, None, ["", ""], lambda setting: [])[1]


def test_acceptance_is_that_of_all_samples_however_often_a_prompt_ran():
    easy, hard = {"prompt": 0, "drafted": 80, "accepted": 60}, {"prompt": 1, "drafted": 180, "accepted": 10}
    assert measured([[easy, hard], [easy]]).acceptance_rate == 130 / 340


def test_passes_of_different_answers_count_as_all_tokens_over_all_seconds():
    quick, slow = {"prompt": 0, "timed_tokens": 20, "seconds": 0.1}, {"prompt": 1, "seconds": 2}
    assert measured([[quick], [slow]], in_shares=True).tokens_per_second == pytest.approx(120 / 2.1)
