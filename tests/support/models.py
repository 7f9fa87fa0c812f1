"""Real and generated models for the tests."""

import json
import shutil
from pathlib import Path

import numpy as np

from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.gguf_header import read_gguf
from specdec.sources.source import LocalSource

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
DEMO = ROOT / "recipes" / "demo" / "SmolLM2-135M-DFlash"
SWA = DATA / "swa"
DEMO_EXL3 = DATA / "demo-exl3"  # the demo drafter, padded to a hidden size of 768
SMOL_REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL = f"{SMOL_REPO}@12fd25f77366fa6b3b4b768ec3050bf629380bac"

TINY_DRAFTER = {
    "architectures": ["DFlashDraftModel"],
    "model_type": "qwen3",
    "block_size": 8,
    "dflash_config": {"mask_token_id": 16, "target_layer_ids": [1, 5, 9]},
    "head_dim": 16,
    "hidden_size": 64,
    "intermediate_size": 96,
    "max_position_embeddings": 4096,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "num_target_layers": 12,
    "rope_theta": 1000000,
    "vocab_size": 49152,
}
TINY_TARGET = {"hidden_size": 64, "num_hidden_layers": 12, "num_attention_heads": 4, "num_key_value_heads": 2}
SLIDING = {"use_sliding_window": True, "sliding_window": 64, "layer_types": ["sliding_attention", "full_attention"]}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


def checkpoint_shapes(config, layers_read):
    """Written out apart from the product's own table, from the authors' modules."""
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], config.get("head_dim", 128)
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    layer = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "self_attn.q_norm": (head,),
        "self_attn.k_norm": (head,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    shapes = {"fc": (hidden, layers_read * hidden), "hidden_norm": (hidden,), "norm": (hidden,)}
    shapes |= {f"layers.{i}.{name}": shape for i in range(config["num_hidden_layers"]) for name, shape in layer.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def save_weights(path, arrays, dtype="BF16"):
    header, blobs, offset = {}, [], 0
    for name, values in arrays.items():
        is_integer = np.asarray(values).dtype == np.int64
        values = np.asarray(values, None if is_integer else np.float32)
        kind = "I64" if is_integer else dtype
        stored = {"BF16": (values.view(np.uint32) >> 16).astype("<u2"), "F32": values, "I64": values}.get(kind)
        blobs.append((values.astype("<f2") if stored is None else stored).tobytes())
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": [offset, offset + len(blobs[-1])]}
        offset += len(blobs[-1])
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + b"".join(blobs))


def make_drafter(folder, *, tensors=None, shards=1, dtype="BF16", scale=0.05, **changes):
    """A drafter with seeded weights. In `tensors` a shape adds or changes a tensor and None removes one."""
    config = TINY_DRAFTER | changes
    write_json(folder / "config.json", config)
    layers_read = len(config["dflash_config"].get("target_layer_ids", ())) or config["num_hidden_layers"]
    shapes = checkpoint_shapes(config, layers_read) | (tensors or {})
    random = np.random.default_rng(0)
    arrays = {name: random.normal(0, scale, shape) for name, shape in shapes.items() if shape}
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    placed = {name: files[i % shards] if shards > 1 else "model.safetensors" for i, name in enumerate(arrays)}
    for file in set(placed.values()):
        save_weights(folder / file, {name: arrays[name] for name in arrays if placed[name] == file}, dtype)
    if shards > 1:
        write_json(folder / "model.safetensors.index.json", {"weight_map": placed})
    return folder


def copy_metadata(source, folder, **changes):
    """A target's metadata without its weights, with changes to its config."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors", "README.md"))
    edit_json(folder / "config.json", **changes)
    return folder


def header_of(path):
    return read_gguf(LocalSource(Path(path)))


def tensor_bytes(path, tensor):
    return LocalSource(Path(path)).read(tensor.file, tensor.offset, tensor.size)


def rewrite_gguf(source, path, values=None, rename=lambda name: name):
    """A copy of a GGUF. In `values` None removes a key; a tensor renamed to None is left out."""
    from gguf import GGMLQuantizationType

    header = header_of(source)
    metadata = {key: value for key, value in {**header.values, **(values or {})}.items() if value is not None}
    tensors = [
        OutputTensor(rename(name), t.shape, GGMLQuantizationType[t.dtype], t.size, [tensor_bytes(source, t)])
        for name, t in header.tensors.items()
        if rename(name)
    ]
    write_gguf(path, metadata, tensors)
    return path


def zero_the_end(file, kept=0.5):
    """As an unfinished download leaves a file whose space was reserved."""
    data = Path(file).read_bytes()
    Path(file).write_bytes(data[: int(len(data) * kept)].ljust(len(data), b"\0"))
    return Path(file)


def forget_what_was_written(home):
    """As if version 0.1 had written the files, or another machine."""
    shutil.rmtree(home / "written", ignore_errors=True)
    shutil.rmtree(home / "v1" / "hashes", ignore_errors=True)
