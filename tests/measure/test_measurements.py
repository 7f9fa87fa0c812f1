"""From a setting's runs to its figures."""

import math
from statistics import stdev

import pytest

from specdec.engines.protocol import Setting
from specdec.measure.measurements import Measurements, Run
from specdec.results.result import Sample


def measured(runs, **options):
    """The trial of a setting whose starts each have these samples."""
    measurements = Measurements([Setting("dflash-2", "dflash", 2)], **options)
    for start, samples in enumerate(runs):
        shared = {"start": start, "text_digest": "", "prompt_tokens": 9, "prompt_seconds": 1, "tokens": 101}
        made = [Sample(**shared | {"timed_tokens": 100, "seconds": 1} | own) for own in samples]
        measurements.add(Run(trial="dflash-2", pass_number=start, seconds=1, samples=made))
    return measurements.trials(None, [""] * 4, lambda setting: [])[0]


def test_acceptance_is_that_of_all_samples_however_often_a_prompt_ran():
    easy, hard = {"prompt": 0, "drafted": 80, "accepted": 60}, {"prompt": 1, "drafted": 180, "accepted": 10}
    assert measured([[easy, hard], [easy]]).acceptance_rate == 130 / 340


def test_a_short_run_counts_by_its_time_a_step():
    easy, hard = {"prompt": 0, "accepted": 75, "seconds": 0.25}, {"prompt": 1, "accepted": 25, "seconds": 0.75}
    assert measured([[easy, hard], [easy]]).speed_by_start == pytest.approx([200, 200])


@pytest.mark.parametrize("again", [0, 1])
def test_passes_of_different_prompts_count_as_all_tokens_over_all_seconds_with_each_prompt_once(again):
    quick, slow = {"prompt": 0, "timed_tokens": 20, "seconds": 0.1}, {"prompt": 1, "seconds": 2}
    trial = measured([[quick], [slow], *[[quick]] * again], in_shares=True)
    assert trial.tokens_per_second == pytest.approx(120 / 2.1)


def test_how_prompts_differ_widens_the_interval_as_far_as_others_were_left_out():
    runs = [[{"prompt": n, "accepted": 20 * n + 10, "seconds": 0.9 - 0.2 * n}] for n in range(4)]
    endless, twice, whole = (
        stdev(map(math.log, measured(runs, in_shares=True, pool=pool).speed_by_start)) for pool in (math.inf, 8, 4)
    )
    assert endless == pytest.approx(stdev([0.9, 0.7, 0.5, 0.3]) / 0.6)
    assert twice == pytest.approx(math.hypot(endless, whole) / math.sqrt(2))
    assert 0.05 < whole < 0.15  # other seeds would still give other answers
