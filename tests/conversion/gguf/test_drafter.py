import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest

import specdec
from specdec.errors import InputError, RefusedError
from specdec.formats.gguf_values import INT32, array, scalar
from tests.support.cli import specdec_json
from tests.support.models import DEMO, SMOL, SWA, edit_json, header_of, make_drafter, rewrite_gguf, tensor_bytes

OWN = {"mask_token_id": 16, "target_layer_ids": [1, 5, 9]}
SLIDING = {"use_sliding_window": True, "sliding_window": 64}


def converted(drafter, target, **options):
    return header_of(specdec.convert(drafter, target, **options).output)


@pytest.mark.parametrize(
    ("config", "flag", "expected"),
    [
        ({}, None, None),
        ({}, True, True),
        ({"is_causal": True}, None, True),
        (SLIDING | {"layer_types": ["sliding_attention"] * 2}, None, True),
        (SLIDING | {"layer_types": ["sliding_attention"] * 2, "is_causal": False}, None, False),
        (SLIDING | {"layer_types": ["sliding_attention", "full_attention"]}, False, False),
        ({"layer_types": ["sliding_attention"] * 2}, None, True),
    ],
)
def test_causality_follows_the_authors_code(tiny_target, tmp_path, config, flag, expected):
    header = converted(make_drafter(tmp_path / "drafter", **config), tiny_target, causal=flag)
    assert header.get("dflash.attention.causal", bool) is expected


def test_mixed_layers_get_a_note(smol_folder):
    events = []
    with specdec.listening(events.append):
        assert converted(SWA, smol_folder).get("dflash.attention.causal", bool) is True
    assert any("--no-causal" in event.message for event in events)


def test_layer_ids_default_to_the_authors_spacing(tiny_target, tmp_path):
    drafter = make_drafter(tmp_path / "drafter", dflash_config={"mask_token_id": 16}, num_hidden_layers=4)
    assert converted(drafter, tiny_target).get("dflash.target_layers", list) == [2, 5, 7, 10]


def test_llama3_rope_scaling_matches_transformers(tiny_target, tmp_path):
    from transformers import Qwen3Config
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    drafter = make_drafter(tmp_path / "drafter", rope_scaling=scaling | {"original_max_position_embeddings": 2048})
    path = specdec.convert(drafter, tiny_target).output
    factors = np.frombuffer(tensor_bytes(path, header_of(path).tensors["rope_freqs.weight"]), np.float32)
    expected = ROPE_INIT_FUNCTIONS["llama3"](Qwen3Config.from_pretrained(drafter))[0].numpy()
    np.testing.assert_allclose(1e6 ** (-np.arange(0, 16, 2) / 16) / factors, expected, rtol=1e-5)


def test_another_activation_is_carried_over(tiny_target, tmp_path):
    header = converted(make_drafter(tmp_path / "drafter", hidden_act="gelu_pytorch_tanh"), tiny_target)
    assert header.get("dflash.hidden_activation", str) == "gelu_pytorch_tanh"


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"tensors": {"layers.0.self_attn.q_proj.bias": (64,)}}, "attention biases"),
        ({"tensors": {"layers.2.mlp.up_proj.weight": (96, 64)}}, "blk.2.ffn_up"),
        ({"mlp_bias": True}, "mlp_bias"),
        ({"hidden_act": "relu"}, "relu"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}, "dynamic"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2.0, "novel": 1}}, "novel"),
        ({"layer_types": ["linear_attention", "full_attention"]}, "linear_attention"),
    ],
)
def test_what_cannot_be_carried_over_is_an_error(tiny_target, tmp_path, changes, named):
    with pytest.raises(RefusedError, match=named):
        specdec.convert(make_drafter(tmp_path / "drafter", **changes), tiny_target, output=tmp_path / "out.gguf")
    assert not (tmp_path / "out.gguf").exists()


