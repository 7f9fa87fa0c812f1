"""Files that load, and draft badly."""

import os

import numpy as np
import pytest

import specdec
from specdec.engines.llamacpp.source_tree import COMMIT
from specdec.formats.gguf_values import BOOL, INT32, array, scalar
from specdec.pipeline.pairing import open_models
from specdec.pipeline.repair import repair
from tests.support.cli import specdec as run
from tests.support.cli import specdec_json
from tests.support.dialects import as_strangers, in_dialect
from tests.support.fake_builds import CURRENT, OLD, OLD_IK, fake_build
from tests.support.models import DEMO, DEMO_EXL3, copy_metadata, edit_json, header_of, make_drafter, rewrite_gguf
from tests.support.peer import differences
from tests.support.variants import as_dflash2, as_interleaved, copy_of
from tests.test_verify import checks

SLIDING = {"use_sliding_window": True, "sliding_window": 64, "layer_types": ["sliding_attention", "full_attention"]}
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
    "a fork's pre-tokenizer": ({"tokenizer.ggml.pre": scalar("smol-fork")}, "header", "unchecked"),
    "block size": ({"dflash.block_size": scalar(16)}, "block-size", "warning"),
    "a rope factor without a kind": ({"dflash.rope.scaling.factor": scalar(8.0)}, "rope", "error"),
    "the old key for it": ({"dflash.rope.scale_linear": scalar(8.0)}, "rope", "error"),
    "a rope attention factor": ({"dflash.rope.scaling.attn_factor": scalar(3.0)}, "rope", "error"),
    "a layer without rope": ({"dflash.attention.rope_pattern": array(BOOL, [True, False])}, "rope", "error"),
    "an attention scale": ({"dflash.attention.scale": scalar(1.0)}, "attention-scale", "error"),
}


@pytest.fixture
def original(tmp_path):
    return make_drafter(tmp_path / "original", **SLIDING)


@pytest.fixture
def sound(original, tiny_target):
    return specdec.convert(original, tiny_target).output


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


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen3.5 27B", ("identity", "error")),
        ("Huihui-Qwen3.6-27B-abliterated", ("identity", "warning")),
        ("Qwen3.6-27B", ("identity", "note")),
        ("Merged Model", ("identity", "note")),
    ],
)
def test_a_target_of_the_same_shape_is_told_by_its_name(smol_gguf, tmp_path, name, expected):
    sizes = {"llama.embedding_length": scalar(576), "llama.block_count": scalar(30), "general.name": scalar(name)}
    values = header_of(smol_gguf).values | sizes
    target = rewrite_gguf(smol_gguf, tmp_path / "target.gguf", values, {"output_norm.weight": "x"}.get)
    record = {"specdec.trained_for": scalar("Qwen/Qwen3.6-27B")}
    drafter = rewrite_gguf(specdec.convert(DEMO, smol_gguf).output, tmp_path / "drafter.gguf", record)
    (finding,) = specdec.verify(drafter, target).findings
    assert (finding.check, finding.severity) == expected
    assert ("z-lab/Qwen3.5-27B-DFlash" in finding.fix) == (finding.severity == "error")


@pytest.mark.parametrize(("quant", "bad"), [(None, b"\xc0\x7f"), ("f16", b"\0\x7c"), ("q8_0", b"\0\x7e")])
def test_nan_and_infinity_need_a_deep_look(original, tiny_target, tmp_path, quant, bad):
    drafter = specdec.convert(original, tiny_target, quant=quant).output if quant else original
    assert specdec.verify(drafter, tiny_target, deep=True).compatible
    described = open_models(drafter, tiny_target).drafter
    tensor = described.tensors["blk.1.ffn_up.weight"]
    with described.source.path(tensor.file).open("r+b") as file:
        file.seek(tensor.offset + tensor.size - 34)  # in Q8_0, the last block's scale
        file.write(bad)
    assert specdec.verify(drafter, tiny_target).compatible
    (finding,) = (f for f in specdec.verify(drafter, tiny_target, deep=True).findings if f.severity == "error")
    assert (finding.check, "blk.1.ffn_up.weight" in finding.message) == ("weights", True)


def test_a_sound_exl3_drafter_passes_a_deep_look(smol_folder, tmp_path):
    target = copy_metadata(smol_folder, tmp_path / "padded", hidden_size=768)
    assert "weights" not in {f.check for f in specdec.verify(DEMO_EXL3, target, deep=True).findings}


def test_a_target_whose_states_llama_cpp_keeps_to_itself(original, tiny_target, tmp_path):
    edit_json(tiny_target / "config.json", architectures=["Qwen2ForCausalLM"])
    assert checks(specdec.verify(original, tiny_target)) == {"hidden-states"}
    newer = fake_build(tmp_path / "newer", CURRENT)
    assert checks(specdec.verify(original, tiny_target, server=newer), "warning") == {"hidden-states"}
    assert specdec.verify(original, tiny_target, engine="ik").compatible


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


