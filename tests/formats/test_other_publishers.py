"""A drafter is judged by its tensors and by the settings that change what it computes."""

import pytest

import specdec
from specdec.commands.repair import repair
from specdec.errors import InputError
from specdec.pairing.pairs import open_pair
from tests.support import variants
from tests.support.dialects import as_strangers
from tests.support.findings import checks
from tests.support.lettered import TOKENS, drafts, lettered_drafter, lettered_target
from tests.support.models import header_of, rewrite_gguf
from tests.support.peer import differences
from tests.support.publishers import as_mimo, as_muse, as_torchspec, rewritten

CAUSAL = "dflash.attention.causal"
MROPE = {"rope_type": "default", "rope_theta": 1000000, "mrope_section": [3, 3, 2], "mrope_interleaved": True}


@pytest.fixture
def target(tmp_path):
    return lettered_target(tmp_path / "target.gguf")


@pytest.fixture
def drafter(tmp_path):
    return lettered_drafter(tmp_path / "drafter")


@pytest.fixture
def convert(target):
    return lambda folder: specdec.convert(folder, target).output


def remarks(drafter, target, **options):
    """But for the vocabulary, which a drafter that names no target leaves unchecked."""
    found = {(f.check, f.severity) for f in specdec.verify(drafter, target, **options).findings if f.severity != "note"}
    return found - {("vocabulary", "unchecked")}


@pytest.mark.parametrize(
    "make",
    [
        as_torchspec,
        lambda folder: rewritten(folder, architectures=["QwenDFlashDraftModel"], attention_backend="flex_attention"),
        lambda folder: rewritten(folder, own={"loss_decay_gamma": 7.0, "num_anchors": 512}),
        lambda folder: rewritten(folder, rope_parameters=MROPE),
        lambda folder: rewritten(folder, num_target_layers=2),
    ],
    ids=["TorchSpec", "AngelSlim", "training settings", "the target's M-RoPE", "a count of the layers read"],
)
def test_the_same_network_in_another_layout(drafter, target, convert, make):
    plain = convert(drafter)
    assert remarks(make(drafter), target) <= {("depth", "unchecked")}
    assert differences(convert(drafter), plain) == []


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"architectures": ["NovelDrafter"]}, "NovelDrafter"),
        ({"own": {"new_trick": 3}}, "new_trick"),
        ({"new_trick": 3}, "new_trick"),
        ({"sample_from_anchor": False, "shift_label": True}, "shift_label"),
    ],
)
def test_what_is_unknown_is_named_and_refuses_nothing(drafter, target, changes, named):
    findings = specdec.convert(rewritten(drafter, **changes), target).verification.findings
    assert [(f.check, f.severity) for f in findings if named in f.message] == [("unknown-settings", "unchecked")]


@pytest.mark.parametrize("make", [variants.as_dflash2, variants.as_dspark])
def test_the_tensors_tell_the_family(drafter, convert, make):
    named = convert(make(drafter))
    unnamed = rewritten(drafter, architectures=["DFlashDraftModel"], without=("projector_type", "markov_rank"))
    assert differences(convert(unnamed), named) == []


@pytest.mark.parametrize(
    ("changes", "from_anchor"),
    [
        ({"own": {"shift_label": True}}, True),
        ({"own": {"shift_label": False}}, False),
        ({"dspark_bonus_anchor": True}, False),
    ],
)
def test_other_names_for_drafting_from_the_anchor(drafter, target, convert, changes, from_anchor):
    names = {f"markov_head.markov_w{i}.weight": f"markov_w{i}.weight" for i in (1, 2)}
    names |= {f"confidence_head.proj.{part}": f"confidence_proj.{part}" for part in ("weight", "bias")}
    rewritten(variants.as_dspark(drafter), names=names, use_confidence_head=True, **changes)
    assert remarks(drafter, target) == set()
    assert header_of(convert(drafter)).get("dflash.sample_from_anchor", bool) is from_anchor


