"""How n-grams and stacks are named, planned, spelt and read."""

import pytest

from specdec.engines.options import parse_options
from specdec.engines.plan import make_plan, stacked
from specdec.engines.protocol import Candidate
from specdec.errors import InputError
from specdec.toolchain.llamacpp.drafting import Drafting, llama_flags, read_drafting

DFLASH2, MOD = Candidate("dflash2", "dflash2", 7), Candidate("ngram-mod", "ngram-mod", 16)


def test_a_stack_is_read_in_either_order():
    options = parse_options(methods="dflash+ngram-mod, NGRAM-MOD+dflash,mtp+ngram")
    assert options.stacks == [("dflash", ("ngram-mod",)), ("mtp", ("ngram-simple",))]
    assert options.families == ["dflash", "mtp"]


@pytest.mark.parametrize("methods", ["dflash+mtp", "dflash+", "ngram-mud", "+"])
def test_only_ngrams_can_be_stacked(methods):
    with pytest.raises(InputError, match=r"as in dflash\+ngram-mod"):
        parse_options(methods=methods)


def test_each_key_is_varied_where_it_has_an_effect():
    vary = {"spec-ngram-mod-n-match": [16, 24], "spec-ngram-simple-size-n": [3, 12]}
    plan = make_plan([DFLASH2, MOD], [4], vary, [("dflash", ["ngram-mod"])])
    varied = [f"{name},spec-ngram-mod-n-match={n}" for name in ("ngram-mod+dflash2-4", "ngram-mod") for n in (16, 24)]
    assert [setting.id for setting in plan.settings] == ["none", "dflash2-4", *varied]
    assert [setting.remembers for setting in plan.settings] == [False] * 2 + [True] * 4


def test_what_looks_up_text_is_never_estimated():
    plan = make_plan([DFLASH2, Candidate("ngram", "ngram", 16), MOD], "auto", {}, [("dflash", ["ngram-mod"])])
    assert [series[0].id for series in plan.lengths] == ["dflash2-1"]
    assert [setting.n_max for setting in plan.listed if setting.looks_up] == [2, 4, 7, 2, 4, 8, 16, 0]
    assert stacked(plan.lengths[0][3], "ngram-mod") in plan.settings


@pytest.mark.parametrize(
    ("words", "drafting"),
    [
        ("-m model.gguf --spec-type none", Drafting()),
        ("--spec-default --draft-max 9", Drafting("ngram-mod")),
        ("--spec-type ngram-simple", Drafting("ngram-simple")),
        (
            "--spec-type draft-mtp,ngram-map-k4v --spec_type ngram-mod",
            Drafting("mtp", ("ngram-map-k4v", "ngram-mod"), 3),
        ),
        ("-md small.gguf --draft-max 16", Drafting("unknown", (), 16)),
        ("--spec-type mtp:p_min=0.5,n_max=2 --spec-type ngram-mod:n_max=64", Drafting("mtp", ("ngram-mod",), 2)),
        (" ".join(llama_flags("dflash", 5, "d.gguf", ["ngram-cache"])), Drafting("dflash", ("ngram-cache",), 5)),
    ],
)
def test_an_entrys_drafting_is_read(words, drafting):
    assert read_drafting(words.split()) == drafting
