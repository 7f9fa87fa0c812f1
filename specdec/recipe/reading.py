"""Read a recipe file strictly, and say on which line it is wrong."""

import difflib
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from specdec.conversion.gguf.draft_vocab import parse_draft_vocab, require_use_for_text
from specdec.conversion.gguf.quants import parse_quant
from specdec.engines.options import SweepOptions
from specdec.engines.registry import require_known
from specdec.errors import InputError
from specdec.recipe import schema
from specdec.textfiles import read_text
from specdec.workload.captures import is_address

Key = Sequence[str | int]

_TABLES: dict[str, type[BaseModel]] = {
    "": schema.Recipe,
    "convert": schema.ConvertTable,
    "sweep": schema.SweepTable,
    "require": schema.RequireTable,
    "publish": schema.PublishTable,
}
_MOST_BYTES = 10**6
_MOST_PROBLEMS = 20
# tomllib's time and memory grow with the square of a dotted key's parts.
_MOST_KEY_PARTS = 32
_KEY_PART = r"""(?:(?<![\w-])[\w-]++|(?<!\\)"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{{_MOST_KEY_PARTS}}}")
_MOST_LINES, _MOST_SEARCHED = 300, 20_000  # lines and characters in which a wrong key's line is looked for


def read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    text = read_text(path, _MOST_BYTES)
    if _DEEP_KEY.search(text):
        raise InputError(
            f"{path} has a key of more than {_MOST_KEY_PARTS} parts", fix="docs/recipes.md lists the keys."
        )
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = " In a path, write / for \\, or use 'single quotes'." if "\\" in text else ""
        raise InputError(f"{path} is not valid TOML", detail=f"{error}.", fix=f"Correct that line.{hint}") from error
    if isinstance(version := data.get("format"), int) and version > 1:
        raise InputError(f"{path} is in format {version}, from a newer specdec", fix="Update specdec.")
    return text, data


def read_recipe(path: Path) -> schema.Recipe:
    text, data = read_toml(path)
    try:
        recipe = schema.Recipe.model_validate(data)
    except ValidationError as error:
        raise _invalid(path, text, list(islice(_type_problems(error, data), _MOST_PROBLEMS))) from error
    if problems := [*_text_problems(data), *_value_problems(recipe), *_missing_steps(recipe)]:
        raise _invalid(path, text, problems)
    return recipe


def _invalid(path: Path, text: str, problems: Sequence[tuple[Key, str]]) -> InputError:
    first_of_key = dict(reversed([(tuple(key), problem) for key, problem in problems[:_MOST_PROBLEMS]]))
    line_of = _lines_of(text, first_of_key)
    placed = sorted((line_of.get(key, 0), ".".join(map(str, key)), problem) for key, problem in first_of_key.items())
    lines = (f"line {line}: {name}: {problem}" if line else f"{name}: {problem}" for line, name, problem in placed)
    return InputError(f"{path} is not a valid recipe", detail="\n".join(lines), fix="docs/recipes.md lists the keys.")


def _type_problems(error: ValidationError, data: dict[str, Any]) -> Iterator[tuple[Key, str]]:
    for problem in error.errors():
        key = _present_part(problem["loc"], data)
        if problem["type"] == "extra_forbidden":
            yield key, f"no such key.{_nearest(key)}"
        else:
            yield key, f"{problem['msg'].replace('Input', 'It')}, not {problem['input']!r}."


def _nearest(key: Key) -> str:
    table, name = "".join(map(str, key[:-1])), str(key[-1]).lower().replace("-", "_")
    owners = {field: owner for owner in (*_TABLES, table) for field in _TABLES[owner].model_fields}
    for field in difflib.get_close_matches(name, owners, n=1):
        place = "" if owners[field] == table else f", under [{owners[field]}]" if owners[field] else ", at the top"
        return f" Did you mean {field}{place}?"
    return f" The keys here are {', '.join(_TABLES[table].model_fields)}."


def _text_problems(value: object, key: Key = ()) -> Iterator[tuple[Key, str]]:
    """No path or command line can hold a NUL."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _text_problems(item, (*key, name))
    elif isinstance(value, list):
        for item in value:
            yield from _text_problems(item, key)
    elif isinstance(value, str) and ("\0" in value or not (value.strip() or key[-1] in ("system", "engine_flags"))):
        yield key, "It is empty, or holds a NUL character."


def _value_problems(recipe: schema.Recipe) -> Iterator[tuple[Key, str]]:
    """The commands' own checks, before anything is downloaded."""
    sweep = recipe.sweep or schema.SweepTable()
    given = sweep.model_dump(exclude_none=True, exclude={"output"})
    checks: dict[Key, Callable[[], object]] = {
        ("sweep", key): partial(SweepOptions, **{key: given[key]}) for key in given
    }
    with suppress(InputError, ValidationError):  # each is judged alone first
        lengths = SweepOptions(n_max=given.get("n_max")).n_max
        checks["sweep", "passes"] = partial(SweepOptions, passes=sweep.passes, n_max=lengths)
    checks["convert", "quant"] = lambda: list(map(parse_quant, schema.listed(recipe.convert.quant)))
    checks["convert", "draft_vocab"] = lambda: list(map(parse_draft_vocab, recipe.convert.heads))
    if recipe.convert.prompts:
        checks["convert", "prompts"] = lambda: require_use_for_text([*map(parse_draft_vocab, recipe.convert.heads)])
    checks["sweep", "engine"] = lambda: require_known(sweep.engine)
    for table, prompts in (("sweep", sweep.prompts), ("convert", recipe.convert.prompts)):
        if is_address(prompts):
            checks.pop((table, "prompts"), None)
            yield (table, "prompts"), "What an address gives can't be pinned. Save the prompts, and name that file."
    for key, check in checks.items():
        try:
            check()
        except InputError as error:
            yield key, f"{error.message}. {error.fix}"
        except ValidationError as error:
            yield key, f"{error.errors()[0]['msg'].replace('Input', 'It')}."


def _missing_steps(recipe: schema.Recipe) -> Iterator[tuple[Key, str]]:
    drafters = schema.listed(recipe.drafter)
    if recipe.sweep is None:
        if not drafters:
            yield ("drafter",), "Name a drafter to convert, or add a [sweep] table."
        for name in recipe.model_fields_set & {"require", "publish", "target_weights"}:
            yield (name,), "It needs a [sweep] table, which may be empty."
    elif not (drafters or recipe.target or recipe.target_weights or recipe.sweep.urls):
        yield ("target",), "Name a model to measure."
    if (
        recipe.convert.output
        and max(map(len, (drafters, schema.listed(recipe.convert.quant), recipe.convert.heads))) > 1
    ):
        yield ("convert", "output"), "One name can't serve several drafters, types or heads."


def _present_part(key: Key, data: object) -> Key:
    """Pydantic's location goes on into list items and the names of types."""
    if key and isinstance(data, dict) and key[0] in data:
        return (key[0], *_present_part(key[1:], data[key[0]]))
    return ()


def _lines_of(text: str, keys: Collection[Key]) -> dict[Key, int]:
    """tomllib keeps no positions: a key starts right after the longest valid beginning that lacks it."""
    lines, valid, found = text[:_MOST_SEARCHED].split("\n")[:_MOST_LINES], 0, dict[Key, int]()
    for count in range(1, len(lines) + 1):
        with suppress(ValueError):
            data = tomllib.loads("\n".join(lines[:count]))
            found = {key: valid + 1 for key in keys if len(_present_part(key, data)) == len(key)} | found
            valid = count
    return found
