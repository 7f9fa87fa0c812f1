"""Describe a drafter in its published form: config.json and safetensors."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from specdec.errors import InputError, RefusedError
from specdec.formats import drafter_settings, exl3, mask_embedding, safetensors_header
from specdec.formats.description import Drafter, Rope, Selector, Tensor, evenly_spaced_ids, yarn_scale
from specdec.formats.drafter_classes import CLASSES, DrafterClass
from specdec.formats.hf_config import CONFIG, Size, architecture_of, is_drafter_architecture, parse_config, read_config
from specdec.formats.integrity import MAX_DRAFTER_LAYERS
from specdec.formats.tensor_layout import (
    EMBEDDINGS,
    HEAD,
    engine_name,
    method_of,
    reads_hidden_states,
    vocabulary_tables,
)
from specdec.formats.wrong_role import NotADrafterError
from specdec.sources.source import Source

_Number = Annotated[float, Field(allow_inf_nan=False, gt=-1e38, lt=1e38)]
_Id = Annotated[int, Field(gt=-(2**31), lt=2**31 - 1)]

_OWN = "dflash_config"
_SLIDING, _FULL = "sliding_attention", "full_attention"
# For each kind of rope scaling: the parameters that it needs, and those that it may have.
_ROPE_PARAMETERS = {
    "default": ((), ()),
    "linear": (("factor",), ()),
    "yarn": (
        ("factor", "original_max_position_embeddings"),
        ("attention_factor", "beta_fast", "beta_slow", "truncate", "mscale", "mscale_all_dim"),
    ),
    "llama3": (("factor", "original_max_position_embeddings", "low_freq_factor", "high_freq_factor"), ()),
}
_ROPE_BASICS = ("rope_type", "type", "rope_theta", "partial_rotary_factor")
# Trainers copy these from an M-RoPE target, and turn the drafter's heads by one position all the same.
_TARGETS_ROPE = ("mrope_section", "mrope_interleaved")
_TRAINING_TENSORS = ("t2d", "verifier_lm_head.weight", "verifier_norm.weight")


class _Config(BaseModel):
    """The defaults are those of Qwen3Config, with which the authors' code loads a drafter."""

    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Annotated[int, Field(gt=0, le=MAX_DRAFTER_LAYERS)]
    num_attention_heads: Size
    vocab_size: Size | None = None
    num_key_value_heads: Size | None = 32
    head_dim: Size = 128
    max_position_embeddings: Size = 32768
    rms_norm_eps: _Number = 1e-6
    hidden_act: str = "silu"
    rope_theta: _Number | None = None
    rope_scaling: dict[str, Any] | None = None
    rope_parameters: dict[str, Any] | None = None
    partial_rotary_factor: Annotated[float, Field(gt=0, le=1)] | None = None
    block_size: Annotated[int, Field(ge=0, lt=2**31)] = 16
    mask_token_id: _Id | None = None
    target_layer_ids: tuple[_Id, ...] | None = None
    num_target_layers: Size | None = None
    target_num_hidden_layers: Size | None = None
    markov_rank: int | None = None  # 0: no Markov head
    backbone_rotary_base: Annotated[float, Field(gt=1, lt=1e38)] | None = None
    layer_types: tuple[str, ...] | None = None
    max_window_layers: int = 28
    use_sliding_window: bool | None = False
    sliding_window: Annotated[int, Field(ge=0, lt=2**31)] | None = 4096
    use_swa: bool = False
    swa_window_size: Size | None = None
    is_causal: bool | None = None
    causal: bool | None = None
    has_embed_tokens: bool = True
    input_embedding_scale: _Number | None = None
    output_multiplier: _Number | None = None
    final_logit_softcapping: _Number | None = None
    attention_value_scale: _Number | None = None
    rope_is_neox_style: bool = True
    draft_vocab_size: Size | None = None
    sample_from_anchor: bool | None = None
    projector_type: str | None = None
    target_hidden_size: Size | None = None
    tap_shift: int | None = None  # ExLlamaV3's way to count layers; it says nothing about the network


