"""What specdec knows about a drafter or a target, whatever format it came in."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from specdec.catalog import EAGLE3, MTP
from specdec.formats.gguf_values import Value
from specdec.sources.source import Source

Format = Literal["safetensors", "gguf", "exl3"]

# GGUF's token types.
NORMAL, CONTROL, USER_DEFINED, UNUSED, BYTE = 1, 3, 4, 5, 6

DEEPSEEK_V4, LATENT_ATTENTION = "DeepSeek-V4", "latent-attention"
MOVED_FROM = "moved_from"  # in a drafter's provenance: the model that it was trained for at first


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]  # rows first, as in PyTorch
    dtype: str  # BF16, F32, Q8_0 and so on
    file: str
    offset: int
    size: int


@dataclass(frozen=True)
class Vocabulary:
    tokens: Sequence[str]
    types: Sequence[int]


@dataclass(frozen=True)
class Rope:
    base: float
    scaling: str = "default"
    parameters: Mapping[str, float] = field(default_factory=dict)  # by their Hugging Face names
    rotated_size: int | None = None  # None: the whole head
    sections: tuple[int, ...] | None = None
    interleaved: bool = False  # it turns neighbouring dimensions together, where llama.cpp pairs a head's halves
    is_known: bool = True  # False: a kind of scaling that specdec can't write, or one without its parameters


@dataclass(frozen=True)
class MaskEmbedding:
    data: bytes
    dtype: str


@dataclass(frozen=True)
class Selector:
    """The sizes of DFlash2's head, under the names that its config and its GGUF share."""

    conv_kernel_size: int
    conv_group_size: int
    selector_rank: int
    selector_top_k: int


@dataclass(frozen=True, kw_only=True)
class Model:
    source: Source
    format: Format
    hidden_size: int
    vocab_size: int  # 0 for a drafter that does not say
    vocabulary: Vocabulary | None
    metadata_files: tuple[str, ...]
    weight_files: tuple[str, ...]
    architecture: str
    damage: tuple[str, ...] = ()  # files that are cut off or missing
    bits: float | None = None  # for each weight of an EXL3 model
    names: tuple[str, ...] = ()  # what its metadata calls it
    base_models: tuple[str, ...] = ()  # the repositories that its metadata says it comes from

    @property
    def label(self) -> str:
        return self.source.label

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.metadata_files, *self.weight_files)

    @property
    def size_bytes(self) -> int:
        return sum(map(self.source.size, self.weight_files))

    @property
    def download_bytes(self) -> int:
        return sum(self.source.size(name) for name in self.weight_files if not self.source.is_here(name))

    @property
    def all_names(self) -> tuple[str, ...]:
        """Every hint at which model it is, the most telling first."""
        return (*filter(None, [self.source.repo]), self.label, *self.names, *self.base_models)


