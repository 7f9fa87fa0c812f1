"""fetch: download a drafter and its target's metadata."""

from typing import overload

from pydantic import BaseModel

from specdec.checks.findings import Pair
from specdec.errors import InputError
from specdec.formats.description import Model
from specdec.formats.reader import read_any_drafter, read_target
from specdec.formats.wrong_role import NotADrafterError
from specdec.pairing.pairs import draft_model_pairs, pair_up_any, require_compatible
from specdec.pairing.search import FoundDrafters, find_drafters
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_drafter, open_source


class FetchedModel(BaseModel):
    name: str
    reference: str
    commit: str | None
    format: str
    files: list[str]


class Fetched(BaseModel):
    drafter: FetchedModel
    target: FetchedModel
    target_found_by: str | None


@overload
def fetch(drafter: ModelName, target: ModelName | None = None) -> Fetched: ...
@overload
def fetch(drafter: None = None, target: ModelName | None = None) -> FoundDrafters: ...
def fetch(drafter: ModelName | None = None, target: ModelName | None = None) -> Fetched | FoundDrafters:
    """Download a drafter, and of its target only the config and tokenizer (or a GGUF's header).

    Without a drafter, list those that fit the target.
    """
    if drafter is None:
        if target is None:
            raise InputError("there is nothing to fetch", fix="Name a drafter, or --target to list those that fit it.")
        return find_drafters(target)
    source = open_drafter(drafter)
    try:
        found = read_any_drafter(source)
    except NotADrafterError:
        if not (pairs := draft_model_pairs(source, target)):
            raise
        pair = pairs[0]
        require_compatible(pair)
    else:
        pair = pair_up_any(found, None if target is None else read_target(open_source(target)))
    return Fetched(
        drafter=_download(pair.drafter, pair.drafter.files),
        target=_download(pair.target, pair.target.metadata_files),
        target_found_by=pair.target_found_by if isinstance(pair, Pair) else None,
    )


def _download(model: Model, names: tuple[str, ...]) -> FetchedModel:
    source = model.source
    files = [str(source.path(name)) for name in names if name in source.files]
    return FetchedModel(
        name=source.label, reference=source.reference, commit=source.commit, format=model.format, files=files
    )