def test_overflow_in_f16_leaves_no_file(tiny_target, tmp_path):
    drafter = make_drafter(tmp_path / "drafter", scale=1e6)
    with pytest.raises(InputError, match="too large for F16"):
        specdec.convert(drafter, tiny_target, quant="f16", output=tmp_path / "out" / "x.gguf")
    assert list((tmp_path / "out").iterdir()) == []


def test_the_same_input_gives_the_same_bytes_anywhere(smol_folder, tmp_path):
    copy = shutil.copytree(DEMO, tmp_path / "別の 名前")
    first = specdec_json("convert", DEMO, "--target", SMOL, "-o", tmp_path / "a.gguf")
    second = specdec_json("convert", copy, "--target", SMOL, "--quant", "Q8_0", env={"SPECDEC_HOME": str(tmp_path)})
    assert Path(first["output"]).read_bytes() == Path(second["output"]).read_bytes()
    assert header_of(first["output"]).get("specdec.target", str) == SMOL


def test_a_changed_drafter_is_converted_anew(tiny_target, tmp_path):
    drafter = make_drafter(tmp_path / "drafter")
    first = specdec.convert(drafter, tiny_target).output
    assert specdec.convert(drafter, tiny_target).output == first
    edit_json(drafter / "config.json", block_size=4)
    assert converted(drafter, tiny_target).get("dflash.block_size", int) == 4


def test_a_users_file_is_kept_unless_forced(tiny_target, tmp_path):
    drafter, output = make_drafter(tmp_path / "drafter"), tmp_path / "mine.gguf"
    output.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        specdec.convert(drafter, tiny_target, output=output)
    assert output.read_text() == "mine"
    specdec.convert(drafter, tiny_target, output=output, force=True)
    assert specdec.convert(drafter, tiny_target, output=output).size_bytes > 4
    with pytest.raises(InputError, match="inputs"):
        specdec.convert(drafter, tiny_target, output=drafter / "model.safetensors", force=True)


def test_a_gguf_targets_mtp_layer_and_mrope_are_understood(llama_tree, tmp_path):
    values = {
        "general.architecture": scalar("qwen35"),
        "qwen35.embedding_length": scalar(64),
        "qwen35.block_count": scalar(13),
        "qwen35.nextn_predict_layers": scalar(1),
        "qwen35.rope.dimension_sections": array(INT32, [11, 11, 10, 0]),
    }
    target = rewrite_gguf(llama_tree / "models" / "ggml-vocab-qwen35.gguf", tmp_path / "target.gguf", values)
    header = converted(make_drafter(tmp_path / "drafter", vocab_size=151936), target)
    assert header.get("dflash.rope.dimension_sections", list) == [8, 0, 0, 0]


def test_our_reader_and_writer_agree_with_the_gguf_package(smol_folder):
    path = specdec.convert(SWA, smol_folder).output
    ours, theirs = header_of(path), gguf.GGUFReader(path)
    fields = {key: field.contents() for key, field in theirs.fields.items() if not key.startswith("GGUF.")}
    assert {key: value.decode() for key, value in ours.values.items()} == fields
    assert {name: (t.shape, t.dtype, t.offset, t.size) for name, t in ours.tensors.items()} == {
        t.name: (tuple(t.shape[::-1]), t.tensor_type.name, t.data_offset, t.n_bytes) for t in theirs.tensors
    }


def test_k_quants_come_from_the_quantiser(llama_server, smol_folder, tmp_path):
    paths = [tmp_path / "out" / name for name in ("a.gguf", "b.gguf")]
    for path in paths:
        specdec.convert(DEMO, smol_folder, quant="Q4_K_M", server=llama_server, output=path)
    assert "Q4_K" in {tensor.dtype for tensor in header_of(paths[0]).tensors.values()}
    assert specdec.verify(paths[0], smol_folder).compatible
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert sorted(p for p in (tmp_path / "out").iterdir() if p.suffix != ".md") == paths
