"""A recipe's models at their pinned commits or in the user's copies, and the hashes of their files."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from specdec import storage
from specdec.catalog import EAGLE3
from specdec.errors import InputError, SpecdecError
from specdec.formats.description import Drafter, Model, Target
from specdec.formats.reader import read_any_drafter, read_model, read_target
from specdec.numbering import numbered
from specdec.own_files import sha256_of
from specdec.pairing.pairs import pair_up
from specdec.recipe.lock import Pin, pin_of
from specdec.recipe.schema import Recipe
from specdec.sources.intended_target import is_repo_name
from specdec.sources.reference import HubReference, parse_reference
from specdec.sources.resolve import open_drafter, open_source
from specdec.sources.source import Source

_DRAFTING_KEYS = ("drafter", "draft_models", "eagle3")
_FLAG_OF = {"target": "--target", "target_weights": "--target-weights"} | dict.fromkeys(_DRAFTING_KEYS, "--drafter")
_READERS: dict[str, Callable[[Source], Model]] = {"drafter": read_any_drafter, "eagle3": read_model}


@dataclass(frozen=True)
class Input:
    key: str  # the recipe's
    name: str
    place: Path | HubReference  # on the Hub, at a commit
    model: Model
    needs_weights: bool
    is_copy: bool = False  # the user has named it in place of the recipe's

    @property
    def files(self) -> list[str]:
        model = self.model
        names = (*model.metadata_files, *(model.weight_files if self.needs_weights else ()))
        return sorted(set(names) & set(model.source.files))

    @property
    def download_bytes(self) -> int:
        source = self.model.source
        return sum(source.size(name) for name in self.files if not source.is_here(name))

    def pin(self, earlier: Pin | None) -> Pin:
        """Nothing is downloaded for it: a file of the same commit that is not here keeps its earlier hash."""
        source = self.model.source
        known = earlier.files if earlier and source.commit and earlier.commit == source.commit else {}
        hashes = {
            name: sha256_of(source.path(name)) if source.is_here(name) else known.get(name) for name in self.files
        }
        header = self.model.identity if isinstance(self.model, Target) and not (self.files or source.commit) else None
        files = {name: digest for name, digest in hashes.items() if digest}
        return Pin(name=self.name, commit=source.commit, header=header, files=files)


def copies_by_role(
    recipe: Recipe, target: str | Path | None, weights: str | Path | None, drafters: Sequence[str | Path]
) -> dict[str, Path]:
    """The recipe's models where the user has them, by their names in the lock file."""
    roles = [numbered(key, index) for key in _DRAFTING_KEYS for index in range(len(recipe.models[key]))]
    if drafters and len(drafters) != len(roles):
        raise InputError(
            f"--drafter names {len(drafters)}, and the recipe drafts with {len(roles)}",
            fix="Give it once for each of the recipe's drafter, draft_models and eagle3, in that order.",
        )
    if target and not (recipe.target or recipe.drafter):
        fix = "Use --target-weights." if recipe.target_weights else "Leave out --target."
        raise InputError("the recipe has no target", fix=fix)
    if weights and not recipe.target_weights:
        raise InputError("the recipe has no target_weights", fix="Use --target.")
    named = {"target": target, "target_weights": weights, **dict(zip(roles, drafters, strict=False))}
    return {role: _on_this_machine(name) for role, name in named.items() if name}


def _on_this_machine(name: str | Path) -> Path:
    place = parse_reference(name)
    if not isinstance(place, Path):
        fix = storage.did_you_mean(Path(name)) or "Name a file or folder. A model on the Hub goes into the recipe."
        raise InputError(f"{name} is not on this machine", fix=fix)
    return place


def open_inputs(
    recipe: Recipe, base: Path, pins: Mapping[str, Pin], copies: Mapping[str, Path] | None = None
) -> dict[str, Input]:
    """By their names in the lock file, as are the `copies` to open in their stead. No weights are downloaded."""
    inputs: dict[str, Input] = {}
    copies = copies or {}

    def add(key: str, index: int, name: str, place: Path | HubReference) -> None:
        role = numbered(key, index)
        pin = pin_of(pins, role, name)
        if isinstance(place, HubReference) and pin and not _is_commit(place.revision):
            place = replace(place, revision=pin.commit or place.revision)
        source = open_drafter(place) if key == "drafter" else open_source(place, (EAGLE3,) * (key == "eagle3"))
        place = replace(place, revision=source.commit) if isinstance(place, HubReference) else place
        model = _READERS.get(key, read_target)(source)
        runs = recipe.sweep is not None and not recipe.target_weights
        lends_rows = recipe.convert.self_contained or (recipe.convert.cuts and not recipe.target_weights)
        needs_weights = key != "target" or runs or bool(lends_rows and not source.repo)
        inputs[role] = Input(key, name, place, model, needs_weights, role in copies)

    for key, names in recipe.models.items():
        for index, name in enumerate(names):
            add(key, index, name, copies.get(numbered(key, index)) or _place(key, name, base))
    if "target" in copies and "target" not in inputs:
        add("target", 0, pins["target"].name if "target" in pins else copies["target"].name, copies["target"])
    if "drafter" in inputs and "target" not in inputs:
        repo = _trained_for(inputs["drafter"].model, pins.get("target"))
        add("target", 0, repo, HubReference(repo))
    return inputs


def _place(key: str, name: str, base: Path) -> Path | HubReference:
    try:
        return parse_reference(name, base)
    except InputError as error:
        error.fix += f" If you have it elsewhere, name it with {_FLAG_OF[key]}."
        raise


def _trained_for(drafter: Model, pin: Pin | None) -> str:
    """Without a target, pairing opens its newest commit, which a pinned run must not depend on."""
    if not isinstance(drafter, Drafter):
        raise InputError(f"{drafter.label} does not say which model it is for", fix="Add `target` to the recipe.")
    if pin and pin.commit and is_repo_name(pin.name):
        with suppress(SpecdecError):
            pinned = read_target(open_source(HubReference(pin.name, pin.commit)))
            if pair_up(drafter, pinned).trained_for == pin.name:
                return pin.name
    return pair_up(drafter, None).trained_for or ""


def _is_commit(revision: str | None) -> bool:
    return re.fullmatch(r"[0-9a-f]{40}", revision or "") is not None
