"""Settings that make no sense, and a cut head's token map."""

import pytest

import specdec
from specdec.commands.repair import repair
from specdec.errors import InputError, RefusedError
from specdec.formats.gguf_values import INT32, array, scalar
from tests.support import variants
from tests.support.dialects import as_strangers
from tests.support.findings import checks
from tests.support.lettered import TOKENS, drafts, lettered_drafter, lettered_target, with_cut_head
from tests.support.peer import differences


@pytest.fixture
def target(tmp_path):
    return lettered_target(tmp_path / "target.gguf")


def reading(*layers):
    return {"dflash_config": {"mask_token_id": 1, "target_layer_ids": layers}}


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({"rms_norm_eps": -1}, "norm-epsilon"),
        ({"rope_theta": 0}, "rope"),
        ({"rope_parameters": {"rope_theta": 0}}, "rope"),
        ({"input_embedding_scale": 0}, "scale"),
        ({"block_size": 10**6}, "block-size"),
        ({"num_key_value_heads": 3}, "sizes"),
        ({"head_dim": 15}, "sizes"),
        (reading(2, 0), "layer-ids"),
        (reading(1, 1), "layer-ids"),
    ],
)
def test_in_a_config(target, tmp_path, changes, check):
    drafter = lettered_drafter(tmp_path / "drafter", **changes)
    assert checks(specdec.verify(drafter, target)) == {check}
    with pytest.raises(RefusedError):
        specdec.convert(drafter, target)


def test_layers_in_an_odd_order_may_be_meant(target, tmp_path):
    verification = specdec.verify(lettered_drafter(tmp_path / "drafter", **reading(1, 0, 2)), target)
    assert (verification.compatible, checks(verification, "warning")) == (True, {"layer-ids"})


@pytest.mark.parametrize(
    ("key", "value", "check"),
    [
        ("attention.layer_norm_rms_epsilon", scalar(-1.0), "norm-epsilon"),
        ("rope.freq_base", scalar(0.0), "rope"),
        ("target_layers", array(INT32, [3, 1]), "layer-ids"),
        ("target_layers", array(INT32, [2, 2]), "layer-ids"),
        ("attention.scale", scalar("x"), "header"),
    ],
)
def test_in_a_gguf_only_the_source_can_mend_it(target, tmp_path, key, value, check):
    original = lettered_drafter(tmp_path / "original")
    sound = specdec.convert(original, target).output
    broken = as_strangers(sound, tmp_path / "x.gguf", {f"dflash.{key}": value})
    (finding,) = (f for f in specdec.verify(broken, target).findings if f.severity == "error")
    assert (finding.check, "--source ORIGINAL" in finding.fix) == (check, True)
    with pytest.raises(InputError, match="--source"):
        repair(broken, target)
    assert differences(repair(broken, target, source=original).output, sound) == []


@pytest.mark.parametrize("make", [lambda folder: folder, variants.as_dflash2, variants.as_dspark])
def test_a_cut_head_is_understood_and_kept(llama_server, target, tmp_path, make):
    original = make(lettered_drafter(tmp_path / "original"))
    cut = with_cut_head(specdec.convert(original, target).output, tmp_path / "cut.gguf", range(0, 96, 3))
    assert drafts(llama_server, cut, target)
    for source in (None, original):
        verification = specdec.verify(cut, target, source=source, deep=True)
        assert [finding for finding in verification.findings if finding.severity != "note"] == []
        assert verification.loads_in == ["llama.cpp"]
        assert differences(repair(cut, target, source=source).output, cut) == []
    whole = repair(cut, target, self_contained=True).output
    assert differences(whole, cut) == ["token_embd.weight"]


@pytest.mark.parametrize("ids", [[0, 5, 5], [0, 5, len(TOKENS)], [-1, 5, 6]])
def test_a_token_map_names_each_token_once(target, tmp_path, ids):
    sound = specdec.convert(lettered_drafter(tmp_path / "original"), target).output
    assert checks(specdec.verify(with_cut_head(sound, tmp_path / "cut.gguf", ids), target)) == {"token-map"}