class _Selector(BaseModel):
    conv_kernel_size: Size
    conv_group_size: Size
    selector_rank: Size
    selector_top_k: Size


def is_hf_drafter(source: Source, config: dict[str, Any]) -> bool:
    has_its_settings = bool(config.get(_OWN)) or {"target_layer_ids", "mask_token_id"} <= config.keys()
    if is_drafter_architecture(architecture_of(config)) or has_its_settings:
        return True
    files = safetensors_header.weight_files(source)
    if source.repo and len(files) > 1:  # a large model, each of whose headers would cost a request
        return False
    return reads_hidden_states(safetensors_header.read_weights(source, files).tensors)


def read_hf_drafter(source: Source, *, needs_weights: bool = True) -> Drafter:
    raw = read_config(source)
    architecture, sections = architecture_of(raw), _own_sections(raw)
    own = {key: value for section in sections for key, value in raw[section].items()}
    if not is_hf_drafter(source, raw):
        raise NotADrafterError(f"{source.label} is not a DFlash drafter", f"Its architecture is {architecture}.")
    kind = CLASSES.get(architecture, DrafterClass())
    if kind.needs_converter_for:
        raise RefusedError(
            f"{source.label} is a {architecture}, which specdec does not support in safetensors",
            detail=f"Only llama.cpp's converter writes its {kind.needs_converter_for}.",
            fix="Run llama.cpp's `convert_hf_to_gguf.py DRAFTER --target-model-dir TARGET`, and name that GGUF.",
        )
    if is_speculators := drafter_settings.is_speculators(raw):
        raw = drafter_settings.from_speculators(raw)
    shared = {key: value for key, value in raw.items() if key not in sections}
    settings = drafter_settings.in_usual_names({**kind.defaults, **shared, **own})
    config = parse_config(_Config, settings, source)
    record = written if isinstance(written := raw.get("specdec"), dict) else {}
    # For versions of ExLlamaV3 that always add 1, specdec writes each id one lower.
    if record.get("layer_ids_lowered") is True and config.target_layer_ids and config.tap_shift is not None:
        config.target_layer_ids = tuple(layer + 1 for layer in config.target_layer_ids)
        config.tap_shift -= 1
    files = safetensors_header.weight_files(source)
    if needs_weights and not files:
        raise InputError(
            f"{source.label} has no safetensors weights",
            fix="Download them. Pickled weights (.bin, .pt) are not read, because loading one can run code.",
        )
    weights = safetensors_header.read_weights(source, files)
    stored = {engine_name(name): t for name, t in exl3.as_matrices(weights.tensors).items()}
    method = _method(set(stored), settings, kind)
    selector = Selector(**parse_config(_Selector, settings, source).model_dump()) if method == "dflash2" else None
    tensors = _tensors(stored, config, has_frozen_head=is_speculators or method == "dspark")
    usually_from_anchor = "dspark" in (method, kind.method) and not is_speculators
    vocab_size = config.vocab_size or _rows_of_a_table(tensors)
    layer_ids = config.target_layer_ids or _default_ids(config, is_speculators)
    own_mask = mask_embedding.read_mask_embedding(source, config.mask_token_id, config.hidden_size)
    layer_types = _layer_types(config)
    window = _window(config)
    stated = config.causal if config.is_causal is None else config.is_causal
    rope, rope_problems = _rope(config)
    return Drafter(
        source=source,
        format="exl3" if exl3.is_exl3(raw) else "safetensors",
        architecture=architecture,
        dialect="speculators" if is_speculators else "dflash",
        method=method,
        samples_from_anchor=usually_from_anchor if config.sample_from_anchor is None else config.sample_from_anchor,
        selector=selector,
        other_network=kind.other_network,
        draft_vocab_size=config.draft_vocab_size or vocab_size,
        base_models=tuple(filter(None, [drafter_settings.speculators_verifier(raw)])),
        bits=exl3.bits(raw),
        tap_shift=config.tap_shift,
        metadata_files=(CONFIG, mask_embedding.FILE) if own_mask else (CONFIG,),
        mask_embedding=own_mask,
        weight_files=files,
        damage=weights.damage,
        hidden_size=config.hidden_size,
        vocab_size=vocab_size,
        vocabulary=None,
        depth=config.num_hidden_layers,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads or config.num_attention_heads,
        head_size=config.head_dim,
        feed_forward_size=config.intermediate_size,
        context_length=config.max_position_embeddings,
        norm_epsilon=config.rms_norm_eps,
        activation=config.hidden_act,
        rope=rope,
        context_rope_base=config.backbone_rotary_base,
        block_size=config.block_size,
        mask_token_id=config.mask_token_id,
        target_layer_ids=layer_ids,
        has_guessed_layer_ids=bool(layer_ids) and not config.target_layer_ids,
        target_depth=_target_depth(config),
        sliding_window=window,
        unswitched_window=config.sliding_window
        if _SLIDING in layer_types and not window and settings.get("sliding_window")
        else None,
        sliding_layers=tuple(config.use_swa or kind == _SLIDING for kind in layer_types) if window else (),
        causal_layers=tuple(kind == _SLIDING if stated is None else stated for kind in layer_types),
        causality_stated=stated is not None,
        # The speculators library trains on a Gemma's embeddings as they are stored, unscaled.
        embedding_scale=1.0 if is_speculators else config.input_embedding_scale,
        logit_scale=config.output_multiplier,
        logit_softcap=config.final_logit_softcapping or None,
        value_scale=config.attention_value_scale,
        tensors=tensors,
        provenance={key: str(value) for key, value in record.items() if value is not None},
        unsupported=(*_unsupported(settings, config), *rope_problems),
        unknown=tuple(_unknown(architecture, settings)),
    )


