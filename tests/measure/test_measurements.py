"""What a long draft tells of shorter ones."""

import pytest

from specdec.engines.plan import make_plan
from specdec.engines.protocol import Candidate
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
