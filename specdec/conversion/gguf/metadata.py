"""The metadata of a drafter GGUF for llama.cpp."""

from collections.abc import Mapping
from dataclasses import asdict

from specdec.formats import gguf_keys as keys
from specdec.formats.description import Drafter, Target, yarn_scale
from specdec.formats.gguf_values import BOOL, INT32, Value, array, scalar

_QUANTIZATION_VERSION = 2


def drafter_metadata(
    drafter: Drafter,
    target: Target,
    *,
    tokenizer: Mapping[str, Value],
    causal: bool | None,
) -> dict[str, Value]:
    assert drafter.mask_token_id is not None
    general = {
        "general.architecture": scalar(keys.ARCHITECTURE),
        "general.type": scalar("model"),
        # A local folder's name is no part of the input, so it must not reach the bytes.
        "general.name": scalar(drafter.source.repo or "DFlash drafter"),
        "general.quantization_version": scalar(_QUANTIZATION_VERSION),
    }
    network = _sizes(drafter, target) | _heads(drafter) | _attention(drafter, causal) | _rope(drafter, target)
    return {
        **general,
        **{f"{keys.ARCHITECTURE}.{key}": value for key, value in network.items()},
        **tokenizer,
        keys.MASK_TOKEN: scalar(drafter.mask_token_id),
    }


def default_causality(drafter: Drafter) -> bool | None:
    """llama.cpp has one setting for all layers. Causal is the smaller mistake when they differ."""
    return True if any(drafter.causal_layers) else False if drafter.causality_stated else None


def _sizes(drafter: Drafter, target: Target) -> dict[str, Value]:
    scales = {key: getattr(drafter, name) for name, key in keys.SCALE_KEYS.items()}
    if drafter.embedding_scale is None:
        scales["embedding_scale"] = target.embedding_scale
    elif drafter.embedding_scale == 1 and not target.embedding_scale:
        scales["embedding_scale"] = None
    values = {key: scalar(getattr(drafter, name)) for name, key in keys.SIZE_KEYS.items()}
    values |= {key: scalar(float(scale)) for key, scale in scales.items() if scale is not None}
    values["attention.value_length"] = scalar(drafter.head_size)
    values["attention.layer_norm_rms_epsilon"] = scalar(float(drafter.norm_epsilon))
    # llama.cpp names the layer whose input is read: one more than the authors' id.
    values["target_layers"] = array(INT32, [layer + 1 for layer in drafter.target_layer_ids])
    if drafter.activation != "silu":
        values["hidden_activation"] = scalar(drafter.activation)
    return values


def _heads(drafter: Drafter) -> dict[str, Value]:
    if drafter.method == "dspark":
        has_confidence = "conf_proj.weight" in drafter.tensors
        return {
            "sample_from_anchor": scalar(drafter.samples_from_anchor),
            "has_confidence_head": scalar(has_confidence),
        }
    return {key: scalar(size) for key, size in asdict(drafter.selector).items()} if drafter.selector else {}


def _attention(drafter: Drafter, causal: bool | None) -> dict[str, Value]:
    values = {} if causal is None else {"attention.causal": scalar(causal)}
    if drafter.sliding_window and any(drafter.sliding_layers):  # a window for no layer makes llama.cpp abort
        values["attention.sliding_window"] = scalar(drafter.sliding_window)
        values["attention.sliding_window_pattern"] = array(BOOL, drafter.sliding_layers)
    return values


def _rope(drafter: Drafter, target: Target) -> dict[str, Value]:
    rope = drafter.rope
    values = {"rope.freq_base": scalar(rope.base)}
    if drafter.context_rope_base:
        values[keys.CONTEXT_ROPE_BASE.removeprefix(f"{keys.ARCHITECTURE}.")] = scalar(drafter.context_rope_base)
    if rope.rotated_size is not None:
        values["rope.dimension_count"] = scalar(rope.rotated_size)
    if rope.scaling in ("linear", "yarn"):  # llama3 scaling travels as a tensor
        values["rope.scaling.type"] = scalar(rope.scaling)
        for name, number in rope.parameters.items():
            key, kind = keys.ROPE_KEYS[name]
            values[key] = scalar(kind(number))
        # llama.cpp does not read a drafter's yarn_attn_factor, but multiplies YaRN's usual scale by this.
        if wanted := rope.parameters.get("attention_factor"):
            values["rope.scaling.attn_factor"] = scalar(wanted / yarn_scale(rope.parameters.get("factor", 1)))
    if target.uses_mrope:  # the target hands over four positions a token; the drafter turns by the first alone
        values["rope.dimension_sections"] = array(INT32, [drafter.head_size // 2, 0, 0, 0])
    return values
