"""Find the drafters that fit a target: those on this machine, and the published ones."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from pydantic import BaseModel

from specdec import progress
from specdec.catalog import DRAFT_MODEL
from specdec.checks.findings import AnyPair, Verification
from specdec.checks.fixes import is_repairable
from specdec.errors import SpecdecError
from specdec.formats.description import Drafter, Sidecar, Target
from specdec.formats.reader import read_any_drafter, read_model, read_target
from specdec.pairing.offers import Offer, offer_small_model, offer_to_move
from specdec.pairing.pairs import SMALLER_TO_DRAFT, pair_up_any, times_smaller, verify_pair
from specdec.sources import hub_cache, names, ollama
from specdec.sources.gguf_names import BLOCK_DRAFTERS, drafter_prefix, gguf_candidates, without_prefix
from specdec.sources.published import PUBLISHED_TARGETS
from specdec.sources.reference import HubReference, ModelName
from specdec.sources.resolve import open_each_drafter, open_source
from specdec.sources.source import LocalSource

_MOST_CANDIDATES, _MOST_NEARBY = 12, 24  # each costs a header
_MOST_NAMES = 3
_OFFICIAL_OWNER = "z-lab"


class FoundDrafter(BaseModel):
    name: str
    official: bool  # from DFlash's authors, or from the target's own publisher
    method: str
    format: str
    needs_repair: bool
    verification: Verification

    @property
    def is_for_a_relative(self) -> bool:
        """It has the target's shape, but was trained for a sibling or for the model before a fine-tune."""
        return any(found.check == "identity" and found.severity == "warning" for found in self.verification.findings)


class FoundDrafters(BaseModel):
    target: str
    has_mtp: bool
    drafters: list[FoundDrafter]
    unread: list[str]  # those that may fit, but could not be read
    searched: bool  # False: the Hub's search failed, and only the known pairs were tried
    offer: Offer | None = None  # where no trained drafter fits


def find_drafters(target_name: ModelName) -> FoundDrafters:
    target = read_target(open_source(target_name))
    beside = _beside(target)
    model = names.published_model(target.all_names)
    repos = [drafter for drafter, its_target in PUBLISHED_TARGETS.items() if its_target == model]
    searched = True
    try:
        repos += _search(target, model)
    except SpecdecError as error:
        searched = False
        progress.warn(f"Only the drafters that specdec knows were tried: {error.message}.")
    publisher = target.source.repo if target.format == "safetensors" else None  # not whoever quantised it
    owners = {_OFFICIAL_OWNER, *(_owner(repo) for repo in (model, publisher) if repo)}
    ranked = sorted(dict.fromkeys(repos), key=lambda repo: _owner(repo) not in owners)[:_MOST_CANDIDATES]
    candidates = beside | {repo: HubReference(repo) for repo in ranked if repo != target.source.repo or not beside}
    nearby = [*_nearby(target)]
    drafters, unread = [found for model in nearby for found in _if_it_fits(model, target, official=False)], []
    with progress.Task("Checking drafters", len(candidates)) as task:
        for name, place in candidates.items():
            try:
                official = isinstance(place, HubReference) and _owner(name) in owners
                # A repository of several quants is judged by its first.
                drafters += _if_it_fits(read_any_drafter(open_each_drafter(place)[0]), target, official=official)
            except SpecdecError:
                unread.append(name)
            task.advance()
    each_once = {drafter.name: drafter for drafter in drafters}.values()
    offer = None
    if not (target.has_mtp or unread) and all(drafter.method == DRAFT_MODEL for drafter in drafters):
        offer = offer_to_move(target, [model for model in nearby if isinstance(model, Drafter)], ggufs_near(target))
        offer = offer or (None if drafters else offer_small_model(target))
    return FoundDrafters(
        target=target.label,
        has_mtp=target.has_mtp,
        drafters=sorted(each_once, key=lambda drafter: (drafter.method == DRAFT_MODEL, drafter.is_for_a_relative)),
        unread=unread,
        searched=searched,
        offer=offer,
    )


def ggufs_near(target: Target) -> list[Path]:
    """The other models on this machine that may be of its family, the smallest first."""
    places = (place for place in dict.fromkeys(_places(target)) if place.is_file())
    return sorted(places, key=_size)[:_MOST_NEARBY]


def _owner(repo: str) -> str:
    return repo.partition("/")[0]


def _search(target: Target, model: str | None) -> list[str]:
    from specdec.sources.hub_listing import search

    texts = names.search_texts([model] if model else target.all_names)[:_MOST_NAMES]
    found = [search(f"{text} {method}", _MOST_CANDIDATES) for text in texts for method in BLOCK_DRAFTERS]
    # In turns, so that one broad name does not crowd out the others.
    return [repo for turn in zip_longest(*found) for repo in turn if repo]


def _beside(target: Target) -> dict[str, Path | HubReference]:
    """The drafters in the target's own folder or repository, but for those named after another model there."""
    places = target.source.neighbours()
    files = gguf_candidates(places)
    models = [file for file in files if not drafter_prefix(file)]

    def is_for_another(its_model: str) -> bool:
        is_for_target = any(names.mentions(name, its_model) for name in target.all_names)
        return not is_for_target and any(names.is_same(its_model, model) for model in models)

    return {file: places[file] for file in files if drafter_prefix(file) and not is_for_another(without_prefix(file))}


def _nearby(target: Target) -> Iterator[Drafter | Target]:
    """The drafters and the much smaller models on this machine, known by their content. The smallest come first."""
    places = [place for place in dict.fromkeys(_places(target)) if 0 < _size(place) < target.size_bytes]
    for place in sorted(places, key=_size)[:_MOST_NEARBY]:
        with suppress(SpecdecError, OSError):  # a stranger among the files is no fault of this run
            model = read_model(open_source(place))
            if isinstance(model, Drafter | Sidecar) or _is_small_relative(model, target):
                yield model


def _places(target: Target) -> Iterator[Path]:
    """Whatever lies beside it; and in the stores of the Hub's client and of Ollama, what bears its family's name."""
    if isinstance(target.source, LocalSource):
        folder = target.source.folder if target.source.gguf else target.source.folder.resolve().parent
        with suppress(OSError):
            yield from (folder / name for name in gguf_candidates(file.name for file in folder.glob("*.gguf")))
            yield from (config.parent for config in folder.glob("*/config.json"))
    family = {names.words(name)[:1] for name in target.all_names}
    stored = {**hub_cache.gguf_files(), **ollama.weights_by_name()}
    yield from (place for name, place in stored.items() if names.words(name)[:1] in family)


def _size(place: Path) -> int:
    files = place.glob("*.safetensors") if place.is_dir() else [place]
    return sum(file.stat().st_size for file in files if file.is_file())


def _is_small_relative(model: Target, target: Target) -> bool:
    is_alike = model.format == target.format and math.isclose(model.vocab_size, target.vocab_size, rel_tol=0.01)
    return is_alike and times_smaller(model, target) > SMALLER_TO_DRAFT


def _if_it_fits(model: Drafter | Target, target: Target, *, official: bool) -> list[FoundDrafter]:
    if isinstance(model, Drafter | Sidecar):
        method, verification = model.method, verify_pair(pair_up_any(model, target))
    else:
        method, verification = DRAFT_MODEL, verify_pair(AnyPair(model, target))
    errors = [finding for finding in verification.findings if finding.severity == "error"]
    if not all(map(is_repairable, errors)):
        return []
    facts = {"method": method, "format": model.format}
    name = model.label if model.source.repo else model.source.reference
    return [FoundDrafter(name=name, official=official, needs_repair=bool(errors), verification=verification, **facts)]
