import json
import shutil

import pytest

import specdec
from specdec.formats.reader import read_drafter, read_target
from specdec.pairing.pairs import open_pair, verify_pair
from specdec.sources.source import LocalSource
from tests.support.findings import checks
from tests.support.models import DEMO, DEMO_EXL3, copy_metadata, edit_json, make_drafter, save_weights


@pytest.fixture
def padded_target(smol_folder, tmp_path):
    record = {"quant_method": "exl3", "bits": 3.5}
    return copy_metadata(smol_folder, tmp_path / "padded", hidden_size=768, quantization_config=record)


def test_a_real_exl3_drafter_is_described_and_fits(padded_target):
    drafter, target = read_drafter(LocalSource(DEMO_EXL3)), read_target(LocalSource(padded_target))
    assert (drafter.format, drafter.bits, drafter.tap_shift, drafter.longest_draft) == ("exl3", 4.0, 0, 15)
    assert (target.format, target.bits) == ("exl3", 3.5)
    assert drafter.tensors["fc.weight"].shape == (768, 3072)
    verification = specdec.verify(DEMO_EXL3, padded_target)
    assert checks(verification) == checks(verification, "warning") == set()


def test_exl3_and_gguf_do_not_pair(smol_gguf, padded_target):
    assert checks(specdec.verify(DEMO_EXL3, smol_gguf)) == {"format", "hidden-size"}
    assert "format" in checks(specdec.verify(specdec.convert(DEMO, smol_gguf).output, padded_target))


def test_sizes_block_only_the_engine_that_minds_them(smol_folder):
    models = open_pair(DEMO, smol_folder)
    assert checks(verify_pair(models, "exllamav3")) == {"kernel-sizes"}
    assert checks(verify_pair(models)) == set()


@pytest.mark.parametrize(
    ("shift", "last", "severity"), [(None, 27, "warning"), (1, 27, "warning"), (1, 29, "error"), (2, 27, "error")]
)
def test_tap_shift(padded_target, tmp_path, shift, last, severity):
    drafter = shutil.copytree(DEMO_EXL3, tmp_path / "drafter")
    own = json.loads((drafter / "config.json").read_text())["dflash_config"]
    edit_json(drafter / "config.json", dflash_config=own | {"tap_shift": shift, "target_layer_ids": [1, 10, 19, last]})
    assert checks(specdec.verify(drafter, padded_target), severity) == {"tap-shift"}


def test_ids_that_were_lowered_for_an_old_engine_are_read_as_meant(padded_target, tmp_path):
    drafter = shutil.copytree(DEMO_EXL3, tmp_path / "drafter")
    own = {"mask_token_id": 16, "target_layer_ids": [0, 9, 18, 26], "tap_shift": 1}
    edit_json(drafter / "config.json", dflash_config=own, specdec={"bits": 4.0, "layer_ids_lowered": True})
    assert read_drafter(LocalSource(drafter)).target_layer_ids == (1, 10, 19, 27)
    assert checks(specdec.verify(drafter, padded_target), "warning") == set()


def test_biases_do_not_block_exllamav3(padded_target, tmp_path):
    sizes = {"hidden_size": 768, "head_dim": 64, "num_target_layers": 30}
    drafter = make_drafter(
        tmp_path / "x", attention_bias=True, tensors={"layers.0.self_attn.q_proj.bias": (256,)}, **sizes
    )
    assert specdec.verify(drafter, padded_target).compatible


def test_an_mtp_head_counts_only_if_its_weights_were_kept(tiny_target):
    edit_json(tiny_target / "config.json", mtp_num_hidden_layers=1, num_experts=256)
    assert read_target(LocalSource(tiny_target)).expert_count == 256
    for name, expected in (("mtp.fc.weight", True), ("model.norm.weight", False)):
        save_weights(tiny_target / "model.safetensors", {name: [1.0]})
        assert read_target(LocalSource(tiny_target)).has_mtp is expected
