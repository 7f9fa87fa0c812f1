import json
import os

import pytest

import specdec
from specdec.errors import InputError
from specdec.formats.gguf_values import INT32, STRING, array, scalar
from tests.support.cli import specdec as run
from tests.support.cli import specdec_json
from tests.support.findings import checks
from tests.support.models import DEMO, SMOL, SWA, edit_json, header_of, make_drafter, rewrite_gguf, write_json


def test_the_named_target_is_matched(smol_folder):
    answer = specdec_json("verify", DEMO, "--target", SMOL)
    assert (answer["compatible"], answer["complete"], answer["verdict"]) == (True, True, "matched")
    assert answer["findings"] == []


def test_the_right_shape_is_only_not_ruled_out(smol_gguf):
    assert specdec.verify(DEMO, smol_gguf).verdict == "not ruled out"
    other_weights = specdec.verify(DEMO, "HuggingFaceTB/SmolLM2-135M")
    assert (other_weights.verdict, checks(other_weights, "warning")) == ("not ruled out", {"identity"})


def test_a_drafter_that_names_no_target_leaves_the_tokens_unchecked(smol_folder):
    verification = specdec.verify(SWA, smol_folder)
    assert (verification.compatible, verification.complete) == (True, False)
    assert checks(verification, "unchecked") == {"vocabulary"}


@pytest.mark.parametrize(("target", "size"), [("HuggingFaceTB/SmolLM2-360M-Instruct", 960), ("gpt2", 768)])
@pytest.mark.parametrize("verb", ["verify", "convert", "sweep"])
def test_a_wrong_target_is_refused_before_any_engine(verb, target, size, internet, home):
    answer = specdec_json(verb, DEMO, "--target", target, status=1)
    assert answer["compatible"] is False
    assert f"has {size}" in next(f["message"] for f in answer["findings"] if f["check"] == "hidden-size")
    assert not list(home.glob("*/engines"))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"hidden_size": 32}, "hidden-size"),
        ({"num_target_layers": 11}, "depth"),
        ({"dflash_config": {"mask_token_id": 16, "target_layer_ids": [1, 12]}}, "layer-ids"),
        ({"tensors": {"fc.weight": (64, 128)}}, "projection"),
        ({"vocab_size": 32000}, "vocabulary"),
        ({"dflash_config": {"target_layer_ids": [1]}}, "mask-token"),
        ({"dflash_config": {"mask_token_id": 49152, "target_layer_ids": [1]}}, "mask-token"),
        ({"block_size": 1}, "block-size"),
        ({"tensors": {"layers.1.mlp.up_proj.weight": None}}, "tensors"),
        ({"tensors": {"layers.1.mlp.up_proj.weight": (64, 96)}}, "tensors"),
    ],
)
def test_each_fault_is_found_and_no_other(tiny_target, tmp_path, changes, expected):
    assert checks(specdec.verify(make_drafter(tmp_path / "drafter", **changes), tiny_target)) == {expected}


def test_cut_off_and_missing_files(tiny_target, tmp_path):
    drafter = make_drafter(tmp_path / "drafter", shards=2)
    as_gguf = specdec.convert(drafter, tiny_target).output
    shard = drafter / "model-00002-of-00002.safetensors"
    for file in (as_gguf, shard):
        os.truncate(file, os.stat(file).st_size - 40)  # noqa: PTH116
    assert checks(specdec.verify(as_gguf, tiny_target)) == checks(specdec.verify(drafter, tiny_target)) == {"cut-off"}
    shard.unlink()
    assert checks(specdec.verify(drafter, tiny_target)) == {"cut-off", "tensors"}


def test_a_target_that_is_a_renamed_part_or_has_no_tensors(smol_gguf, tmp_path):
    drafter = specdec.convert(DEMO, smol_gguf).output
    part = rewrite_gguf(smol_gguf, tmp_path / "a.gguf", {"split.count": scalar(2)}, {"output_norm.weight": "x"}.get)
    assert checks(specdec.verify(drafter, part)) == {"cut-off"}
    empty = rewrite_gguf(smol_gguf, tmp_path / "b.gguf", rename=lambda name: None)
    assert "tensors" in checks(specdec.verify(drafter, empty), "warning")


def test_an_index_cannot_reach_outside_its_folder(tiny_target, tmp_path):
    drafter = make_drafter(tmp_path / "drafter", shards=2)
    make_drafter(tmp_path / "outside")
    write_json(drafter / "model.safetensors.index.json", {"weight_map": {"fc.weight": "../outside/model.safetensors"}})
    assert "cut-off" in checks(specdec.verify(drafter, tiny_target))


@pytest.mark.parametrize(("swapped", "severity"), [((1000, 1001), "error"), ((3, 4), "warning")])
def test_tokens_are_compared_one_by_one(smol_gguf, tmp_path, swapped, severity):
    original = specdec.convert(DEMO, smol_gguf).output
    tokens = list(header_of(original).vocabulary().tokens)
    first, second = swapped
    tokens[first], tokens[second] = tokens[second], tokens[first]
    drafter = rewrite_gguf(original, tmp_path / "drafter.gguf", {"tokenizer.ggml.tokens": array(STRING, tokens)})
    assert checks(specdec.verify(drafter, smol_gguf), severity) == {"vocabulary"}
    assert checks(specdec.verify(original, smol_gguf), severity) == set()


def test_a_safetensors_drafter_is_compared_through_its_own_target(tiny_target):
    edit_json(tiny_target / "config.json", hidden_size=576, num_hidden_layers=30)
    assert specdec.verify(DEMO, tiny_target).compatible
    definition = json.loads((tiny_target / "tokenizer.json").read_text())
    ids = definition["model"]["vocab"]
    ids["Ġthe"], ids["Ġa"] = ids["Ġa"], ids["Ġthe"]
    write_json(tiny_target / "tokenizer.json", definition)
    assert checks(specdec.verify(DEMO, tiny_target)) == {"vocabulary"}


def test_a_gguf_counts_layers_from_one(tiny_target, tmp_path):
    original = specdec.convert(make_drafter(tmp_path / "drafter"), tiny_target).output
    for last, errors in ((11, set()), (12, {"hidden-states"}), (13, {"layer-ids"})):
        drafter = rewrite_gguf(original, tmp_path / "x.gguf", {"dflash.target_layers": array(INT32, [2, 6, last])})
        assert checks(specdec.verify(drafter, tiny_target)) == errors


def test_swapped_arguments_are_named(smol_folder):
    done = run("verify", smol_folder, "--target", DEMO)
    assert (done.returncode, done.stdout) == (2, "")
    assert "is not a DFlash drafter" in done.stderr
    with pytest.raises(InputError, match="is a drafter, not a target"):
        specdec.verify(DEMO, SWA)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"GGUF\3\0\0\0" + b"\xff" * 16, "damaged"),
        (b"", "not a GGUF|damaged"),
    ],
)
@pytest.mark.parametrize("name", ["model.safetensors", "model.gguf"])
def test_what_is_not_a_model_is_named(tiny_target, tmp_path, name, content, named):
    drafter = make_drafter(tmp_path / "drafter")
    (drafter / name).write_bytes(content)
    with pytest.raises(InputError, match=named):
        specdec.verify(drafter / name, tiny_target)
