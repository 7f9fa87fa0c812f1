"""Put a drafter's config in its authors' terms, and sort the settings that specdec does not carry over."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

_SPECULATORS_LAYERS = "transformer_layer_config"
_SPECULATORS_IDS = "aux_hidden_state_layer_ids"
# Another publisher's name: the authors', and whether it says the opposite.
_OTHER_NAMES = {
    "shift_label": ("sample_from_anchor", False),
    "dspark_bonus_anchor": ("sample_from_anchor", True),
    "is_neox_style": ("rope_is_neox_style", False),
    "hidden_activation": ("hidden_act", False),
}
# Settings that change what the network computes, with the value at which they change nothing.
_NEUTRAL = {
    "mlp_bias": False,
    "no_rope_layers": [],
    "attn_logit_softcapping": 0,
    "quantization_config": {},
    "markov_head_type": "vanilla",
    "attention_mode": "gqa",
    "gating": False,
    "swiglu_alpha": 1.702,
    "swiglu_limit": 7,
}
_FOR_TRAINING = r".*(loss|dropout|distill|train).*|(num|max)_anchors|initializer_range|confidence_head_alpha"
_SHOWN_BY_TENSORS = (
    r"attention(_sink)?_bias|v_head_dim|tie_word_embeddings|(enable|use)_confidence_head|confidence_head_with_markov"
)
_FOR_LIBRARIES = (
    r"_.*|.*_(token_id|version|backend|implementation)|(torch_)?dtype|architectures|model_type|auto_map|use_cache"
    r"|output_(attentions|hidden_states)|return_dict|id2label|label2id|problem_type|is_encoder_decoder"
    r"|chunk_size_feed_forward|speculators_\w+|eagle_aux_hidden_state_layer_ids"
)
_READ_ELSEWHERE = r"specdec|(dflash|text|transformer_layer)_config|aux_hidden_state_layer_ids|sliding_window_non_causal"
_HARMLESS = re.compile("|".join((_FOR_TRAINING, _SHOWN_BY_TENSORS, _FOR_LIBRARIES, _READ_ELSEWHERE)))


def in_usual_names(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that contradicts its twin keeps its name, and so counts as unknown."""
    renamed = dict(settings)
    for name, (usual, is_opposite) in _OTHER_NAMES.items():
        if (value := settings.get(name)) is not None:
            meant = not value if is_opposite else value
            if renamed.get(usual) in (None, meant):
                renamed[usual] = meant
                del renamed[name]
    return renamed


def unsupported_settings(settings: Mapping[str, Any]) -> Iterator[str]:
    return (key for key, neutral in _NEUTRAL.items() if settings.get(key) not in (None, neutral))


def unknown_settings(settings: Mapping[str, Any], read: Collection[str]) -> list[str]:
    known = {*read, *_NEUTRAL}
    return sorted(
        k for k, value in settings.items() if value is not None and not (k in known or _HARMLESS.fullmatch(k))
    )


def is_speculators(config: dict[str, Any]) -> bool:
    return _SPECULATORS_LAYERS in config or _SPECULATORS_IDS in config


def from_speculators(config: dict[str, Any]) -> dict[str, Any]:
    """The layout of vLLM's speculators library, restated in that of the DFlash authors."""
    layers = config.get(_SPECULATORS_LAYERS)
    flat = {"block_size": 8, **config, **(layers if isinstance(layers, dict) else {})}
    flat["architectures"] = config.get("architectures")
    ids = config.get(_SPECULATORS_IDS)
    # They count the embeddings' output as 0. What is not a list of numbers is left for validation to name.
    is_sound = isinstance(ids, list) and all(isinstance(layer, int) for layer in ids)
    flat["target_layer_ids"] = [layer - 1 for layer in ids or ()] if is_sound else ids
    # Its layers slide by their type alone.
    flat["use_sliding_window"] = isinstance(kinds := flat.get("layer_types"), list) and "sliding_attention" in kinds
    if config.get("sliding_window_non_causal"):
        flat["is_causal"] = False
    return flat


def speculators_verifier(config: dict[str, Any]) -> str:
    """The target's name as it was given for training: a repository, or a path on the trainer's machine."""
    value: Any = config
    for key in ("speculators_config", "verifier", "name_or_path"):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
