import pytest

import specdec
from tests.support.results import make_result


@pytest.mark.parametrize(("accepted", "headline"), [(0, "points to a fault"), (40, "does not pay")])
def test_a_drafter_that_is_never_right_is_not_said_not_to_pay(accepted, headline):
    result = make_result()
    result.recommendation.trial, result.recommendation.verdict = "none", "no-gain"
    for sample in result.trial("dflash-4").samples:
        sample.accepted, sample.drafted, sample.rounds = accepted, 100, 25
    assert headline in specdec.report(result).sections[0].headline
