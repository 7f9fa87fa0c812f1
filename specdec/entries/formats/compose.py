"""A service's entry in a compose file."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from specdec.entries.change import Change
from specdec.entries.entry import Entry, entry_of
from specdec.entries.formats import yaml_text
from specdec.entries.formats.command import Unusable, unusable
from specdec.entries.formats.compose_file import Project, command_words, config_of, interpolated, listed
from specdec.entries.formats.words import Syntax, Word, edited
from specdec.errors import InputError
from specdec.toolchain.llamacpp.flags import Flag, words_of


def read(text: str, path: Path) -> dict[str, Entry]:
    """Only the services that start a llama-server, if any does."""
    project, entries = Project(text, path), {}
    for name in project.services:
        try:
            service = project.service(name)
            entry = entry_of([*project.run_words(name, service), *command_words(service)], {})
        except InputError as error:
            entry = unusable(error)
        except (AttributeError, KeyError, TypeError, ValueError):
            fault = f"the service {name} is not as compose wants it"
            entry = unusable(InputError(fault, fix="Check it with: docker compose config"))
        entries[name] = replace(entry, name=name, folder=project.folder)
    servers = {name: entry for name, entry in entries.items() if not entry.other_program}
    usable = {name: entry for name, entry in servers.items() if not isinstance(entry, Unusable)}
    likely = {name: entry for name, entry in servers.items() if re.search(r"llama|gguf", str(project.services[name]))}
    return (likely | usable) or servers or entries


def edit(text: str, path: Path, name: str, change: Change) -> str:
    project = Project(text, path)
    service = project.service(name)
    before = listed(service.get("entrypoint")) or project.run_words(name, service)
    node = yaml_text.entry_node(text, "services", name)
    command = yaml_text.item(node, "command")[1]
    if isinstance(command, yaml.ScalarNode) and command.value:

        def meaning(piece: str) -> list[str]:
            return yaml_text.split_command(interpolated(piece, project.variables))

        new = yaml_text.with_command(text, command, change, meaning, _in_line, before)
    elif isinstance(command, yaml.SequenceNode) and command.value:
        has_lines = command.start_mark.line != command.value[-1].start_mark.line
        syntax = Syntax(_in_list, ", ", "," if has_lines else None) if command.flow_style else _BLOCK_LIST
        words = [
            Word(each.start_mark.index, each.end_mark.index, (interpolated(each.value, project.variables),), syntax)
            for each in command.value
        ]
        new = edited(text, words, change, before)
    elif isinstance(command, yaml.SequenceNode):
        new = text[: command.start_mark.index] + _flow_list(change.wanted) + text[command.end_mark.index :]
    elif isinstance(node, yaml.MappingNode) and not (command_words(service) or node.flow_style or command):
        line = f"command: {_flow_list(change.wanted)}"
        new = yaml_text.with_first_line(text, node.value[0][0], line) if change.wanted else text
    else:
        raise ValueError(yaml_text.BEYOND_EDITING)
    old, changed = (config_of(each)["services"] for each in (text, new))
    if old | {name: old[name] | {"command": None}} != changed | {name: changed[name] | {"command": None}}:
        raise ValueError(yaml_text.BEYOND_EDITING)
    return new


def with_variable(text: str, path: Path, name: str, variable: str, value: str) -> str:
    return yaml_text.with_variable(text, yaml_text.entry_node(text, "services", name), "environment", variable, value)


def lines(text: str, path: Path, name: str, flags: Sequence[Flag]) -> list[str]:
    command = Project(text, path).service(name).get("command")
    if flags and not command:
        return [f"command: {_flow_list(flags)}"]
    if isinstance(command, str):
        return Syntax(_in_line).by_hand(flags)
    is_in_brackets = re.search(r"command:\s*\[", text)
    return (Syntax(_in_list, ", ", ",") if is_in_brackets else _BLOCK_LIST).by_hand(flags)


def _flow_list(flags: Sequence[Flag]) -> str:
    return f"[{', '.join(map(_in_list, words_of(flags)))}]"


def _in_line(word: str) -> str:
    return shlex.quote(word).replace("$", "$$")


def _in_list(word: str) -> str:
    return yaml_text.quoted(word.replace("$", "$$"))


_BLOCK_LIST = Syntax(_in_list, gap=None, mark="", bullet="- ")
