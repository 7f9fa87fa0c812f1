"""What users type, and the trials that it plans."""

import pytest

from specdec.engines import plan
from specdec.engines.options import parse_budget, parse_n_max, parse_variations
from specdec.engines.protocol import Candidate
from specdec.errors import InputError


def test_default_lengths_fit_a_small_block():
    settings = plan.make_plan([Candidate("dflash", "dflash", 7)], None, {}).settings
    assert [setting.n_max for setting in settings] == [0, 2, 4, 7]
    assert parse_n_max("8, 2,4,2") == [2, 4, 8]


DFLASH = [Candidate("dflash", "dflash", 15)]


def test_what_users_type():
    assert parse_n_max("1-3, 8") == [1, 2, 3, 8]
    assert [parse_budget(text) for text in ("90", "1.5 min", "2H")] == [90, 90, 7200]
    typed = parse_variations(["p_min=0, 0.5", "--tensor-split=1,1|3,1", "no-mmap=true,false"])
    assert typed == {"p-min": [0, 0.5], "tensor-split": ["1,1", "3,1"], "no-mmap": [True, False]}
    for parse, text in ((parse_n_max, "4-2"), (parse_budget, "soon"), (parse_variations, ["p-min"])):
        with pytest.raises(InputError):
            parse(text)


def test_an_option_multiplies_only_the_trials_that_it_concerns():
    settings = plan.make_plan([*DFLASH, Candidate("ngram", "ngram", 16)], [2], {"p-min": [0, 0.5]}).settings
    assert [setting.id for setting in settings] == ["none", "dflash-2,p-min=0", "dflash-2,p-min=0.5", "ngram-2"]
