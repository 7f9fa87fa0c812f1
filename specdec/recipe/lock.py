"""The lock file: what a recipe's names meant, and what came of them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tomlkit
from pydantic import BaseModel, Field, ValidationError

from specdec import storage
from specdec.errors import InputError
from specdec.recipe.reading import read_toml
from specdec.recipe.schema import Recipe
from specdec.recipe.trust import without_credentials

_HEADER = "# Written by `specdec run`. Commit it with the recipe; `specdec run --update` moves the pins.\n"
_SHOWN_DIGITS = 12


class Pin(BaseModel):
    name: str  # as the recipe has it
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None
    header: str | None = None  # of a local GGUF whose weights are not used
    files: dict[str, str] = {}  # SHA-256


class Lock(BaseModel):
    format: Literal[1] = 1
    engine: str | None = None
    tools: dict[str, str] = {}
    settings: dict[str, str] = {}
    inputs: dict[str, Pin] = {}
    outputs: dict[str, str] = {}  # SHA-256


@dataclass(frozen=True)
class Change:
    key: tuple[str, ...]
    old: str | None
    new: str | None

    @property
    def section(self) -> str:
        """engine, tools, settings, inputs or outputs."""
        return self.key[0]

    @property
    def entry(self) -> str | None:
        """The tool, the setting, the input's role or the output's name."""
        return self.key[1] if len(self.key) > 1 else None

    @property
    def pin_field(self) -> str | None:
        """For an input: name, commit, header or files."""
        return self.key[2] if self.section == "inputs" else None

    def __str__(self) -> str:
        return f"{' '.join(part for part in self.key if part != 'files')}: {_shown(self.old)} -> {_shown(self.new)}"


def lock_path(recipe_file: Path) -> Path:
    stem = recipe_file.name.removesuffix(".toml")
    return recipe_file.with_name(f"{stem}.lock")


def pin_of(pins: Mapping[str, Pin], role: str, name: str) -> Pin | None:
    """A model keeps its pin when an edit gives it another place in the recipe."""
    return next((pin for pin in (pins.get(role), *pins.values()) if pin and pin.name == name), None)


def read_lock(path: Path) -> Lock | None:
    if not path.exists():
        return None
    try:
        _, data = read_toml(path)
        if not data.keys() >= {"format", "tools"}:
            raise InputError(f"{path} is not specdec's lock file", fix="Rename the recipe, or remove that file.")
        return Lock.model_validate(data)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path} is damaged at {key}", fix="Restore it, or delete it to pin anew.") from error


def write_lock(path: Path, lock: Lock) -> None:
    storage.require_writable(path)
    storage.write_text(path, _HEADER + tomlkit.dumps(lock.model_dump(exclude_none=True)))


def settings_of(recipe: Recipe) -> dict[str, str]:
    """What shapes the outputs. Models are pinned apart, and an address may hold a password."""
    tables = recipe.model_dump(
        include={"convert", "sweep"},
        exclude={"sweep": {"urls", "draft_models", "eagle3", "prompts"}},
        exclude_defaults=True,
    )
    if recipe.sweep and recipe.sweep.urls:
        tables["sweep"]["urls"] = list(map(without_credentials, recipe.sweep.urls))
    return {"steps": "convert, sweep" if recipe.sweep else "convert"} | {
        f"{table}.{key}": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for table, keys in tables.items()
        for key, value in keys.items()
    }


def changes(old: Lock, new: Lock) -> list[Change]:
    before, after = (_flattened(lock.model_dump(exclude_none=True)) for lock in (old, new))
    return [Change(key, before.get(key), after.get(key)) for key in after | before if before.get(key) != after.get(key)]


def _flattened(table: Mapping[str, object], start: tuple[str, ...] = ()) -> dict[tuple[str, ...], str]:
    flat: dict[tuple[str, ...], str] = {}
    for name, value in table.items():
        flat |= _flattened(value, (*start, name)) if isinstance(value, dict) else {(*start, name): str(value)}
    return flat


def _shown(value: str | None) -> str:
    if value is None:
        return "none"
    return value[:_SHOWN_DIGITS] if len(value) in (40, 64) and value.isalnum() else value