def test_vllms_name_for_an_interleaved_rope(drafter, convert):
    plain = convert(drafter)
    rewritten(variants.as_interleaved(drafter), without=("rope_is_neox_style",), is_neox_style=False)
    assert differences(convert(drafter), plain) == []


def test_a_dspark_class_without_a_head_is_refused_for_the_right_reason(drafter, target):
    findings = specdec.verify(rewritten(drafter, architectures=["Qwen3DSparkModel"], markov_rank=0), target).findings
    (error,) = (finding for finding in findings if finding.severity == "error")
    assert "drafts from the anchor" in error.message


def test_laguna_runs_in_exllama_alone(tmp_path, target):
    drafter = lettered_drafter(tmp_path / "d", architectures=["DFlashLagunaForCausalLM"], hidden_size=128)
    assert specdec.verify(drafter, target).loads_in == ["exllamav3"]


@pytest.mark.parametrize("make", [as_mimo, as_muse])
def test_sliding_layers_that_are_not_causal_stay_so(llama_server, drafter, target, convert, tmp_path, make):
    ours = convert(make(drafter))
    assert drafts(llama_server, ours, target)
    assert "dflash.attention.sliding_window" in header_of(ours).values
    assert "causality" not in dict(remarks(ours, target))
    theirs = as_strangers(ours, tmp_path / "theirs.gguf", {CAUSAL: None})
    assert ("causality", "unchecked") in remarks(theirs, target)
    assert "causality" not in dict(remarks(theirs, target, source=drafter))
    assert repair(theirs, target).changes == []
    assert not header_of(repair(theirs, target, source=drafter).output).get(CAUSAL, bool)


def test_mimos_second_rope_base_goes_to_the_engine_that_reads_it(drafter, target, convert, tmp_path):
    key = "dflash-draft.dflash.backbone_rotary_base"
    assert remarks(as_mimo(drafter), target) == {("rope", "warning")}
    assert remarks(drafter, target, engine="ik") == set()
    for_ik = repair(convert(drafter), target, engine="ik").output
    assert header_of(for_ik).get(key, float) == 5e6
    lost = rewrite_gguf(for_ik, tmp_path / "lost.gguf", {key: None})
    assert remarks(lost, target, engine="ik", source=drafter) == {("rope", "error")}
    assert differences(repair(lost, target, engine="ik", source=drafter).output, for_ik) == []


def test_padding_of_the_vocabulary_matters_only_to_a_table(drafter, target, convert, tmp_path):
    plain, size = convert(drafter), len(TOKENS) - 8
    assert remarks(rewritten(drafter, vocab_size=size), target) == {("vocabulary", "warning")}
    assert differences(convert(drafter), plain) == []
    with_table = lettered_drafter(tmp_path / "b", vocab_size=size, tensors={"embed_tokens.weight": (size, 64)})
    assert checks(specdec.verify(with_table, target)) == {"vocabulary"}


@pytest.mark.parametrize(
    ("key", "check"), [("target_layer_ids", "layer-ids"), ("use_sliding_window", "sliding-window")]
)
def test_what_a_config_leaves_open_is_warned_of_and_corrects_no_file(tmp_path, target, convert, key, check):
    drafter = lettered_drafter(
        tmp_path / "drafter",
        num_hidden_layers=1,
        layer_types=["sliding_attention"],
        dflash_config={"mask_token_id": 1, "target_layer_ids": [0]},
    )
    theirs = as_strangers(convert(drafter), tmp_path / "theirs.gguf")
    assert remarks(rewritten(drafter, without=(key,)), target) == {(check, "warning")}
    assert remarks(theirs, target, source=drafter) == {("source", "unchecked")}
    assert repair(theirs, target, source=drafter).changes == []


def test_a_window_for_no_layer_is_left_out(llama_server, drafter, target, convert):
    assert drafts(llama_server, convert(rewritten(drafter, layer_types=["full_attention"] * 2)), target)


def test_metas_assistant_is_no_target(drafter):
    with pytest.raises(InputError, match="is a drafter"):
        open_pair(as_muse(drafter), drafter)
