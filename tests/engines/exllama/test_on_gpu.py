"""ExLlamaV3 itself, on a GPU: `make test-gpu`.

SPECDEC_TEST_SMOL may name a local copy of SmolLM2-135M-Instruct, for a machine without the Hub.
"""

import os
import signal
import subprocess
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from specdec.engines.exllama.adapter import downloaded_folder
from specdec.formats.reader import read_target
from specdec.sources.resolve import open_source
from specdec.toolchain.exllama.installation import find_installation
from tests.support.cli import command, specdec_json
from tests.support.models import DATA, DEMO, DEMO_EXL3, SMOL, SWA, copy_metadata, save_weights, write_json
from tests.support.padding import pad

# ExLlamaV3 1.6.5 run directly on the unquantised padded pair: data/prompts.json, greedy, 128 tokens, n-max 4.
REFERENCE_LENGTH = {0: 2.126, 1: 2.039}


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if find_spec("exllamav3") is None:
        pytest.skip("ExLlamaV3 is not installed: run make test-gpu on a machine with an NVIDIA GPU")
    if not find_installation().devices:
        pytest.skip("torch finds no GPU")


@pytest.fixture(scope="module")
def smol(gpu, internet):
    return downloaded_folder(read_target(open_source(os.environ.get("SPECDEC_TEST_SMOL", SMOL))))


@pytest.fixture(scope="module")
def target(smol, tmp_path_factory):
    return pad(smol, tmp_path_factory.mktemp("target") / "smol")


@pytest.fixture
def drafter(tmp_path):
    return pad(DEMO, tmp_path / "demo")


def sweep(*arguments):
    result = specdec_json("sweep", *arguments, "--passes", 2, "--yes")
    assert [trial["error"] for trial in result["trials"] if trial["error"]] == []
    assert result["engine"]["name"] == "exllamav3"
    return {trial["id"]: trial for trial in result["trials"]}


@pytest.fixture
def brief(tmp_path):
    prompts = [
        "Repeat this five times: the quick brown fox jumps over the lazy dog.",
        "Write a Python class for a stack.",
    ]
    write_json(tmp_path / "brief.json", prompts)
    return "--prompts", tmp_path / "brief.json", "--max-tokens", 40, "--n-max", 3


REFERENCE_WORKLOAD = "--prompts", DATA / "prompts.json", "--max-tokens", 128, "--n-max", 4


def test_both_shifts_give_the_engines_own_accepted_length(drafter, target):
    trials = sweep(drafter, "-t", target, "--bits", 16, *REFERENCE_WORKLOAD)
    lengths = {shift: trials[f"dflash-shift{shift}-4"]["mean_accepted_length"] for shift in (0, 1)}
    print("unquantised", lengths)
    assert lengths == pytest.approx(REFERENCE_LENGTH, rel=0.05)
    assert lengths[0] > lengths[1]


def test_a_four_bit_drafter_verifies_and_keeps_its_accepted_length(drafter, target, tmp_path):
    made = specdec_json("convert", drafter, "-t", target, "--to", "exl3", "--bits", 4, "-o", tmp_path / "out", "--yes")
    assert made["tap_shift"] == 0
    assert made["size_bytes"] < 0.3 * (drafter / "model.safetensors").stat().st_size
    assert specdec_json("verify", made["output"], "-t", target)["compatible"]
    trial = sweep(made["output"], "-t", target, *REFERENCE_WORKLOAD)["dflash-4"]
    print("4 bits", trial["mean_accepted_length"])
    assert trial["drafter"] == made["output"]
    assert trial["mean_accepted_length"] == pytest.approx(REFERENCE_LENGTH[0], rel=0.05)


def test_a_killed_conversion_goes_on_and_gives_the_same_weights(drafter, target, home, tmp_path):
    arguments = drafter, "-t", target, "--bits", 3.5, "--yes"
    with subprocess.Popen(command("convert", *arguments)) as first:
        while not any(home.glob("**/qtensors/layers.0.safetensors")):
            assert first.poll() is None
            time.sleep(0.01)
        first.send_signal(signal.SIGKILL)
    time.sleep(3)  # for the watchdog to end the quantiser
    finished = next(home.glob("**/qtensors/fc.safetensors"))
    kept = tmp_path / "fc"
    kept.hardlink_to(finished)
    written = kept.stat().st_mtime_ns
    resumed = specdec_json("convert", *arguments)
    assert kept.stat().st_mtime_ns == written
    whole = specdec_json("convert", *arguments, env={"SPECDEC_HOME": str(tmp_path / "other")})
    assert len({Path(made["output"], "model.safetensors").read_bytes() for made in (resumed, whole)}) == 1


