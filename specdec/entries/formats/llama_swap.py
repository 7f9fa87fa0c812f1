"""A model's entry in llama-swap's configuration."""

import json
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import yaml

from specdec.entries.change import Change, appended, cannot_express, newline_at
from specdec.entries.entry import Entry, entry_of
from specdec.entries.formats import command_text
from specdec.entries.formats.swap_file import SwapFile, expanded, read_swap
from specdec.quoting import shell_line
from specdec.toolchain.llamacpp.flags import split_command

_BEYOND_EDITING = "Its place in the file uses an anchor, a merge key or {...}, so more of the file would change"


def read(text: str) -> dict[str, Entry]:
    """By each name that clients may ask for, since filters can differ between an entry's names."""
    try:
        file = read_swap(text)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"Line {mark.line + 1} is not valid YAML" if mark else "It is not YAML in UTF-8") from None
    config = file.config
    is_ours = isinstance(config, dict) and (not config or "models" in config or "macros" in config)
    if not (is_ours and isinstance(config.get("models") or {}, dict)):
        raise ValueError("It has no table of models")
    entries = {name: _entry(file, name) for name in file.models}
    aliases = ((alias, name) for name in entries for alias in file.aliases(name))
    return {alias: replace(entries[name], filters=file.filters(name, alias)) for alias, name in aliases} | entries


def add(text: str, name: str, command: Sequence[str]) -> str:
    for word in (*command, name):
        if "${" in word or not word.isprintable():
            raise cannot_express("llama-swap", repr(word), "It reads ${...} as a macro, and a command line by line.")
    return _proven(text, _with_new_entry(text, name, command), name)


def edit(text: str, name: str, change: Change) -> str:
    _, cmd = _item(_item(_item(_nodes(text), "models")[1], name)[1], "cmd")
    if not isinstance(cmd, yaml.ScalarNode):
        raise ValueError(_BEYOND_EDITING)
    macros = read_swap(text).macros(name)

    def meaning(word: str) -> list[str]:
        return command_text.words_in_command(expanded(word, macros))

    start, end = cmd.start_mark.index, cmd.end_mark.index
    if cmd.style in ("|", ">"):
        start = text.index("\n", start) + 1
        edited = command_text.updated(text[start:end], change, meaning, newline_at(text, start))
    else:
        value = command_text.updated(cmd.value, change, meaning, None)
        edited = text[start:end] if value == cmd.value else _quoted(value)
    return _proven(text, text[:start] + edited + text[end:], name)


def _proven(text: str, edited: str, name: str) -> str:
    """The text is edited in place, since no YAML writer keeps every byte. This shows that nothing else has changed."""
    before = read_swap(text)
    with suppress(yaml.YAMLError, KeyError, TypeError):
        after = read_swap(edited)
        changed = (before.models.get(name) or {}) | {"cmd": after.models[name]["cmd"]}
        if after.config | {"models": after.models} == before.config | {"models": before.models | {name: changed}}:
            return edited
    raise ValueError(_BEYOND_EDITING)


def _entry(file: SwapFile, name: str) -> Entry:
    try:
        entry = entry_of(command_text.words_in_command(file.commands.get(name, "")), file.environment(name))
    except ValueError:  # another entry's odd command is not ours to judge
        entry = Entry(["a command with an unclosed quote"], [])
    neighbours = ", ".join(file.neighbours(name))
    shared = f"llama-swap may run {name} beside {neighbours}. It is measured alone, with their memory free."
    return replace(entry, name=name, filters=file.filters(name, name), notes=[shared] if neighbours else [])


def _entry_text(name: str, command: Sequence[str], indent: str) -> str:
    program, flags = split_command(command)
    lines = [f"{shell_line(program)} --port ${{PORT}}", *(shell_line(flag.words) for flag in flags)]
    body = textwrap.indent("\n".join(lines), "    ")
    return textwrap.indent(f"{_quoted(name)}:\n  cmd: |\n{body}\n", indent)


def _with_new_entry(text: str, name: str, command: Sequence[str]) -> str:
    key, models = _item(_nodes(text), "models")
    if key is None or models is None:
        return appended(text, "models:\n" + _entry_text(name, command, "  "))
    indent = models.value[0][0].start_mark.column if isinstance(models, yaml.MappingNode) and models.value else 2
    # First in the list: a comment after the last entry may belong to it or to what follows.
    line_end = text.find("\n", key.end_mark.index) + 1
    head, tail = (text[:line_end], text[line_end:]) if line_end else (text + newline_at(text, line_end), "")
    return head + _entry_text(name, command, " " * indent).replace("\n", newline_at(text, line_end)) + tail


def _nodes(text: str) -> yaml.Node | None:
    """By the slower parser, whose marks count the characters of `text`."""
    try:
        return yaml.compose(text)
    except yaml.YAMLError:
        raise ValueError("Its layout is beyond specdec's editor") from None  # the error quotes the file


def _item(node: yaml.Node | None, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    items = node.value if isinstance(node, yaml.MappingNode) else []
    return next(((key, value) for key, value in reversed(items) if key.value == name), (None, None))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is a YAML one
