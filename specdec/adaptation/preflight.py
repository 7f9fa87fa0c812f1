"""What can be adapted, and what that takes. All of it is known from headers, before any work."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec

import psutil

from specdec import progress
from specdec.adaptation.states import KEPT_OF_A_PROMPT, bytes_a_token
from specdec.catalog import ADAPTABLE, LLAMA_CPP
from specdec.checks.findings import Pair
from specdec.conversion.gguf.tables import borrowed_tables
from specdec.conversion.gguf.target import approve_target
from specdec.errors import ExternalError, InputError, RefusedError
from specdec.formats.description import Drafter, Target
from specdec.formats.hf_drafter import read_hf_drafter
from specdec.formats.reader import read_target
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD, required_shapes
from specdec.pairing.pairs import pair_up, require_compatible
from specdec.pairing.search import ggufs_near
from specdec.pairing.siblings import find_own_model, is_for_another_size, obstacles
from specdec.progress import format_size
from specdec.quoting import typed_line
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_source
from specdec.toolchain.python import install_line

RANK = 64
PLACES = 640  # the most in the blocks of one chat
_SMALL = 10**8  # weights, up to which all are trained
_TORCH_BYTES = 13 * 10**8  # with CUDA's context


def has_torch() -> bool:
    return find_spec("torch") is not None


def adaptable_pairs(pair: Pair, trained_for: ModelName | None, *, has_prompts: bool) -> tuple[Pair, Pair | None]:
    """The safetensors drafter with its target. If it is to be moved, also with the model that it was trained for."""
    pair = _with_original(pair)
    if pair.target.format != "gguf":
        raise InputError(f"{pair.target.label} is not a GGUF", fix="Give --target the very file that you serve.")
    if trained_for is not None or is_for_another_size(pair):
        return pair, _on_own_model(pair, trained_for)
    if not has_prompts:
        raise InputError(
            f"{pair.drafter.label} fits {pair.target.label} already, and teaching it more takes your prompts",
            fix="Add --prompts FILE. To move it from another model of this size, name that with --trained-for.",
        )
    if not has_torch():
        raise ExternalError("adapting a drafter needs torch", fix=f"Run `{install_line('adapt')}`.")
    return _runnable(pair), None


def approve_sibling(own: Pair, consent: progress.Consent, *, is_named: bool) -> None:
    if size := 0 if is_named else own.target.download_bytes:
        cost = f"Moving {own.drafter.label} needs its own model, {own.target.label}: a download of {format_size(size)}."
        progress.require_consent(consent, cost, "If you have a GGUF of that model, name it with --trained-for.")
    approve_target(own.target, True if size else consent)


def _with_original(pair: Pair) -> Pair:
    drafter = pair.drafter
    _require_known_network(drafter)
    if drafter.format == "gguf" and pair.original:
        progress.note(f"{drafter.label} was made from {pair.original.label}, which is adapted in its place.")
        pair = pair_up(read_hf_drafter(pair.original.source), pair.target)
        _require_known_network(pair.drafter)
    elif drafter.format != "safetensors":
        tried = f"It is not known to be made from {pair.origin.name}." if pair.origin else ""
        raise InputError(
            f"{drafter.label} is converted, and adapting needs its safetensors original",
            detail=tried,
            fix="Name that with --source." if drafter.format == "gguf" else "Name that in its place.",
        )
    return pair


def _on_own_model(pair: Pair, name: ModelName | None) -> Pair:
    _require_movable(pair, None)  # before anything is looked for
    model = find_own_model(pair, ggufs_near(pair.target)) if name is None else read_target(open_source(name))
    if model is None:
        raise InputError(
            f"{pair.drafter.label} was made for another model than {pair.target.label}, and moving it needs that one",
            detail=f"specdec could not get {pair.trained_for}." if pair.trained_for else "It does not say which.",
            fix="Name a GGUF of it with --trained-for.",
        )
    _require_movable(pair, model)
    return _runnable(replace(pair, target=model))


def _require_movable(pair: Pair, own_model: Target | None) -> None:
    if found := [*obstacles(pair, own_model)]:
        raise RefusedError(
            f"{pair.drafter.label} can't be moved to {pair.target.label}",
            detail="\n".join(found),
            fix=f"To see what can draft for it: {typed_line(['specdec', 'fetch', '-t', pair.target.source.reference])}",
        )


def _runnable(pair: Pair) -> Pair:
    require_compatible(pair, LLAMA_CPP)
    try:
        borrowed_tables(pair.drafter, pair.target)
    except InputError as error:
        message = f"specdec can't read the embeddings and output head of {pair.target.label}"
        raise RefusedError(message, detail=error.detail, fix="Name another GGUF of that model.") from error
    return pair


def _require_known_network(drafter: Drafter) -> None:
    if others := list(_other_features(drafter)):
        raise RefusedError(
            f"specdec can't adapt {drafter.label}",
            detail=f"It trains plain DFlash and DFlash2 drafters, and this one has {', '.join(others)}.",
            fix="Use it as it is: specdec sweep finds its best draft length.",
        )


def _other_features(drafter: Drafter) -> Iterator[str]:
    if drafter.method not in ADAPTABLE:
        yield f"the method {drafter.method}"
        return
    rope, known = drafter.rope, {*required_shapes(drafter), EMBEDDINGS, HEAD, "d2t", "rope_freqs.weight"}
    features = {
        f"{drafter.other_network} layers": drafter.other_network,
        f"the activation {drafter.activation}": drafter.activation != "silu",
        "a rope of another kind": rope.interleaved or rope.rotated_size not in (None, drafter.head_size),
        "a second rope base": drafter.context_rope_base,
        "a scale for its values": drafter.value_scale not in (None, 1),
        "drafts from the anchor's place": drafter.samples_from_anchor,
    }
    yield from (name for name, is_there in features.items() if is_there)
    if drafter.format == "safetensors":
        yield from drafter.unsupported
        yield from (f"the tensor {name}" for name in sorted(drafter.tensors.keys() - known)[:3])


@dataclass(frozen=True)
class TrainingNeeds:
    """The memory that training takes."""

    low_rank: bool
    trained_weights: int
    memory_bytes: int

    @property
    def checkpoint_bytes(self) -> int:
        return 12 * self.trained_weights  # each with Adam's two means


def training_needs(pair: Pair, longest_answer: int, *, on_gpu: bool) -> TrainingNeeds:
    drafter = pair.drafter
    shapes = [shape for name, shape in required_shapes(drafter).items() if name != HEAD]
    weights = sum(map(math.prod, shapes))
    low_rank = weights > _SMALL
    trained = sum(RANK * sum(shape) for shape in shapes if len(shape) == 2) if low_rank else weights
    context, rows, size = KEPT_OF_A_PROMPT + longest_answer, pair.target.vocab_size, 2 if on_gpu else 4
    activations = (
        size * context * bytes_a_token(drafter)
        + 4 * PLACES * rows  # the logits and their gradients, over a quarter of the head
        + drafter.depth * 8 * size * PLACES * (drafter.feed_forward_size + 2 * drafter.hidden_size)
        + drafter.depth * 4 * size * context * (drafter.hidden_size + drafter.heads * drafter.head_size)
    )
    # Only the check of the states holds the whole head.
    head = size * rows * drafter.hidden_size
    beside_weights = max(head, head // 4 + 16 * trained + activations)
    return TrainingNeeds(low_rank, trained, size * weights + beside_weights + _TORCH_BYTES)


def require_memory(size: int, purpose: str) -> None:
    if (free := psutil.virtual_memory().available) < size:
        raise ExternalError(
            f"there is not enough memory to {purpose} this drafter",
            detail=f"It needs about {format_size(size)}; {format_size(free)} is free.",
            fix="Stop what holds the rest, such as a running server.",
        )
