"""Does a GGUF say what its drafter was trained with? A wrong setting loads, and drafts badly."""

import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from typing import Any

from specdec.catalog import LLAMA_CPP
from specdec.checks.findings import Finding, Pair, Severity
from specdec.checks.fixes import CONVERT_ANEW, MEASURE, NAME_SOURCE, has_doubtful_rope_base, repair_fix
from specdec.formats import dialects
from specdec.formats import gguf_keys as keys
from specdec.formats.description import Drafter, evenly_spaced_ids, yarn_scale
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD, optional_shapes, required_shapes


@dataclass(frozen=True)
class _Setting:
    check: str
    label: str
    read: Callable[[Drafter], Any]
    effect: str
    severity: Severity = "error"


def _window(drafter: Drafter) -> str | None:
    if drafter.unswitched_window:
        return None
    sliding = [layer for layer, slides in enumerate(drafter.sliding_layers) if slides]
    return f"{drafter.sliding_window} tokens in layers {sliding}" if sliding else "none"


def _rope_scaling(drafter: Drafter) -> str:
    rope = drafter.rope
    if rope.scaling == "llama3" or "rope_freqs.weight" in drafter.tensors:
        return "llama3"
    factor = rope.parameters.get("factor") or 1
    if rope.scaling == "default" or (rope.scaling == "linear" and factor == 1):
        return "none"
    start = rope.parameters.get("original_max_position_embeddings") or drafter.context_length
    return f"{rope.scaling} × {factor:g}" + (f" from {start:.0f} tokens" if rope.scaling == "yarn" else "")


def _stated(drafter: Drafter, key: str) -> Any:
    return drafter.gguf_values[key].decode() if key in drafter.gguf_values else None


def _rope_scale(drafter: Drafter) -> Any:
    """On top of YaRN's usual scale. llama.cpp reads no other key for it."""
    if drafter.format == "gguf":
        return 1.0 if (stated := _stated(drafter, keys.ROPE_SCALE)) is None else stated
    given = drafter.rope.parameters
    usual = yarn_scale(given.get("factor", 1))
    return (given.get("attention_factor") or usual) / usual


def _attention_scale(drafter: Drafter) -> Any:
    return _stated(drafter, keys.ATTENTION_SCALE) or max(drafter.head_size, 1) ** -0.5


def _rope_layers(drafter: Drafter) -> str:
    pattern = _stated(drafter, keys.ROPE_PATTERN)
    return "all" if pattern is None or all(pattern if isinstance(pattern, list) else [pattern]) else str(pattern)


_WORSE = "it loads, but fewer drafted tokens are accepted"
_SETTINGS = (
    _Setting("layer-ids", "list of target layers", lambda d: list(d.target_layer_ids) or None, _WORSE),
    _Setting("mask-token", "mask token", lambda d: d.mask_token_id, _WORSE),
    _Setting("rope", "rope base", lambda d: d.rope.base, _WORSE),
    _Setting("rope", "rope scaling", _rope_scaling, _WORSE),
    _Setting("rope", "number of rotated dimensions", lambda d: d.rope.rotated_size or d.head_size, _WORSE),
    _Setting("sliding-window", "sliding window", _window, "it loads, but drafts badly in long contexts"),
    _Setting("activation", "activation", lambda d: d.activation, _WORSE),
    _Setting("value-scale", "value scale", lambda d: d.value_scale or 1.0, _WORSE),
    _Setting("anchor", "sample_from_anchor", lambda d: d.samples_from_anchor, "every draft is off by one position"),
    _Setting("selector", "DFlash2 head", lambda d: d.selector and astuple(d.selector), _WORSE),
    _Setting("norm-epsilon", "norm epsilon", lambda d: d.norm_epsilon, "it may accept less", "warning"),
    _Setting("block-size", "block size", lambda d: d.block_size, "n-max has the wrong limit", "warning"),
)
# Only DFlash2's selector sees the size of the logits.
_SELECTOR_SETTINGS = (
    _Setting("selector", "logit scale", lambda d: d.logit_scale or 1.0, _WORSE),
    _Setting("selector", "logit softcap", lambda d: d.logit_softcap or 0.0, _WORSE),
)
# An original with settings that specdec does not know may have other values for these.
_USUAL_SETTINGS = (
    _Setting("rope", "rope attention factor", _rope_scale, _WORSE),
    _Setting("rope", "choice of layers with rope", _rope_layers, _WORSE),
    _Setting("attention-scale", "attention scale", _attention_scale, _WORSE),
)
# The first two may be copies of the target's, and the last serves only p-min.
_DISPENSABLE = (EMBEDDINGS, HEAD, "conf_proj.weight", "conf_proj.bias")


