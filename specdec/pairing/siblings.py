"""A drafter of another model of the family: whether it can be moved, and where that model is."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from specdec.catalog import ADAPTABLE, LLAMA_CPP
from specdec.checks import fit
from specdec.checks.findings import Pair
from specdec.errors import SpecdecError
from specdec.formats import hidden_states
from specdec.formats.description import Target
from specdec.formats.reader import read_target
from specdec.pairing.pairs import verify_pair
from specdec.sources import names
from specdec.sources.reference import HubReference, ModelName
from specdec.sources.resolve import open_source

MOVE_SECONDS = 900  # the usual budget
_QUANTS = ("Q4_K_M", "Q8_0")


def is_for_another_size(pair: Pair) -> bool:
    return any(finding.severity == "error" for check in (fit.hidden_size, fit.depth) for finding in check(pair))


def obstacles(pair: Pair, own_model: Target | None) -> Iterator[str]:
    """Why the drafter can't be moved to the pair's target. Its own model shows its tokenizer."""
    drafter, target = pair.drafter, pair.target
    if drafter.method not in ADAPTABLE:
        yield f"It is a {drafter.method} drafter."
    if drafter.hidden_size > target.hidden_size:
        yield f"Its width is {drafter.hidden_size}, and can't be folded into the {target.hidden_size} of that model."
    if drafter.selector and target.hidden_size % drafter.selector.conv_group_size:
        yield f"Its groups of {drafter.selector.conv_group_size} do not divide a width of {target.hidden_size}."
    if (architecture := hidden_states.gguf_architecture(target)) not in hidden_states.EXPOSED:
        yield f"llama.cpp hands out no hidden states of a {architecture or target.architecture}."
    if own_model and own_model.vocab_size != target.vocab_size:
        yield f"Its model has a vocabulary of {own_model.vocab_size} tokens, and that one of {target.vocab_size}."
    else:
        findings = fit.vocabulary(replace(pair, trained_target=own_model))
        yield from (finding.message for finding in findings if finding.severity == "error")


def find_own_model(pair: Pair, nearby: Iterable[ModelName]) -> Target | None:
    """The model that the drafter names: a GGUF on this machine, or else its publisher's files."""
    for model in runnable_copies(pair.trained_for, nearby) if pair.trained_for else ():
        if verify_pair(Pair(pair.drafter, model), LLAMA_CPP).compatible:
            return model
    return None


def runnable_copies(repo: str, nearby: Iterable[ModelName]) -> Iterator[Target]:
    """The safetensors come last, since they are larger and need torch. No stranger's copy is offered."""
    published = [*(HubReference(f"{repo}-GGUF", quant=quant) for quant in _QUANTS), HubReference(repo)]
    for place in (*nearby, *published):
        with suppress(SpecdecError, OSError):
            model = read_target(open_source(place))
            is_meant = place in published or any(names.is_same(name, repo) for name in (model.label, *model.names))
            if is_meant and model.weight_files:
                yield model
