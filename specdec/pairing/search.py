"""Find the drafters that fit a target: those beside it, and the published ones."""

from itertools import zip_longest
from pathlib import Path

from pydantic import BaseModel

from specdec import progress
from specdec.checks.findings import Verification
from specdec.checks.fixes import is_repairable
from specdec.errors import SpecdecError
from specdec.formats.description import Target
from specdec.formats.reader import read_any_drafter, read_target
from specdec.pairing.pairs import pair_up_any, verify_pair
from specdec.sources import names
from specdec.sources.gguf_names import BLOCK_DRAFTERS, drafter_prefix, gguf_candidates, without_prefix
from specdec.sources.published import PUBLISHED_TARGETS
from specdec.sources.reference import HubReference, ModelName
from specdec.sources.resolve import open_each_drafter, open_source

_MOST_CANDIDATES = 12  # each costs a header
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
    drafters, unread = [], []
    with progress.Task("Checking drafters", len(candidates)) as task:
        for name, place in candidates.items():
            try:
                official = isinstance(place, HubReference) and _owner(name) in owners
                drafters += _if_it_fits(place, target, official=official)
            except SpecdecError:
                unread.append(name)
            task.advance()
    return FoundDrafters(
        target=target.label,
        has_mtp=target.has_mtp,
        drafters=sorted(drafters, key=lambda drafter: drafter.is_for_a_relative),
        unread=unread,
        searched=searched,
    )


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


def _if_it_fits(place: Path | HubReference, target: Target, *, official: bool) -> list[FoundDrafter]:
    """A repository of several quants is judged by its first."""
    drafter = read_any_drafter(open_each_drafter(place)[0])
    verification = verify_pair(pair_up_any(drafter, target))
    errors = [finding for finding in verification.findings if finding.severity == "error"]
    if not all(map(is_repairable, errors)):
        return []
    facts = {"method": drafter.method, "format": drafter.format}
    name = drafter.label if drafter.source.repo else drafter.source.reference
    return [FoundDrafter(name=name, official=official, needs_repair=bool(errors), verification=verification, **facts)]
