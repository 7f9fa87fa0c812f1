"""The config layout of vLLM's speculators library, restated in the layout of the DFlash authors."""

from typing import Any

_LAYERS = "transformer_layer_config"
_IDS = "aux_hidden_state_layer_ids"


def is_speculators(config: dict[str, Any]) -> bool:
    return _LAYERS in config or _IDS in config


def flatten(config: dict[str, Any]) -> dict[str, Any]:
    layers = config.get(_LAYERS)
    flat = {"block_size": 8, **config, **(layers if isinstance(layers, dict) else {})}
    flat["architectures"] = config.get("architectures")
    ids = config.get(_IDS)
    # They count the embeddings' output as 0. What is not a list of numbers is left for validation to name.
    is_sound = isinstance(ids, list) and all(isinstance(layer, int) for layer in ids)
    flat["target_layer_ids"] = [layer - 1 for layer in ids or ()] if is_sound else ids
    # Its layers slide by their type alone.
    flat["use_sliding_window"] = isinstance(kinds := flat.get("layer_types"), list) and "sliding_attention" in kinds
    if config.get("sliding_window_non_causal"):
        flat["is_causal"] = False
    return flat


def verifier(config: dict[str, Any]) -> str:
    """The target's name as it was given for training: a repository, or a path on the trainer's machine."""
    value: Any = config
    for key in ("speculators_config", "verifier", "name_or_path"):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
