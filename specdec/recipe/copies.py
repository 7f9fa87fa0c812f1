"""A recipe's models where the user has them. The lock's hashes say whether they are the same."""

from collections.abc import Sequence
from pathlib import Path

from specdec import progress, storage
from specdec.errors import InputError, RefusedError
from specdec.numbering import numbered
from specdec.recipe.lock import Pin
from specdec.recipe.schema import Recipe
from specdec.sources.reference import parse_reference

_DRAFTING_KEYS = ("drafter", "draft_models", "eagle3")
FLAG_OF = {"target": "--target", "target_weights": "--target-weights"} | dict.fromkeys(_DRAFTING_KEYS, "--drafter")


def copies_by_role(
    recipe: Recipe, target: str | Path | None, weights: str | Path | None, drafters: Sequence[str | Path]
) -> dict[str, Path]:
    """By their names in the lock file."""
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


def checked(label: str, copy: Pin, locked: Pin | None, lock_name: str) -> Pin:
    """The pin that holds for the copy. Its files may have other names."""
    if locked is None:
        progress.warn(f"{label} is unchecked: there is no pin for {copy.name} in {lock_name}.")
        return copy
    lacking = [name for name, digest in locked.files.items() if digest not in copy.files.values()]
    if lacking or locked.header not in (None, copy.header):
        raise RefusedError(
            f"{label} is not the model that {lock_name} pins as {locked.name}",
            detail=f"It does not have the content of {', '.join(lacking) or 'that header'}.",
            fix="Name a copy of that model. To use another, put it into the recipe.",
        )
    unpinned = [name for name, digest in copy.files.items() if digest not in locked.files.values()]
    if unpinned or not (locked.files or locked.header):
        progress.warn(f"Unchecked, since {lock_name} has no such hash: {', '.join(unpinned) or label}.")
    return locked


def _on_this_machine(name: str | Path) -> Path:
    place = parse_reference(name)
    if not isinstance(place, Path):
        fix = storage.did_you_mean(Path(name)) or "Name a file or folder. A model on the Hub goes into the recipe."
        raise InputError(f"{name} is not on this machine", fix=fix)
    return place
