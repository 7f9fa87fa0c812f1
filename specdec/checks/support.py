"""What each engine has no place for, going by its source."""

import re
from collections.abc import Iterator

from specdec.catalog import FORMAT_OF, EngineName
from specdec.formats import dialects, exl3
from specdec.formats.description import Drafter
from specdec.formats.safetensors_header import FLOAT_SIZES

# ExLlamaV3's drafter architectures, each with the tap_shift that it assumes.
DEFAULT_TAP_SHIFTS = {
    "DFlashDraftModel": 1,
    "DFlash2DraftModel": 0,
    "DFlashLagunaForCausalLM": 0,
    "MuseGlimmerAssistantModel": 0,
}
_ACTIVATIONS: dict[EngineName, tuple[str, ...]] = {
    "llama.cpp": ("silu", "gelu", "gelu_pytorch_tanh", "swigluoai"),
    "ik_llama.cpp": ("silu",),
    "exllamav3": ("silu",),
}
# A pattern of tensor names: the feature, and the engines that lack it.
_TENSOR_FEATURES: dict[str, tuple[str, tuple[EngineName, ...]]] = {
    r"attn_\w+\.bias": ("attention biases", ("llama.cpp",)),
    r"^d2t$": ("a reduced vocabulary", ("ik_llama.cpp", "exllamav3")),
    r"^selector_": ("a DFlash2 head", ("ik_llama.cpp",)),
    r"^markov_": ("a DSpark head", ("exllamav3",)),
    r"prefix_gru\.": ("a Domino head", ("llama.cpp", "ik_llama.cpp", "exllamav3")),
    r"^joint_proj": ("a recurrent DSpark head", ("ik_llama.cpp",)),
    r"\.post_\w+_norm|layer_output_scale": ("Gemma-style layers", ("ik_llama.cpp",)),
    r"\.(input_)?scale$": ("scaled 4-bit floats", ("ik_llama.cpp",)),
}
_FIRST_FORK_TYPE = 90  # the forks number their own tensor types from about here
_IK_MOST_LAYERS = 8


def lacking(drafter: Drafter, engine: EngineName) -> list[str]:
    """The drafter's features that would be lost in this engine, or on the way to it."""
    found = [
        feature
        for pattern, (feature, engines) in _TENSOR_FEATURES.items()
        if engine in engines and any(re.search(pattern, name) for name in drafter.tensors)
    ]
    if drafter.activation not in _ACTIVATIONS[engine]:
        found.append(f"the activation {drafter.activation}")
    if drafter.samples_from_anchor and drafter.method != "dspark":
        found.append("drafts from the anchor's position")
    return [*found, *(_exllama(drafter) if engine == "exllamav3" else _gguf_engine(drafter, engine))]


def is_native(drafter: Drafter, engine: EngineName) -> bool:
    return drafter.format == "gguf" and engine in dialects.DIALECTS[drafter.dialect].engines


def engines_of(drafter: Drafter) -> list[str]:
    """The engines that load the files as they are; for safetensors, after `convert` where they need it."""
    if drafter.format == "gguf":
        named = dialects.DIALECTS[drafter.dialect].engines
        return [name for name in named if not any(name == engine and lacking(drafter, engine) for engine in FORMAT_OF)]
    possible = [engine for engine in FORMAT_OF if drafter.format != "exl3" or engine == "exllamav3"]
    return [
        engine
        for engine in possible
        if not lacking(drafter, engine) and (engine != "exllamav3" or fits_exllama_kernels(drafter))
    ]


def fits_exllama_kernels(drafter: Drafter) -> bool:
    """Other widths are padded and trimmed again; the feed-forward network's output is not trimmed."""
    return drafter.hidden_size % exl3.PADDING == 0


def _exllama(drafter: Drafter) -> Iterator[str]:
    if drafter.architecture not in DEFAULT_TAP_SHIFTS:
        yield f"the architecture {drafter.architecture}"
    if drafter.dialect == "speculators":
        yield "the speculators config layout"
    if drafter.rope.interleaved:
        yield "interleaved rope"
    if drafter.mask_embedding and "mask_embedding" not in drafter.tensors:
        yield "a mask embedding in a file of its own (mask_embedding.pt)"


def _gguf_engine(drafter: Drafter, engine: EngineName) -> Iterator[str]:
    if not is_native(drafter, engine):
        yield from drafter.unsupported
        if drafter.other_network:
            yield f"{drafter.other_network} layers"
    stored = sorted({tensor.dtype for name, tensor in drafter.tensors.items() if name != "d2t"})
    if drafter.format == "safetensors":
        yield from (f"weights stored as {dtype}" for dtype in stored if dtype not in FLOAT_SIZES)
    if engine == "llama.cpp":
        numbers = (int(dtype.removeprefix("TYPE_")) for dtype in stored if re.fullmatch(r"TYPE_\d+", dtype))
        yield from (f"a fork's tensor type {number}" for number in numbers if number >= _FIRST_FORK_TYPE)
        if (head := drafter.selector) and (
            drafter.hidden_size < head.selector_top_k * (head.selector_top_k + 1)
            or drafter.hidden_size % head.conv_group_size
        ):
            yield f"a DFlash2 head whose selector_top_k or conv_group_size does not fit a size of {drafter.hidden_size}"
        return
    ids = drafter.target_layer_ids
    if len(ids) > _IK_MOST_LAYERS or len(set(ids)) < len(ids) or min(ids, default=0) < 0:
        yield f"the target layers {list(ids)}"
    if drafter.method == "dspark" and not drafter.samples_from_anchor:
        yield "DSpark drafts that start after the anchor"
    if drafter.rope.scaling == "llama3" or "rope_freqs.weight" in drafter.tensors:
        yield "llama3 rope scaling"
