"""A model's entry in llama-swap's configuration."""

import json
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import yaml

from specdec.catalog import IK
from specdec.errors import RefusedError
from specdec.publish.servers import swap_command
from specdec.publish.servers.change import Change
from specdec.publish.servers.deployment import Deployment, cannot_express
from specdec.publish.servers.entries import appended, loads_same_file, newline_of, require_same_model
from specdec.publish.servers.llamacpp import ik_server, llama_server
from specdec.publish.servers.settings import ServerSettings
from specdec.publish.servers.swap_file import read_swap
from specdec.quoting import shell_line
from specdec.toolchain.llamacpp.flags import Flag, split_command, values_of

_NEW_ENTRY = "Choose a new entry with --name, or leave out --into and paste the settings."


def entry(deployment: Deployment) -> ServerSettings:
    settings = _command(deployment)
    return replace(settings, text="models:\n" + _entry_text(deployment.name, settings.command, "  "), command=[])


def fault_in(text: str) -> str | None:
    try:
        config = read_swap(text).config
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        return f"Line {mark.line + 1} is not valid YAML." if mark else "It is not YAML in UTF-8."
    is_ours = isinstance(config, dict) and (not config or "models" in config or "macros" in config)
    return None if is_ours and isinstance(config.get("models") or {}, dict) else "It has no table of models."


def entries_of(text: str, deployment: Deployment) -> list[str]:
    """The entries that load the measured target."""
    values = {name: values_of(_flags_in(command)) for name, command in read_swap(text).commands.items()}
    found = [name for name in values if loads_same_file(values[name], deployment)]
    if not found:
        require_same_model(values.get(deployment.name, {}), deployment)
    return found


def flags_of(text: str, name: str) -> list[Flag] | None:
    file = read_swap(text)
    return _flags_in(file.commands.get(name, "")) if name in file.models else None


def measured_flags(deployment: Deployment) -> list[Flag]:
    return split_command(_command(deployment).command)[1]


def with_new_entry(text: str, deployment: Deployment) -> str:
    name = deployment.name
    return _proven(text, _with_new_entry(text, name, _command(deployment).command), name)


def with_change(text: str, deployment: Deployment, change: Change) -> str:
    macros = read_swap(text).macros(deployment.name)
    return _proven(text, _with_updated_entry(text, deployment, change, macros), deployment.name)


def _proven(text: str, edited: str, name: str) -> str:
    """The text is edited in place, since no YAML writer keeps every byte. This shows that nothing else has changed."""
    before = read_swap(text)
    with suppress(yaml.YAMLError, KeyError, TypeError):
        after = read_swap(edited)
        changed = (before.models.get(name) or {}) | {"cmd": after.models[name]["cmd"]}
        if after.config | {"models": after.models} == before.config | {"models": before.models | {name: changed}}:
            return edited
    raise _beyond_editing(name)


def _flags_in(command: str) -> list[Flag]:
    with suppress(ValueError):  # another entry's odd command is not ours to judge
        return split_command(swap_command.words_of(command))[1]
    return []


def _command(deployment: Deployment) -> ServerSettings:
    settings = (ik_server if deployment.engine == IK else llama_server)(deployment)
    for word in (*settings.command, deployment.name):
        if "${" in word or not word.isprintable():
            raise cannot_express("llama-swap", repr(word), "It reads ${...} as a macro, and a command line by line.")
    return settings


def _entry_text(name: str, command: list[str], indent: str) -> str:
    program, flags = split_command(command)
    lines = [f"{shell_line(program)} --port ${{PORT}}", *(shell_line(flag.words) for flag in flags)]
    body = textwrap.indent("\n".join(lines), "    ")
    return textwrap.indent(f"{_quoted(name)}:\n  cmd: |\n{body}\n", indent)


def _with_new_entry(text: str, name: str, command: list[str]) -> str:
    key, models = _item(_nodes(text), "models")
    if key is None or models is None:
        return appended(text, "models:\n" + _entry_text(name, command, "  "))
    indent = models.value[0][0].start_mark.column if isinstance(models, yaml.MappingNode) and models.value else 2
    # First in the list: a comment after the last entry may belong to it or to what follows.
    line_end = text.find("\n", key.end_mark.index) + 1
    head, tail = (text[:line_end], text[line_end:]) if line_end else (text + newline_of(text), "")
    return head + _entry_text(name, command, " " * indent).replace("\n", newline_of(text)) + tail


def _with_updated_entry(text: str, deployment: Deployment, change: Change, macros: Mapping[str, str]) -> str:
    _, models = _item(_nodes(text), "models")
    _, cmd = _item(_item(models, deployment.name)[1], "cmd")
    if not isinstance(cmd, yaml.ScalarNode):
        raise _beyond_editing(deployment.name)
    start, end = cmd.start_mark.index, cmd.end_mark.index
    try:
        if cmd.style in ("|", ">"):
            start = text.index("\n", start) + 1
            edited = swap_command.updated(text[start:end], change, deployment, macros, newline_of(text))
        else:
            value = swap_command.updated(cmd.value, change, deployment, macros, None)
            edited = text[start:end] if value == cmd.value else _quoted(value)
    except ValueError as error:
        message = f"the command of {deployment.name} can't be updated"
        raise RefusedError(message, detail=f"{error}.", fix=_NEW_ENTRY) from error
    return text[:start] + edited + text[end:]


def _nodes(text: str) -> yaml.Node | None:
    """By the slower parser, whose marks count the characters of `text`."""
    try:
        return yaml.compose(text)
    except yaml.YAMLError as error:
        raise RefusedError("the file's layout can't be edited", detail=f"{error}", fix=_NEW_ENTRY) from error


def _item(node: yaml.Node | None, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    items = node.value if isinstance(node, yaml.MappingNode) else []
    return next(((key, value) for key, value in reversed(items) if key.value == name), (None, None))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is a YAML one


def _beyond_editing(name: str) -> RefusedError:
    return RefusedError(
        f"{name} can't be written without changing more of the file",
        detail="Its place in the file uses an anchor, a merge key or {...}.",
        fix=_NEW_ENTRY,
    )
