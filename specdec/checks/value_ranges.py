"""Settings that no drafter can have been trained with, in a GGUF or a config."""

from collections.abc import Iterator

from specdec.formats import gguf_keys as keys
from specdec.formats.description import Drafter

_LONGEST_BLOCK = 1024


def impossible_basics(norm_epsilon: float | None, rope_base: float | None) -> Iterator[tuple[str, str]]:
    if norm_epsilon is not None and not 0 <= norm_epsilon < 1:
        yield "norm-epsilon", f"a norm epsilon of {norm_epsilon:g}"
    if rope_base is not None and rope_base <= 1:
        yield "rope", f"a rope base of {rope_base:g}"


def impossible_settings(drafter: Drafter) -> Iterator[tuple[str, str]]:
    """For each, its check and what the drafter has."""
    rope = drafter.rope
    yield from impossible_basics(drafter.norm_epsilon, rope.base)
    for name, number in rope.parameters.items():
        if number < 0 or (number == 0 and name == "original_max_position_embeddings" and rope.scaling == "yarn"):
            yield "rope", f"the rope setting {name} = {number:g}"
    if (factor := _number(drafter, keys.ROPE_SCALE)) is not None and not 0 < factor < 1e6:
        yield "rope", f"a rope attention factor of {factor:g}"
    if (scale := _number(drafter, keys.ATTENTION_SCALE)) is not None and not 0 <= scale < 1e6:
        yield "attention-scale", f"an attention scale of {scale:g}"
    for name in ("embedding_scale", "logit_scale", "value_scale"):
        scale = getattr(drafter, name)
        # To llama.cpp, a scale of 0 is none.
        if scale is not None and (scale < 0 or (scale == 0 and drafter.format != "gguf")):
            yield "scale", f"{scale:g} as its {name.replace('_', ' ')}"
    if keys.ROPE_PATTERN in drafter.gguf_values:
        pattern = drafter.gguf_values[keys.ROPE_PATTERN].decode()
        if not any(pattern if isinstance(pattern, list) else [pattern]):
            yield "rope", "no layer with rope"
    if drafter.block_size > _LONGEST_BLOCK:
        yield "block-size", f"a block size of {drafter.block_size}"
    if (drafter.sliding_window or 0) >= 2**31:
        yield "sliding-window", f"a sliding window of {drafter.sliding_window} tokens"
    ids = list(drafter.target_layer_ids)
    if len(ids) > 1 and ids == sorted(ids, reverse=True):
        yield "layer-ids", f"the target layers {ids}, {'all the same' if len(set(ids)) == 1 else 'in reverse order'}"


def impossible_sizes(drafter: Drafter) -> Iterator[str]:
    """Tensors can be made to fit these, and the engine still aborts."""
    if not drafter.context_length:
        yield "a context length of 0"
    if drafter.has_other_attention:
        return
    if not drafter.kv_heads or not drafter.heads or drafter.heads % drafter.kv_heads:
        yield f"{drafter.heads} attention heads that share {drafter.kv_heads} key heads"
    if drafter.head_size % 2 and drafter.rope.rotated_size is None:
        yield f"heads of the odd size {drafter.head_size}"


def _number(drafter: Drafter, key: str) -> float | None:
    value = drafter.gguf_values[key].decode() if key in drafter.gguf_values else None
    return value if isinstance(value, int | float) else None
