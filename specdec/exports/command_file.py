"""A saved command line, alone or in a plain start script. It is read, and never given to a shell."""

import os
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from specdec.errors import InputError, RefusedError
from specdec.exports import swap_command
from specdec.exports.change import Change
from specdec.exports.deployment import Deployment
from specdec.exports.entries import loads_same_file, newline_of, require_same_model
from specdec.exports.launch import ASSIGNMENT, Launch, launch_of
from specdec.exports.llamacpp import engines_own
from specdec.exports.shell_text import Statement, statements, words_in
from specdec.quoting import file_name
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, is_flag, split_command, values_of

NAME = "the command"  # of its one entry
_MOST_COMMANDS, _MOST_CHARACTERS = 2_000, 1_000_000
_WITHOUT_EFFECT = ("set", "echo", "tee", "@echo", "pause")
_BRANCHES = ("if", "for", "while", "until", "case", "function", "{")


@dataclass(frozen=True)
class _Command:
    statement: Statement
    launch: Launch
    variables: Mapping[str, str]


def fault_in(text: str) -> str | None:
    try:
        if text.strip():
            _command(text)
    except ValueError as error:
        return f"{error}."
    return None


def names_in(text: str) -> list[str]:
    return [NAME] if text.strip() else []


def launch_in(text: str, name: str) -> Launch | None:
    """Any name means its one entry."""
    return _command(text).launch if text.strip() else None


def entries_of(text: str, deployment: Deployment) -> list[str]:
    if (launch := launch_in(text, NAME)) and not loads_same_file(values := values_of(launch.flags), deployment):
        require_same_model(values, deployment)
    return [NAME]


def measured_flags(deployment: Deployment) -> list[Flag]:
    return split_command(engines_own(deployment).command)[1]


def with_new_entry(text: str, deployment: Deployment) -> str:
    return text + engines_own(deployment).text


def with_change(text: str, deployment: Deployment, change: Change) -> str:
    command = _command(text)
    start, end = command.statement.start, command.statement.end
    old = text[start:end]
    newline = f" \\{newline_of(text)}" if "\n" in old else None
    try:
        new = swap_command.updated(
            old, command.launch, change, deployment, lambda word: words_in(word, command.variables), newline
        )
        edited = text[:start] + (old if new == old else new.rstrip(" \t\\\r\n")) + text[end:]
        change.require_made(command.launch.flags, _command(edited).launch.flags)
    except ValueError as error:
        raise RefusedError("the saved command can't be updated", detail=f"{error}.", fix=change.by_hand) from error
    return edited


def _command(text: str) -> _Command:
    commands = list(_commands(text))
    servers = [command for command in commands if not command.launch.wrapper]
    if len(servers) > 1:
        raise InputError("the file starts several servers", fix="Save the command of one in a file of its own.")
    with_model = [each for each in commands if any(flag.name in MODEL_FLAGS for flag in each.launch.flags)]
    if not commands:
        raise ValueError("It starts no program")
    chosen = (servers or with_model or commands)[0]
    others = dict.fromkeys(file_name(each.launch.wrapper or "") for each in commands if each is not chosen)
    notes = [f"The file's other commands are not run: {', '.join(others)}."] if others else []
    return replace(chosen, launch=replace(chosen.launch, notes=notes))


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
            launch = launch_of(words, {name: value for name, value in own.items() if name in exported})
            yield _Command(statement, replace(launch, folder=folder), variables)
