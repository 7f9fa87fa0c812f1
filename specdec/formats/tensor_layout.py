"""A drafter's tensors: their names in checkpoints and in llama.cpp, and their shapes."""

import re
from collections.abc import Collection

from specdec.formats.description import Drafter

Shapes = dict[str, tuple[int, ...]]

EMBEDDINGS, HEAD = "token_embd.weight", "output.weight"
_TOP_NAMES = {
    "fc": "fc",
    "encoder.fc": "fc",
    "context_proj": "fc",
    "hidden_norm": "enc.output_norm",
    "encoder.output_norm_enc": "enc.output_norm",
    "context_norm": "enc.output_norm",
    "norm": "output_norm",
    "final_norm": "output_norm",
    "embed_tokens": "token_embd",
    "lm_head": "output",
    "markov_head.markov_w1": "markov_w1",
    "markov_head.markov_w2": "markov_w2",
    "confidence_head.proj": "conf_proj",
    "confidence_proj": "conf_proj",
    "candidate_selector.predecessor_codebook": "selector_predecessor",
    "candidate_selector.successor_codebook": "selector_successor",
    "candidate_selector.hidden_projection": "selector_hidden",
    "d2t": "d2t",
}
_LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "self_attn.sinks": "attn_sinks",
    "self_attn.attention_sink_bias": "attn_sinks",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "attention_conv.base_kernel": "attn_conv_base",
    "attention_conv.kernel_projection": "attn_conv_proj",
    "mlp_conv.base_kernel": "ffn_conv_base",
    "mlp_conv.kernel_projection": "ffn_conv_proj",
}
_WITHOUT_SUFFIX = ("d2t", "attn_conv_base", "ffn_conv_base")
_CHECKPOINT_NAME = re.compile(r"(?:model\.)?(?:layers\.(\d+)\.)?(.+?)(\.weight|\.bias)?")


def engine_name(checkpoint_name: str) -> str:
    """llama.cpp's name for a checkpoint's tensor, or the same name if it has none."""
    if match := _CHECKPOINT_NAME.fullmatch(checkpoint_name):
        layer, stem, suffix = match.groups()
        if name := (_TOP_NAMES if layer is None else _LAYER_NAMES).get(stem):
            suffix = suffix or ("" if name in _WITHOUT_SUFFIX else ".weight")
            return f"{name}{suffix}" if layer is None else f"blk.{layer}.{name}{suffix}"
    return checkpoint_name


def checkpoint_name(name: str) -> str:
    """The DFlash authors' name for a tensor of llama.cpp's."""
    stem = name.removesuffix(".weight")
    suffix = "" if stem in ("selector_predecessor", "selector_successor") else name[len(stem) :]
    layer = re.match(r"blk\.(\d+)\.(.+)", stem)
    prefix, stem, table = (f"layers.{layer[1]}.", layer[2], _LAYER_NAMES) if layer else ("", stem, _TOP_NAMES)
    return prefix + next(theirs for theirs, ours in table.items() if ours == stem) + suffix


def reads_hidden_states(tensor_names: Collection[str]) -> bool:
    """Whatever its config says, a drafter of DFlash's family has the two tensors that take in its target's states."""
    return {"fc.weight", "enc.output_norm.weight"} <= set(map(engine_name, tensor_names))


def method_of(tensor_names: set[str]) -> str:
    """llama.cpp tells the kinds of drafter apart by their heads."""
    if "markov_w1.weight" in tensor_names:
        return "dspark"
    return "dflash2" if "selector_hidden.weight" in tensor_names else "dflash"


def vocabulary_tables(tensor_names: Collection[str]) -> list[str]:
    """The tensors that have a row for each of the target's tokens."""
    tables = [EMBEDDINGS, "markov_w1.weight", "selector_predecessor.weight", *([] if "d2t" in tensor_names else [HEAD])]
    return [name for name in tables if name in tensor_names]


def narrow_vectors(drafter: Drafter) -> list[str]:
    """The norms and the like that are not in 32 bits, the only type that llama.cpp computes with."""
    vectors = {name: tensor for name, tensor in drafter.tensors.items() if len(tensor.shape) == 1 and tensor.size}
    return sorted(name for name, tensor in vectors.items() if tensor.dtype in ("F16", "BF16"))


