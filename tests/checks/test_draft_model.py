"""A plain small model as the drafter: verify, fetch and sweep judge it alike."""

import pytest

import specdec
from specdec.errors import InputError, RefusedError
from tests.support.serving_build import hollow_gguf

TOKENS = [f"t{number}" for number in range(32)]


def test_a_small_model_with_the_targets_vocabulary_is_taken(gguf_target, tmp_path):
    small = hollow_gguf(tmp_path / "small.gguf", depth=2, tokens=["<s>", *TOKENS[1:], "<pad>"])
    verification = specdec.verify(small, gguf_target)
    assert (verification.verdict, verification.drafter) == ("not ruled out", "small.gguf")
    assert specdec.fetch(small, gguf_target).drafter.files == [str(small)]


@pytest.mark.parametrize(
    ("tokens", "named"),
    [
        (TOKENS[::-1], "32 of their token ids"),
        ([*TOKENS, *(f"more{number}" for number in range(129))], "have 161 and 32 tokens"),
        ([*TOKENS[:-1], "<think>"], "token 31 is '<think>'"),
    ],
    ids=["another-family", "larger", "one-token"],
)
def test_every_command_refuses_a_vocabulary_that_the_engine_would(build, gguf_target, tmp_path, tokens, named):
    small = hollow_gguf(tmp_path / "small.gguf", depth=2, tokens=tokens)
    (finding,) = specdec.verify(small, gguf_target).findings
    assert (finding.check, finding.severity) == ("vocabulary", "error") and named in finding.message
    with pytest.raises(RefusedError, match=named):
        specdec.fetch(small, gguf_target)
    with pytest.raises(RefusedError, match=named):
        specdec.sweep(target=gguf_target, draft_model=small, server=build.path, n_max=2, passes=2, prompts=["Hi"])
    assert not build.starts()


def test_the_larger_model_first_is_a_swap(gguf_target, tmp_path):
    with pytest.raises(InputError, match="Name the drafter first"):
        specdec.verify(gguf_target, hollow_gguf(tmp_path / "small.gguf", depth=2))


@pytest.mark.parametrize("option", [{"deep": True}, {"source": "a/b"}])
def test_an_option_for_trained_drafters_is_refused(gguf_target, tmp_path, option):
    with pytest.raises(InputError, match=f"--{next(iter(option))}.* draft model"):
        specdec.verify(hollow_gguf(tmp_path / "small.gguf", depth=2), gguf_target, **option)
