"""Hold a run against its lock file as the facts come in."""

import hashlib
from collections.abc import Collection, Mapping
from importlib import metadata
from pathlib import Path
from typing import Literal

from specdec import progress
from specdec.errors import InputError, RefusedError
from specdec.own_files import sha256_of
from specdec.recipe import lock
from specdec.recipe.inputs import Input
from specdec.recipe.lock import Change, Lock, Pin
from specdec.recipe.schema import Recipe
from specdec.results.result import EngineInfo
from specdec.version import __version__
from specdec.workload.prompt_folders import prompt_files_in

Mode = Literal["keep", "locked", "update"]

_PACKAGES = ("gguf", "numpy")  # they write the GGUF's bytes


class Pinning:
    """`keep` follows edits to the recipe and new tools, `locked` follows nothing, and `update` everything."""

    def __init__(self, recipe: Recipe, path: Path, mode: Mode) -> None:
        self.path, self._mode = path, mode
        self._old = lock.read_lock(path)
        if self._old is None and mode == "locked":
            raise InputError(f"--locked needs {path}, which does not exist", fix="Run once without --locked.")
        tools = {"specdec": __version__, **{name: metadata.version(name) for name in _PACKAGES}}
        # What has not been seen yet counts as unchanged.
        self.now = (self._old or Lock()).model_copy(update={"tools": tools, "settings": lock.settings_of(recipe)})
        self._copies: list[Input] = []
        if recipe.sweep is None:
            self.now.engine = None

    @property
    def pins(self) -> Mapping[str, Pin]:
        """The commits to fetch."""
        return self._old.inputs if self._old and self._mode != "update" else {}

    @property
    def pinned_outputs(self) -> Collection[str]:
        """The hashes of what an earlier run wrote."""
        return self._old.outputs.values() if self._old else ()

    @property
    def changes(self) -> list[Change]:
        return lock.changes(self._old, self.now) if self._old else []

    def see_inputs(self, inputs: Mapping[str, Input], texts: Mapping[str, tuple[str, Path]]) -> None:
        earlier = self._old.inputs if self._old else {}
        self.now.inputs = {role: model.pin(earlier.get(role)) for role, model in inputs.items()}
        self._copies = [model for model in inputs.values() if model.is_copy]
        for role, model in inputs.items():
            if model.is_copy:
                locked = lock.pin_of(earlier, role, model.name)
                self.now.inputs[role] = self._pin_of_copy(model.model.label, self.now.inputs[role], locked)
        for role, (name, file) in texts.items():
            self.now.inputs[role] = Pin(name=name, files={file.name: _hash_of(file)})
        self._check()

    def _pin_of_copy(self, label: str, copy: Pin, locked: Pin | None) -> Pin:
        """The lock's hashes say whether it is the same model. Its files may have other names."""
        pin, lock_name = locked or Pin(name=copy.name), self.path.name
        lacking = [name for name, digest in pin.files.items() if digest not in copy.files.values()]
        if lacking or pin.header not in (None, copy.header):
            raise RefusedError(
                f"{label} is not the model that {lock_name} pins as {pin.name}",
                detail=f"It does not have the content of {', '.join(lacking) or 'that header'}.",
                fix="Name a copy of that model. To use another, put it into the recipe.",
            )
        unpinned = [name for name, digest in copy.files.items() if digest not in pin.files.values()]
        if unpinned or not (pin.files or pin.header):
            reason = f"{lock_name} has no hash for {', '.join(unpinned) or label}"
            if self._mode == "locked":
                raise RefusedError(reason, fix="Leave out your copy, or run it without --locked.")
            progress.warn(f"{label} is unchecked: {reason}.")
        return locked or copy

    def see_engine(self, engine: EngineInfo) -> None:
        self.now.engine = f"{engine.name} {engine.version}"
        self._check()

    def has_other_bytes(self, hashes: Mapping[str, str]) -> bool:
        """Whether an output differs from its pin though no model or conversion setting does."""
        if self._copies_from_the_hub:
            return False
        for change in self._differences:
            if change.section == "inputs" or (
                change.section == "settings" and str(change.entry).startswith("convert.")
            ):
                return False
        return any(self.now.outputs.get(name, digest) != digest for name, digest in hashes.items())

    def see_outputs(self, hashes: dict[str, str]) -> None:
        self.now.outputs = hashes
        self._check()

    def save(self) -> None:
        if self._mode == "locked":
            for change in self._differences:
                progress.warn(f"Not as locked, though the outputs are: {change}")
        elif self.now != self._old and not self._copies:  # it pins what the recipe names
            lock.write_lock(self.path, self.now)

    @property
    def _copies_from_the_hub(self) -> bool:
        """A converted drafter records where its models came from, so that gives it other bytes."""
        names = {copy.name for copy in self._copies}
        return any(pin.commit and pin.name in names for pin in self.pins.values())

    @property
    def _differences(self) -> list[Change]:
        found = [change for change in self.changes if not self._only_fills_in(change)]
        # An output is named after its drafter's folder, which a clone may call otherwise.
        has_same_bytes = self._old and list(self._old.outputs.values()) == list(self.now.outputs.values())
        return [change for change in found if not (has_same_bytes and change.section == "outputs")]

    def _only_fills_in(self, change: Change) -> bool:
        """A lock lacks the files that had not been downloaded, and an older one lacks the addresses."""
        if change.old is not None:
            return False
        if change.section == "inputs":
            return change.pin_field == "files" and self._is_same_commit(str(change.entry))
        return (change.section, change.entry) == ("settings", "sweep.urls")

    def _check(self) -> None:
        found = self._differences
        if self._mode != "update" and any(self._is_forbidden(change, found) for change in found):
            error = RefusedError(
                f"this run differs from {self.path.name}",
                detail="\n".join(map(str, found)),
                fix="Restore what has changed, or accept it with --update.",
            )
            if self._copies_from_the_hub and all(change.section in ("outputs", "tools") for change in found):
                error.fix = "A copy of a model on the Hub gives the drafter other bytes. Run it without --locked."
            error.facts["changes"] = list(map(str, found))
            raise error

    def _is_forbidden(self, change: Change, found: list[Change]) -> bool:
        if self._mode == "locked":
            return change.section != "tools"  # another version may well write the same bytes
        if change.section == "outputs":  # other bytes need a cause
            return all(other.section == "outputs" for other in found) and not self._copies_from_the_hub
        if change.section != "inputs":
            return False
        renamed = {other.entry for other in found if other.pin_field == "name"}
        if change.entry in renamed:  # the recipe names another model
            return False
        # An edit can change which of a model's files are used, as when a sweep is added.
        is_recipe_edited = bool(renamed) or any(other.section == "settings" for other in found)
        is_added_or_dropped = change.old is None or change.new is None
        return not (is_recipe_edited and is_added_or_dropped)

    def _is_same_commit(self, role: str) -> bool:
        old, new = (pins.get(role) for pins in (self._old.inputs if self._old else {}, self.now.inputs))
        return bool(old and new and old.commit and old.commit == new.commit)


def _hash_of(place: Path) -> str:
    """A folder of prompts gets one for all its files, whose names may say what they ask."""
    if not place.is_dir():
        return sha256_of(place)
    return hashlib.sha256(" ".join(map(sha256_of, prompt_files_in(place))).encode()).hexdigest()
