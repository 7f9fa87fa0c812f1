"""Our converter writes what llama.cpp's writes."""

from pathlib import Path

import numpy as np
import pytest

import specdec
from specdec.formats.gguf_values import scalar
from tests.support import variants, vocabularies
from tests.support.models import (
    DEMO,
    SWA,
    TINY_TARGET,
    copy_metadata,
    edit_json,
    header_of,
    make_drafter,
    rewrite_gguf,
    save_weights,
)
from tests.support.peer import Converter, differences

OWN = {"mask_token_id": 16, "target_layer_ids": [1, 5, 9]}
TABLE = (49152, 64)
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
FEATURES = {
    "sharded": {"shards": 3},
    "f16 weights": {"dtype": "F16"},
    "f32 weights": {"dtype": "F32"},
    "rows that Q8_0 can't hold": {"intermediate_size": 80},
    "own embeddings": {"tensors": {"embed_tokens.weight": TABLE}},
    "own head": {"tensors": {"lm_head.weight": TABLE}},
    "sliding window": {"use_sliding_window": True, "sliding_window": 64, "layer_types": ["sliding_attention"] * 2},
    "window from max_window_layers": {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 1},
    "window in dflash_config": {"dflash_config": OWN | {"use_swa": True, "swa_window_size": 32}},
    "linear rope": {"rope_scaling": {"type": "linear", "factor": 2.0}},
    "yarn": {"rope_scaling": YARN | {"beta_fast": 16.0, "beta_slow": 2.0, "attention_factor": 1.1, "truncate": False}},
    "rope_parameters": {"rope_theta": None, "rope_parameters": YARN | {"rope_theta": 5e6}},
    "interleaved rope": {"rope_is_neox_style": False},
    "attention sinks": {"tensors": {f"layers.{i}.self_attn.attention_sink_bias": (4,) for i in range(2)}},
    "partial rope": {"partial_rotary_factor": 0.5},
    "scales": {
        "dflash_config": OWN
        | {"block_size": 5, "output_multiplier": 0.5, "final_logit_softcapping": 30, "input_embedding_scale": 2}
        | {"attention_value_scale": 0.7}
    },
}


@pytest.fixture(scope="module")
def converter(llama_tree):
    peer = Converter(llama_tree)
    yield peer
    peer.close()


@pytest.fixture
def compare(converter, tmp_path):
    def both(drafter, target, quant="q8_0"):
        ours = specdec.convert(drafter, target, quant=quant, output=tmp_path / "ours.gguf").output
        return differences(ours, converter.convert(drafter, target, quant, tmp_path / "theirs.gguf"))

    return both


@pytest.mark.parametrize("quant", ["bf16", "f16", "f32", "q8_0"])
@pytest.mark.parametrize("drafter", [DEMO, SWA], ids=["demo", "swa"])
def test_trained_drafters(compare, smol_folder, drafter, quant):
    assert compare(drafter, smol_folder, quant) == []


@pytest.mark.parametrize("feature", FEATURES)
def test_generated_drafters(compare, tiny_target, tmp_path, feature):
    # llama.cpp's converter puts YaRN's scale only under a key that its DFlash graph does not read.
    meant = ["dflash.rope.scaling.attn_factor"] if feature == "yarn" else []
    assert compare(make_drafter(tmp_path / "drafter", **FEATURES[feature]), tiny_target) == meant


@pytest.mark.parametrize("kind", variants.MAKERS)
def test_other_kinds_of_drafter(compare, tiny_target, tmp_path, kind):
    assert compare(variants.MAKERS[kind](make_drafter(tmp_path / "drafter")), tiny_target) == []


def test_a_mask_embedding_goes_into_a_copy_of_the_targets_table(compare, tiny_target, tmp_path):
    import torch

    save_weights(
        tiny_target / "model.safetensors", {"model.embed_tokens.weight": np.random.default_rng(0).normal(size=TABLE)}
    )
    drafter = make_drafter(tmp_path / "drafter", dflash_config=OWN | {"mask_token_id": 40000})
    torch.save(
        {"mask_token_id": 40000, "embedding": torch.arange(128.0).bfloat16()[64:]}, drafter / "mask_embedding.pt"
    )
    assert compare(drafter, tiny_target) == []
    assert "token_embd.weight" in header_of(tmp_path / "ours.gguf").tensors
    torch.save({"mask_token_id": 40000, "embedding": tmp_path}, drafter / "mask_embedding.pt")
    with pytest.raises(specdec.SpecdecError, match=r"pathlib.* not run"):
        specdec.verify(drafter, tiny_target)


