"""A drafter's config.json as ExLlamaV3 must see it."""

from collections.abc import Mapping
from typing import Any

from specdec.checks.support import DEFAULT_TAP_SHIFTS
from specdec.formats.description import Drafter, Target
from specdec.formats.hf_config import CONFIG, read_config
from specdec.sources.names import published_drafter
from specdec.textfiles import read_json_object

RECORD = "specdec"
_FIRST_DFLASH = "DFlashDraftModel"
_KNOWN_TO_NEED_A_SHIFT = ("z-lab/gemma-4-31B-it-DFlash",)  # as ExLlamaV3's authors measured it
_TOKEN_IDS = ("bos_token_id", "eos_token_id", "pad_token_id")


def plausible_tap_shifts(drafter: Drafter, target: Target) -> list[int]:
    """The likeliest first. The authors' code means 0, but some checkpoints of the first DFlash draft well only at 1."""
    if drafter.tap_shift is not None:
        return [drafter.tap_shift]
    has_room = max(drafter.target_layer_ids, default=0) + 1 < target.depth
    if drafter.architecture != _FIRST_DFLASH or not has_room:
        return [0]
    return [1, 0] if published_drafter(drafter.all_names) in _KNOWN_TO_NEED_A_SHIFT else [0, 1]


def tap_shift_applied(drafter: Drafter, *, engine_reads_it: bool) -> int:
    """What ExLlamaV3 adds to the layer ids of this drafter as it is."""
    if drafter.tap_shift is not None and engine_reads_it:
        return drafter.tap_shift
    return DEFAULT_TAP_SHIFTS.get(drafter.architecture, 0)


def matched_config(
    drafter: Drafter, target: Target, tap_shift: int, record: Mapping[str, Any], *, engine_reads_it: bool
) -> dict[str, Any]:
    """Spells out what ExLlamaV3 would miss, or default otherwise than the authors' code."""
    config = read_json_object(drafter.source.path(CONFIG))
    config.pop("auto_map", None)  # the repository's code is not copied
    # An engine that always adds 1 gets ids that are lower by as much. That form is right in every version.
    written = tap_shift if engine_reads_it else DEFAULT_TAP_SHIFTS.get(drafter.architecture, 0)
    layer_ids = [layer + tap_shift - written for layer in drafter.target_layer_ids]
    own = {"mask_token_id": drafter.mask_token_id, "target_layer_ids": layer_ids, "tap_shift": written}
    config |= {key: value for key, value in own.items() if key in config}
    config |= {
        "dflash_config": (config.get("dflash_config") or {}) | own,
        "block_size": drafter.block_size,
        "head_dim": drafter.head_size,
        "num_key_value_heads": drafter.kv_heads,
        "rms_norm_eps": drafter.norm_epsilon,
        RECORD: {**record, "layer_ids_lowered": written != tap_shift},
    }
    if drafter.sliding_window:
        kinds = ["sliding_attention" if slides else "full_attention" for slides in drafter.sliding_layers]
        config |= {"sliding_window": drafter.sliding_window, "layer_types": kinds}
    if drafter.causality_stated:
        config["is_causal"] = all(drafter.causal_layers)
    if CONFIG in target.metadata_files:
        config |= {key: value for key, value in read_config(target.source).items() if key in _TOKEN_IDS}
    return config
