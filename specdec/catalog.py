"""What specdec knows by name: engines, methods and the keys of --vary. Plain data, so that --help can read it."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Final, Literal

from specdec.errors import InputError

LLAMA_CPP: Final = "llama.cpp"
IK: Final = "ik_llama.cpp"
EXLLAMA: Final = "exllamav3"
LLAMA_PYTHON: Final = "llama-cpp-python"
LLAMA_SERVER: Final = "llama-server"  # the program of llama.cpp and of ik_llama.cpp

# The engines that load a drafter, and so the ones that a pair can be judged for.
EngineName = Literal["llama.cpp", "ik_llama.cpp", "exllamav3"]
EngineFormat = Literal["gguf", "exl3"]
FORMAT_OF: dict[EngineName, EngineFormat] = {LLAMA_CPP: "gguf", IK: "gguf", EXLLAMA: "exl3"}
USUAL_ENGINE: dict[EngineFormat, EngineName] = {"gguf": LLAMA_CPP, "exl3": EXLLAMA}
_ENGINE_SPELLINGS: dict[EngineName, tuple[str, ...]] = {
    LLAMA_CPP: ("llama", "llamacpp", "llamaserver"),
    IK: ("ik", "ikllama", "ikllamacpp"),
    EXLLAMA: ("exl3", "exllama", "exllamav3", "tabbyapi"),
}


def parse_engine(text: str) -> EngineName:
    for engine, spellings in _ENGINE_SPELLINGS.items():
        if re.sub(r"[\W_]", "", text.lower()) in spellings:
            return engine
    raise InputError(f"{text!r} is not an engine that specdec knows", fix="Choose one of: llama.cpp, ik, exllamav3.")


NO_DRAFTING = "none"
CURRENT = "current"  # the trial with the drafting of the entry that --from names
UNKNOWN_METHOD = "unknown"  # a running server or a log that does not say how it drafts
DFLASH, MTP, EAGLE3, DRAFT_MODEL, NGRAM = "dflash", "mtp", "eagle3", "draft", "ngram"
NGRAM_SIMPLE, NGRAM_MOD = "ngram-simple", "ngram-mod"
NGRAM_KEY = 3  # tokens that must match for the method NGRAM, which drafts nothing shorter than that


@dataclass(frozen=True)
class Method:
    label: str
    family: str  # what --methods calls it
    named_by: str | None = None  # the sweep's option that names its file; None: it needs none
    has_block: bool = False  # its drafter's block size limits n-max
    is_lookup: bool = False  # it copies from the text: it has no model to tune, and each engine does it otherwise
    has_own_lengths: bool = False  # n-max does not apply, and is 0. Only such a method can be stacked on another
    remembers: bool = False  # it also copies from the server's earlier requests and answers


def _lookup_kind(name: str, *, remembers: bool = False) -> Method:
    return Method(name, name, is_lookup=True, has_own_lengths=True, remembers=remembers)


METHODS = {
    DFLASH: Method("DFlash", DFLASH, "drafters", has_block=True),
    "dflash2": Method("DFlash2", DFLASH, "drafters", has_block=True),
    "dspark": Method("DSpark", DFLASH, "drafters", has_block=True),
    MTP: Method("MTP", MTP),
    EAGLE3: Method("EAGLE-3", EAGLE3, "eagle3"),
    DRAFT_MODEL: Method("draft model", DRAFT_MODEL, "draft_models"),
    NGRAM: Method("n-gram", NGRAM, is_lookup=True),
    NGRAM_SIMPLE: _lookup_kind(NGRAM_SIMPLE),
    "ngram-map-k": _lookup_kind("ngram-map-k"),
    "ngram-map-k4v": _lookup_kind("ngram-map-k4v"),
    NGRAM_MOD: _lookup_kind(NGRAM_MOD, remembers=True),
    "ngram-cache": _lookup_kind("ngram-cache", remembers=True),
}
NGRAM_KINDS = tuple(name for name, method in METHODS.items() if method.has_own_lengths)
ADAPTABLE = (DFLASH, "dflash2")  # what adapt can train
FAMILIES = tuple(dict.fromkeys(method.family for method in METHODS.values()))
Spellings = Mapping[str, str | None]


def by_method(spellings: Spellings) -> Spellings:
    """A server's word for each method, or None where it can't run one. A new method can't be forgotten."""
    if spellings.keys() != METHODS.keys():
        raise ValueError(f"a table of methods is wrong about {sorted(spellings.keys() ^ METHODS.keys())}")
    return spellings