@dataclass(frozen=True, kw_only=True)
class Drafter(Model):
    dialect: str  # a GGUF's, or the layout of a config: dflash or speculators
    draft_vocab_size: int  # the tokens that it can propose
    selector: Selector | None = None
    mask_embedding: MaskEmbedding | None = None  # its own, in place of the target's row for the mask token
    other_network: str | None = None  # layers of a kind whose tensors specdec does not know
    method: str = "dflash"  # or dflash2, dspark
    samples_from_anchor: bool = False  # DSpark can draft from the block's first position too
    tap_shift: int | None = None  # what ExLlamaV3 adds to the layer ids, if the config pins it
    depth: int
    heads: int
    kv_heads: int
    head_size: int
    feed_forward_size: int
    context_length: int
    norm_epsilon: float
    activation: str
    rope: Rope
    context_rope_base: float | None = None  # for the keys that come from the target's states, if not the same
    block_size: int
    mask_token_id: int | None
    target_layer_ids: tuple[int, ...]  # as the authors count: 0 is the output of the target's first layer
    has_guessed_layer_ids: bool = False  # the config lists none, so they are spaced as the authors' code does
    target_depth: int | None
    sliding_window: int | None
    unswitched_window: int | None = None  # one that the config gives its sliding layers, and does not switch on
    sliding_layers: tuple[bool, ...]
    causal_layers: tuple[bool, ...]
    causality_stated: bool
    embedding_scale: float | None
    logit_scale: float | None
    logit_softcap: float | None
    value_scale: float | None
    tensors: Mapping[str, Tensor]  # by llama.cpp's names; one that has no such name keeps its own
    unsupported: tuple[str, ...] = ()  # features that this description can't hold
    unknown: tuple[str, ...] = ()  # a class or settings that may or may not change what it computes
    provenance: Mapping[str, str] = field(default_factory=dict)
    gguf_values: Mapping[str, Value] = field(default_factory=dict)  # in llama.cpp's spelling
    is_sealed: bool = False  # specdec wrote its settings from the original's, and nothing has changed them

    @property
    def has_other_attention(self) -> bool:
        """Such layers all slide, and their keys for heads and rope don't mean what Qwen3's do."""
        return self.other_network in (DEEPSEEK_V4, LATENT_ATTENTION)

    @property
    def has_window_pattern(self) -> bool:
        """False if it has a sliding window but does not say for each layer whether it slides."""
        return not self.sliding_window or self.has_other_attention or len(self.sliding_layers) == self.depth

    @property
    def rope_fits_heads(self) -> bool:
        """Rope turns pairs of a head's dimensions."""
        size = self.rope.rotated_size
        return size is None or self.has_other_attention or (size % 2 == 0 and 0 < size <= self.head_size)

    @property
    def recorded_causality(self) -> bool | None:
        """What specdec's converter wrote, which the forks' dialect has no place for."""
        options = self.provenance.get("options", "").split()
        return True if "causal=true" in options else False if "causal=false" in options else None

    @property
    def longest_draft(self) -> int:
        return self.block_size if self.samples_from_anchor else self.block_size - 1


@dataclass(frozen=True, kw_only=True)
class Target(Model):
    depth: int
    uses_mrope: bool
    has_mtp: bool  # a head of its own that drafts
    expert_count: int  # 0 for a dense model
    tokenizer_values: Mapping[str, Value] | None  # the GGUF keys; None for a tokenizer that we can't identify
    identity: str  # pins the metadata
    context_length: int | None = None  # the tokens that it was trained to hold
    longest_mtp_draft: int | None = None  # llama.cpp drafts one token with each layer of a head that has several
    shared_caches: Mapping[str, tuple[int, int | None]] = field(default_factory=dict)  # for a Gemma assistant
    has_ollamas_layout: bool = False  # which Ollama's own llama-server rewrites as it loads

    @property
    def embedding_scale(self) -> float | None:
        """Gemma scales its embeddings when it runs, so a drafter that borrows them must too."""
        return self.hidden_size**0.5 if self.architecture.lower().startswith("gemma") else None


class SidecarKind(StrEnum):
    HEAD = "MTP head"
    ASSISTANT = "Gemma assistant"
    EAGLE3 = "EAGLE-3 drafter"


@dataclass(frozen=True, kw_only=True)
class Sidecar(Target):
    """A drafter that drafts token by token. Like a draft model, its GGUF is read as a model's and run as it is."""

    kind: SidecarKind
    state_size: int  # of the target's hidden states
    target_depth: int | None = None
    target_layer_ids: tuple[int, ...] = ()  # as a Drafter counts them
    tensors: Mapping[str, Tensor]
    norm_epsilon: float | None
    rope_base: float | None
    provenance: Mapping[str, str]

    @property
    def method(self) -> str:
        return EAGLE3 if self.kind == SidecarKind.EAGLE3 else MTP


def evenly_spaced_ids(target_depth: int, count: int) -> tuple[int, ...]:
    """The layers that the authors' code reads by default: from the second to the third last."""
    if count == 1:
        return (target_depth // 2,)
    return tuple(round(1 + i * (target_depth - 4) / (count - 1)) for i in range(count))


def yarn_scale(factor: float, weight: float = 1.0) -> float:
    """What YaRN multiplies queries and keys by."""
    return 1 + 0.1 * weight * math.log(max(factor, 1))
