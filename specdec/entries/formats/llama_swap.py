"""A model's entry in llama-swap's configuration."""

import os
import re
import shlex
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml

from specdec.entries.change import Change, appended, cannot_express, newline_at
from specdec.entries.entry import Entry
from specdec.entries.formats import yaml_text
from specdec.entries.formats.command import unusable
from specdec.entries.formats.shell import entry_behind_shell
from specdec.entries.formats.swap_file import SwapFile, expanded, read_swap
from specdec.entries.formats.windows_text import windows_word
from specdec.entries.formats.words import Syntax
from specdec.entries.formats.yaml_text import BEYOND_EDITING, item, nodes, quoted
from specdec.errors import InputError
from specdec.quoting import shell_line
from specdec.toolchain.llamacpp.flags import Flag, split_command, variables_in

_WINDOWS_PROGRAM = re.compile(r"""\s*["']?([A-Za-z]:[\\/]|\.\\|\S*\.exe\b)""")


def read(text: str, path: Path) -> dict[str, Entry]:
    """By each name that clients may ask for, since filters can differ between an entry's names."""
    file = read_swap(text)
    config = file.config
    is_ours = isinstance(config, dict) and (not config or "models" in config or "macros" in config)
    if not (is_ours and isinstance(config.get("models") or {}, dict)):
        raise ValueError("It has no table of models")
    entries = {name: _entry(file, name, path) for name in file.models}
    aliases = ((alias, name) for name in entries for alias in file.aliases(name))
    return {alias: replace(entries[name], filters=file.filters(name, alias)) for alias, name in aliases} | entries


def add(text: str, name: str, command: Sequence[str]) -> str:
    for word in (*command, name):
        if "${" in word or not word.isprintable():
            raise cannot_express("llama-swap", repr(word), "It reads ${...} as a macro, and a command line by line.")
    text = _proven(text, _with_new_entry(text, name, command), name)
    for variable, value in variables_in(command).items():
        text = with_variable(text, Path(), name, variable, value)
    return text


def edit(text: str, path: Path, name: str, change: Change) -> str:
    _, cmd = item(yaml_text.entry_node(text, "models", name), "cmd")
    if not isinstance(cmd, yaml.ScalarNode):
        raise ValueError(BEYOND_EDITING)
    file = read_swap(text)
    is_for_windows = _is_for_windows(file.commands[name])

    def meaning(word: str) -> list[str]:
        return yaml_text.split_command(expanded(word, file.macros(name)), is_for_windows=is_for_windows)

    spell = windows_word if is_for_windows else shlex.quote
    return _proven(text, yaml_text.with_command(text, cmd, change, meaning, spell, []), name)


def with_variable(text: str, path: Path, name: str, variable: str, value: str) -> str:
    return yaml_text.with_variable(text, yaml_text.entry_node(text, "models", name), "env", variable, value)


def lines(text: str, path: Path, name: str, flags: Sequence[Flag]) -> list[str]:
    is_for_windows = _is_for_windows(read_swap(text).commands.get(name, ""))
    return Syntax(windows_word if is_for_windows else shlex.quote).by_hand(flags)


def _is_for_windows(command: str) -> bool:
    """There, llama-swap splits a command by Windows' rules."""
    return os.name == "nt" or bool(_WINDOWS_PROGRAM.match(command))


def _proven(text: str, edited: str, name: str) -> str:
    """This shows that nothing else has changed."""
    before = read_swap(text)
    with suppress(ValueError, KeyError, TypeError):
        after = read_swap(edited)
        changed = (before.models.get(name) or {}) | {"cmd": after.models[name]["cmd"]}
        if after.config | {"models": after.models} == before.config | {"models": before.models | {name: changed}}:
            return edited
    raise ValueError(BEYOND_EDITING)


def _entry(file: SwapFile, name: str, path: Path) -> Entry:
    command = file.commands.get(name, "")
    try:
        words = yaml_text.split_command(command, is_for_windows=_is_for_windows(command))
        entry = entry_behind_shell(words, file.environment(name), path)
    except ValueError:  # another entry's odd command is not ours to judge
        entry = Entry(["a command that can't be split into words"], [])
    except InputError as error:
        entry = unusable(error)
    neighbours = ", ".join(file.neighbours(name))
    shared = f"llama-swap may run {name} beside {neighbours}. It is measured alone, with their memory free."
    notes = [*entry.notes, shared] if neighbours else entry.notes
    return replace(entry, name=name, filters=file.filters(name, name), notes=notes)


def _entry_text(name: str, command: Sequence[str], indent: str) -> str:
    program, flags = split_command(command)
    lines = [f"{shell_line(program)} --port ${{PORT}}", *(shell_line(flag.words) for flag in flags)]
    body = textwrap.indent("\n".join(lines), "    ")
    return textwrap.indent(f"{quoted(name)}:\n  cmd: |\n{body}\n", indent)


def _with_new_entry(text: str, name: str, command: Sequence[str]) -> str:
    key, models = item(nodes(text), "models")
    if key is None or models is None:
        return appended(text, "models:\n" + _entry_text(name, command, "  "))
    indent = models.value[0][0].start_mark.column if isinstance(models, yaml.MappingNode) and models.value else 2
    # First in the list: a comment after the last entry may belong to it or to what follows.
    line_end = text.find("\n", key.end_mark.index) + 1
    head, tail = (text[:line_end], text[line_end:]) if line_end else (text + newline_at(text, line_end), "")
    return head + _entry_text(name, command, " " * indent).replace("\n", newline_at(text, line_end)) + tail