def _own_sections(config: dict[str, Any]) -> list[str]:
    """Each trainer has its own name for the section that lists the target's layers. The authors' counts most."""
    sections = [key for key, value in config.items() if isinstance(value, dict)]
    others = [key for key in sections if key != _OWN and "target_layer_ids" in config[key]]
    return [*others, _OWN] if _OWN in sections else others


def _method(tensor_names: set[str], settings: dict[str, Any], kind: DrafterClass) -> str:
    """By its tensors. A head that only the config promises counts too, so that its loss is noticed."""
    if (shown := method_of(tensor_names)) != "dflash":
        return shown
    if settings.get("markov_rank", settings.get("projector_type") == "dspark" or kind.method == "dspark"):
        return "dspark"
    return "dflash2" if settings.get("selector_rank", kind.method == "dflash2") else "dflash"


def _rows_of_a_table(tensors: dict[str, Tensor]) -> int:
    """0 for a drafter that takes its whole vocabulary from the target."""
    names = [name for name in vocabulary_tables(tensors) if tensors[name].shape]
    return tensors[names[0]].shape[0] if names else 0


def _target_depth(config: _Config) -> int | None:
    """Some trainers count the layers that are read under num_target_layers."""
    ids, counted = config.target_layer_ids or (), config.num_target_layers
    is_count_of_ids = counted == len(ids) <= max(ids, default=0)
    return config.target_num_hidden_layers or (None if is_count_of_ids else counted)


def _tensors(stored: dict[str, Tensor], config: _Config, *, has_frozen_head: bool) -> dict[str, Tensor]:
    tensors = {name: tensor for name, tensor in stored.items() if name not in _TRAINING_TENSORS}
    if not config.has_embed_tokens:  # the checkpoint calls its table a placeholder
        tensors.pop(EMBEDDINGS, None)
    if has_frozen_head and "d2t" not in tensors:  # a copy of the target's
        tensors.pop(HEAD, None)
    return tensors


