"""A model's entry in llama-swap's configuration."""

import json
import textwrap
from contextlib import suppress
from dataclasses import replace

import yaml

from specdec.errors import RefusedError
from specdec.exports import swap_command
from specdec.exports.change import Change
from specdec.exports.deployment import Deployment, cannot_express
from specdec.exports.entries import appended, loads_same_file, newline_of, require_same_model
from specdec.exports.launch import Launch, launch_of
from specdec.exports.llamacpp import engines_own
from specdec.exports.settings import ServerSettings
from specdec.exports.swap_file import SwapFile, expanded, read_swap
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
    file = read_swap(text)
    values = {name: values_of(_launch(file, name).flags) for name in file.commands}
    found = [name for name in values if loads_same_file(values[name], deployment)]
    if not found:
        require_same_model(values.get(deployment.name, {}), deployment)
    return found


def names_in(text: str) -> list[str]:
    return list(read_swap(text).models)


def launch_in(text: str, name: str) -> Launch | None:
    file = read_swap(text)
    return replace(_launch(file, name), request=file.request(name)) if name in file.models else None


def measured_flags(deployment: Deployment) -> list[Flag]:
    return split_command(_command(deployment).command)[1]


def with_new_entry(text: str, deployment: Deployment) -> str:
    name = deployment.name
    return _proven(text, _with_new_entry(text, name, _command(deployment).command), name)


def with_change(text: str, deployment: Deployment, change: Change) -> str:
    name, before = deployment.name, read_swap(text)
    try:
        edited = _proven(text, _with_updated_entry(text, deployment, change, before), name)
        change.require_made(_launch(before, name).flags, _launch(read_swap(edited), name).flags)
    except ValueError as error:
        fix = _NEW_ENTRY if _launch(before, name).wrapper else change.by_hand
        raise RefusedError(f"the command of {name} can't be updated", detail=f"{error}.", fix=fix) from error
    return edited


def _proven(text: str, edited: str, name: str) -> str:
    """The text is edited in place, since no YAML writer keeps every byte. This shows that nothing else has changed."""
    before = read_swap(text)
    with suppress(yaml.YAMLError, KeyError, TypeError):
        after = read_swap(edited)
        changed = (before.models.get(name) or {}) | {"cmd": after.models[name]["cmd"]}
        if after.config | {"models": after.models} == before.config | {"models": before.models | {name: changed}}:
            return edited
    raise _beyond_editing(name)


def _launch(file: SwapFile, name: str) -> Launch:
    with suppress(ValueError):  # another entry's odd command is not ours to judge
        return launch_of(swap_command.words_of(file.commands.get(name, "")), file.environment(name))
    return Launch(["a command with an unclosed quote"], [])


def _command(deployment: Deployment) -> ServerSettings:
    settings = engines_own(deployment)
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


def _with_updated_entry(text: str, deployment: Deployment, change: Change, file: SwapFile) -> str:
    _, models = _item(_nodes(text), "models")
    _, cmd = _item(_item(models, deployment.name)[1], "cmd")
    if not isinstance(cmd, yaml.ScalarNode):
        raise _beyond_editing(deployment.name)
    launch, macros = _launch(file, deployment.name), file.macros(deployment.name)

    def meaning(word: str) -> list[str]:
        return swap_command.words_of(expanded(word, macros))

    start, end = cmd.start_mark.index, cmd.end_mark.index
    if cmd.style in ("|", ">"):
        start = text.index("\n", start) + 1
        edited = swap_command.updated(text[start:end], launch, change, deployment, meaning, newline_of(text))
    else:
        value = swap_command.updated(cmd.value, launch, change, deployment, meaning, None)
        edited = text[start:end] if value == cmd.value else _quoted(value)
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
