"""Read llama-swap's YAML, within limits: a few aliases or macros can stand for gigabytes."""

import json
import os
import re
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import Any

import yaml

from specdec.errors import InputError
from specdec.workload.requests import Filters

_DEEPEST = 50
_MOST_VALUES = 200_000
_MOST_CHARACTERS = 3_000_000
_DEEPEST_MACRO = 8
_LONGEST_COMMAND = 100_000
_MOST_NAMED = 10
_MACRO = re.compile(r"\$\{([\w.-]+)\}")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)


@dataclass(frozen=True)
class _Group:
    members: list[str]
    swaps: bool = True  # its members replace each other
    shares: bool = False  # it may run beside other groups


@dataclass(frozen=True)
class SwapFile:
    config: Any

    @cached_property
    def models(self) -> dict[str, Any]:
        return {str(name): model for name, model in (self.config.get("models") or {}).items()}

    @cached_property
    def commands(self) -> dict[str, str]:
        """Each entry's, with its macros expanded."""
        commands, characters = {}, 0
        for name, model in self.models.items():
            if isinstance(model, dict) and isinstance(model.get("cmd"), str):
                commands[name] = expanded(model["cmd"], self.macros(name))
                characters += len(commands[name])
            if characters > _MOST_CHARACTERS:
                raise _too_much(f"its commands expand to more than {_MOST_CHARACTERS:,} characters")
        return commands

    def macros(self, name: str) -> Mapping[str, str]:
        """All that an entry's command can use. This environment stands in for llama-swap's."""
        return ChainMap({"MODEL_ID": name}, _macros_in(self.models[name]), self._shared_macros)

    def environment(self, name: str) -> dict[str, str]:
        pairs = (expanded(str(item), self.macros(name)) for item in _list(self.models[name], "env"))
        return {variable: value for variable, _, value in (pair.partition("=") for pair in pairs)}

    def aliases(self, name: str) -> list[str]:
        listed, macros = _list(self.models[name], "aliases"), self.macros(name)
        by_id = _table(_part(self.models[name], "filters"), "setParamsByID")
        return [expanded(str(alias), macros) for alias in (*listed, *by_id)]

    def filters(self, name: str, asked_as: str) -> Filters:
        filters, macros = _part(self.models[name], "filters"), self.macros(name)
        by_id = {expanded(key, macros): values for key, values in _table(filters, "setParamsByID").items()}
        stripped = expanded(str(_part(filters, "stripParams") or _part(filters, "strip_params") or ""), macros)
        values = _with_macros(_table(filters, "setParams") | _table(by_id, asked_as), macros)
        return Filters(stripped.replace(",", " ").split(), values)

    def neighbours(self, name: str) -> list[str]:
        """The first few of the entries that may be loaded at the same time."""
        own = self._group_of[name]
        others = (group for group in (self._groups if own.shares else self._sharing_groups) if group is not own)
        groups = others if own.swaps else chain([own], others)
        return [*islice((member for group in groups for member in group.members if member != name), _MOST_NAMED)]

    @cached_property
    def _groups(self) -> list[_Group]:
        """Entries in no group form one of their own. A matrix is taken to let all of them run together."""
        router = _table(_table(self.config, "routing"), "router")
        if _part(self.config, "matrix") or router.get("use") == "matrix":
            return [_Group([*self.models], swaps=False)]
        groups = [
            _Group(
                [*map(str, _list(group, "members"))],
                swaps=_part(group, "swap") is not False,
                shares=_part(group, "exclusive") is False or _part(group, "persistent") is True,
            )
            for group in (_table(self.config, "groups") or _table(router.get("settings"), "groups")).values()
        ]
        grouped = {member for group in groups for member in group.members}
        return [*groups, _Group([name for name in self.models if name not in grouped])]

    @cached_property
    def _group_of(self) -> dict[str, _Group]:
        return {member: group for group in self._groups for member in group.members}

    @cached_property
    def _sharing_groups(self) -> list[_Group]:
        return [group for group in self._groups if group.shares]

    @cached_property
    def _shared_macros(self) -> dict[str, str]:
        return _macros_in(self.config) | {f"env.{name}": value for name, value in os.environ.items()}


def read_swap(text: str) -> SwapFile:
    return SwapFile(loaded(text, yaml.CSafeLoader))


def expanded(text: str, macros: Mapping[str, str]) -> str:
    for _ in range(_DEEPEST_MACRO + 1):
        text = _COMMENT.sub("", text)
        known = [name for name in _MACRO.findall(text) if name in macros]
        if len(text) + sum(len(macros[name]) for name in known) > _LONGEST_COMMAND:
            raise _too_much(f"a command expands to more than {_LONGEST_COMMAND:,} characters")
        if not known:
            return text
        text = _MACRO.sub(lambda found: macros.get(found[1], found[0]), text)
    raise _too_much(f"its macros name each other more than {_DEEPEST_MACRO} deep")


@lru_cache(maxsize=2)  # a text before its edit, and after
def loaded(text: str, loader: type[yaml.CSafeLoader]) -> Any:
    try:
        _require_within_limits(text)
        return yaml.load(text, loader) or {}
    except (yaml.YAMLError, ValueError) as error:  # it quotes the file
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"Line {mark.line + 1} is not valid YAML" if mark else "It is not YAML in UTF-8") from None


def _require_within_limits(text: str) -> None:
    """An alias counts as all that it stands for."""
    values = characters = 0
    sizes: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
        size = (0, 0)
        if isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, size)
        elif isinstance(event, yaml.ScalarEvent):
            size = sizes[event.anchor] = (1, len(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            size, sizes[event.anchor] = (1, 0), (_MOST_VALUES, 0)  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            sizes[anchor] = (values - values_before, characters - characters_before)
        values, characters = values + size[0], characters + size[1]
        if len(opened) > _DEEPEST:
            raise _too_much(f"it is nested more than {_DEEPEST} deep")
        if values > _MOST_VALUES or characters > _MOST_CHARACTERS:
            raise _too_much(f"with its aliases, it has over {_MOST_VALUES:,} values or {_MOST_CHARACTERS:,} characters")


def _with_macros(value: Any, macros: Mapping[str, str]) -> Any:
    """As JSON. A macro that stands alone keeps its type."""
    if isinstance(value, dict):
        return {str(key): _with_macros(inner, macros) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_macros(inner, macros) for inner in value]
    if value is None or isinstance(value, int | float):
        return value
    text = expanded(str(value), macros) if "${" in str(value) else str(value)
    with suppress(ValueError):
        return json.loads(text) if _MACRO.fullmatch(str(value)) else text
    return text


def _macros_in(holder: object) -> dict[str, str]:
    return {name: _as_text(value) for name, value in _table(holder, "macros").items()}


def _as_text(value: object) -> str:
    """YAML reads `on` as a truth value, and the engine takes no True for it."""
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _table(holder: object, key: str) -> dict[str, object]:
    table = _part(holder, key)
    return {str(name): value for name, value in table.items()} if isinstance(table, dict) else {}


def _list(holder: object, key: str) -> list[object]:
    items = _part(holder, key)
    return items if isinstance(items, list) else []


def _part(holder: object, key: str) -> object:
    return holder.get(key) if isinstance(holder, dict) else None


def _too_much(fault: str) -> InputError:
    return InputError(
        f"the file is beyond specdec's limits: {fault}", fix="Put the model's entry in a file of its own."
    )
