"""Write a drafter for a wider model, in the DFlash authors' layout.

llama.cpp runs a drafter only at its target's width, so it is padded with zeros. It keeps its own model's embeddings and
head, which its layers were trained with.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType

from specdec import progress
from specdec.adaptation.regression import Matrix
from specdec.checks.findings import Pair
from specdec.conversion.gguf.tables import borrowed_tables
from specdec.conversion.gguf.tensors import encode, token_ids
from specdec.formats.description import MOVED_FROM, Drafter, Target, Tensor
from specdec.formats.hf_config import CONFIG
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD, checkpoint_name, required_shapes
from specdec.formats.weights import as_float32, float_rows
from specdec.sources.source import Source

WEIGHTS = "model.safetensors"
_ROWS_AT_ONCE = 2048


def reshaped(drafter: Drafter, target: Target, layers: Sequence[int], head_rows: int) -> Drafter:
    """The sizes that it has on that target. The zeros lower every mean square, and so a norm's epsilon too."""
    return replace(
        drafter,
        hidden_size=target.hidden_size,
        target_layer_ids=tuple(layers),
        target_depth=target.depth,
        draft_vocab_size=head_rows,
        norm_epsilon=drafter.norm_epsilon * drafter.hidden_size / target.hidden_size,
    )


def write_moved(
    own: Pair, target: Target, layers: Sequence[int], projection: Matrix, head_tokens: Sequence[int], folder: Path
) -> None:
    """`own` is the drafter with its own model. `projection` replaces the one that reads the hidden states."""
    old, new = own.drafter, reshaped(own.drafter, target, layers, len(head_tokens))
    stored = {name: (old.source, tensor) for name, tensor in old.tensors.items()}
    stored |= {name: (own.target.source, tensor) for name, tensor in borrowed_tables(old, own.target).items()}
    shapes = {**required_shapes(new), EMBEDDINGS: (target.vocab_size, new.hidden_size)}
    shapes[HEAD] = (len(head_tokens), new.hidden_size)
    row_of = {token: row for row, token in enumerate(token_ids(old) or range(target.vocab_size))}

    def data(name: str) -> Iterator[bytes]:
        if name == "d2t":  # a checkpoint holds the distance from the row's number to the id
            yield (np.array(head_tokens, "<i8") - np.arange(len(head_tokens))).tobytes()
        elif name == "fc.weight":
            yield _padded(projection, shapes[name])
        elif name == HEAD:
            yield from _table(*stored[name], [row_of[token] for token in head_tokens], new.hidden_size, {})
        elif name == EMBEDDINGS:
            mask = old.mask_embedding
            replaced = {old.mask_token_id: as_float32(mask.data, mask.dtype)} if mask else {}
            yield from _table(*stored[name], range(target.vocab_size), new.hidden_size, replaced)
        else:
            yield _widened(name, float_rows(*stored[name]), shapes[name], old, new)

    _write_safetensors(folder / WEIGHTS, {name: (shape, data(name)) for name, shape in sorted(shapes.items())})
    config = _config(new, old.embedding_scale or own.target.embedding_scale or (target.embedding_scale and 1))
    config |= {"vocab_size": target.vocab_size, "specdec": {MOVED_FROM: own.target.label}}
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def _widened(name: str, values: Matrix, shape: tuple[int, ...], old: Drafter, new: Drafter) -> bytes:
    if name.endswith("norm.weight") and not name.endswith(("q_norm.weight", "k_norm.weight")):
        values = values * np.float32(math.sqrt(old.hidden_size / new.hidden_size))
    elif name.endswith("conv_proj.weight") and old.selector:  # its rows are a run of groups for each tap
        taps = 2 * old.selector.conv_kernel_size
        values, shape = values.reshape(taps, -1, old.hidden_size), (taps, shape[0] // taps, new.hidden_size)
    return _padded(values, shape)


def _table(
    source: Source, tensor: Tensor, rows: Sequence[int], width: int, replaced: Mapping[int | None, Matrix]
) -> Iterator[bytes]:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chosen = rows[start : start + _ROWS_AT_ONCE]
        values = float_rows(source, tensor, chosen)
        for row in replaced.keys() & set(chosen):
            values[chosen.index(row)] = replaced[row]
        yield _padded(values, (len(values), width))


def _padded(values: Matrix, shape: tuple[int, ...]) -> bytes:
    """In front, since zeros at the end are what an unfinished download leaves."""
    margins = [(size - present, 0) for size, present in zip(shape, values.shape, strict=True)]
    return encode(np.pad(values, margins).reshape(-1), GGMLQuantizationType.BF16)


def _write_safetensors(path: Path, tensors: Mapping[str, tuple[tuple[int, ...], Iterable[bytes]]]) -> None:
    """The library's writer wants all tensors in memory at once, and bfloat16 only from torch."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, (shape, _) in tensors.items():
        dtype, item_bytes = ("I64", 8) if name == "d2t" else ("BF16", 2)
        start, end = end, end + item_bytes * math.prod(shape)
        header[checkpoint_name(name)] = {"dtype": dtype, "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file, progress.Task("Writing the moved drafter", end, in_bytes=True) as task:
        file.write(len(text).to_bytes(8, "little") + text)
        for _, chunks in tensors.values():
            for chunk in chunks:
                task.advance(file.write(chunk))


def _config(drafter: Drafter, embedding_scale: float | None) -> dict[str, Any]:
    rope, sliding = drafter.rope, drafter.sliding_layers or (False,) * drafter.depth
    own = {"mask_token_id": drafter.mask_token_id, "target_layer_ids": drafter.target_layer_ids}
    config = {
        "architectures": ["DFlash2DraftModel" if drafter.selector else "DFlashDraftModel"],
        "model_type": "qwen3",
        "dtype": "bfloat16",
        "hidden_size": drafter.hidden_size,
        "intermediate_size": drafter.feed_forward_size,
        "num_hidden_layers": drafter.depth,
        "num_attention_heads": drafter.heads,
        "num_key_value_heads": drafter.kv_heads,
        "head_dim": drafter.head_size,
        "hidden_act": drafter.activation,
        "rms_norm_eps": drafter.norm_epsilon,
        "max_position_embeddings": drafter.context_length,
        "rope_theta": rope.base,
        "rope_scaling": None if rope.scaling == "default" else {"rope_type": rope.scaling, **rope.parameters},
        "layer_types": ["sliding_attention" if slides else "full_attention" for slides in sliding],
        "use_sliding_window": bool(drafter.sliding_window),
        "sliding_window": drafter.sliding_window,
        "is_causal": any(drafter.causal_layers) if drafter.causality_stated or not any(sliding) else None,
        "block_size": drafter.block_size,
        "num_target_layers": drafter.target_depth,
        "draft_vocab_size": drafter.draft_vocab_size,
        "input_embedding_scale": embedding_scale,
        "output_multiplier": drafter.logit_scale,
        "final_logit_softcapping": drafter.logit_softcap,
        "dflash_config": own | (asdict(drafter.selector) if drafter.selector else {}),
    }
    return {key: value for key, value in config.items() if value is not None}
