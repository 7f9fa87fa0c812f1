"""Generated models of published sizes."""

import json
import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as Type

from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.gguf_values import INT32, array, scalar
from tests.support import vocabularies
from tests.support.lettered import as_tensor
from tests.support.models import checkpoint_shapes, edit_json, header_of, rewrite_gguf, write_json
from tests.support.published import PAIRS

_QWEN3 = PAIRS["Qwen3"]
WORDS = range(1000, 2000)  # token ids
_EXPERTS_USED = 8
_NOISE_ITEMS = 2**22
_RECURRENT_SIZES = {
    **{"full_attention_interval": 4, "rope.dimension_count": 64, "ssm.conv_kernel": 4, "ssm.inner_size": 4096},
    **{"ssm.state_size": 128, "ssm.time_step_rank": 32, "ssm.group_count": 16},
}


@dataclass(frozen=True)
class Shape:
    """A Qwen3's sizes."""

    hidden: int
    inner: int  # of the feed-forward network, or of each expert
    depth: int
    heads: int = 32
    kv_heads: int = 8
    experts: int = 0
    is_hybrid: bool = False  # three layers in four are recurrent, as in Qwen3.5


QWEN3_4B = Shape(2560, 9728, 36)
DENSE_27B = Shape(5120, 17408, 64, heads=48)
HYBRID_4B = Shape(2560, 9216, 36, is_hybrid=True)
QWEN3_30B_A3B = Shape(2048, 768, 48, kv_heads=4, experts=128)


def write_drafter(folder: Path, widening: int = 1, target: Shape = QWEN3_4B) -> Path:
    """A drafter of seeded noise: by default Qwen3-4B's, of 1.07 GB, which a widening of 14 makes ten times as large."""
    inner = target.inner * (_EXPERTS_USED if target.experts else 1) * widening
    config = _QWEN3.drafter | {
        "hidden_size": target.hidden,
        "intermediate_size": inner,
        "num_target_layers": target.depth,
    }
    write_json(folder / "config.json", config)
    header, size = {}, 0
    for name, shape in checkpoint_shapes(config, len(config["dflash_config"]["target_layer_ids"])).items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [size, size + 2 * math.prod(shape)]}
        size += 2 * math.prod(shape)
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    values = np.random.default_rng(0).normal(0, 0.02, _NOISE_ITEMS).astype(np.float32)
    noise = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for start in range(0, size, len(noise)):
            file.write(noise[: size - start])
    return folder


def write_target(llama_tree: Path, folder: Path) -> tuple[Path, Path]:
    """Qwen3-4B's sizes around Qwen's real 151,936 tokens, without weights: as a folder, and as a GGUF."""
    vocabularies.make_target(llama_tree, "qwen2", folder)
    edit_json(folder / "config.json", **_QWEN3.target)
    values = {
        "general.architecture": scalar("qwen3"),
        "qwen3.embedding_length": scalar(_QWEN3.sizes["hidden_size"]),
        "qwen3.block_count": scalar(_QWEN3.sizes["num_hidden_layers"]),
    }
    return folder, rewrite_gguf(vocabularies.vocabulary_gguf(llama_tree, "qwen2"), folder.with_suffix(".gguf"), values)


