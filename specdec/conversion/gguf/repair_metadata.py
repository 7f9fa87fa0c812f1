"""Complete a GGUF drafter's description from its original, and say what that changes in the file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from specdec.formats import dialects, loader_keys
from specdec.formats import gguf_keys as keys
from specdec.formats.description import Drafter
from specdec.formats.gguf_values import Value, scalar

_TRAINED_WITH = (
    *("causal_layers", "causality_stated", "block_size", "norm_epsilon", "context_rope_base"),
    *("activation", "samples_from_anchor", "selector", "target_depth", *keys.SCALE_KEYS),
)
# Keys that are written anew or not at all. Every other key of the input is kept.
_OF_THE_FILE: tuple[str, ...] = ("split.", "general.alignment", keys.PROVENANCE_PREFIX)
_REPLACED = (
    *(*_OF_THE_FILE, "dflash.vocab_size", "dflash.hidden_activation", keys.MTP_LAYERS),
    *("dflash.attention.causal", "dflash.attention.sliding_window", "dflash.rope.dimension_"),
    keys.OLD_ROPE_FACTOR,
    keys.CONTEXT_ROPE_BASE,
    *(f"dflash.{key}" for key in ("rope.scaling.type", *keys.SCALE_KEYS.values())),
    *(f"dflash.{key}" for key, _ in keys.ROPE_KEYS.values()),
)
_OF_ANY_NETWORK = (keys.TARGET_LAYERS, "dflash.block_size", "dflash.embedding_scale", "dflash.rope.dimension_sections")


def mended(drafter: Drafter, original: Drafter | None) -> Drafter:
    if original:
        ruled_out = () if original.unsupported else keys.UNUSUAL
        values = {key: value for key, value in drafter.gguf_values.items() if key not in ruled_out}
        window = drafter if original.unswitched_window else original
        return replace(
            drafter,
            sliding_window=window.sliding_window,
            sliding_layers=window.sliding_layers,
            gguf_values=values | {"dflash.block_size": scalar(original.block_size)},
            rope=original.rope if original.rope.is_known else drafter.rope,
            target_layer_ids=original.target_layer_ids or drafter.target_layer_ids,
            mask_token_id=drafter.mask_token_id if original.mask_token_id is None else original.mask_token_id,
            **{name: getattr(original, name) for name in _TRAINED_WITH},
        )
    if not drafter.causality_stated and (causal := drafter.recorded_causality) is not None:
        return replace(drafter, causal_layers=(causal,) * drafter.depth, causality_stated=True)
    return drafter


def kept_values(drafter: Drafter, *, keeps_tokenizer: bool) -> dict[str, Value]:
    replaced = _OF_THE_FILE if drafter.has_other_attention else _REPLACED
    replaced += () if keeps_tokenizer else ("tokenizer.",)
    refused = loader_keys.refused_keys(drafter)
    return {
        key: loader_keys.retyped(key, value)
        for key, value in drafter.gguf_values.items()
        if not key.startswith(replaced) and key not in refused
    }


def written_values(drafter: Drafter, fresh: Mapping[str, Value]) -> dict[str, Value]:
    """Of a conversion's keys, those that hold for this drafter: one with other attention keeps its own."""
    return {
        key: value
        for key, value in fresh.items()
        if not drafter.has_other_attention or not key.startswith("dflash.") or key in _OF_ANY_NETWORK
    }


def describe_changes(drafter: Drafter, values: Mapping[str, Value], dialect: dialects.Dialect) -> Iterator[str]:
    """From the input to `values`. Keys are named as llama.cpp spells them."""
    old, before = dialects.DIALECTS[drafter.dialect], drafter.gguf_values
    if old is not dialect:
        yield f"dialect: {old.name} → {dialect.name}"
        if before.get(keys.TARGET_LAYERS) == values[keys.TARGET_LAYERS]:
            ids = [[layer + each.first_layer for layer in drafter.target_layer_ids] for each in (old, dialect)]
            yield f"{old.layers_key} = {ids[0]} → {dialect.layers_key} = {ids[1]} (the same layers)"
        for stem in sorted(old.tensors.keys() | dialect.tensors.keys()):
            if (was := old.tensors.get(stem, stem)) != (now := dialect.tensors.get(stem, stem)):
                yield f"tensor {was} → {now}"
    if not (drafter.vocabulary and keys.has_whole_tokenizer(before)):
        yield "tokenizer: copied from the target"
    elif (was := _shown(before.get(keys.PRE_TOKENIZER))) != (now := _shown(values.get(keys.PRE_TOKENIZER))):
        yield f"{keys.PRE_TOKENIZER}: {was} → {now}, with the rest of the target's tokenizer"
    skipped = () if dialect is dialects.CURRENT else keys.NOT_IN_FORKS
    listed = {keys.MASK_TOKEN, *loader_keys.refused_keys(drafter)}
    for key in sorted(before.keys() | values.keys()):
        if (key.startswith("dflash.") or key in listed) and (key not in skipped):
            was, now = (_shown(side.get(key)) for side in (before, values))
            if was != now:
                yield f"{key}: {was} → {now}"
    for key, value in sorted(before.items()):
        if key in values and loader_keys.retyped(key, value) != value:
            yield f"{key}: stored in the type that the engine reads"


def _shown(value: Value | None) -> str:
    decoded = value.decode() if value else "absent"
    return f"{decoded:g}" if isinstance(decoded, float) else str(decoded)