def test_rounding_to_bf16(compare, tiny_target, tmp_path):
    assert compare(make_drafter(tmp_path / "drafter", dtype="F32"), tiny_target, "bf16") == []


@pytest.mark.parametrize("name", vocabularies.NAMES)
def test_real_vocabularies(compare, llama_tree, home, tmp_path, name):
    """qwen35 is also a nested config with M-RoPE, and gemma-4 one with an embedding scale."""
    size = vocabularies.make_target(llama_tree, name, tmp_path / "target")
    differing = compare(make_drafter(tmp_path / "drafter", vocab_size=size), tmp_path / "target")
    # The tree's qwen35 file is Qwen2's tokens with Qwen3.5's splitting, which the converter's probe takes for Qwen2.
    assert differing == (["tokenizer.ggml.pre"] if name == "qwen35" else [])
    written, original = header_of(tmp_path / "ours.gguf"), header_of(vocabularies.vocabulary_gguf(llama_tree, name))
    assert written.get("tokenizer.ggml.pre", str) == original.get("tokenizer.ggml.pre", str)
    assert written.get("dflash.rope.dimension_sections", list) == ([8, 0, 0, 0] if name == "qwen35" else None)
    assert written.get("dflash.embedding_scale", float) == (8.0 if name == "gemma-4" else None)
    assert not list(home.glob("*/vocabularies"))


def test_a_gguf_target_gives_the_same_file_as_its_folder(converter, smol_folder, smol_gguf, tmp_path):
    ours = specdec.convert(DEMO, smol_gguf).output
    assert differences(ours, converter.convert(DEMO, smol_folder, "q8_0", tmp_path / "theirs.gguf")) == []


@pytest.mark.parametrize("name", vocabularies.NAMES)
def test_a_gguf_targets_tokenizer_is_copied_whole(llama_tree, tmp_path, name):
    original = vocabularies.vocabulary_gguf(llama_tree, name)
    header = header_of(original)
    prefix = header.require("general.architecture", str)
    sizes = {f"{prefix}.embedding_length": scalar(64), f"{prefix}.block_count": scalar(12)}
    target = rewrite_gguf(original, tmp_path / "target.gguf", sizes)
    drafter = make_drafter(tmp_path / "drafter", vocab_size=len(header.vocabulary().tokens))
    written = header_of(specdec.convert(drafter, target).output).values
    expected = {key: value for key, value in header.values.items() if key.startswith("tokenizer.")}
    assert {key: written[key] for key in written if key.startswith("tokenizer.")} == expected | {
        "tokenizer.ggml.mask_token_id": scalar(16)
    }


def test_an_unknown_tokenizer_goes_to_llama_cpps_converter(compare, with_converter, home, tmp_path):
    gpt2 = specdec.fetch(DEMO, "openai-community/gpt2").target.files[0]
    target = copy_metadata(Path(gpt2).parent, tmp_path / "target", n_embd=64, n_head=4)
    assert compare(make_drafter(tmp_path / "drafter", vocab_size=50257), target) == []
    assert header_of(tmp_path / "ours.gguf").get("tokenizer.ggml.pre", str) == "gpt-2"
    assert list(home.glob("*/vocabularies/*.gguf"))


def test_a_repositorys_code_is_never_run(with_converter, smol_folder, tmp_path):
    """llama.cpp's converter loads this architecture's tokenizer with trust_remote_code."""
    target = copy_metadata(smol_folder, tmp_path / "target", **TINY_TARGET, architectures=["QWenLMHeadModel"])
    (target / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Tokenizer: pass\n")
    pointer = {"AutoTokenizer": ["custom.Tokenizer", None]}
    edit_json(target / "tokenizer_config.json", auto_map=pointer, tokenizer_class="Tokenizer")
    with pytest.raises(specdec.SpecdecError, match="converter could not convert"):
        specdec.convert(make_drafter(tmp_path / "drafter"), target)
    assert not (tmp_path / "ran").exists()