def write_runnable_target(vocabulary: Path, path: Path, shape: Shape = QWEN3_4B) -> Path:
    """Seeded noise in the types of a Q4_K_M, with the tokenizer of the GGUF `vocabulary`."""
    hidden, inner, head = shape.hidden, shape.inner, 128
    sizes = {
        **{"block_count": shape.depth, "context_length": 40960, "embedding_length": hidden, "rope.freq_base": 1e6},
        **{
            "attention.head_count": shape.heads,
            "attention.head_count_kv": shape.kv_heads,
            "feed_forward_length": inner,
        },
        **{"attention.key_length": head, "attention.value_length": head, "attention.layer_norm_rms_epsilon": 1e-6},
    }
    network = {"ffn_gate": (inner, hidden), "ffn_up": (inner, hidden), "ffn_down": (hidden, inner)}
    if shape.experts:
        sizes |= {
            "expert_count": shape.experts,
            "expert_used_count": _EXPERTS_USED,
            "expert_feed_forward_length": inner,
        }
        network = {f"{name}_exps": (shape.experts, *size) for name, size in network.items()}
        network["ffn_gate_inp"] = (shape.experts, hidden)
    matrices = network | {"attn_q": (shape.heads * head, hidden), "attn_output": (hidden, shape.heads * head)}
    matrices |= dict.fromkeys(("attn_k", "attn_v"), (shape.kv_heads * head, hidden))
    norms = {"attn_norm": hidden, "ffn_norm": hidden, "attn_q_norm": head, "attn_k_norm": head}

    if shape.is_hybrid:
        sizes |= _RECURRENT_SIZES
        matrices["attn_q"] = (2 * shape.heads * head, hidden)
        norms["post_attention_norm"] = norms.pop("ffn_norm")

    tensors = [_embeddings(_QWEN3.sizes["vocab_size"], hidden), _ones("output_norm", hidden)]
    for layer in range(shape.depth):
        if shape.is_hybrid and (layer + 1) % _RECURRENT_SIZES["full_attention_interval"]:
            tensors += _recurrent_layer(f"blk.{layer}", hidden, network)
            continue
        tensors += [_ones(f"blk.{layer}.{name}", size) for name, size in norms.items()]
        for name, size in matrices.items():
            has_more_bits = name.startswith(("attn_v", "ffn_down")) and layer % 2
            tensors.append(_noise(f"blk.{layer}.{name}", size, Type.Q6_K if has_more_bits else Type.Q4_K))
    architecture = "qwen35" if shape.is_hybrid else "qwen3moe" if shape.experts else "qwen3"
    values = {key: value for key, value in header_of(vocabulary).values.items() if key.startswith("tokenizer.")}
    values |= {f"{architecture}.{key}": scalar(size) for key, size in sizes.items()}
    if shape.is_hybrid:
        values["qwen35.rope.dimension_sections"] = array(INT32, [11, 11, 10, 0])
    write_gguf(path, {"general.architecture": scalar(architecture), **values}, tensors)
    return path


def _recurrent_layer(layer: str, hidden: int, network: dict[str, tuple[int, ...]]) -> list[OutputTensor]:
    matrices = network | {"attn_qkv": (8192, hidden), "attn_gate": (4096, hidden), "ssm_out": (hidden, 4096)}
    matrices |= dict.fromkeys(("ssm_alpha", "ssm_beta"), (32, hidden))
    norms = {"attn_norm": hidden, "post_attention_norm": hidden, "ssm_norm": 128}
    constants = {"ssm_conv1d.weight": np.full((8192, 4), 0.25), "ssm_dt.bias": np.zeros(32), "ssm_a": -np.ones(32)}
    return [
        *(_noise(f"{layer}.{name}", size, Type.Q4_K) for name, size in matrices.items()),
        *(_ones(f"{layer}.{name}", size) for name, size in norms.items()),
        *(as_tensor(f"{layer}.{name}", values) for name, values in constants.items()),
    ]


def _ones(name: str, size: int) -> OutputTensor:
    return OutputTensor(f"{name}.weight", (size,), Type.F32, 4 * size, [np.ones(size, "<f4").tobytes()])


@cache
def _blocks(kind: Type) -> bytes:
    """Random quants under small scales, which end a Q6_K block and start a Q4_K one."""
    blocks = np.random.default_rng(0).integers(0, 256, (2**14, GGML_QUANT_SIZES[kind][1]), np.uint8)
    scales = np.array([1e-5] if kind == Type.Q6_K else [1e-4, 7.5e-4], "<f2").view(np.uint8)
    blocks[:, slice(-2, None) if kind == Type.Q6_K else slice(0, 4)] = scales
    return blocks.tobytes()


def _noise(name: str, shape: tuple[int, ...], kind: Type) -> OutputTensor:
    items, block_bytes = GGML_QUANT_SIZES[kind]
    size, blocks = math.prod(shape) // items * block_bytes, _blocks(kind)
    return OutputTensor(
        f"{name}.weight", shape, kind, size, (blocks[: size - at] for at in range(0, size, len(blocks)))
    )


def _embeddings(tokens: int, hidden: int) -> OutputTensor:
    """They are the head too. Only whole words can win, as the server rejects an answer that is not UTF-8."""
    whole = _noise("token_embd", (tokens, hidden), Type.Q6_K)
    row = whole.size // tokens
    words = b"".join(_noise("", (len(WORDS), hidden), Type.Q6_K).chunks)
    return replace(whole, chunks=[bytes(WORDS.start * row), words, bytes((tokens - WORDS.stop) * row)])
