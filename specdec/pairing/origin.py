"""Find the safetensors drafter that a GGUF was made from."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from specdec.checks.findings import Origin
from specdec.errors import InputError, SpecdecError
from specdec.formats import dialects
from specdec.formats.description import Drafter
from specdec.formats.hf_drafter import read_hf_drafter
from specdec.sources import names
from specdec.sources.intended_target import card_base_models, is_drafter_name, is_repo_name
from specdec.sources.reference import HubReference
from specdec.sources.resolve import open_source
from specdec.sources.source import Source

_PINNED = re.compile(r"([\w.-]+/[\w.-]+)(?:/([^@]+))?@([0-9a-f]{40})", re.ASCII)


def find_origin(drafter: Drafter, named: str | Path | HubReference | None) -> Origin | None:
    if named is not None:
        if drafter.format != "gguf":
            raise InputError(f"--source is for GGUF drafters, and {drafter.label} is none", fix="Leave it out.")
        return _read(drafter, open_source(named))
    reference = _stated(drafter) if drafter.format == "gguf" else None
    if not reference:
        return None
    with suppress(SpecdecError):  # gated, gone or offline: the checks say what went unchecked
        origin = _read(drafter, open_source(reference))
        return replace(origin, is_outdated=_is_outdated(origin, reference)) if reference.revision else origin
    return Origin(reference.repo)


def _stated(drafter: Drafter) -> HubReference | None:
    """A name from a stranger's file is never taken for a local path."""
    if pinned := _PINNED.fullmatch(drafter.provenance.get("drafter", "")):
        return HubReference(pinned[1], pinned[3], pinned[2] or "")
    if drafter.is_sealed:
        return None
    source = drafter.source
    bases = (*drafter.base_models, *(card_base_models(source) if source.repo else ()))
    # One of lucebox's scripts gives every file the same name.
    own_names = () if drafter.dialect == dialects.LUCEBOX_QWEN.name else drafter.names
    stated = next((name for name in bases if is_repo_name(name) and is_drafter_name(name)), None)
    repo = stated or names.published_drafter((drafter.label, source.repo or "", *own_names))
    return HubReference(repo) if repo else None


def _read(drafter: Drafter, source: Source) -> Origin:
    from specdec.pairing.weight_samples import has_rope_order, is_made_from

    if source.gguf:
        raise InputError(f"the source {source.label} is a GGUF", fix="Name the original safetensors drafter.")
    original = _without_guesses(read_hf_drafter(source, needs_weights=False))
    name = source.reference if source.repo else source.label
    return Origin(name, original, is_made_from(drafter, original), has_rope_order=has_rope_order(drafter, original))


def _without_guesses(original: Drafter) -> Drafter:
    """What its config leaves open can neither confirm a file nor correct it."""
    left_open = [*original.unsupported, *original.unknown]
    if original.unswitched_window:
        left_open.append("a sliding window that is not switched on")
    if original.has_guessed_layer_ids:
        left_open.append("target layers that its config does not list")
        original = replace(original, target_layer_ids=())
    return replace(original, unsupported=tuple(left_open))


def _is_outdated(origin: Origin, reference: HubReference) -> bool:
    assert origin.drafter
    then = origin.drafter.source
    with suppress(SpecdecError):
        now = open_source(replace(reference, revision=None))
        files = origin.drafter.files
        return now.commit != then.commit and any(
            name not in now.files or now.checksum(name) != then.checksum(name) for name in files
        )
    return False