def settings(pair: Pair) -> Iterator[Finding]:
    if pair.drafter.format != "gguf":
        return
    if pair.original:
        yield from _compare(pair, pair.original)
    elif not pair.drafter.is_sealed:
        yield from _suspicions(pair)
        message = "Without the original drafter, its layer ids, mask token, rope and sliding window can't be confirmed."
        yield Finding("source", "unchecked", message, NAME_SOURCE)


def lost_parts(pair: Pair) -> Iterator[Finding]:
    """A converter that does not know a tensor leaves it out, and the rest loads."""
    drafter, original = pair.drafter, pair.original
    if not original or not drafter.tensors:
        return
    if drafter.method != original.method:
        message = f"The file drafts by {drafter.method}, but {original.label} by {original.method}: {_WORSE}."
        yield Finding("tensors", "error", message, CONVERT_ANEW)
        return
    # What the file can't do without has a check of its own.
    known = (required_shapes(original) | optional_shapes(original)).keys() - required_shapes(drafter).keys()
    lost = sorted(original.tensors.keys() & known - drafter.tensors.keys())
    if needed := [name for name in lost if name not in _DISPENSABLE]:
        message = f"The file lacks {len(needed)} of the tensors of {original.label}, such as {needed[0]}: {_WORSE}."
        yield Finding("tensors", "error", message, CONVERT_ANEW)
    elif lost:
        message = f"The file lacks {', '.join(lost)}, which {original.label} has: it may accept less."
        yield Finding("tensors", "warning", message, CONVERT_ANEW)


def rope_order(pair: Pair) -> Iterator[Finding]:
    if not (pair.origin and pair.original):
        return
    interleaved = f"{pair.original.label} has an interleaved rope"
    if pair.origin.has_rope_order is False:
        message = f"{interleaved}, and the file's query and key rows were not reordered for the engine's: {_WORSE}."
        yield Finding("rope", "error", message, CONVERT_ANEW)
    elif pair.origin.has_rope_order is None and (not pair.drafter.is_sealed or "repaired" in pair.drafter.provenance):
        message = f"{interleaved}, and no weights show whether the file's query and key rows were reordered."
        yield Finding("rope", "unchecked", message, CONVERT_ANEW)


def origin(pair: Pair) -> Iterator[Finding]:
    found = pair.origin
    if not found:
        return
    again = f"To use the present one, run: specdec convert {found.name.partition('@')[0]}"
    if not found.drafter:
        yield Finding("source", "note", f"The file comes from {found.name}, which could not be read.", NAME_SOURCE)
    elif not pair.original:
        message = (
            f"{found.name} has other weights than the file: it is another drafter, "
            "or it has changed since the file was made."
        )
        yield Finding(
            "source-changed", "warning", message, f"Name the file's revision with --source REPO@COMMIT. {again}"
        )
    if found.is_outdated:
        message = f"The repository has changed its config or weights since the file was made from {found.name}."
        yield Finding("source-changed", "warning", message, again)


