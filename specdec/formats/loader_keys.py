"""The keys that llama.cpp reads from a drafter GGUF, and what it demands of them. A test holds this to the server."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import Any

from specdec.formats.description import Drafter
from specdec.formats.gguf_values import (
    ARRAY,
    ARRAY_START,
    BOOL,
    FLOAT32,
    INT32,
    STRING,
    UINT16,
    UINT32,
    Value,
    array,
    scalar,
)

Values = Mapping[str, Value]

_PER_LAYER = r"dflash\.(feed_forward_length|expert_used_count|attention\.(head_count|head_count_kv|rope_pattern))"
# It converts nothing: a number must come in exactly this type.
_SCALARS = {
    UINT16: [r"split\.(count|no)"],
    INT32: [r"split\.tensors\.count"],
    UINT32: [
        _PER_LAYER,
        r"general\.(file_type|alignment)|lilicorr\.hidden_size",
        r"dflash\.(block_count|block_size|context_length|embedding_length(_out)?|nextn_predict_layers)",
        r"dflash\.(conv_(kernel|group)_size|selector_(rank|top_k)|hyper_connection\.count)",
        r"dflash\.((classifier\.)?pooling_type|expert_(group_(used_)?)?count)",
        r"dflash\.attention\.((key|value)_length(_swa)?|sliding_window|kv_lora_rank)",
        r"dflash\.rope\.(dimension_count(_swa)?|scaling\.original_context_length)",
        r"tokenizer\.ggml\.(bos|eos|eot|eom|unknown|seperator|padding|mask|prefix|suffix|middle)_token_id",
        r"tokenizer\.ggml\.(fim_(pre|suf|mid|pad|rep|sep)_token_id|token_type_count)",
    ],
    FLOAT32: [
        r"dflash\.(embedding_scale|logit_scale|final_logit_softcapping)",
        r"dflash\.attention\.(scale|value_scale|layer_norm_rms_epsilon)",
        r"dflash\.rope\.(freq_base|scale_linear|scaling\.(factor|attn_factor|alpha))",
    ],
    BOOL: [
        r"dflash\.(attention\.causal|rope\.scaling\.finetuned|classifier_free_guidance)|prism\.hadamard\.tied_output",
        r"tokenizer\.ggml\.(add_(bos|eos|sep)_token|add_space_prefix|remove_extra_whitespaces|clean_spaces)",
        r"tokenizer\.ggml\.(dna_auto_tags|normalizer\.(nfc|lowercase|strip_accents))",
    ],
    STRING: [
        r"general\.name|dflash\.(hidden_activation|classifier\.activation|rope\.(scaling\.type|section_order))",
        r"tokenizer\.ggml\.(model|pre|metaspace\.prepend_scheme)",
    ],
}
# The same for the items of a list.
_LISTS = {
    INT32: [
        _PER_LAYER,
        r"dflash\.(target_layers|rope\.dimension_sections|attention\.sliding_window_pattern)",
        r"tokenizer\.ggml\.(token_type|suppress_tokens|scores)",
    ],
    FLOAT32: [r"tokenizer\.ggml\.scores"],
    STRING: [r"tokenizer\.ggml\.(tokens|merges)|dflash\.(classifier\.output_labels|decision\.labels)"],
}
_LISTS[BOOL] = _LISTS[UINT32] = _LISTS[INT32][:2]
_SCALAR_KEYS = {kind: re.compile("|".join(names)) for kind, names in _SCALARS.items()}
_LIST_KEYS = {kind: re.compile("|".join(names)) for kind, names in _LISTS.items()}

# Keys of other kinds of model, with the values at which llama.cpp still runs a drafter.
_FOREIGN: dict[str, Container[object]] = {
    "": (),
    "prism.hadamard.version": (),
    "prism.hadamard.tied_output": (False,),
    "dflash.classifier.activation": ("gelu", "silu", "tanh"),
    "dflash.rope.section_order": ("tyxz",),
}
_PHI_TOKENS = {"<s>", "</s>", "<unk>", "<|endoftext|>"}
_MOST_EXPERTS = 1024
_TOKENIZERS_WITH_MERGES = ("gpt2", "gemma4", "hybriddna", "whitespace")
_TOKENIZERS = (*_TOKENIZERS_WITH_MERGES, "llama", "bert", "t5", "rwkv", "plamo2", "plamo3")
# The pre-tokenizers that the llama.cpp which specdec builds has names for. A test holds this to its source.
_PRE_TOKENIZER_NAMES = """
    a.x-4.0 afmoe bailingmoe bailingmoe2 bloom chameleon chatglm-bpe codeshell cohere2moe command-r dbrx
    deepseek-coder deepseek-llm deepseek-r1-qwen deepseek-v3 default domyn-edge domyn-small exaone exaone-moe
    exaone4 f2llmv2 falcon falcon-h1 falcon3 flint gemma4 gigachat glm4 glm5 gpt-2 gpt-4o gpt3-finnish
    granite-docling granite-embed-multi-311m granite-embed-multi-97m grok-2 hunyuan hunyuan-dense hy_v4 inkling2
    jais jais-2 jina-de jina-es jina-v1-en jina-v2-code jina-v2-de jina-v2-es jina-v5-nano joyai-llm k2-horizon
    kanana2 kimi-k2 kormo laguna lfm2 llada-moe llama-bpe llama-v3 llama3 llama4 megrez mellum mellum2 midm-2.0
    minerva-7b minicpm5 minimax-m2 mmbert modern-bert mpt nemotron-3.5-embed olmo phi-2 pixtral poro-chat qwen2
    qwen35 refact roberta-bpe sarvam-moe seed-coder smaug-bpe smollm solar-open soprano spark2_5 stablelm2 starcoder
    superbpe talkie tekken tekken-num3 tiny_aya trillion ufakzeka viking whitespace youtu zonos3
