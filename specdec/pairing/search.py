"""Find the published drafters that fit a target."""

from pydantic import BaseModel

from specdec import progress
from specdec.checks.findings import Verification
from specdec.checks.fixes import is_repairable
from specdec.errors import SpecdecError
from specdec.formats.description import Target
from specdec.formats.reader import read_drafter, read_target
from specdec.pairing.pairs import pair_up, verify_pair
from specdec.sources import names
from specdec.sources.published import PUBLISHED_TARGETS
from specdec.sources.reference import HubReference, ModelName
from specdec.sources.resolve import open_each, open_source

_MOST_CANDIDATES = 12  # each costs a header
_OFFICIAL_OWNER = "z-lab"


class FoundDrafter(BaseModel):
    name: str
    official: bool  # from DFlash's authors, or from the target's own publisher
    method: str
    format: str
    needs_repair: bool
    verification: Verification


class FoundDrafters(BaseModel):
    target: str
    has_mtp: bool
    drafters: list[FoundDrafter]
    unread: list[str]  # repositories that may fit, but could not be read
    searched: bool  # False: the Hub's search failed, and only the known pairs were tried


def find_drafters(target_name: ModelName) -> FoundDrafters:
    from specdec.sources.hub_listing import search

    target = read_target(open_source(target_name))
    model = names.published_model(target.all_names)
    repos = [drafter for drafter, its_target in PUBLISHED_TARGETS.items() if its_target == model]
    searched = True
    try:
        name = names.search_text(model or next(iter(target.base_models), target.source.repo or target.label))
        repos += [repo for method in ("dflash", "dspark") for repo in search(f"{name} {method}", _MOST_CANDIDATES)]
    except SpecdecError as error:
        searched = False
        progress.warn(f"Only the drafters that specdec knows were tried: {error.message}.")
    owners = {_OFFICIAL_OWNER, *((repo or "").partition("/")[0] for repo in (model, target.source.repo))}
    if target.format != "safetensors":  # whoever quantised it is not its publisher
        owners.discard((target.source.repo or "").partition("/")[0])
    ranked = sorted(dict.fromkeys(repos), key=lambda repo: repo.partition("/")[0] not in owners)[:_MOST_CANDIDATES]
    drafters, unread = [], []
    with progress.Task("Checking drafters", len(ranked)) as task:
        for repo in ranked:
            try:
                drafters += _if_it_fits(repo, target, official=repo.partition("/")[0] in owners)
            except SpecdecError:
                unread.append(repo)
            task.advance()
    return FoundDrafters(
        target=target.label, has_mtp=target.has_mtp, drafters=drafters, unread=unread, searched=searched
    )


def _if_it_fits(repo: str, target: Target, *, official: bool) -> list[FoundDrafter]:
    """A repository of several quants is judged by its first."""
    drafter = read_drafter(open_each(HubReference(repo))[0])
    verification = verify_pair(pair_up(drafter, target))
    errors = [finding for finding in verification.findings if finding.severity == "error"]
    if not all(map(is_repairable, errors)):
        return []
    facts = {"method": drafter.method, "format": drafter.format}
    return [
        FoundDrafter(
            name=drafter.label, official=official, needs_repair=bool(errors), verification=verification, **facts
        )
    ]