def causality(pair: Pair) -> Iterator[Finding]:
    drafter, original = pair.drafter, pair.original
    if pair.engine == "ik_llama.cpp":
        trained = original or drafter
        sliding = trained.sliding_layers or (False,) * trained.depth
        was_causal = not original and drafter.recorded_causality and not any(sliding)
        if was_causal or (trained.causality_stated and trained.causal_layers != sliding):
            message = "ik_llama.cpp makes exactly the sliding layers causal, unlike this drafter's training."
            yield Finding("causality", "warning", message, MEASURE)
    elif drafter.dialect == dialects.CURRENT.name:
        wanted = any(original.causal_layers) if original else _stated_causality(drafter)
        if wanted is None and any(drafter.sliding_layers):
            message = (
                "The file has sliding layers and does not say whether they are causal, so llama.cpp takes them as not. "
                "Publishers train them either way."
            )
            yield Finding("causality", "unchecked", message, NAME_SOURCE)
        elif wanted is not None and wanted != any(drafter.causal_layers):
            message = (
                f"The authors' code runs this drafter {'with' if wanted else 'without'} causal attention, and "
                "llama.cpp will do the opposite: it loads, but tends to accept less at a large n-max."
            )
            yield Finding("causality", "warning", message, repair_fix(pair))


def _stated_causality(drafter: Drafter) -> bool | None:
    if drafter.causality_stated:
        return any(drafter.causal_layers)
    # For llama.cpp, specdec leaves the key out only if no layer is causal.
    is_converted_for_it = f"engine={LLAMA_CPP}" in drafter.provenance.get("options", "").split()
    return bool(drafter.recorded_causality) if is_converted_for_it else drafter.recorded_causality


def _compare(pair: Pair, original: Drafter) -> Iterator[Finding]:
    drafter = pair.drafter
    chosen = (*_SETTINGS, *(_SELECTOR_SETTINGS if drafter.selector else ()))
    if pair.engine != LLAMA_CPP:
        chosen += (_Setting("rope", "backbone_rotary_base", lambda d: d.context_rope_base or "none", _WORSE),)
    if original.unsupported:
        message = f"{original.label} has what specdec can't look for in the file: {'; '.join(original.unsupported)}."
        yield Finding("source", "unchecked", message, MEASURE)
    else:
        chosen += _USUAL_SETTINGS
    compared = [(setting, setting.read(drafter), setting.read(original)) for setting in chosen]
    if drafter.embedding_scale or original.embedding_scale:
        wanted = original.embedding_scale or pair.target.embedding_scale or 1.0
        # A scale that is missing although the target needs it has a check of its own.
        found = drafter.embedding_scale or (None if pair.target.embedding_scale else 1.0)
        compared.append((_Setting("embedding-scale", "embedding scale", str, _WORSE), found, wanted))
    if original.mask_embedding and EMBEDDINGS not in drafter.tensors:
        message = f"{original.label} has a mask embedding of its own, which the file lacks: {_WORSE}."
        yield Finding("mask-token", "error", message, CONVERT_ANEW)
    for setting, found, wanted in compared:
        if None not in (found, wanted) and not _is_equal(found, wanted):
            message = (
                f"The file's {setting.label} is {_shown(found)}, but {original.label} has {_shown(wanted)}: "
                f"{setting.effect}."
            )
            # Repair neither invents a scaling nor removes a tensor.
            is_beyond_repair = (setting.check == "rope" and not original.rope.is_known) or (
                setting.read is _rope_scaling and "rope_freqs.weight" in drafter.tensors
            )
            fix = CONVERT_ANEW if is_beyond_repair else repair_fix(pair)
            yield Finding(setting.check, setting.severity, message, fix)


def _suspicions(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    ids, fix = drafter.target_layer_ids, repair_fix(pair, needs_source=True)
    usual = evenly_spaced_ids(pair.target.depth, len(ids))
    if len(ids) > 1 and any(ids == tuple(layer + shift for layer in usual) for shift in (-1, 1)):
        message = f"The target layers {list(ids)} are one off from the usual {list(usual)}. If by mistake, {_WORSE}."
        yield Finding("layer-ids", "warning", message, fix)
    if has_doubtful_rope_base(drafter):
        message = "A lucebox script writes a rope base of 1e6 whatever the config says; Qwen3.5 drafters need 1e7."
        yield Finding("rope", "warning", message, fix)


def _is_equal(found: object, wanted: object) -> bool:
    if isinstance(found, float) and isinstance(wanted, float):
        return math.isclose(found, wanted, rel_tol=1e-5)  # a GGUF holds 32 bits
    return found == wanted


def _shown(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
