"""What a drafter's config leaves open, or asks for in vain. None of it refuses the drafter."""

from collections.abc import Iterator

from specdec.checks.findings import Finding, Pair
from specdec.checks.fixes import MEASURE


def unknown_settings(pair: Pair) -> Iterator[Finding]:
    if unknown := pair.drafter.unknown:
        message = (
            f"specdec does not know {'; '.join(unknown)}, and goes by the tensors and the other settings. "
            "If the drafter computes more than they show, it will draft badly."
        )
        yield Finding("unknown-settings", "unchecked", message, MEASURE)


def guessed_layer_ids(pair: Pair) -> Iterator[Finding]:
    if pair.drafter.has_guessed_layer_ids:
        message = (
            f"The config lists no target_layer_ids. {list(pair.drafter.target_layer_ids)} is a guess, spaced as the "
            "authors' code does; many drafters read other layers."
        )
        yield Finding("layer-ids", "warning", message, "Add the target_layer_ids that the drafter was trained with.")


def unswitched_window(pair: Pair) -> Iterator[Finding]:
    if window := pair.drafter.unswitched_window:
        message = (
            f"The config has sliding layers and a window of {window} tokens, but use_sliding_window is not true. The "
            "window is left out, as transformers does; if it was trained with one, it drafts badly in long contexts."
        )
        yield Finding(
            "sliding-window", "warning", message, 'To keep it, set "use_sliding_window": true in config.json.'
        )


def context_rope_base(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    if drafter.context_rope_base not in (None, drafter.rope.base):
        message = (
            f"The drafter has a backbone_rotary_base of {drafter.context_rope_base:g}. {pair.engine} has no place for "
            f"it and uses {drafter.rope.base:g} throughout, so it may accept far less."
        )
        yield Finding("rope", "warning", message, f"{MEASURE} ik_llama.cpp reads the setting.")
