"""Files that load, and draft badly: a GGUF against the drafter that it was made from."""

import numpy as np
import pytest

import specdec
from specdec.commands.repair import repair
from specdec.formats.gguf_values import BOOL, INT32, array, scalar
from tests.support.cli import specdec_json
from tests.support.dialects import as_strangers
from tests.support.findings import checks
from tests.support.models import (
    SLIDING,
    copy_metadata,
    edit_json,
    header_of,
    make_drafter,
    rewrite_gguf,
)
from tests.support.peer import differences
from tests.support.variants import as_dflash2, as_interleaved, copy_of

LAYERS, MASK, WINDOW = "dflash.target_layers", "tokenizer.ggml.mask_token_id", "dflash.attention.sliding_window"
FAULTS = {
    "ids one too low": ({LAYERS: array(INT32, [1, 5, 9])}, "layer-ids", "error"),
    "ids one too high": ({LAYERS: array(INT32, [3, 7, 11])}, "layer-ids", "error"),
    "other ids": ({LAYERS: array(INT32, [2, 4, 10])}, "layer-ids", "error"),
    "no ids": ({LAYERS: None}, "layer-ids", "error"),
    "no window": ({WINDOW: None, f"{WINDOW}_pattern": None}, "sliding-window", "error"),
    "no pattern": ({f"{WINDOW}_pattern": None}, "sliding-window", "error"),
    "another pattern": ({f"{WINDOW}_pattern": array(BOOL, [True, True])}, "sliding-window", "error"),
    "not causal": ({"dflash.attention.causal": None}, "causality", "warning"),
    "rope base": ({"dflash.rope.freq_base": scalar(1e7)}, "rope", "error"),
    "partial rope": ({"dflash.rope.dimension_count": scalar(8)}, "rope", "error"),
    "another mask": ({MASK: scalar(15)}, "mask-token", "error"),
    "no mask": ({MASK: None}, "mask-token", "error"),
    "a needless scale": ({"dflash.embedding_scale": scalar(8.0)}, "embedding-scale", "error"),
    "a fork's pre-tokenizer": ({"tokenizer.ggml.pre": scalar("smol-fork")}, "header", "error"),
    "block size": ({"dflash.block_size": scalar(16)}, "block-size", "warning"),
    "a rope factor without a kind": ({"dflash.rope.scaling.factor": scalar(8.0)}, "rope", "error"),
    "the old key for it": ({"dflash.rope.scale_linear": scalar(8.0)}, "rope", "error"),
    "a rope attention factor": ({"dflash.rope.scaling.attn_factor": scalar(3.0)}, "rope", "error"),
    "a layer without rope": ({"dflash.attention.rope_pattern": array(BOOL, [True, False])}, "rope", "error"),
    "an attention scale": ({"dflash.attention.scale": scalar(1.0)}, "attention-scale", "error"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_setting_is_found_and_repaired(original, sound, tiny_target, tmp_path, fault):
    values, check, severity = FAULTS[fault]
    faulty = as_strangers(sound, tmp_path / "faulty.gguf", values)
    found = [f for f in specdec.verify(faulty, tiny_target, source=original).findings if f.severity != "note"]
    assert {(f.check, f.severity) for f in found} == {(check, severity)}
    assert all("specdec repair" in finding.fix for finding in found)
    repaired = repair(faulty, tiny_target, source=original)
    assert differences(repaired.output, sound) == []
    assert {change.partition(":")[0] for change in repaired.changes} == values.keys()


def test_without_a_source_only_an_unchanged_conversion_is_confirmed(sound, tiny_target, tmp_path):
    assert specdec.verify(sound, tiny_target).complete
    edited = rewrite_gguf(sound, tmp_path / "edited.gguf", FAULTS["ids one too low"][0] | FAULTS["not causal"][0])
    verification = specdec.verify(edited, tiny_target)
    assert checks(verification, "unchecked") == {"source"}
    assert checks(verification, "warning") == {"layer-ids", "causality"}


def test_a_config_alone_serves_as_the_source(original, sound, tiny_target, tmp_path):
    faulty = as_strangers(sound, tmp_path / "faulty.gguf", FAULTS["rope base"][0])
    (original / "model.safetensors").unlink()
    assert checks(specdec.verify(faulty, tiny_target, source=original)) == {"rope"}


def test_a_source_with_other_weights_is_not_compared(sound, tiny_target, tmp_path):
    retrained = make_drafter(tmp_path / "retrained", scale=0.06, rope_theta=5)
    verification = specdec.verify(as_strangers(sound, tmp_path / "x.gguf"), tiny_target, source=retrained)
    assert (checks(verification), checks(verification, "warning")) == (set(), {"source-changed"})
    assert "source" in checks(verification, "unchecked")


def test_a_repository_that_has_changed_since(hub, original, tiny_target):
    def warnings():
        findings = specdec_json("verify", file, "--target", tiny_target, env=hub.env)["findings"]
        return [finding["check"] for finding in findings if finding["severity"] != "note"]

    hub.publish("some/x-DFlash", original)
    file = specdec_json("convert", "some/x-DFlash", "--target", tiny_target, env=hub.env)["output"]
    hub.publish("some/x-DFlash", original, **{"README.md": b"A new card."})
    assert warnings() == []
    hub.publish("some/x-DFlash", make_drafter(original, scale=0.06))
    assert warnings() == ["source-changed"]


def test_each_quant_is_judged_against_the_source_that_the_card_names(hub, original, sound, tiny_target, tmp_path):
    folder = tmp_path / "quants"
    folder.mkdir()
    as_strangers(sound, folder / "x-Q8_0.gguf")
    as_strangers(sound, folder / "x-BF16.gguf", FAULTS["rope base"][0])
    hub.publish("some/x-DFlash", original)
    hub.publish(
        "other/x-GGUF", folder, **{"README.md": b"---\nbase_model: some/x-DFlash\n---\n", "x-F16.gguf": b"<html>"}
    )
    answer = specdec_json("verify", "other/x-GGUF", "--target", tiny_target, env=hub.env, status=1)
    errors = {r["drafter"]: [f["check"] for f in r["findings"] if f["severity"] != "note"] for r in answer["files"]}
    assert errors == {
        f"other/x-GGUF/x-{q}.gguf": e for q, e in (("Q8_0", []), ("BF16", ["rope"]), ("F16", ["unreadable"]))
    }
    assert answer["compatible"] is False
    assert specdec_json("verify", "other/x-GGUF:q8_0", "--target", tiny_target, env=hub.env)["complete"]


def test_yarn_keeps_the_scale_that_transformers_gives_it(tiny_target, tmp_path):
    from transformers import Qwen3Config
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    yarn = {"rope_type": "yarn", "factor": 64.0, "original_max_position_embeddings": 64, "beta_fast": 1.0}
    drafter = make_drafter(tmp_path / "drafter", rope_scaling=yarn | {"mscale": 1.0, "mscale_all_dim": 1.0})
    converted = specdec.convert(drafter, tiny_target)
    written = header_of(converted.output).get("dflash.rope.scaling.attn_factor", float)
    expected = ROPE_INIT_FUNCTIONS["yarn"](Qwen3Config.from_pretrained(drafter))[1]
    assert written * (1 + 0.1 * np.log(64)) == pytest.approx(expected)  # llama.cpp's own factor
    assert checks(converted.verification, "warning") == {"rope"}


@pytest.mark.parametrize(("key", "value"), [("attn_factor", None), ("original_context_length", scalar(16))])
def test_yarn_is_compared_as_llama_cpp_reads_it(tiny_target, tmp_path, key, value):
    yarn = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 512, "attention_factor": 1.0}
    original = make_drafter(tmp_path / "drafter", rope_scaling=yarn)
    sound = specdec.convert(original, tiny_target).output
    assert checks(specdec.verify(sound, tiny_target, source=original)) == set()
    faulty = as_strangers(sound, tmp_path / "x.gguf", {f"dflash.rope.scaling.{key}": value})
    assert checks(specdec.verify(faulty, tiny_target, source=original)) == {"rope"}
    assert differences(repair(faulty, tiny_target, source=original).output, sound) == []


@pytest.mark.parametrize(
    ("name", "shape", "severity"),
    [
        ("layers.1.self_attn.sinks", (4,), "error"),
        ("layers.0.self_attn.q_proj.bias", (64,), "error"),
        ("lm_head.weight", (49152, 64), "warning"),
    ],
)
def test_a_tensor_that_a_converter_left_out(original, sound, tiny_target, name, shape, severity):
    make_drafter(original, tensors={name: shape}, **SLIDING)
    found = specdec.verify(sound, tiny_target, source=original).findings
    assert {(f.check, f.severity) for f in found if f.severity != "note"} == {("tensors", severity)}


def test_a_head_that_a_converter_left_out(original, sound, tiny_target):
    assert checks(specdec.verify(sound, tiny_target, source=as_dflash2(original))) == {"tensors"}


def test_an_original_with_unknown_settings_confirms_nothing(original, sound, tiny_target, tmp_path):
    theirs = as_strangers(sound, tmp_path / "x.gguf", FAULTS["an attention scale"][0])
    edit_json(original / "config.json", attn_logit_softcapping=5)
    verification = specdec.verify(theirs, tiny_target, source=original)
    assert (verification.compatible, checks(verification, "unchecked")) == (True, {"source"})
    repaired = repair(theirs, tiny_target, source=original)
    assert (repaired.changes, specdec.verify(repaired.output, tiny_target).complete) == ([], False)


def test_rows_left_in_an_interleaved_order_are_found(original, sound, tiny_target, tmp_path):
    interleaved = as_interleaved(copy_of(original, tmp_path / "interleaved"))
    reordered = as_strangers(sound, tmp_path / "reordered.gguf")
    assert [f for f in specdec.verify(reordered, tiny_target, source=interleaved).findings if f.check == "rope"] == []

    edit_json(copy_of(interleaved, tmp_path / "misread") / "config.json", rope_is_neox_style=True)
    misread = as_strangers(specdec.convert(tmp_path / "misread", tiny_target).output, tmp_path / "misread.gguf")
    assert checks(specdec.verify(misread, tiny_target, source=interleaved)) == {"rope"}

    config_only = copy_metadata(interleaved, tmp_path / "config-only")
    assert checks(specdec.verify(misread, tiny_target, source=config_only), "unchecked") == {"rope"}
