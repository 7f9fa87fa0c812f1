"""Turn a plain drafter's folder into the layouts of other publishers."""

import json

import numpy as np

from tests.support.models import save_weights, write_json
from tests.support.variants import load_weights


def rewritten(folder, *, without=(), own=None, names=None, tensors=None, **changes):
    """`own` changes dflash_config; `names` renames tensors."""
    config = json.loads((folder / "config.json").read_text())
    config["dflash_config"] = {k: v for k, v in (config["dflash_config"] | (own or {})).items() if k not in without}
    write_json(folder / "config.json", {key: value for key, value in (config | changes).items() if key not in without})
    weights = {(names or {}).get(name, name): values for name, values in load_weights(folder).items()}
    save_weights(folder / "model.safetensors", weights | (tensors or {}))
    return folder


def _lifted(folder):
    return json.loads((folder / "config.json").read_text())["dflash_config"]


def as_mimo(folder):
    """The settings of Xiaomi's drafter for MiMo-V2.5-Pro."""
    own = {"num_anchors": 4096, "loss_decay_gamma": 7.0, "use_swa": True, "swa_window_size": 1024}
    own |= {"backbone_rotary_base": 5000000, "attention_value_scale": 0.612, "attention_sink_bias": True}
    sinks = {f"layers.{layer}.self_attn.attention_sink_bias": np.zeros(4) for layer in range(2)}
    changes = {"partial_rotary_factor": 0.5, "v_head_dim": 16, "rope_theta": 10000, "sliding_window": 1024}
    return rewritten(folder, without=("layer_types", "use_sliding_window"), own=own, tensors=sinks, **changes)


def as_muse(folder):
    """Meta's assistant for Muse Glimmer: no vocabulary's size, and a window without a switch."""
    return rewritten(
        folder,
        without=("dflash_config", "vocab_size", "num_target_layers", "use_sliding_window"),
        names={"fc.weight": "encoder.fc.weight", "hidden_norm.weight": "encoder.output_norm_enc.weight"},
        architectures=["MuseGlimmerAssistantModel"],
        model_type="muse_glimmer_assistant",
        layer_types=["sliding_attention"] * 2,
        sliding_window=2048,
        **_lifted(folder),
    )


def as_torchspec(folder):
    """It counts the layers that are read as the target's, and has names of its own for three tensors."""
    own, depth = _lifted(folder), json.loads((folder / "config.json").read_text())["num_target_layers"]
    names = {"fc": "context_proj", "hidden_norm": "context_norm", "norm": "final_norm"}
    return rewritten(
        folder,
        without=("dflash_config",),
        names={f"{ours}.weight": f"{theirs}.weight" for ours, theirs in names.items()},
        num_target_layers=len(own["target_layer_ids"]),
        target_num_hidden_layers=depth,
        **own,
    )
