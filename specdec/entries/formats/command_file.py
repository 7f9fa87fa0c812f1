"""A saved command line, alone or in a plain start script. It is read, and never given to a shell."""

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specdec.entries.change import Change, newline_at
from specdec.entries.entry import ASSIGNMENT, Entry, entry_of
from specdec.entries.formats import command_text
from specdec.entries.formats.shell_text import Statement, statements, words_in
from specdec.errors import InputError
from specdec.quoting import file_name, shell_line
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, is_flag

NAME = "the command"  # of its one entry
_MOST_COMMANDS, _MOST_CHARACTERS = 2_000, 1_000_000
_WITHOUT_EFFECT = ("set", "echo", "tee", "@echo", "pause")
_BRANCHES = ("if", "for", "while", "until", "case", "function", "{")


@dataclass(frozen=True)
class _Command:
    statement: Statement
    entry: Entry
    variables: Mapping[str, str]


def read(text: str) -> dict[str, Entry]:
    return {NAME: replace(_command(text).entry, name=NAME)} if text.strip() else {}


def only_name(name: str) -> str:
    return NAME


def add(text: str, name: str, command: Sequence[str]) -> str:
    return f"{text}{shell_line(command)}\n"


def edit(text: str, name: str, change: Change) -> str:
    command = _command(text)
    start, end = command.statement.start, command.statement.end
    old = text[start:end]
    newline = f" \\{newline_at(text, end)}" if "\n" in old else None
    new = command_text.updated(old, change, lambda word: words_in(word, command.variables), newline)
    return text[:start] + (old if new == old else new.rstrip(" \t\\\r\n")) + text[end:]


def _command(text: str) -> _Command:
    commands = list(_commands(text))
    servers = [command for command in commands if not command.entry.other_program]
    if len(servers) > 1:
        raise InputError("the file starts several servers", fix="Save the command of one in a file of its own.")
    with_model = [each for each in commands if any(flag.name in MODEL_FLAGS for flag in each.entry.flags)]
    if not commands:
        raise ValueError("It starts no program")
    chosen = (servers or with_model or commands)[0]
    others = dict.fromkeys(file_name(each.entry.other_program or "") for each in commands if each is not chosen)
    notes = [f"The file's other commands are not run: {', '.join(others)}."] if others else []
    return replace(chosen, entry=replace(chosen.entry, notes=notes))


def _commands(text: str) -> Iterator[_Command]:
    """Each with the variables and the folder that the lines before it leave."""
    own: dict[str, str] = {}
    inherited, exported, folder, size = dict(os.environ), set(os.environ), None, 0
    for count, statement in enumerate(statements(text), 1):
        variables, words = ChainMap(own, inherited), []
        for word in (word for piece in statement.pieces for word in words_in(piece, variables)):
            words.append(word)
            if (size := size + len(word) + 1) > _MOST_CHARACTERS or count > _MOST_COMMANDS:
                raise ValueError(f"It has over {_MOST_COMMANDS:,} commands, or {_MOST_CHARACTERS:,} characters in them")
        first, *rest = words or ["echo"]
        if is_flag(first):
            raise ValueError(f"Line {statement.line} starts with a flag, but the line before it does not end in \\")
        if first in _BRANCHES:
            raise ValueError(f"Line {statement.line} has `{first}`, and specdec follows only plain commands")
        if first == "export" or (words and all(map(ASSIGNMENT.fullmatch, words))):
            own = own | {found[1]: found[2] for found in map(ASSIGNMENT.fullmatch, words) if found}
            exported |= {word.partition("=")[0] for word in rest if first == "export"}
        elif first == "cd":
            # What a command works out is nearly always the script's own folder, which is tried anyway.
            folder = (folder or Path()) / rest[-1] if rest and "$" not in rest[-1] else None
        elif first not in _WITHOUT_EFFECT:
            entry = entry_of(words, {name: value for name, value in own.items() if name in exported})
            yield _Command(statement, replace(entry, folder=folder), variables)