def test_ngram_and_a_draft_model(target, brief):
    trials = sweep(DEMO_EXL3, "-t", target, "--draft-model", target, "--methods", "ngram", *brief)
    assert trials["draft-3"]["acceptance_rate"] > 0.9  # the target drafts for itself
    assert 0 < trials["ngram-3"]["acceptance_rate"] < 1
    assert 0 < trials["dflash-3"]["acceptance_rate"] < 0.9


@pytest.mark.parametrize("cache", ["q8", "q6", "q4"])
def test_quantised_caches(target, brief, cache):
    vary = "--vary", f"cache-type={cache}", "--vary", f"draft-cache-type=fp16,{cache}"
    trials = sweep(DEMO_EXL3, "-t", target, *vary, *brief)
    assert trials[f"dflash-3,draft-cache-type={cache}"]["mean_accepted_length"] > 1.1


def test_sampled_requests_at_the_same_time_with_a_sliding_window(target, brief, tmp_path):
    drafter = pad(SWA, tmp_path / "swa")
    trials = sweep(drafter, "-t", target, "--bits", 16, "--temperature", 0.8, "--concurrency", 2, *brief)
    assert len({sample["text_digest"] for sample in trials["none"]["samples"]}) > 2  # greedy gives one a prompt
    assert trials["dflash-shift0-3"]["mean_accepted_length"] > 1.1


def test_the_mtp_head_of_a_recurrent_target(smol, brief, tmp_path):
    trials = sweep("-t", _echoing_qwen(smol, tmp_path / "qwen"), "--engine", "exllamav3", *brief)
    assert trials["mtp-3"]["acceptance_rate"] > 0.9


def _echoing_qwen(smol, folder):
    """A two-layer Qwen3.5 that repeats its last token, with an MTP head that does the same."""
    size, head, body = 256, 128, "model.language_model"
    copy_metadata(smol, folder)
    config = {
        "layer_types": ["linear_attention", "full_attention"],
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "partial_rotary_factor": 0.25},
        **dict.fromkeys(("hidden_size", "intermediate_size"), size),
        **dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 2),
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads", "eos_token_id"), 2),
        "head_dim": head,
        "vocab_size": 49152,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-6,
        "mtp_num_hidden_layers": 1,
    }
    # ExLlamaV3 knows the head only in the multimodal form, whose vision settings it reads and never uses here.
    patches = dict.fromkeys(("patch_size", "temporal_patch_size", "spatial_merge_size", "merge_size"), 2)
    sizes = ("depth", "hidden_size", "intermediate_size", "num_heads", "num_position_embeddings", "out_hidden_size")
    vision = {"model_type": "qwen3_5", "hidden_act": "gelu", "deepstack_visual_indexes": [], **dict.fromkeys(sizes, 4)}
    whole = {"architectures": ["Qwen3_5ForConditionalGeneration"], "tie_word_embeddings": True}
    write_json(folder / "config.json", whole | {"text_config": config, "vision_config": vision | patches})
    images = {"size": {"shortest_edge": 4, "longest_edge": 4}, "image_mean": [0], "image_std": [1], **patches}
    write_json(folder / "preprocessor_config.json", images | {"image_processor_type": "Qwen2VLImageProcessorFast"})
    square = (size, size)
    block = {f"mlp.{name}_proj.weight": square for name in ("gate", "up", "down")}
    block |= {f"{name}_layernorm.weight": (size,) for name in ("input", "post_attention")}
    full = {"q_proj": (2 * size, size), "k_proj": square, "v_proj": square, "o_proj": square}
    full = {
        f"self_attn.{name}.weight": shape for name, shape in (full | {"q_norm": (head,), "k_norm": (head,)}).items()
    }
    linear = {"in_proj_qkv": (3 * size, size), "in_proj_z": square, "in_proj_a": (2, size), "in_proj_b": (2, size)}
    linear |= {"out_proj": square, "conv1d": (3 * size, 1, 4), "norm": (head,)}
    linear = {f"linear_attn.{name}.weight": shape for name, shape in linear.items()}
    linear |= {"linear_attn.A_log": (2,), "linear_attn.dt_bias": (2,)}
    layers = {f"{body}.layers.0": linear, f"{body}.layers.1": full, "mtp.layers.0": full}
    shapes = {f"{layer}.{name}": shape for layer, own in layers.items() for name, shape in (block | own).items()}
    norms = (f"{body}.norm", "mtp.norm", "mtp.pre_fc_norm_hidden", "mtp.pre_fc_norm_embedding")
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.01, shape) for name, shape in shapes.items()}
    weights |= {f"{name}.weight": np.zeros(size) for name in norms}
    weights[f"{body}.embed_tokens.weight"] = random.normal(0, 1, (config["vocab_size"], size))
    weights["mtp.fc.weight"] = np.hstack([np.eye(size)] * 2)
    save_weights(folder / "model.safetensors", weights)
    return folder
