"""Given only a model: what may draft for it, on the engine that will run it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from specdec import progress
from specdec.catalog import AUTO, DRAFT_MODEL, METHODS, MTP, NGRAM
from specdec.engines.models import Models
from specdec.engines.registry import choose
from specdec.errors import InputError, SpecdecError
from specdec.formats.description import Drafter, Sidecar, Target
from specdec.formats.reader import read_model
from specdec.pairing.nearby import models_nearby
from specdec.pairing.search import find_drafters
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_drafter
from specdec.toolchain.llamacpp.flags import last_value
from specdec.tuning.options import SweepOptions

_MOST_OF_A_METHOD, _MOST = 2, 4  # each takes a tenth of the budget
_ASK_ABOVE_BYTES = 500 * 10**6


@dataclass(frozen=True)
class Gathered:
    options: SweepOptions
    not_tried: Sequence[str]  # each with its reason


def gather(options: SweepOptions, consent: progress.Consent) -> Gathered:
    """Drafters that the user named must work. Of those that are found, one that can't is only named."""
    target = Models(options).target
    built_in = [*[MTP] * target.has_mtp, NGRAM]
    chosen = options.model_copy(update={"drafters": [], "methods": built_in, "n_max": AUTO})
    not_tried: list[str] = []
    named = [read_model(open_drafter(name)) for name in options.drafters]
    taken: list[Drafter | Target] = []
    for model in named or _found(options, target, not_tried):
        counts = Counter(map(_method, taken))
        if any(model.source.reference == other.source.reference for other in taken):
            continue
        if not named and (len(taken) >= _MOST or counts[_method(model)] >= _MOST_OF_A_METHOD):
            not_tried.append(f"{model.label}, since others come first. --drafter names it")
            continue
        option = "draft_models" if _method(model) == DRAFT_MODEL else "drafters"
        wider = chosen.model_copy(update={option: [*getattr(chosen, option), model.source.reference]})
        try:
            models = Models(wider)
            choose(wider, models).check(wider, models)
            _approve(model, consent)
        except SpecdecError as error:
            if named:
                raise
            not_tried.append(f"{model.label}: {error.message}. {error.fix}".rstrip(". "))
        else:
            chosen, taken = wider, [*taken, model]
    lines = [*map(_describe, taken), *["MTP: the model's own head"] * target.has_mtp, "n-grams"]
    progress.note("\n  ".join((f"To try on {target.label}:", *lines)))
    return Gathered(chosen, not_tried)


def _found(options: SweepOptions, target: Target, not_tried: list[str]) -> Iterator[Drafter | Target]:
    """The one in use, then those on this machine, then the published ones. Draft models come last."""
    in_use = last_value(options.current.drafting, "--spec-draft-model") if options.current else None
    yield from _readable([in_use] if in_use else [])
    nearby = list(models_nearby(target))
    yield from (model for model in nearby if _method(model) != DRAFT_MODEL)
    with progress.listening(lambda event: None):  # what it could not reach is said once, below
        published = find_drafters(options.target or target.source.reference)
    if not published.searched:
        not_tried.append("drafters that only a search of the Hub would find, since it could not be searched")
    not_tried += [f"{name}, which could not be read" for name in published.unread]
    not_tried += [f"{found.name}, which needs specdec repair" for found in published.drafters if found.needs_repair]
    yield from _readable([found.name for found in published.drafters if not found.needs_repair])
    yield from [model for model in nearby if _method(model) == DRAFT_MODEL][:1]


def _readable(names: Sequence[ModelName]) -> Iterator[Drafter | Target]:
    for name in names:
        with suppress(SpecdecError):
            yield read_model(open_drafter(name))


def _method(model: Drafter | Target) -> str:
    return model.method if isinstance(model, Drafter | Sidecar) else DRAFT_MODEL


def _download_bytes(model: Drafter | Target) -> int:
    return sum(model.source.size(name) for name in model.weight_files if not model.source.is_here(name))


def _approve(model: Drafter | Target, consent: progress.Consent) -> None:
    if (size := _download_bytes(model)) > _ASK_ABOVE_BYTES:
        cost = f"Trying {model.label} needs a download of {progress.format_size(size)}."
        if not (consent(cost) if callable(consent) else consent):
            raise InputError(f"it needs a download of {progress.format_size(size)}", fix="To agree, add --yes.")


def _describe(model: Drafter | Target) -> str:
    size = _download_bytes(model)
    place = f"a download of {progress.format_size(size)}" if size else "on this machine"
    return f"{METHODS[_method(model)].label}: {model.label}, {place}"
