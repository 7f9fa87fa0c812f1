"""Names of GGUF keys that both the reader and the writer of drafters need."""

from collections.abc import Mapping

from specdec import storage
from specdec.formats.gguf_values import Value
from specdec.formats.loader_keys import tokenizer_faults

ARCHITECTURE = "dflash"
TARGET_LAYERS = "dflash.target_layers"
PRE_TOKENIZER = "tokenizer.ggml.pre"
MASK_TOKEN = "tokenizer.ggml.mask_token_id"
MTP_LAYERS = "dflash.nextn_predict_layers"
ROPE_SCALE = "dflash.rope.scaling.attn_factor"
OLD_ROPE_FACTOR = "dflash.rope.scale_linear"
ATTENTION_SCALE = "dflash.attention.scale"
CONTEXT_ROPE_BASE = "dflash.dflash.backbone_rotary_base"  # only ik_llama.cpp reads it
ROPE_PATTERN = "dflash.attention.rope_pattern"
# They change what the network computes, and an original rules them out unless it has unknown settings.
UNUSUAL = (ROPE_SCALE, ROPE_PATTERN, ATTENTION_SCALE)
PROVENANCE_PREFIX = "specdec."
SEAL = "specdec.settings"

# Drafter's field: its key after the architecture's name.
SIZE_KEYS = {
    "depth": "block_count",
    "context_length": "context_length",
    "hidden_size": "embedding_length",
    "feed_forward_size": "feed_forward_length",
    "heads": "attention.head_count",
    "kv_heads": "attention.head_count_kv",
    "head_size": "attention.key_length",
    "block_size": "block_size",
}
SCALE_KEYS = {
    "embedding_scale": "embedding_scale",
    "logit_scale": "logit_scale",
    "logit_softcap": "final_logit_softcapping",
    "value_scale": "attention.value_scale",
}
# A rope parameter's Hugging Face name: its key and type.
ROPE_KEYS: dict[str, tuple[str, type[float]]] = {
    "factor": ("rope.scaling.factor", float),
    "original_max_position_embeddings": ("rope.scaling.original_context_length", int),
    "truncate": ("rope.scaling.yarn_truncate", bool),
    "attention_factor": ("rope.scaling.yarn_attn_factor", float),
    "beta_fast": ("rope.scaling.yarn_beta_fast", float),
    "beta_slow": ("rope.scaling.yarn_beta_slow", float),
}
# What a change of dialect drops or resets. Both can be checked without the original.
NOT_IN_FORKS = ("dflash.attention.causal", "dflash.rope.dimension_sections")


def has_whole_tokenizer(values: Mapping[str, Value]) -> bool:
    return not any(tokenizer_faults(values))


def seal(values: Mapping[str, Value]) -> str:
    """A digest of the settings that only the original drafter could confirm."""
    sealed = (key for key in values if key == MASK_TOKEN or (key.startswith("dflash.") and key not in NOT_IN_FORKS))
    return storage.short_digest(*((key, values[key].raw) for key in sorted(sealed)))
