"""Tiny targets with their MTP head, assistant or EAGLE-3 drafter, which accept some drafts on the real server.

In each model the next token follows mostly from the last one, by one table, and partly from its random layers.
"""

import numpy as np

from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.gguf_values import BOOL, INT32, array, scalar
from tests.support.lettered import TOKENIZER, TOKENS, as_tensor
from tests.support.models import copy_metadata, rewrite_gguf, save_weights, write_json
from tests.support.tiny_models import HEAD, HIDDEN, INNER, SIZES, qwen35

_EMBEDDINGS = np.random.default_rng(1).normal(0, 1, (len(TOKENS), HIDDEN))
_SUCCESSORS = np.vstack([np.zeros((2, HIDDEN)), np.roll(_EMBEDDINGS[2:], 1, axis=0)])  # never a control token
_TABLES = {"token_embd": _EMBEDDINGS, "output_norm": (HIDDEN,), "output": _SUCCESSORS}
_FEED_FORWARD = {f"ffn_{name}": (INNER, HIDDEN) for name in ("gate", "up", "down")}
_GEMMA = {
    "attention.sliding_window": 64,
    "attention.key_length_swa": HEAD,
    "attention.value_length_swa": HEAD,
    "attention.sliding_window_pattern": [True, False],
}


def _write(path, architecture, values, tensors, layers, scale=0.13):
    """A tensor is given by its weights, or by its shape to get random ones."""
    metadata = {"general.architecture": scalar(architecture), **TOKENIZER}
    for key, value in ({"block_count": len(layers)} | SIZES | values).items():
        is_list = isinstance(value, list)
        kind = BOOL if is_list and isinstance(value[0], bool) else INT32
        metadata[f"{architecture}.{key}"] = array(kind, value) if is_list else scalar(value)
    tensors = tensors | {f"blk.{i}.{name}": given for i, layer in enumerate(layers) for name, given in layer.items()}
    random, written = np.random.default_rng(0), []
    for name, given in tensors.items():
        if isinstance(given, tuple):
            given = np.ones(given) if "norm" in name else random.normal(0, scale, given)
        written.append(as_tensor(name if name.endswith(("ssm_a", ".bias")) else f"{name}.weight", given))
    write_gguf(path, metadata, written)
    return path


def _mostly_the_embedding(rows):
    """Projects a token's embedding and a hidden state."""
    return np.hstack([np.eye(rows, HIDDEN), 0.2 * np.eye(rows, HIDDEN)])


def with_head(path, head_layers=1):
    values, (*layers, head) = qwen35()
    head["nextn.eh_proj"] = _mostly_the_embedding(HIDDEN)
    values["nextn_predict_layers"] = head_layers
    return _write(path, "qwen35", values, _TABLES, layers + [head] * head_layers, scale=0.2)


def without_head(model, path, values=None):
    """As a fine-tune's export leaves it."""
    values = {"qwen35.block_count": scalar(2), "qwen35.nextn_predict_layers": None, **(values or {})}
    return rewrite_gguf(model, path, values, lambda name: None if name.startswith("blk.2.") else name)


def head_alone(model, path, values=None, without="?"):
    def kept(name):
        return None if name.startswith(("blk.0.", "blk.1.")) or without in name else name

    return rewrite_gguf(model, path, values, kept)


def _gemma_layer(size):
    layer = {"attn_q": (2 * HEAD, size), "attn_output": (size, 2 * HEAD), "attn_q_norm": (HEAD,)}
    layer |= {"ffn_gate": (INNER, size), "ffn_up": (INNER, size), "ffn_down": (size, INNER)}
    layer |= {"attn_norm": (size,), "ffn_norm": (size,), "layer_output_scale": np.ones(1)}
    return layer | dict.fromkeys(("post_attention_norm", "post_ffw_norm"), np.full(size, 9.0))


def gemma(path, **values):
    layer = _gemma_layer(HIDDEN) | {"attn_k": (HEAD, HIDDEN), "attn_v": (HEAD, HIDDEN), "attn_k_norm": (HEAD,)}
    values = _GEMMA | {"embedding_length_per_layer_input": 0} | values
    return _write(path, "gemma4", values, _TABLES | {"rope_freqs": np.ones(HEAD // 2)}, [layer] * 2)


def assistant(path):
    size = HIDDEN + 32  # llama.cpp wants it to differ from the target's
    tensors = {"token_embd": _SUCCESSORS @ np.eye(HIDDEN, size), "output_norm": (size,)}
    tensors |= {"nextn.pre_projection": _mostly_the_embedding(size), "nextn.post_projection": np.eye(HIDDEN, size)}
    values = _GEMMA | {"embedding_length": size, "embedding_length_out": HIDDEN, "nextn_predict_layers": 2}
    tensors["rope_freqs"] = np.ones(HEAD // 2)
    return _write(path, "gemma4-assistant", values, tensors, [_gemma_layer(size)] * 2)


def eagle3(path, **values):
    """Its weights are merely random."""
    layer = {"attn_q": (2 * HEAD, 2 * HIDDEN), "attn_k": (HEAD, 2 * HIDDEN), "attn_v": (HEAD, 2 * HIDDEN)}
    layer |= dict.fromkeys(("attn_norm", "attn_norm_2", "ffn_norm"), (HIDDEN,)) | {"attn_output": (HIDDEN, 2 * HEAD)}
    values = {"target_layers": [0, 1, 2], "target_hidden_size": HIDDEN} | values
    tensors = {"fc": (HIDDEN, 3 * HIDDEN), "output_norm": (HIDDEN,)}
    return _write(path, "eagle3", values, tensors, [layer | _FEED_FORWARD])


def qwen_checkpoint(smol_folder, folder):
    """Qwen3.5's safetensors, with a head, for llama.cpp's converter."""
    copy_metadata(smol_folder, folder)
    config = {
        "architectures": ["Qwen3_5ForCausalLM"],
        "layer_types": ["full_attention"] * 2,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "partial_rotary_factor": 0.25},
        **dict.fromkeys(("hidden_size", "intermediate_size"), HIDDEN),
        **dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 2),
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads", "linear_conv_kernel_dim"), 2),
        **dict.fromkeys(("head_dim", "linear_key_head_dim", "linear_value_head_dim"), HEAD),
        "vocab_size": 49152,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-6,
        "mtp_num_hidden_layers": 1,
    }
    write_json(folder / "config.json", config)
    square = (HIDDEN, HIDDEN)
    layer = {f"mlp.{name}_proj": square for name in ("gate", "up", "down")}
    layer |= {f"self_attn.{name}_proj": square for name in "kvo"} | {"self_attn.q_proj": (2 * HIDDEN, HIDDEN)}
    layer |= {f"self_attn.{name}_norm": (HEAD,) for name in "qk"}
    layer |= {f"{name}_layernorm": (HIDDEN,) for name in ("input", "post_attention")}
    places = ("model.layers.0", "model.layers.1", "mtp.layers.0")
    shapes = {f"{place}.{name}": shape for place in places for name, shape in layer.items()}
    shapes |= dict.fromkeys(("model.norm", "mtp.norm", "mtp.pre_fc_norm_hidden", "mtp.pre_fc_norm_embedding"), HIDDEN)
    shapes |= dict.fromkeys(("model.embed_tokens", "lm_head"), (49152, HIDDEN)) | {"mtp.fc": (HIDDEN, 2 * HIDDEN)}
    random = np.random.default_rng(0)
    weights = {f"{name}.weight": random.normal(0, 0.1, shape) for name, shape in shapes.items()}
    save_weights(folder / "model.safetensors", weights)
    return folder
