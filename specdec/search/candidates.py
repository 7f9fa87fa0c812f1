"""Given only a model: what may draft for it, on the engine that will run it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from specdec import progress
from specdec.catalog import AUTO, DRAFT_MODEL, METHODS, MTP, NGRAM
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.registry import choose
from specdec.errors import SpecdecError
from specdec.formats.description import Drafter, Sidecar, Target
from specdec.formats.reader import read_model
from specdec.pairing.offers import Offer
from specdec.pairing.search import find_drafters
from specdec.results.result import Skipped
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_drafter
from specdec.toolchain.llamacpp.flags import last_value

_MOST_OF_A_METHOD, _MOST = 2, 4  # each adds to the budget
_ASK_ABOVE_BYTES = 500 * 10**6


@dataclass
class Gathered:
    options: SweepOptions
    untried: list[Skipped] = field(default_factory=list)
    offer: Offer | None = None  # where nothing trained was found

    def leave_out(self, what: str, reason: str, *, might_win: bool = True, needs_consent: bool = False) -> None:
        self.untried.append(Skipped(what=what, reason=reason, might_win=might_win, needs_consent=needs_consent))


def gather(options: SweepOptions, consent: progress.Consent) -> Gathered:
    """Drafters that the user named must work. Of those that are found, one that can't is only named."""
    target = Models(options).target
    built_in = [*[MTP] * target.has_mtp, NGRAM]
    gathered = Gathered(options.model_copy(update={"drafters": [], "methods": built_in, "n_max": AUTO}))
    named = [read_model(open_drafter(name)) for name in options.drafters]
    taken = named or _usable(_found(options, target, gathered), gathered)
    lines = [*map(_describe, taken), *["MTP: the model's own head"] * target.has_mtp, "n-grams"]
    progress.note("\n  ".join((f"To try on {target.label}:", *lines)))
    for model in taken:
        try:
            if not named and (size := model.download_bytes) > _ASK_ABOVE_BYTES:
                cost = f"it needs a download of {progress.format_size(size)}"
                if not (consent(f"To try {model.label}, {cost}.") if callable(consent) else consent):
                    gathered.leave_out(model.label, f"{cost}. To agree, add --yes", needs_consent=True)
                    continue
            for name in model.weight_files if not named else ():
                model.source.path(name)
        except SpecdecError as error:
            gathered.leave_out(model.label, f"{error.message}. {error.fix}")
        else:
            gathered.options = _with(gathered.options, model)
    return gathered


def _found(options: SweepOptions, target: Target, gathered: Gathered) -> Iterator[Drafter | Target]:
    """The one in use, then those on this machine, then the published ones. Draft models come last."""
    in_use = last_value(options.entry.drafting, "--spec-draft-model") if options.entry else None
    yield from _readable([in_use] if in_use else [])
    with progress.listening(lambda event: None):  # what it could not reach is said once, below
        published = find_drafters(options.target or target.source.reference)
    gathered.offer = None if in_use else published.offer
    if not published.searched:
        has_none = not target.has_mtp and all(found.method == DRAFT_MODEL for found in published.drafters)
        what = "drafters that only a search of the Hub would find"
        gathered.leave_out(what, "it could not be searched", might_win=has_none and not in_use)
    for name in published.unread:
        gathered.leave_out(name, "it could not be read")
    for found in published.drafters:
        if found.needs_repair:
            gathered.leave_out(found.name, "it needs specdec repair")
        else:
            yield from _readable([found.name])


def _usable(models: Iterable[Drafter | Target], gathered: Gathered) -> list[Drafter | Target]:
    """The first few that the target's own engine can run."""
    adapter, taken = choose(gathered.options, Models(gathered.options)), list[Drafter | Target]()
    for model in {model.source.reference: model for model in models}.values():
        method, alone = _method(model), _with(gathered.options, model)
        most = 1 if method == DRAFT_MODEL else _MOST_OF_A_METHOD
        if len(taken) >= _MOST or [*map(_method, taken)].count(method) >= most:
            gathered.leave_out(model.label, "others come first. --drafter names it")
            continue
        try:
            if choose(alone, described := Models(alone)) is adapter:
                adapter.check(alone, described)
                taken.append(model)
        except SpecdecError as error:
            gathered.leave_out(model.label, f"{error.message}. {error.fix}")
    return taken


def _with(options: SweepOptions, model: Drafter | Target) -> SweepOptions:
    option = "draft_models" if _method(model) == DRAFT_MODEL else "drafters"
    return options.model_copy(update={option: [*getattr(options, option), model.source.reference]})


def _readable(names: Sequence[ModelName]) -> Iterator[Drafter | Target]:
    for name in names:
        with suppress(SpecdecError):
            yield read_model(open_drafter(name))


def _method(model: Drafter | Target) -> str:
    return model.method if isinstance(model, Drafter | Sidecar) else DRAFT_MODEL


def _describe(model: Drafter | Target) -> str:
    size = model.download_bytes
    place = f"a download of {progress.format_size(size)}" if size else "on this machine"
    return f"{METHODS[_method(model)].label}: {model.label}, {place}"
