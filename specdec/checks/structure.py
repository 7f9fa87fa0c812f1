"""Are the files whole, is the drafter one that the engine can run, and what does its config leave open?"""

from collections.abc import Iterator, Sequence

from specdec.catalog import FORMAT_OF
from specdec.checks import value_ranges
from specdec.checks.findings import AnyPair, Finding, Pair, WeightState
from specdec.checks.fixes import GET_AGAIN, MEASURE, OTHER_ENGINE, PUBLISHED_CONFIG, repair_fix
from specdec.formats import exl3
from specdec.formats.description import Tensor
from specdec.formats.tensor_layout import optional_shapes, required_shapes


def whole_files(pair: AnyPair) -> Iterator[Finding]:
    for message in (*pair.drafter.damage, *pair.target.damage):
        yield Finding("cut-off", "error", message, "Download the file again.")


def target_weights(pair: Pair) -> Iterator[Finding]:
    if pair.target.format == "gguf" and not pair.target.weight_files:
        message = f"{pair.target.label} holds no tensors: it describes a model, but no engine can run it."
        yield Finding("tensors", "warning", message, "Serve a GGUF that has the model's weights.")


def formats(pair: AnyPair) -> Iterator[Finding]:
    foreign = "gguf" if FORMAT_OF[pair.engine] == "exl3" else "exl3"
    for role, model in (("drafter", pair.drafter), ("target", pair.target)):
        if model.format == foreign:
            message = f"The {role} {model.label} is in {foreign.upper()} format, which {pair.engine} does not load."
            fix = "One engine runs both models: name two GGUFs, two EXL3 folders, or the original safetensors drafter."
            yield Finding("format", "error", message, fix)


def block_size(pair: Pair) -> Iterator[Finding]:
    if pair.drafter.longest_draft < 1:
        message = f"A block size of {pair.drafter.block_size} leaves no room for a drafted token."
        yield Finding("block-size", "error", message, GET_AGAIN)


def projection(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    found, needed = drafter.tensors.get("fc.weight"), required_shapes(drafter)["fc.weight"]
    if found and drafter.target_layer_ids and not _has_shape(found, needed):
        message = (
            f"The projection is {_shape(found.shape)}, but {len(drafter.target_layer_ids)} target layers "
            f"of size {drafter.hidden_size} need {_shape(needed)}."
        )
        is_mendable = pair.original and pair.original.target_layer_ids not in ((), drafter.target_layer_ids)
        fix = repair_fix(pair) if is_mendable else "Use the config that was published with these weights."
        yield Finding("projection", "error", message, fix)


def tensors(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    if drafter.other_network and drafter.tensors:
        message = f"specdec does not know the tensors of a drafter with {drafter.other_network} layers."
        yield Finding("tensors", "unchecked", message, MEASURE)
        return
    required = required_shapes(drafter)
    known = required | optional_shapes(drafter)
    if missing := [name for name in required if name not in drafter.tensors]:
        message = f"The drafter lacks {_some(missing)}." if drafter.tensors else "The drafter holds no tensors at all."
        yield Finding("tensors", "error", message, GET_AGAIN)
    misshapen = [
        f"{name} ({_shape(tensor.shape)}, not {_shape(known[name])})"
        for name, tensor in drafter.tensors.items()
        if name in known and name != "fc.weight" and not _has_shape(tensor, known[name])
    ]
    if misshapen:
        yield Finding("tensors", "error", f"Tensors have the wrong shape: {_some(misshapen)}.", GET_AGAIN)
    if (mapping := drafter.tensors.get("d2t")) and mapping.dtype != "I64":
        yield Finding("tensors", "error", f"The token map d2t is stored as {mapping.dtype}, not I64.", GET_AGAIN)
    if pair.engine != "exllamav3" and (extra := [name for name in drafter.tensors if name not in known]):
        message = f"The drafter has tensors that specdec has no place for: {_some(extra)}."
        yield Finding("unsupported", "error", message, OTHER_ENGINE)


def window_pattern(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    if drafter.format == "gguf" and not drafter.has_window_pattern:
        message = "The drafter has a sliding window, but does not say for each of its layers whether it slides."
        yield Finding("sliding-window", "error", message, repair_fix(pair))


def rotated_size(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    if not drafter.rope_fits_heads:
        message = (
            f"Rope can't turn {drafter.rope.rotated_size} of a head's {drafter.head_size} dimensions: "
            "the engine would abort."
        )
        yield Finding("rope", "error", message, repair_fix(pair) if drafter.format == "gguf" else GET_AGAIN)


def settings(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    anew = GET_AGAIN if drafter.format == "gguf" else PUBLISHED_CONFIG
    for check, setting in value_ranges.impossible_settings(drafter):
        message = f"The drafter has {setting}: the engine would abort, or draft nonsense."
        yield Finding(check, "error", message, repair_fix(pair) if drafter.format == "gguf" else anew)
    for size in value_ranges.impossible_sizes(drafter):
        yield Finding("sizes", "error", f"The drafter has {size}, which no engine can run.", anew)


def token_map(pair: Pair) -> Iterator[Finding]:
    ids, size = pair.token_map, pair.target.vocab_size
    if ids is None:
        if "d2t" in pair.drafter.tensors:
            yield Finding("token-map", "unchecked", "The token map d2t could not be read.", "Add --deep.")
    elif not ids:
        yield Finding("token-map", "error", "The token map d2t is empty.", GET_AGAIN)
    elif outside := [token for token in ids if not 0 <= token < size]:
        message = f"The token map d2t names token {outside[0]}, outside the {size} of {pair.target.label}."
        yield Finding("token-map", "error", message, GET_AGAIN)
    elif len(set(ids)) < len(ids):
        message = f"The token map d2t gives {len(ids)} rows only {len(set(ids))} different tokens."
        yield Finding("token-map", "error", message, GET_AGAIN)


def weights(pair: AnyPair) -> Iterator[Finding]:
    def those(wanted: WeightState) -> str:
        return _some([name for name, state in pair.weights.items() if state == wanted])

    if broken := those("not finite"):
        message = f"There are NaN or infinite values in {broken}: the drafter would load, and draft nonsense."
        yield Finding("weights", "error", message, "Convert the original drafter again, with --quant bf16 or q8_0.")
    if blank := those("blank"):
        message = f"There are zeros in place of the weights of {blank}, as an unfinished download leaves them."
        yield Finding("weights", "error", message, GET_AGAIN)
    if unread := those("undecodable"):
        yield Finding("weights", "unchecked", f"specdec can't decode the type of {unread}.", MEASURE)


def _has_shape(tensor: Tensor, shape: tuple[int, ...]) -> bool:
    return tensor.shape == (exl3.padded(shape) if tensor.dtype == exl3.DTYPE else shape)


def _shape(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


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
