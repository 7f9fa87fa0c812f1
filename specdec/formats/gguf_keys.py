"""Names of GGUF keys that both the reader and the writer of drafters need."""

import re
from collections.abc import Mapping

from specdec import storage
from specdec.formats.gguf_values import ARRAY, ARRAY_START, BOOL, INT32, UINT32, Value, array, scalar

ARCHITECTURE = "dflash"
TARGET_LAYERS = "dflash.target_layers"
PRE_TOKENIZER = "tokenizer.ggml.pre"
MASK_TOKEN = "tokenizer.ggml.mask_token_id"
MTP_LAYERS = "dflash.nextn_predict_layers"
ROPE_SCALE = "dflash.rope.scaling.attn_factor"
OLD_ROPE_FACTOR = "dflash.rope.scale_linear"
ATTENTION_SCALE = "dflash.attention.scale"
ROPE_PATTERN = "dflash.attention.rope_pattern"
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
# The numbers and lists that llama.cpp reads from a drafter, which it takes only in 32 bits.
_TYPED_NAMES = (
    *(*SIZE_KEYS.values(), *SCALE_KEYS.values(), "target_layers", r"(conv|selector)_\w+"),
    r"attention\.(value_length|scale|layer_norm_rms_epsilon|sliding_window|sliding_window_pattern|rope_pattern)",
    r"rope\.(freq_base|scale_linear|dimension_count|dimension_sections)",
    r"rope\.scaling\.(factor|attn_factor|original_context_length)",
)
_TYPED = re.compile(
    rf"dflash\.({'|'.join(_TYPED_NAMES)})|tokenizer\.ggml\.(mask|bos|eos|eot|eom|unknown|padding)_token_id"
)


def retyped(key: str, value: Value) -> Value:
    """The same value in the type that llama.cpp demands under that key."""
    if not _TYPED.fullmatch(key):
        return value
    content = value.decode()
    if value.type == ARRAY:
        is_readable = ARRAY_START.unpack_from(value.raw)[0] in (BOOL, INT32, UINT32)
        fits = all(type(item) is int and abs(item) < 2**31 for item in content)
        return array(INT32, content) if fits and not is_readable else value
    fits = (type(content) is int and 0 <= content < 2**32) or (type(content) is float and abs(content) < 3e38)
    return scalar(content) if fits else value


def has_whole_tokenizer(values: Mapping[str, Value]) -> bool:
    """llama.cpp loads a drafter's tokenizer, although it splits no text with it."""
    kind = values["tokenizer.ggml.model"].decode() if "tokenizer.ggml.model" in values else "none"
    lacks_merges = kind in ("gpt2", "gemma4") and "tokenizer.ggml.merges" not in values
    return kind not in ("none", "no_vocab") and not lacks_merges


def seal(values: Mapping[str, Value]) -> str:
    """A digest of the settings that only the original drafter could confirm."""
    sealed = (key for key in values if key == MASK_TOKEN or (key.startswith("dflash.") and key not in NOT_IN_FORKS))
    return storage.short_digest(*((key, values[key].raw) for key in sorted(sealed)))
