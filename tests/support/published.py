"""The sizes and config layouts of published pairs, and files that have their headers but only holes for weights."""

import json
import math
import os
from dataclasses import dataclass

import pytest
from gguf import GGMLQuantizationType

from specdec.conversion.gguf.metadata import default_causality, drafter_metadata
from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.description import UNUSED
from specdec.formats.gguf_values import INT32, STRING, array, scalar
from specdec.formats.safetensors_header import read_weights
from specdec.pairing.pairs import open_pair
from specdec.sources.source import LocalSource
from tests.support.models import checkpoint_shapes, header_of, write_json
from tests.support.vocabularies import vocabulary_gguf


@dataclass(frozen=True)
class Published:
    drafter: dict
    target: dict
    architecture: str  # the target's, in a GGUF
    vocabulary: str  # the nearest one in llama.cpp's source

    @property
    def sizes(self):
        return self.target.get("text_config", self.target)


def _drafter(*, mask, reads, depth, hidden, inner, vocabulary, base, **others):
    return {
        "architectures": ["DFlashDraftModel"],
        "attention_bias": False,
        "auto_map": {"AutoModel": "dflash.DFlashDraftModel"},
        "block_size": 16,
        "dflash_config": {"mask_token_id": mask, "target_layer_ids": reads},
        "head_dim": 128,
        "hidden_size": hidden,
        "intermediate_size": inner,
        "layer_types": ["full_attention"] * 5,
        "max_position_embeddings": 262144,
        "max_window_layers": 5,
        "model_type": "qwen3",
        "num_attention_heads": 32,
        "num_hidden_layers": 5,
        "num_key_value_heads": 8,
        "num_target_layers": depth,
        "rms_norm_eps": 1e-06,
        "rope_scaling": None,
        "rope_theta": base,
        "sliding_window": None,
        "use_sliding_window": False,
        "vocab_size": vocabulary,
    } | others


def _sizes(hidden, inner, depth, vocabulary):
    return {"hidden_size": hidden, "intermediate_size": inner, "num_hidden_layers": depth, "vocab_size": vocabulary}


def _qwen35(*sizes):
    rope = {"mrope_interleaved": True, "mrope_section": [11, 11, 10], "rope_theta": 10000000, "rope_type": "default"}
    text = _sizes(*sizes) | {"model_type": "qwen3_5_text", "mtp_num_hidden_layers": 1, "rope_parameters": rope}
    return {"architectures": ["Qwen3_5ForConditionalGeneration"], "model_type": "qwen3_5", "text_config": text}


_EARLY = {"max_position_embeddings": 40960, "bos_token_id": 151643, "eos_token_id": 151645}
_SLIDING = {
    "layer_types": ["sliding_attention"] * 4 + ["full_attention"],
    "sliding_window": 2048,
    "use_sliding_window": True,
}
_GEMMA_ROPE = {
    "full_attention": {"partial_rotary_factor": 0.25, "rope_theta": 1000000.0, "rope_type": "proportional"},
    "sliding_attention": {"rope_theta": 10000.0, "rope_type": "default"},
}
_GEMMA_31B = {
    "architectures": ["Gemma4ForConditionalGeneration"],
    "model_type": "gemma4",
    "text_config": _sizes(5376, 21504, 60, 262144) | {"num_experts": None, "rope_parameters": _GEMMA_ROPE},
}
# SpecForge is sgl-project/SpecForge a6b6b02. The other values are from each repository's config.json or model card,
# as public projects quote them.
PAIRS = {
    # SpecForge configs/qwen3-4b-dflash.json; Qwen/Qwen3-4B
    "Qwen3": Published(
        _drafter(
            mask=151669,
            reads=[1, 9, 17, 25, 33],
            depth=36,
            hidden=2560,
            inner=9728,
            vocabulary=151936,
            base=1000000,
            **_EARLY,
        ),
        {"architectures": ["Qwen3ForCausalLM"], "rope_scaling": None} | _sizes(2560, 9728, 36, 151936),
        "qwen3",
        "qwen2",
    ),
    # SpecForge configs/qwen3.5-4b-dflash.json; Qwen/Qwen3.5-4B
    "Qwen3.5": Published(
        _drafter(
            mask=248070, reads=[1, 8, 15, 22, 29], depth=32, hidden=2560, inner=9728, vocabulary=248320, base=10000000
        ),
        _qwen35(2560, 9216, 32, 248320),
        "qwen35",
        "qwen35",
    ),
    # SpecForge configs/qwen3.6-27b-dflash.json; Qwen/Qwen3.6-27B
    "Qwen3.6": Published(
        _drafter(
            mask=248070,
            reads=[1, 16, 31, 46, 61],
            depth=64,
            hidden=5120,
            inner=17408,
            vocabulary=248320,
            base=10000000,
            **_SLIDING,
        ),
        _qwen35(5120, 17408, 64, 248320),
        "qwen35",
        "qwen35",
    ),
    # z-lab/LLaMA3.1-8B-Instruct-DFlash-UltraChat, with Qwen's bos and eos ids; meta-llama/Llama-3.1-8B-Instruct
    "LLaMA": Published(
        _drafter(
            mask=128002,
            reads=[1, 8, 15, 22, 29],
            depth=32,
            hidden=4096,
            inner=12288,
            vocabulary=128256,
            base=1000000,
            block_size=10,
            **_EARLY,
        ),
        {"architectures": ["LlamaForCausalLM"]} | _sizes(4096, 14336, 32, 128256),
        "llama",
        "llama-bpe",
    ),
    # z-lab/gemma-4-31B-it-DFlash; google/gemma-4-31B-it
    "Gemma": Published(
        _drafter(
            mask=4,
            reads=[1, 12, 23, 35, 46, 57],
            depth=60,
            hidden=5376,
            inner=10752,
            vocabulary=262144,
            base=1000000,
            num_attention_heads=64,
            final_logit_softcapping=30.0,
            **_SLIDING,
        ),
        _GEMMA_31B,
        "gemma4",
        "gemma-4",
    ),
}


