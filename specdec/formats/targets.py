"""Describe a target from its metadata alone."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field

from specdec.errors import InputError, RefusedError
from specdec.formats import exl3, hf_tokenizer, safetensors_header, sidecars
from specdec.formats.description import Sidecar, SidecarKind, Target
from specdec.formats.gguf_header import GgufHeader, read_gguf
from specdec.formats.hf_config import CONFIG, Size, architecture_of, is_drafter_architecture, parse_config, read_config
from specdec.formats.integrity import MAX_VOCABULARY
from specdec.formats.tensor_layout import reads_hidden_states
from specdec.formats.tokenizer_keys import tokenizer_values
from specdec.formats.wrong_role import NotATargetError
from specdec.sources.source import Source

_METADATA_FILES = (CONFIG, "generation_config.json", *hf_tokenizer.TOKENIZER_FILES)
_MTP_KEYS = ("mtp_num_hidden_layers", "num_nextn_predict_layers")
_EXPERT_KEYS = ("num_experts", "num_local_experts", "n_routed_experts")
_MTP_TENSOR = re.compile(r"(?:^|\.)(?:mtp|nextn|eh_proj)[._]")
# Ollama's own names for architectures, and the other parts of a model that it keeps in the same file.
_OLLAMAS_ARCHITECTURES = ("gptoss", "qwen25vl", "glm4moelite", "deepseekocr", "glmocr", "olmo3", "nemotron_h_omni")
_OLLAMAS_TENSORS = ("v.", "a.", "mm.", "mtp.")


class _Config(BaseModel):
    hidden_size: Size = Field(validation_alias=AliasChoices("hidden_size", "n_embd", "d_model"))
    depth: Size = Field(validation_alias=AliasChoices("num_hidden_layers", "n_layer", "n_layers", "num_layers"))
    vocab_size: Annotated[int, Field(gt=0, le=MAX_VOCABULARY)]
    rope_parameters: dict[str, Any] | None = None
    rope_scaling: dict[str, Any] | None = None
    context_length: int | None = Field(None, validation_alias=AliasChoices("max_position_embeddings", "n_positions"))
    mtp_layers: int | None = Field(0, validation_alias=AliasChoices(*_MTP_KEYS))
    experts: int | None = Field(0, validation_alias=AliasChoices(*_EXPERT_KEYS))


def read_hf_target(source: Source, *, with_tokenizer: bool = True) -> Target:
    raw = read_config(source)
    architecture = architecture_of(raw)
    if is_drafter_architecture(architecture):
        raise NotATargetError(source.label)
    config = parse_config(_Config, raw, source)
    metadata = tuple(
        name for name in source.files if name in _METADATA_FILES or name.startswith(hf_tokenizer.TEMPLATES)
    )
    for name in metadata if with_tokenizer else ():
        source.path(name)
    tokenizer = hf_tokenizer.read_tokenizer(source, config.vocab_size) if with_tokenizer else None
    weights = safetensors_header.weight_files(source)
    # A remote target's weights are not opened: there can be hundreds of files, and the Hub keeps them whole.
    opened = safetensors_header.read_weights(source, () if source.repo else weights)
    if reads_hidden_states(opened.tensors):
        raise NotATargetError(source.label)
    rope = config.rope_parameters or config.rope_scaling or {}
    return Target(
        source=source,
        format="exl3" if exl3.is_exl3(raw) else "safetensors",
        architecture=architecture,
        metadata_files=metadata,
        weight_files=weights,
        damage=opened.damage,
        bits=exl3.bits(raw),
        has_mtp=bool(config.mtp_layers) and _may_hold_mtp(opened.tensors),
        expert_count=config.experts or 0,
        hidden_size=config.hidden_size,
        depth=config.depth,
        vocab_size=config.vocab_size,
        vocabulary=tokenizer.vocabulary if tokenizer else None,
        uses_mrope="mrope_section" in rope,
        tokenizer_values=tokenizer_values(source, tokenizer, architecture, raw) if tokenizer else None,
        identity=source.identity(metadata),
        context_length=None if "factor" in rope else config.context_length,  # scaled rope holds more
    )


def read_gguf_target(source: Source) -> Target:
    header = read_gguf(source)
    if is_drafter_architecture(header.require("general.architecture", str)) or sidecars.sidecar_kind(header):
        raise NotATargetError(source.label)
    return _described(source, header)


def read_sidecar(source: Source, header: GgufHeader, kind: SidecarKind) -> Sidecar:
    architecture = header.require("general.architecture", str)
    if architecture in sidecars.FORKS_ASSISTANTS:
        raise RefusedError(
            f"{source.label} is a {kind} in a fork's dialect, which llama.cpp does not load",
            detail=f"Its architecture is {architecture}, where llama.cpp has {sidecars.ASSISTANT_ARCHITECTURE}.",
            fix="Name a GGUF that llama.cpp's convert_hf_to_gguf.py made, such as ggml-org's.",
        )
    model = _described(source, header)
    own: dict[str, Any] = {"has_mtp": False, "depth": header.require(f"{architecture}.block_count", int)}
    if kind == SidecarKind.HEAD:
        own |= {"state_size": model.hidden_size, "target_depth": model.depth, "depth": own["depth"] - model.depth}
    elif kind == SidecarKind.ASSISTANT:  # all its layers draft each token
        own |= {"state_size": header.require(f"{architecture}.embedding_length_out", int), "longest_mtp_draft": None}
    else:
        own["state_size"] = header.require(f"{architecture}.target_hidden_size", int)
        own["target_layer_ids"] = tuple(layer - 1 for layer in header.items(f"{architecture}.target_layers", int))
    own["norm_epsilon"] = header.get(f"{architecture}.attention.layer_norm_rms_epsilon", float)
    own["rope_base"] = header.get(f"{architecture}.rope.freq_base", float)
    return Sidecar(**vars(model) | own, kind=kind, tensors=header.tensors, provenance=header.provenance())


def _described(source: Source, header: GgufHeader) -> Target:
    architecture = header.require("general.architecture", str)
    vocabulary = header.vocabulary()
    if vocabulary is None:
        raise InputError(f"{source.label} has no vocabulary", fix="Name the language model's own GGUF.")
    # block_count includes the layers of an MTP head.
    extra_layers = header.get(f"{architecture}.nextn_predict_layers", int) or 0
    return Target(
        source=source,
        format="gguf",
        architecture=architecture,
        metadata_files=(),
        weight_files=header.files if header.tensors else (),
        damage=header.damage,
        hidden_size=header.require(f"{architecture}.embedding_length", int),
        depth=header.require(f"{architecture}.block_count", int) - extra_layers,
        vocab_size=len(vocabulary.tokens),
        vocabulary=vocabulary,
        names=header.names(),
        base_models=header.base_models(),
        has_mtp=extra_layers > 0 and _may_hold_mtp(header.tensors),
        expert_count=header.get(f"{architecture}.expert_count", int) or 0,
        uses_mrope=any(header.items(f"{architecture}.rope.dimension_sections", int)),
        tokenizer_values={key: value for key, value in header.values.items() if key.startswith("tokenizer.")},
        identity=source.reference if source.repo else f"header:{header.digest}",
        context_length=header.get(f"{architecture}.context_length", int),
        longest_mtp_draft=extra_layers if extra_layers > 1 else None,
        shared_caches=sidecars.shared_caches(header),
        has_ollamas_layout=architecture in _OLLAMAS_ARCHITECTURES
        or any(name.startswith(_OLLAMAS_TENSORS) for name in header.tensors),
    )


def _may_hold_mtp(tensors: Iterable[str]) -> bool:
    """Quantisers often drop the head and keep its setting. Without tensors to look at, the setting counts."""
    names = list(tensors)
    return not names or any(map(_MTP_TENSOR.search, names))