def required_shapes(drafter: Drafter) -> Shapes:
    hidden, head, inner = drafter.hidden_size, drafter.head_size, drafter.feed_forward_size
    queries, keys = drafter.heads * head, drafter.kv_heads * head
    per_layer: Shapes = {
        "attn_norm.weight": (hidden,),
        "attn_q.weight": (queries, hidden),
        "attn_k.weight": (keys, hidden),
        "attn_v.weight": (keys, hidden),
        "attn_output.weight": (hidden, queries),
        "attn_q_norm.weight": (head,),
        "attn_k_norm.weight": (head,),
        "ffn_norm.weight": (hidden,),
        "ffn_gate.weight": (inner, hidden),
        "ffn_up.weight": (inner, hidden),
        "ffn_down.weight": (hidden, inner),
    }
    # Gemma-style layers, known by their extra norms, take the keys for the values.
    if "blk.0.post_ffw_norm.weight" in drafter.tensors and "blk.0.attn_v.weight" not in drafter.tensors:
        del per_layer["attn_v.weight"]
    shapes: Shapes = {
        "fc.weight": (hidden, len(drafter.target_layer_ids) * hidden),
        "enc.output_norm.weight": (hidden,),
        "output_norm.weight": (hidden,),
        **_each_layer(drafter, per_layer),
        **_head_shapes(drafter),
    }
    if drafter.draft_vocab_size != drafter.vocab_size:
        shapes |= {"d2t": (drafter.draft_vocab_size,), HEAD: (drafter.draft_vocab_size, hidden)}
    return shapes


def optional_shapes(drafter: Drafter) -> Shapes:
    """What at least one engine has a place for."""
    hidden, keys = drafter.hidden_size, drafter.kv_heads * drafter.head_size
    per_layer: Shapes = {
        "attn_sinks.weight": (drafter.heads,),
        "post_attention_norm.weight": (hidden,),
        "post_ffw_norm.weight": (hidden,),
        "layer_output_scale.weight": (1,),
        "attn_q.bias": (drafter.heads * drafter.head_size,),
        "attn_k.bias": (keys,),
        "attn_v.bias": (keys,),
        "attn_output.bias": (hidden,),
    }
    shapes: Shapes = {
        EMBEDDINGS: (drafter.vocab_size, hidden),
        HEAD: (drafter.draft_vocab_size, hidden),
        "d2t": (drafter.draft_vocab_size,),
        "rope_freqs.weight": (drafter.head_size // 2,),
        **_each_layer(drafter, per_layer),
    }
    if drafter.method == "dspark":
        rank = _markov_rank(drafter)
        shapes |= {"conf_proj.weight": (1, hidden + rank), "conf_proj.bias": (1,)}
        shapes |= {"joint_proj.weight": (3 * rank, hidden + 2 * rank), "joint_proj.bias": (3 * rank,)}
    if drafter.format == "gguf":  # 4-bit floats come with a scale for each matrix
        stems = [name.removesuffix("weight") for name in drafter.tensors if name.endswith(".weight")]
        shapes |= {stem + part: (1,) for stem in stems for part in ("scale", "input_scale")}
    return shapes


def _head_shapes(drafter: Drafter) -> Shapes:
    hidden, vocabulary = drafter.hidden_size, drafter.vocab_size
    if drafter.method == "dspark":
        rank = _markov_rank(drafter)
        return {"markov_w1.weight": (vocabulary, rank), "markov_w2.weight": (drafter.draft_vocab_size, rank)}
    if not (selector := drafter.selector):
        return {}
    base, projection = (
        (2, selector.conv_kernel_size, hidden),
        (2 * selector.conv_kernel_size * (hidden // selector.conv_group_size), hidden),
    )
    per_layer: Shapes = {f"{part}_conv_base": base for part in ("attn", "ffn")}
    per_layer |= {f"{part}_conv_proj.weight": projection for part in ("attn", "ffn")}
    return {
        "selector_predecessor.weight": (vocabulary, selector.selector_rank),
        "selector_successor.weight": (vocabulary, selector.selector_rank),
        "selector_hidden.weight": (selector.selector_rank, hidden),
        **_each_layer(drafter, per_layer),
    }


def _markov_rank(drafter: Drafter) -> int:
    tensor = drafter.tensors.get("markov_w1.weight")
    return tensor.shape[-1] if tensor and tensor.shape else 0


def _each_layer(drafter: Drafter, shapes: Shapes) -> Shapes:
    return {f"blk.{layer}.{name}": shape for layer in range(drafter.depth) for name, shape in shapes.items()}


def borrows_tables(drafter: Drafter) -> bool:
    """Such a drafter computes on the target's devices, which llama.cpp can't do if they are split by tensor."""
    return not {EMBEDDINGS, HEAD} <= drafter.tensors.keys()