def not_all_zeros(path, tensors):
    """A 1.0 at each tensor's end and in each megabyte, or it would count as damaged. The rest stays a hole."""
    with path.open("r+b") as file:
        for tensor in tensors:
            for at in range(tensor.offset + tensor.size - 2, tensor.offset, -(2**20) + 4):
                file.seek(at)
                file.write(b"\x80\x3f")
    return path


def hollow_safetensors(path, shapes):
    header, offset = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [offset, offset + 2 * math.prod(shape)]}
        offset += 2 * math.prod(shape)
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text)
    os.truncate(path, 8 + len(text) + offset)
    not_all_zeros(path, read_weights(LocalSource(path.parent), [path.name]).tensors.values())


def hollow_gguf(path, values, shapes):
    tensors = []
    for name, shape in shapes.items():
        kind, width = (GGMLQuantizationType.F32, 4) if len(shape) == 1 else (GGMLQuantizationType.BF16, 2)
        tensors.append(OutputTensor(name, shape, kind, width * math.prod(shape), []))
    with pytest.MonkeyPatch.context() as patch:  # holes take no space
        patch.setattr("specdec.storage.require_space", lambda path, size: None)
        write_gguf(path, values, tensors)
    os.truncate(path, path.stat().st_size + sum(tensor.size for tensor in tensors))
    return path


def hollow_drafter(pair, folder, shards=1):
    write_json(folder / "config.json", pair.drafter)
    shapes = checkpoint_shapes(pair.drafter, len(pair.drafter["dflash_config"]["target_layer_ids"]))
    files = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(shapes)}
    for file in set(files.values()):
        hollow_safetensors(folder / file, {name: shapes[name] for name in shapes if files[name] == file})
    write_json(folder / "model.safetensors.index.json", {"weight_map": files})
    return folder


def hollow_target(pair, llama_tree, folder, name="target", parts=1):
    """A GGUF with a real vocabulary. llama.cpp's source has none of Qwen3.5's size, so that one is padded."""
    header, sizes = header_of(vocabulary_gguf(llama_tree, pair.vocabulary)), pair.sizes
    values = {key: value for key, value in header.values.items() if key.startswith("tokenizer.")}
    vocabulary = header.vocabulary()
    padding = [f"[PAD{i}]" for i in range(len(vocabulary.tokens), sizes["vocab_size"])]
    values["tokenizer.ggml.tokens"] = array(STRING, [*vocabulary.tokens, *padding])
    values["tokenizer.ggml.token_type"] = array(INT32, [*vocabulary.types, *[UNUSED] * len(padding)])
    own = {"embedding_length": scalar(sizes["hidden_size"]), "block_count": scalar(sizes["num_hidden_layers"])}
    if sections := sizes.get("rope_parameters", {}).get("mrope_section"):
        own["rope.dimension_sections"] = array(INT32, [*sections, 0])
    values |= {f"{pair.architecture}.{key}": value for key, value in own.items()}
    values["general.architecture"] = scalar(pair.architecture)
    shape = (sizes["intermediate_size"], sizes["hidden_size"])
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{name}-{part + 1:05}-of-{parts:05}.gguf" for part in range(parts)]
    for part, path in enumerate(paths):
        layers = range(part, sizes["num_hidden_layers"], parts)
        hollow_gguf(path, {} if part else values, {f"blk.{layer}.ffn_up.weight": shape for layer in layers})
    return paths[0]


def hollow_conversion(drafter, target, path):
    """What convert writes, but for the weights."""
    models = open_pair(drafter, target)
    causal, tokenizer = default_causality(models.drafter), models.target.tokenizer_values
    values = drafter_metadata(models.drafter, models.target, tokenizer=tokenizer, causal=causal)
    hollow_gguf(path, values, {name: tensor.shape for name, tensor in models.drafter.tensors.items()})
    return not_all_zeros(path, header_of(path).tensors.values())
