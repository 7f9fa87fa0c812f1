"""Generated models of published sizes."""

import json
import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as Type

from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.gguf_values import scalar
from tests.support import vocabularies
from tests.support.models import checkpoint_shapes, edit_json, header_of, rewrite_gguf, write_json
from tests.support.published import PAIRS

_QWEN3 = PAIRS["Qwen3"]
WORDS = range(1000, 2000)  # token ids
_NOISE_ITEMS = 2**22


def write_drafter(folder: Path, widening: int = 1) -> Path:
    """Qwen3-4B's drafter (1.07 GB) with seeded noise. A widening of 14 makes it ten times as large."""
    config = _QWEN3.drafter | {"intermediate_size": _QWEN3.drafter["intermediate_size"] * widening}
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


def write_runnable_target(vocabulary: Path, path: Path) -> Path:
    """Qwen3-4B with seeded noise in the types of a Q4_K_M (2.5 GB), and the tokenizer of the GGUF `vocabulary`."""
    hidden, inner, depth, tokens = (
        _QWEN3.sizes[key] for key in ("hidden_size", "intermediate_size", "num_hidden_layers", "vocab_size")
    )
    heads, kv_heads, head = 32, 8, 128
    sizes = {
        **{"block_count": depth, "context_length": 40960, "embedding_length": hidden, "feed_forward_length": inner},
        **{"attention.head_count": heads, "attention.head_count_kv": kv_heads, "rope.freq_base": 1e6},
        **{"attention.key_length": head, "attention.value_length": head, "attention.layer_norm_rms_epsilon": 1e-6},
    }
    values = {key: value for key, value in header_of(vocabulary).values.items() if key.startswith("tokenizer.")}
    values |= {"general.architecture": scalar("qwen3"), **{f"qwen3.{key}": scalar(size) for key, size in sizes.items()}}
    tensors = [_embeddings(tokens, hidden), _ones("output_norm", hidden)]
    for layer in range(depth):
        norms = {"attn_norm": hidden, "ffn_norm": hidden, "attn_q_norm": head, "attn_k_norm": head}
        matrices = {
            **{"attn_q": (heads * head, hidden), "attn_output": (hidden, heads * head)},
            **dict.fromkeys(("attn_k", "attn_v"), (kv_heads * head, hidden)),
            **{"ffn_gate": (inner, hidden), "ffn_up": (inner, hidden), "ffn_down": (hidden, inner)},
        }
        tensors += [_ones(f"blk.{layer}.{name}", size) for name, size in norms.items()]
        for name, shape in matrices.items():
            has_more_bits = name in ("attn_v", "ffn_down") and layer % 2
            tensors.append(_noise(f"blk.{layer}.{name}", shape, Type.Q6_K if has_more_bits else Type.Q4_K))
    write_gguf(path, values, tensors)
    return path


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
