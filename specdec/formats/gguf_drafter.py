"""Describe a drafter GGUF of any dialect."""

from dataclasses import fields
from typing import Any

from specdec.errors import InputError
from specdec.formats import dialects
from specdec.formats import gguf_keys as keys
from specdec.formats.description import DEEPSEEK_V4, LATENT_ATTENTION, Drafter, Rope, Selector
from specdec.formats.gguf_header import GgufHeader, read_gguf
from specdec.formats.gguf_values import ARRAY
from specdec.formats.hf_config import is_drafter_architecture
from specdec.formats.integrity import MAX_DRAFTER_LAYERS, MAX_VOCABULARY, damaged
from specdec.formats.sidecars import holds_head, sidecar_kind
from specdec.formats.tensor_layout import method_of
from specdec.formats.wrong_role import NotADrafterError
from specdec.quoting import shell_line
from specdec.sources.source import Source

_FORK_KEYS = "dflash.dflash."
# Sizes that llama.cpp also takes as a list, one for each layer.
_PER_LAYER = ("feed_forward_length", "attention.head_count", "attention.head_count_kv")


def read_gguf_drafter(source: Source) -> Drafter:
    spelt = read_gguf(source)
    architecture = spelt.require("general.architecture", str)
    dialect = dialects.recognise(spelt)
    if not dialect:
        raise _not_dflash(source, spelt, architecture)
    header = dialects.to_current(spelt, dialect)
    network = _other_network(header)
    sizes = _sizes(header, is_usual=not network)
    scales: dict[str, Any] = {name: header.get(f"dflash.{key}", float) for name, key in keys.SCALE_KEYS.items()}
    vocabulary = header.vocabulary()
    vocab_size = len(vocabulary.tokens) if vocabulary else header.get("dflash.vocab_size", int) or 0
    if vocab_size > MAX_VOCABULARY:
        raise damaged(header.label, f"It claims {vocab_size} tokens.")
    mapping = header.tensors.get("d2t")
    activation = header.get("dflash.hidden_activation", str)
    method = method_of(set(header.tensors))
    recorded_depth = (
        f"{architecture}.dflash.n_target_layers"  # in the other lucebox dialect it counts the layers that are read
        if dialect is dialects.LUCEBOX_GEMMA
        else f"{keys.PROVENANCE_PREFIX}target_depth"
    )
    return Drafter(
        source=source,
        format="gguf",
        architecture=architecture,
        dialect=dialect.name,
        method=method,
        samples_from_anchor=method == "dspark" and header.get("dflash.sample_from_anchor", bool) is not False,
        selector=_selector(header) if method == "dflash2" else None,
        other_network=network,
        metadata_files=(),
        weight_files=header.files,
        damage=header.damage,
        names=header.names(),
        base_models=header.base_models(),
        vocab_size=vocab_size,
        draft_vocab_size=mapping.shape[0] if mapping and mapping.shape else vocab_size,
        vocabulary=vocabulary,
        norm_epsilon=header.require("dflash.attention.layer_norm_rms_epsilon", float),
        activation="silu" if activation is None else activation,
        rope=_rope(header),
        context_rope_base=header.get(keys.CONTEXT_ROPE_BASE, float) or None,
        mask_token_id=header.get(keys.MASK_TOKEN, int),
        # llama.cpp names the layer whose input is read: one more than the authors' id.
        target_layer_ids=tuple(layer - 1 for layer in header.items(keys.TARGET_LAYERS, int)),
        target_depth=spelt.get(recorded_depth, int) or None,
        tensors=header.tensors,
        unsupported=tuple(
            f"the key {key.removeprefix('dflash.')}"
            for key in header.values
            if _FORK_KEYS in key and key != keys.CONTEXT_ROPE_BASE
        ),
        provenance=header.provenance(),
        gguf_values=header.values,
        is_sealed=header.get(keys.SEAL, str) == keys.seal(header.values),
        **sizes,
        **scales,
        **_attention(header, sizes["depth"], dialect),
    )