def is_lookup(method: str) -> bool:
    """A running server or a log may name a method that has no row."""
    return method in METHODS and METHODS[method].is_lookup


def split_stack(methods: Iterable[str]) -> tuple[str, tuple[str, ...]]:
    """Of methods that run together: the one with a model, or else the first, and those that are stacked on it."""
    base, *stack = sorted(dict.fromkeys(methods), key=is_lookup)
    return base, tuple(stack)


def stack_name(name: str, stack: Iterable[str]) -> str:
    """In the order in which the engine asks them for a draft: n-grams first."""
    return "+".join((*stack, name))


def method_labels(methods: Container[str]) -> str:
    return ", ".join(method.label for name, method in METHODS.items() if name in methods)


# The keys of --vary that mean the same on every engine. Any other is an engine's own long flag.
Option = bool | int | float | str
P_MIN, TAP_SHIFT = "p-min", "tap-shift"
CACHE_TYPE, DRAFT_CACHE_TYPE = "cache-type", "draft-cache-type"
GPU_LAYERS, CPU_EXPERTS = "gpu-layers", "n-cpu-moe"
AUTO: Final = "auto"
# llama-server's own, which tune varies.
THREADS, BATCH_THREADS, BACKEND_SAMPLING = "threads", "threads-batch", "backend-sampling"
FIT, FIT_MARGIN, SPLIT_MODE = "fit", "fit-target", "split-mode"
ALL_CPU_EXPERTS, EXPERT_CACHE = "cpu-moe", "moe-cache-mib"
N_MIN, LOADING = "spec-draft-n-min", "load-mode"
PINNED_LOADING = "none"  # a GPU copies from such memory far faster than from a mapped file
# From a batch of this size on, weights in RAM are streamed to the GPU. llama.cpp has no flag for it, only a variable.
STREAM_BATCH, STREAM_VARIABLE = "stream-batch", "GGML_OP_OFFLOAD_MIN_BATCH"
# With any of these, --fit leaves the weights where they are told to be.
PLACED_BY_HAND = ("n-gpu-layers", "tensor-split", "override-tensor", ALL_CPU_EXPERTS, CPU_EXPERTS, "n-cpu-ffn")


def is_drafting_key(key: str) -> bool:
    return key in (P_MIN, TAP_SHIFT, STREAM_BATCH) or "draft" in key or key.startswith("spec-")


def moves_weights(key: str) -> bool:
    """Whether the target's memory may be laid out otherwise with another value of `key`."""
    return not is_drafting_key(key) and key not in (THREADS, BATCH_THREADS, BACKEND_SAMPLING, LOADING)


def is_current(trial: str) -> bool:
    """Whether it drafts as the user's entry does, whatever else was varied."""
    return trial.partition(",")[0] == CURRENT


def key_affects(key: str, method: str) -> bool:
    """Whether varying `key` can change a trial of `method`."""
    if not is_drafting_key(key):
        return True
    if method == NGRAM:
        return key.startswith((f"spec-{NGRAM_SIMPLE}-", "spec-ngram-size-", "spec-ngram-min-"))
    if is_lookup(method):
        return key.startswith(f"spec-{method}-")
    return method != NO_DRAFTING and not key.startswith("spec-ngram")
