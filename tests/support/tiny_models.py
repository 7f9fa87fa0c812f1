"""Tiny random targets that the real llama-server runs."""

import numpy as np
from gguf import GGMLQuantizationType

from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.gguf_values import INT32, array, scalar
from tests.support.models import header_of

HIDDEN, HEAD, INNER, VOCABULARY = 64, 32, 64, 49152
SIZES = {
    "context_length": 8192,
    "embedding_length": HIDDEN,
    "feed_forward_length": INNER,
    "attention.head_count": 2,
    "attention.head_count_kv": 1,
    "attention.key_length": HEAD,
    "attention.value_length": HEAD,
    "attention.layer_norm_rms_epsilon": 1e-6,
}
_ATTENTION = {
    "attn_norm": (HIDDEN,),
    "attn_k": (HEAD, HIDDEN),
    "attn_v": (HEAD, HIDDEN),
    "attn_output": (HIDDEN, 2 * HEAD),
    "attn_q_norm": (HEAD,),
    "attn_k_norm": (HEAD,),
}


def _write(path, tokenizer_gguf, architecture, values, layers):
    metadata = {"general.architecture": scalar(architecture)}
    for key, value in ({"block_count": len(layers)} | SIZES | values).items():
        metadata[f"{architecture}.{key}"] = array(INT32, value) if isinstance(value, list) else scalar(value)
    metadata |= {key: value for key, value in header_of(tokenizer_gguf).values.items() if key.startswith("tokenizer.")}
    shapes = {"token_embd": (VOCABULARY, HIDDEN), "output_norm": (HIDDEN,), "output": (VOCABULARY, HIDDEN)}
    shapes |= {f"blk.{i}.{name}": shape for i, layer in enumerate(layers) for name, shape in layer.items()}
    random, tensors = np.random.default_rng(0), []
    for name, shape in shapes.items():
        weights = np.ones(shape) if name.endswith("norm") else random.normal(0, 0.1, shape)
        if name == "output":  # whole words only: the server rejects an answer that is not valid UTF-8
            weights[:1000] = weights[3000:] = 0
        data = weights.astype("<f4").tobytes()
        full_name = name if name.endswith(("ssm_a", ".bias")) else f"{name}.weight"
        tensors.append(OutputTensor(full_name, shape, GGMLQuantizationType.F32, len(data), [data]))
    write_gguf(path, metadata, tensors)
    return path


def mixture_of_experts(path, tokenizer_gguf):
    experts = {f"ffn_{name}_exps": (4, INNER, HIDDEN) for name in ("gate", "up", "down")}
    layer = _ATTENTION | experts | {"attn_q": (2 * HEAD, HIDDEN), "ffn_norm": (HIDDEN,), "ffn_gate_inp": (4, HIDDEN)}
    values = {"expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": INNER}
    return _write(path, tokenizer_gguf, "qwen3moe", values, [layer] * 4)


def with_mtp_head(path, tokenizer_gguf):
    return _write(path, tokenizer_gguf, "qwen35", *qwen35())


def qwen35():
    """Its keys and layers: a recurrent layer, an attention layer, and the head."""
    dense = {"attn_norm": (HIDDEN,), "post_attention_norm": (HIDDEN,)}
    dense |= {f"ffn_{name}": (INNER, HIDDEN) for name in ("gate", "up", "down")}
    attention = dense | _ATTENTION | {"attn_q": (4 * HEAD, HIDDEN)}
    recurrent = dense | {
        "attn_qkv": (4 * HEAD, HIDDEN),
        "attn_gate": (2 * HEAD, HIDDEN),
        "ssm_conv1d": (4 * HEAD, 4),
        "ssm_dt.bias": (2,),
        "ssm_a": (2,),
        "ssm_beta": (2, HIDDEN),
        "ssm_alpha": (2, HIDDEN),
        "ssm_norm": (HEAD,),
        "ssm_out": (HIDDEN, 2 * HEAD),
    }
    head = attention | {"nextn.eh_proj": (HIDDEN, 2 * HIDDEN)}
    head |= {f"nextn.{name}norm": (HIDDEN,) for name in ("e", "h", "shared_head_")}
    values = {
        "nextn_predict_layers": 1,
        "full_attention_interval": 2,
        "rope.dimension_count": HEAD,
        "rope.dimension_sections": [6, 5, 5, 0],
        "ssm.conv_kernel": 4,
        "ssm.inner_size": 2 * HEAD,
        "ssm.state_size": HEAD,
        "ssm.time_step_rank": 2,
        "ssm.group_count": 1,
    }
    return values, [recurrent, attention, head]
