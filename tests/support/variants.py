"""Turn a plain drafter's folder into the other kinds that llama.cpp runs."""

import json
import shutil

import numpy as np

from specdec.formats.safetensors_header import read_weights
from specdec.formats.weights import as_float32
from specdec.sources.source import LocalSource
from tests.support.models import save_weights, write_json

INERT = 1e-12  # rounds away, so it turns no near tie on any CPU. Zeros would be taken for an unfinished download
_RANK = 32


def load_weights(folder):
    source = LocalSource(folder)
    tensors = read_weights(source, ("model.safetensors",)).tensors
    return {n: as_float32(source.read(t.file, t.offset, t.size), t.dtype).reshape(t.shape) for n, t in tensors.items()}


def copy_of(drafter, folder):
    return shutil.copytree(drafter, folder, copy_function=shutil.copyfile)


def _config(folder):
    return json.loads((folder / "config.json").read_text())


def _save(folder, config, added):
    write_json(folder / "config.json", config)
    save_weights(folder / "model.safetensors", load_weights(folder) | added)
    return folder


def _noise(shape, scale):
    return np.random.default_rng(1).normal(0, scale, shape)


def as_speculators(folder, architecture="DFlashDraftModel", head=None):
    """The layout of DFlashSpeculatorConfig in vllm-project/speculators (c05b95b). `head`: (token ids, their rows)."""
    layers = _config(folder)
    own = layers.pop("dflash_config")
    config = {
        "architectures": [architecture],
        "aux_hidden_state_layer_ids": [layer + 1 for layer in own["target_layer_ids"]],
        "block_size": layers.pop("block_size"),
        "draft_vocab_size": len(head[0]) if head else layers["vocab_size"],
        "mask_token_id": own["mask_token_id"],
        "speculators_model_type": "dflash",
        "transformer_layer_config": {
            k: v for k, v in layers.items() if k not in ("architectures", "num_target_layers")
        },
    }
    added = {"d2t": head[0] - np.arange(len(head[0])), "lm_head.weight": head[1]} if head else {}
    return _save(folder, config, added)


def as_dspark(folder, scale=0.05, **changes):
    """The layout of configs/qwen3-4b-dspark.json in sgl-project/SpecForge. `scale` is that of its head."""
    config = _config(folder) | {"architectures": ["DSparkDraftModel"]} | changes
    config["dflash_config"] |= {"attention_mode": "gqa", "projector_type": "dspark", "markov_rank": _RANK}
    config["dflash_config"] |= {"markov_head_type": "vanilla", "enable_confidence_head": True}
    added = {f"markov_head.markov_w{i}.weight": _noise((config["vocab_size"], _RANK), scale) for i in (1, 2)}
    added["confidence_head.proj.weight"] = _noise((1, config["hidden_size"] + _RANK), scale)
    return _save(folder, config, added | {"confidence_head.proj.bias": [5.0]})


def as_dflash2(folder, scale=0.05):
    """The modules of DFlash2DraftModel in the dflash 0.1.0 package. `scale` is that of the additions."""
    config = _config(folder) | {"architectures": ["DFlash2DraftModel"]}
    config["dflash_config"] |= {
        "conv_kernel_size": 2,
        "conv_group_size": 16,
        "selector_rank": _RANK,
        "selector_top_k": 4,
    }
    hidden = config["hidden_size"]
    added = {"candidate_selector.hidden_projection.weight": _noise((_RANK, hidden), scale)}
    for name in ("predecessor", "successor"):
        added[f"candidate_selector.{name}_codebook"] = _noise((config["vocab_size"], _RANK), scale)
    unchanged = np.zeros((2, 2, hidden))
    unchanged[:, 0] = 1
    for stem in (
        f"layers.{i}.{part}_conv" for i in range(config["num_hidden_layers"]) for part in ("attention", "mlp")
    ):
        added[f"{stem}.base_kernel"] = unchanged
        added[f"{stem}.kernel_projection.weight"] = _noise((4 * hidden // 16, hidden), scale)
    return _save(folder, config, added)


def as_interleaved(folder):
    """The same network, stored for a rope that turns neighbouring dimensions together."""
    config = _config(folder) | {"rope_is_neox_style": False}
    half = config["head_dim"] // 2
    rotated = {n: w for n, w in load_weights(folder).items() if n.split(".")[-2][:2] in ("q_", "k_")}
    order = np.stack([np.arange(half), half + np.arange(half)], axis=1).ravel()
    return _save(
        folder,
        config,
        {n: w.reshape(-1, 2 * half, *w.shape[1:])[:, order].reshape(w.shape) for n, w in rotated.items()},
    )


def _reduced_dspark(folder):
    head = (np.arange(0, 640, 2), _noise((320, 64), 0.05))
    _save(
        as_dspark(folder, rms_norm_eps=1e-6),
        _config(folder),
        {"markov_head.markov_w2.weight": _noise((320, _RANK), 0.05)},
    )
    return as_speculators(folder, "DSparkSpeculator", head)


MAKERS = {"dflash2": as_dflash2, "dspark": as_dspark, "speculators dspark": _reduced_dspark}
