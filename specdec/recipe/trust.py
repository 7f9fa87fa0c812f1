"""A recipe is data from a stranger. These are the things that it may do only if the user allows them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from specdec import storage
from specdec.catalog import TAP_SHIFT
from specdec.engines.options import parse_variations
from specdec.recipe.schema import Recipe, SweepTable
from specdec.results.permissions import (
    NUMBER,
    NeededPermission,
    flag_permission,
    granted,
    is_remote,
    is_unknown_flag,
    refusal,
)
from specdec.toolchain.llamacpp.drafting import IK_STAGE_KEYS
from specdec.toolchain.llamacpp.flags import option_flags
from specdec.workload.prompt_folders import prompt_files_in

# Keys of `vary` that are harmless as numbers only: ik_llama.cpp packs them into a list, whose other keys name files.
_NUMERIC_SETTINGS = (TAP_SHIFT, *IK_STAGE_KEYS)


def default_folder(recipe_file: Path) -> Path:
    name = recipe_file.stem if recipe_file.stem.strip(".") else recipe_file.name  # out/.. is no folder of its own
    return recipe_file.parent / "out" / name


def require_allowed(recipe: Recipe, recipe_file: Path, folder: Path | None, allowed: Iterable[str]) -> None:
    """`folder` is the output folder if the user has chosen one."""
    permitted = granted(allowed)
    if refused := [
        step for step in needed_permissions(recipe, recipe_file, folder) if step.permission not in permitted
    ]:
        raise refusal(f"{recipe_file.name} asks for more than a recipe may do by itself", refused)


def needed_permissions(recipe: Recipe, recipe_file: Path, folder: Path | None = None) -> Iterator[NeededPermission]:
    sweep = recipe.sweep or SweepTable()
    for program in (*(sweep.servers or ()), *(sweep.pythons or ())):
        yield NeededPermission("programs", f"run the program {program}")
    for url in sweep.urls or ():
        yield NeededPermission("urls", f"send requests to {without_credentials(url)}")
    yield from map(flag_permission, _other_flags(sweep))
    for deed in (*_reads(recipe, sweep, recipe_file.parent), *_writes(recipe, sweep, recipe_file, folder)):
        yield NeededPermission("paths", deed)


def without_credentials(url: str) -> str:
    scheme, separator, rest = url.rpartition("://")
    return scheme + separator + rest.partition("?")[0].rpartition("@")[2]


def located(name: str, base: Path) -> Path:
    return base / storage.user_path(name)


def _other_flags(sweep: SweepTable) -> list[str]:
    words = list(sweep.engine_flags or ())
    for key, value in ((key, value) for key, values in parse_variations(sweep.vary).items() for value in values):
        if key not in _NUMERIC_SETTINGS:
            words += option_flags({key: value})
        elif not NUMBER.fullmatch(str(value)):
            words.append(f"--{key} {value}")
    return list(filter(is_unknown_flag, dict.fromkeys(words)))


def _reads(recipe: Recipe, sweep: SweepTable, base: Path) -> Iterator[str]:
    """Models live anywhere, and are only ever read as models. Nothing else is read from outside."""
    texts: dict[str, Iterable[str | None]] = {
        "prompts": [sweep.prompts, recipe.convert.prompts],
        "a head's rows": recipe.convert.row_lists,
    }
    for use, name in ((use, name) for use, names in texts.items() for name in names if name):
        place = located(name, base)
        # A folder may hold links to files elsewhere.
        if is_remote(name) or not all(_is_inside(file, base) for file in (place, *prompt_files_in(place))):
            yield f"read {name}, outside the recipe's folder, as {use}"
    for name in (name for names in recipe.models.values() for name in map(str.strip, names)):
        place = located(name, base)
        if is_remote(name) or (os.path.exists(place) and not _is_inside(place, base) and not _is_model(place)):  # noqa: PTH110
            yield f"read {name}, which is outside the recipe's folder and not a model on this machine"


def _writes(recipe: Recipe, sweep: SweepTable, recipe_file: Path, chosen: Path | None) -> Iterator[str]:
    folder = chosen or default_folder(recipe_file)
    # A repository can bring links along.
    for link in () if chosen else filter(Path.is_symlink, (folder.parent, folder)):
        yield f"write through the link {link}"
        return
    for name in filter(None, (recipe.convert.output, sweep.output)):
        if PureWindowsPath(name).anchor or not _is_inside(located(name, folder), folder, strictly=True):
            yield f"write {name}, outside its output folder"


def _is_model(place: Path) -> bool:
    if place.is_dir():
        return any(place.glob("*.gguf")) or (place / "config.json").is_file()
    return place.suffix.lower() in (".gguf", ".safetensors") or place.name == "config.json"


def _is_inside(place: Path, folder: Path, *, strictly: bool = False) -> bool:
    real_place, real_folder = (Path(os.path.realpath(path)) for path in (place, folder))
    return real_place.is_relative_to(real_folder) and not (strictly and real_place == real_folder)