def _layer_types(config: _Config) -> tuple[str, ...]:
    first_sliding = (
        config.max_window_layers if config.use_sliding_window and config.sliding_window else MAX_DRAFTER_LAYERS
    )
    return config.layer_types or tuple(
        _SLIDING if i >= first_sliding else _FULL for i in range(config.num_hidden_layers)
    )


def _window(config: _Config) -> int | None:
    return (
        (config.swa_window_size or config.sliding_window or None)
        if config.use_sliding_window or config.use_swa
        else None
    )


def _default_ids(config: _Config, is_speculators: bool) -> tuple[int, ...]:
    depth = _target_depth(config)
    return () if depth is None or is_speculators else evenly_spaced_ids(depth, config.num_hidden_layers)


def _rope(config: _Config) -> tuple[Rope, list[str]]:
    given = {
        key: value
        for key, value in (config.rope_scaling or config.rope_parameters or {}).items()
        if value is not None and key not in _TARGETS_ROPE
    }
    scaling = str(given.get("rope_type") or given.get("type") or "default")
    if scaling == "yarn":
        given.setdefault("original_max_position_embeddings", config.max_position_embeddings)
    needed, optional = _ROPE_PARAMETERS.get(scaling, ((), ()))
    numbers = {key: value for key, value in given.items() if isinstance(value, int | float) and 0 <= value < 2**31}
    known = {"rope_type", "type"} | (numbers.keys() & {*_ROPE_BASICS, *needed, *optional})
    problems = [f"the rope setting {key} = {given[key]}" for key in sorted(given.keys() - known)]
    problems += [f"{scaling} rope scaling without {key}" for key in needed if not numbers.get(key)]
    share = numbers.get("partial_rotary_factor", config.partial_rotary_factor)
    if share not in (None, 1) and not config.rope_is_neox_style:
        problems.append("interleaved rope on a part of each head")
    parameters = {key: numbers[key] for key in (*needed, *optional) if key in numbers}
    scale, scale_of_all = parameters.pop("mscale", 0), parameters.pop("mscale_all_dim", 0)
    if scale and scale_of_all and not problems:
        factor = parameters["factor"]
        parameters.setdefault("attention_factor", yarn_scale(factor, scale) / yarn_scale(factor, scale_of_all))
    base = numbers.get("rope_theta", config.rope_theta)
    rope = Rope(
        base=float(10000 if base is None else base),
        scaling=scaling,
        parameters=parameters,
        interleaved=not config.rope_is_neox_style,
        rotated_size=None if share is None else int(config.head_dim * share),
        is_known=scaling in _ROPE_PARAMETERS and all(map(numbers.get, needed)),
    )
    return rope, problems if scaling in _ROPE_PARAMETERS else [f"{scaling} rope scaling"]


def _unknown(architecture: str, settings: dict[str, Any]) -> Iterator[str]:
    if architecture not in CLASSES:
        yield f"the class {architecture}"
    read = _Config.model_fields.keys() | _Selector.model_fields.keys()
    yield from (f"the setting {key}" for key in drafter_settings.unknown_settings(settings, read))


def _unsupported(settings: dict[str, Any], config: _Config) -> Iterator[str]:
    if config.projector_type not in (None, "dspark"):
        yield f"the projector {config.projector_type}"
    if config.target_hidden_size not in (None, config.hidden_size):
        yield "a hidden size unlike its target's"
    for key in drafter_settings.unsupported_settings(settings):
        if not (key == "quantization_config" and exl3.is_exl3(settings)):
            yield f"the setting {key}"
    layer_types = _layer_types(config)
    for kind in sorted(set(layer_types) - {_SLIDING, _FULL}):
        yield f"layers of type {kind}"
    if len(layer_types) != config.num_hidden_layers:
        yield f"{len(layer_types)} layer_types for {config.num_hidden_layers} layers"