"""
PRE_TOKENIZERS = frozenset(_PRE_TOKENIZER_NAMES.split())


def is_mistyped(key: str, value: Value) -> bool:
    scalars = [kind for kind, keys in _SCALAR_KEYS.items() if keys.fullmatch(key)]
    lists = [kind for kind, keys in _LIST_KEYS.items() if keys.fullmatch(key)]
    is_right = ARRAY_START.unpack_from(value.raw)[0] in lists if value.type == ARRAY else value.type in scalars
    return bool(scalars or lists) and not is_right


def retyped(key: str, value: Value) -> Value:
    """The same value in the type that llama.cpp demands under that key, if that type can hold it."""
    if not is_mistyped(key, value):
        return value
    content = value.decode()
    if value.type == ARRAY:
        fits = all(type(item) is int and abs(item) < 2**31 for item in content)
        converted = array(INT32, content) if fits else value
    else:
        fits = (type(content) is int and 0 <= content < 2**32) or (type(content) is float and abs(content) < 3e38)
        converted = scalar(content) if fits else value
    return value if is_mistyped(key, converted) else converted


def refused_keys(drafter: Drafter) -> list[str]:
    """Those whose values llama.cpp refuses in any type, the tokenizer's aside."""
    values = drafter.gguf_values
    refused = [key for key, value in values.items() if is_mistyped(key, retyped(key, value))]
    given = {key: v.decode() for key, v in values.items() if key not in refused and not key.startswith("tokenizer.")}
    refused += [key for key, allowed in _allowed_values(drafter).items() if key in given and given[key] not in allowed]
    refused += [key for key in given if re.fullmatch(_PER_LAYER, key) and not _has_each_layer(given, key)]
    if not _has_sound_experts(given):
        refused += [key for key in given if key.startswith("dflash.expert_")]
    return [key for key in dict.fromkeys(refused) if not key.startswith("tokenizer.")]


def tokenizer_faults(values: Values) -> Iterator[str]:
    """llama.cpp loads a drafter's tokenizer, although it splits no text with it."""
    own = {key.removeprefix("tokenizer.ggml."): v for key, v in values.items() if key.startswith("tokenizer.ggml.")}
    for name, value in own.items():
        if is_mistyped(key := f"tokenizer.ggml.{name}", retyped(key, value)):
            yield f"has a value of the wrong type under {key}"
    texts = {name: value.decode() for name, value in own.items() if value.type == STRING}
    lengths = {name: ARRAY_START.unpack_from(value.raw)[1] for name, value in own.items() if value.type == ARRAY}
    kind = texts.get("model")
    if kind not in _TOKENIZERS:
        yield f"is of the unknown kind {kind!r}" if kind else "does not say what kind it is"
    if kind in _TOKENIZERS_WITH_MERGES and "merges" not in own and texts.get("pre") != "kimi-k2":
        yield "lacks its merges"
    for name in ("scores", "token_type"):
        if name in lengths and lengths[name] < lengths.get("tokens", 0):
            yield f"has {lengths[name]} items under tokenizer.ggml.{name}, for {lengths['tokens']} tokens"
    schemes = ("never", "first") if kind in _TOKENIZERS_WITH_MERGES else ("never", "first", "always")
    if (scheme := texts.get("metaspace.prepend_scheme", "never")) not in schemes:
        yield f"can't have the prepend scheme {scheme!r}"


def _allowed_values(drafter: Drafter) -> dict[str, Container[object]]:
    allowed = _FOREIGN | {"dflash.embedding_length_out": (0, drafter.hidden_size)}
    # By this name, it takes the tokenizer for Phi-3's and looks up that one's tokens.
    is_named_phi = any(re.search(r"(?i)phi-?3", name) for name in drafter.names)
    if is_named_phi and drafter.vocabulary and not _PHI_TOKENS.issubset(drafter.vocabulary.tokens):
        allowed["general.name"] = ()
    if not drafter.other_network:
        allowed["lilicorr.hidden_size"] = ()
    if not drafter.has_other_attention:
        allowed |= {"dflash.hyper_connection.count": (0,), "dflash.attention.kv_lora_rank": ()}
        allowed |= {f"dflash.attention.{part}_length_swa": (drafter.head_size,) for part in ("key", "value")}
        allowed["dflash.rope.dimension_count_swa"] = range(2, drafter.head_size + 1, 2)
    return allowed


def _has_each_layer(given: Mapping[str, Any], key: str) -> bool:
    return not isinstance(given[key], list) or len(given[key]) == given.get("dflash.block_count")


def _has_sound_experts(given: Mapping[str, Any]) -> bool:
    """A converter copies these from a config that has them, even if the drafter's layers are dense."""
    experts, used, groups, groups_used = (
        given.get(f"dflash.expert_{name}count", 0) for name in ("", "used_", "group_", "group_used_")
    )
    each_used = (used or [0]) if isinstance(used, list) else [used]
    if not experts:
        return not any(each_used) and not groups
    has_sound_groups = groups <= 1 or (experts % groups == 0 and 0 < groups_used < groups)
    has_sound_use = min(each_used) >= 0 and 0 < max(each_used) <= experts
    return bool(has_sound_use and has_sound_groups and groups < experts <= _MOST_EXPERTS)