def _not_dflash(source: Source, header: GgufHeader, architecture: str) -> InputError:
    if kind := sidecar_kind(header):
        fix = "Name it as the drafter of specdec verify or specdec sweep."
        return InputError(f"the {kind} {source.label} runs as it is: specdec does not rewrite one", fix=fix)
    message, detail = (
        f"{source.label} is not a DFlash drafter that specdec knows",
        f"Its architecture is {architecture}.",
    )
    if is_drafter_architecture(architecture) or {"fc.weight", f"{architecture}.fc.weight"} & header.tensors.keys():
        fix = "It was made for a fork: convert the original safetensors drafter instead."
        return InputError(message, detail=detail, fix=fix)
    if holds_head(header):
        detail += f"\nTo draft with its MTP head, take that out: specdec convert {shell_line([source.reference])}"
    return NotADrafterError(message, detail)


def _other_network(header: GgufHeader) -> str | None:
    """A key that marks one counts only if the tensors bear it out."""
    if "blk.0.attn_k.weight" not in header.tensors:
        if header.get("dflash.hyper_connection.count", int):
            return DEEPSEEK_V4
        if "dflash.attention.kv_lora_rank" in header.values:
            return LATENT_ATTENTION
    if any("lilicorr" in name for name in header.tensors):
        return "LiLiCorr"
    return "Laguna" if f"{_FORK_KEYS}laguna" in header.values else None


def _sizes(header: GgufHeader, *, is_usual: bool) -> dict[str, Any]:
    heads = _size(header, "attention.head_count")
    defaults = {  # the engine's
        "kv_heads": heads,
        "head_size": header.require("dflash.embedding_length", int) // max(heads, 1),
        "block_size": 16,
        **({} if is_usual else {"feed_forward_size": 0}),
    }
    sizes = {
        name: defaults[name] if name in defaults and f"dflash.{key}" not in header.values else _size(header, key)
        for name, key in keys.SIZE_KEYS.items()
    }
    if not 0 < sizes["depth"] <= MAX_DRAFTER_LAYERS:
        raise damaged(header.label, f"It claims {sizes['depth']} layers.")
    if odd := [name for name, size in sizes.items() if not 0 <= size < 2**31]:
        raise damaged(header.label, f"Its {keys.SIZE_KEYS[odd[0]]} is {sizes[odd[0]]}.")
    return sizes


def _size(header: GgufHeader, name: str) -> int:
    key = f"dflash.{name}"
    if name in _PER_LAYER and key in header.values and header.values[key].type == ARRAY:
        sizes = header.items(key, int)
        if len(set(sizes)) == 1 and len(sizes) == header.require("dflash.block_count", int):
            return sizes[0]
    return header.require(key, int)


def _attention(header: GgufHeader, depth: int, dialect: dialects.Dialect) -> dict[str, Any]:
    window = header.get("dflash.attention.sliding_window", int) or None
    sliding = header.flags("dflash.attention.sliding_window_pattern") if window else ()
    causal = header.get("dflash.attention.causal", bool)
    # llama.cpp takes a file without the key as not causal; the forks follow the authors' code.
    by_kind = causal is None and dialect is not dialects.CURRENT and len(sliding) == depth
    return {
        "sliding_window": window,
        "sliding_layers": sliding,
        "causal_layers": sliding if by_kind else (bool(causal),) * depth,
        "causality_stated": causal is not None,
    }


def _selector(header: GgufHeader) -> Selector:
    sizes = {field.name: header.require(f"dflash.{field.name}", int) for field in fields(Selector)}
    if min(sizes.values()) < 1:
        raise damaged(header.label, "A size of its DFlash2 head is not positive.")
    return Selector(**sizes)


def _rope(header: GgufHeader) -> Rope:
    given = {name: header.get(f"dflash.{key}", kind) for name, (key, kind) in keys.ROPE_KEYS.items()}
    scaling = header.get("dflash.rope.scaling.type", str)
    if scaling not in (None, "none", "linear", "yarn"):
        raise damaged(header.label, f"Its rope scaling is {scaling!r}.")
    if given["factor"] is None:
        given["factor"] = header.get(keys.OLD_ROPE_FACTOR, float)
    if scaling is None and given["factor"] not in (None, 0, 1):  # llama.cpp's default
        scaling = "linear"
    base = header.get("dflash.rope.freq_base", float)
    return Rope(
        base=10000.0 if base is None else base,
        scaling=scaling if scaling and scaling != "none" else "default",
        parameters={name: value for name, value in given.items() if value is not None},
        rotated_size=header.get("dflash.rope.dimension_count", int),
        sections=header.items("dflash.rope.dimension_sections", int) or None,
    )
