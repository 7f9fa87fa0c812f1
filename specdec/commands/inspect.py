"""inspect: what is in a model's files?"""

import math
from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel

from specdec.checks.support import engines_of
from specdec.formats.description import Drafter, Sidecar, Target
from specdec.formats.reader import read_model
from specdec.formats.tensor_layout import borrows_tables
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_source


class Inspected(BaseModel):
    name: str
    reference: str
    role: Literal["drafter", "target"]
    format: str
    architecture: str
    size_bytes: int
    bits: float | None
    hidden_size: int
    layers: int
    vocab_size: int
    has_tokenizer: bool
    damage: list[str]
    details: dict[str, Any]  # what only a drafter, or only a target, has


def inspect(model: ModelName) -> Inspected:
    """Describe a drafter or a target from its metadata and headers."""
    source = open_source(model)
    found = read_model(source)
    return Inspected(
        name=found.label,
        reference=source.reference,
        role="drafter" if isinstance(found, Drafter | Sidecar) else "target",
        format=found.format,
        architecture=found.architecture,
        size_bytes=sum(source.size(name) for name in found.weight_files if name in source.files),
        bits=found.bits,
        hidden_size=found.hidden_size,
        layers=found.depth,
        vocab_size=found.vocab_size,
        has_tokenizer=found.vocabulary is not None,
        damage=list(found.damage),
        details=_details(found),
    )


def _details(model: Drafter | Target) -> dict[str, Any]:
    if not isinstance(model, Drafter | Sidecar):
        return {"has_mtp": model.has_mtp, "experts": model.expert_count, "uses_mrope": model.uses_mrope}
    return {
        "method": model.method,
        **(_of_drafter(model) if isinstance(model, Drafter) else _of_sidecar(model)),
        "parameters": sum(math.prod(tensor.shape) for tensor in model.tensors.values()),
        "tensor_types": dict(Counter(tensor.dtype for tensor in model.tensors.values()).most_common()),
        "provenance": dict(model.provenance),
    }


def _of_drafter(drafter: Drafter) -> dict[str, Any]:
    return {
        "dialect": drafter.dialect,
        "loads_in": engines_of(drafter),
        "block_size": drafter.block_size,
        "longest_draft": drafter.longest_draft,
        "target_layer_ids": list(drafter.target_layer_ids),
        **({"target_layer_ids_guessed": True} if drafter.has_guessed_layer_ids else {}),
        "target_layers": drafter.target_depth,
        "tap_shift": drafter.tap_shift,
        "mask_token_id": drafter.mask_token_id,
        "draft_vocab_size": drafter.draft_vocab_size,
        "rope_base": drafter.rope.base,
        "rope_scaling": drafter.rope.scaling,
        "sliding_window": drafter.sliding_window,
        "sliding_layers": [layer for layer, slides in enumerate(drafter.sliding_layers) if slides],
        "causal_layers": [layer for layer, is_causal in enumerate(drafter.causal_layers) if is_causal],
        "self_contained": not borrows_tables(drafter),
    }


def _of_sidecar(drafter: Sidecar) -> dict[str, Any]:
    return {
        "kind": drafter.kind.value,
        "target_hidden_size": drafter.state_size,
        "target_layers": drafter.target_depth,
        "target_layer_ids": list(drafter.target_layer_ids),
        "longest_draft": drafter.longest_mtp_draft,
    }
