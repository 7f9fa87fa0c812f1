"""A drafter is known by its tensors, however its config is laid out."""

import json
import shutil

import pytest

import specdec
from specdec.errors import InputError
from specdec.formats.gguf_values import scalar
from tests.support.findings import checks
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import DATA, make_drafter, rewrite_gguf, write_json

DOMINO_HEAD = {"prefix_gru.weight_ih_l0": (288, 576), "embed_proj.0.weight": (32, 672)}


@pytest.fixture
def target(tmp_path):
    return lettered_target(tmp_path / "target.gguf")


@pytest.mark.parametrize("layout", ["spec-config", "dflash-config"])
def test_a_domino_drafter_is_refused_by_that_name(layout, target, tmp_path):
    drafter = make_drafter(tmp_path / "drafter", tensors=DOMINO_HEAD)
    shutil.copy(DATA / "reported" / f"domino-{layout}.config.json", drafter / "config.json")
    verification = specdec.verify(drafter, target)
    assert verification.verdict == "incompatible"
    assert any("can't be carried over to llama.cpp: a Domino head" in found.message for found in verification.findings)


def test_a_new_class_with_a_section_of_its_own_is_still_a_drafter(target, tmp_path):
    drafter = lettered_drafter(tmp_path / "drafter")
    usual = specdec.convert(drafter, target, output=tmp_path / "usual.gguf")
    config = json.loads((drafter / "config.json").read_text())
    config["ours"] = config.pop("dflash_config")
    write_json(drafter / "config.json", config | {"architectures": ["Qwen3ForCausalLM"]})
    assert not checks(specdec.verify(drafter, target))
    read, converted = (specdec.inspect(model).details["target_layer_ids"] for model in (drafter, usual.output))
    assert read == converted
    with pytest.raises(InputError, match="is a drafter, not a target"):
        specdec.verify(usual.output, drafter)


@pytest.mark.parametrize("architecture", ["dspark", "domino"])
def test_a_forks_gguf_is_not_taken_for_a_target(architecture, target, tmp_path):
    specdec.convert(lettered_drafter(tmp_path / "drafter"), target, output=tmp_path / "usual.gguf")
    rewrite_gguf(tmp_path / "usual.gguf", tmp_path / "fork.gguf", {"general.architecture": scalar(architecture)})
    with pytest.raises(InputError, match="made for a fork: convert the original"):
        specdec.verify(tmp_path / "fork.gguf", target)