def test_the_server_that_specdec_built_is_known_when_named(original, tiny_target, tmp_path):
    edit_json(tiny_target / "config.json", architectures=["Qwen2ForCausalLM"])
    own = fake_build(tmp_path / "own", CURRENT.replace("(def)", f"(build 0, commit {COMMIT})"))
    assert checks(specdec.verify(original, tiny_target, server=own)) == {"hidden-states"}


def test_the_users_server_decides(sound, tiny_target, tmp_path):
    for_forks = in_dialect(sound, tmp_path / "fork.gguf", "dflash-draft")
    fork = fake_build(tmp_path / "fork", OLD_IK + "types: dflash")
    assert checks(specdec.verify(for_forks, tiny_target, server=fork)) == set()
    assert checks(specdec.verify(sound, tiny_target, server=fork)) == {"dialect"}
    old = fake_build(tmp_path / "old", OLD)
    assert checks(specdec.verify(sound, tiny_target, server=old)) == {"engine"}
    done = run("verify", sound, "--target", tiny_target, env={"PATH": f"{tmp_path / 'old'}{os.pathsep}{os.defpath}"})
    assert (done.returncode, "warning [engine]" in done.stdout) == (0, True)


@pytest.mark.skipif(
    "SPECDEC_TEST_OLD_SERVER" not in os.environ, reason="SPECDEC_TEST_OLD_SERVER names no old llama-server"
)
def test_a_real_build_from_before_dflash_is_too_old(sound, tiny_target):
    done = run("verify", sound, "--target", tiny_target, "--server", os.environ["SPECDEC_TEST_OLD_SERVER"])
    print(done.stdout)
    assert (done.returncode, "is too old" in done.stdout, "specdec engine install" in done.stdout) == (1, True, True)


def test_the_drafters_for_a_target_are_listed(hub, original, sound, tiny_target, tmp_path):
    edit_json(tiny_target / "config.json", mtp_num_hidden_layers=1)
    hub.publish("Qwen/Qwen3.6-27B", tiny_target)
    hub.publish("z-lab/Qwen3.6-27B-DFlash", original)
    hub.publish(
        "a/Qwen3.6-27B-DFlash-GGUF", **{"x.gguf": in_dialect(sound, tmp_path / "x.gguf", "dflash-draft").read_bytes()}
    )
    hub.publish("a/Qwen3.6-27B-DFlash-narrow", make_drafter(tmp_path / "narrow", hidden_size=32))
    hub.publish("a/Qwen3.6-27B-DSpark-empty", **{"README.md": b""})
    hub.publish("a/another-DFlash", original)
    answer = specdec_json("fetch", "--target", "Qwen/Qwen3.6-27B", env=hub.env)
    assert [(d["name"], d["official"], d["needs_repair"]) for d in answer["drafters"]] == [
        ("z-lab/Qwen3.6-27B-DFlash", True, False),
        ("a/Qwen3.6-27B-DFlash-GGUF/x.gguf", False, True),
    ]
    assert (answer["has_mtp"], answer["unread"]) == (True, ["a/Qwen3.6-27B-DSpark-empty"])
    assert "has an MTP head" in run("fetch", "--target", "Qwen/Qwen3.6-27B", env=hub.env).stdout
    assert run("fetch").returncode == 2


def test_inspect_tells_a_drafter_from_a_target(sound, smol_gguf, tmp_path):
    fork = specdec_json("inspect", in_dialect(sound, tmp_path / "x.gguf", "dflash-draft"))
    assert (fork["role"], fork["details"]["dialect"]) == ("drafter", "dflash-draft")
    assert (fork["details"]["target_layer_ids"], fork["details"]["sliding_layers"]) == ([1, 5, 9], [0])
    target = specdec_json("inspect", smol_gguf)
    assert (target["role"], target["layers"], target["details"]["has_mtp"]) == ("target", 30, False)
    assert "loads in          exllamav3" in run("inspect", DEMO_EXL3).stdout


def test_rows_left_in_an_interleaved_order_are_found(original, sound, tiny_target, tmp_path):
    interleaved = as_interleaved(copy_of(original, tmp_path / "interleaved"))
    reordered = as_strangers(sound, tmp_path / "reordered.gguf")
    assert [f for f in specdec.verify(reordered, tiny_target, source=interleaved).findings if f.check == "rope"] == []

    edit_json(copy_of(interleaved, tmp_path / "misread") / "config.json", rope_is_neox_style=True)
    misread = as_strangers(specdec.convert(tmp_path / "misread", tiny_target).output, tmp_path / "misread.gguf")
    assert checks(specdec.verify(misread, tiny_target, source=interleaved)) == {"rope"}

    config_only = copy_metadata(interleaved, tmp_path / "config-only")
    assert checks(specdec.verify(misread, tiny_target, source=config_only), "unchecked") == {"rope"}
