"""Heavy twins: models that write what a small one writes, at the cost of a large one.

Each feed-forward network is widened, and the added part contributes zero. Or it becomes many equal experts, behind a
random router. So acceptance is real.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType

from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.description import Tensor
from specdec.formats.gguf_values import scalar
from tests.support.lettered import as_tensor
from tests.support.models import DEMO, header_of, tensor_bytes, write_json

TARGET_FACTOR, _DRAFTER_FACTOR = 64, 16  # these make 16 GB of SmolLM2-360M at Q8_0, and 156 MB of its drafter
_WIDENED = ("ffn_gate.weight", "ffn_up.weight", "ffn_down.weight")
_ONE_EXPERT_IN = 16  # is used for a token


def write_target(small: Path, path: Path, factor: int, context: int) -> Path:
    """The twin of a Llama's GGUF. Its header claims `context`, as a large model's does."""
    header, tensors = header_of(small), []
    for name, tensor in header.tensors.items():
        times = factor if name.endswith(_WIDENED) else 1
        rows, *columns = tensor.shape
        shape = (rows, columns[0] * times) if "down" in name else (rows * times, *columns)
        chunks = _widened_bytes(small, name, tensor, times)
        tensors.append(OutputTensor(name, shape, GGMLQuantizationType[tensor.dtype], tensor.size * times, chunks))
    width = header.require("llama.feed_forward_length", int) * factor
    sizes = {"llama.feed_forward_length": scalar(width), "llama.context_length": scalar(context)}
    write_gguf(path, {**header.values, **sizes}, tensors)
    return path


def write_experts(small: Path, path: Path, count: int) -> Path:
    header, tensors, noise = header_of(small), [], np.random.default_rng(0)
    for name, tensor in header.tensors.items():
        copies = count if name.endswith(_WIDENED) else 1
        shape = (count, *tensor.shape) if copies > 1 else tensor.shape
        new_name = name.replace(".weight", "_exps.weight") if copies > 1 else name
        chunks = [tensor_bytes(small, tensor)] * copies
        tensors.append(OutputTensor(new_name, shape, GGMLQuantizationType[tensor.dtype], tensor.size * copies, chunks))
        if name.endswith("ffn_gate.weight"):
            router = noise.normal(0, 0.02, (count, tensor.shape[1]))
            tensors.append(as_tensor(name.replace("ffn_gate", "ffn_gate_inp"), router))
    sizes = {"llama.expert_count": scalar(count), "llama.expert_used_count": scalar(max(count // _ONE_EXPERT_IN, 2))}
    write_gguf(path, {**header.values, **sizes}, tensors)
    return path


def widened_drafter(work: Path) -> Path:
    """The demo's. It is made once for each folder."""
    folder = work / "widened"
    return folder if folder.exists() else _write_drafter(DEMO.with_name("SmolLM2-360M-DFlash"), folder, _DRAFTER_FACTOR)


def _write_drafter(small: Path, folder: Path, factor: int) -> Path:
    import torch
    from safetensors.torch import load_file, save_file

    config, weights = json.loads((small / "config.json").read_text()), load_file(small / "model.safetensors")
    for name, weight in weights.items():
        if ".mlp." in name:
            bits = _widened(name, weight.view(torch.int16).numpy(), factor)
            weights[name] = torch.from_numpy(bits).view(weight.dtype)
    write_json(folder / "config.json", config | {"intermediate_size": config["intermediate_size"] * factor})
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def _widened_bytes(file: Path, name: str, tensor: Tensor, factor: int) -> Iterator[bytes]:
    """A generator, so that one tensor at a time is in memory."""
    rows = np.frombuffer(tensor_bytes(file, tensor), np.uint8).reshape(tensor.shape[0], -1)
    yield _widened(name, rows, factor).tobytes()


def _widened(name: str, rows: np.ndarray, factor: int) -> np.ndarray:
    if "down" in name:
        return np.pad(rows, ((0, 0), (0, rows.shape[1] * (factor - 1))))
    return np.tile(rows, (factor, 1))
