"""A saved command line, alone or in a script that only sets variables. It is read, and never given to a shell."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from specdec.entries.entry import ASSIGNMENT, Entry, entry_of
from specdec.entries.formats.command import (
    COMPUTED,
    Command,
    LogicError,
    command_of,
    joined,
    line_at,
    names_model,
    the_server,
)
from specdec.entries.formats.shell_text import OWN_FOLDER, UNREAD, Statement, statements, words_in
from specdec.entries.formats.words import Syntax, Word, script_in, values_in
from specdec.quoting import shell_line
from specdec.textfiles import read_text
from specdec.toolchain.llamacpp.flags import is_flag

_MOST_COMMANDS, _MOST_CHARACTERS = 2_000, 1_000_000
_WITHOUT_EFFECT = ("echo", "tee", "printf", "sleep", "wait", "trap", ":", "[", "[[", "test", "true", "shift")
_DECLARATIONS = ("export", "declare", "typeset", "readonly")
_STEPS = ("cd", "pushd", "source", ".", "unset", *_DECLARATIONS)  # they change what follows them
_LOGIC = ("for", "while", "until", "case", "select", "function", "eval", "read", "mapfile", "let", "popd", "getopts")
_DEPTHS = {"if": 1, "{": 1, "fi": -1, "}": -1, "then": 0, "else": 0, "elif": 0, "!": 0}
_WHOLE_ARRAY = re.compile(r'("?)\$\{(\w+)\[@\]\}\1')


def find(text: str, path: Path) -> Command:
    return the_server(_Script(_variables(os.environ, path), {*os.environ}, path).commands(text))


def add(text: str, name: str, command: Sequence[str]) -> str:
    return f"{text}{shell_line(command)}\n"


def entry_behind_shell(words: Sequence[str], environment: Mapping[str, str], path: Path) -> Entry:
    """As `entry_of`, for a command that may be `sh -c SCRIPT`."""
    entry = entry_of(words, environment)
    if entry.container or not (script := script_in(words)):
        return entry
    reader = _Script(_variables({**os.environ, **environment}, path), {*os.environ, *environment}, path)
    reader.changed |= set(environment)
    inner = the_server(reader.commands(script))
    if wrappers := words[:-3]:
        entry = entry_of([*wrappers, *values_in(inner.words)], inner.environment)
        return replace(entry, folder=inner.entry.folder, notes=inner.entry.notes)
    return inner.entry


def words_of_script(script: str, environment: Mapping[str, str]) -> list[str]:
    """Of one that runs in a container, and so must do nothing but start the server."""
    command = the_server(_Script(dict(environment), set(environment), Path()).commands(script))
    if command.environment or command.entry.folder or command.entry.notes:
        raise LogicError("Its script does more than start the server")
    words = values_in(command.words)
    return words[words[0] == "exec" :]


def _variables(environment: Mapping[str, str], path: Path) -> dict[str, str]:
    return {**environment, "PWD": str(Path.cwd()), OWN_FOLDER: str(path.absolute().parent)}


def _require_plain(values: Sequence[str], line: str) -> None:
    first = values[0]
    if is_flag(first):
        raise ValueError(f"{line} starts with a flag, but the line before it does not end in \\")
    if re.match(r"\w+\[.*\]\+?=|IFS=", first):
        raise LogicError(f"{line} sets one item of an array, or how words are split")
    if first in _LOGIC or [*values[:2]] in (["set", "--"], ["printf", "-v"]):
        raise LogicError(f"{line} has `{first}`")


def _may_start_server(values: Sequence[str]) -> bool:
    if values[0] in _WITHOUT_EFFECT:
        return False
    entry = entry_of(values, {})
    return values[0] == "exec" or names_model(entry) or not entry.other_program


@dataclass
class _Script:
    """What the lines so far have left."""

    variables: dict[str, str]
    exported: set[str]
    path: Path
    changed: set[str] = field(default_factory=set)
    arrays: dict[str, list[Word]] = field(default_factory=dict)
    folder: str | None = None
    notes: list[str] = field(default_factory=list)
    exports_all: bool = False
    size: int = 0

    def commands(self, text: str, *, is_sourced: bool = False) -> Iterator[Command]:
        """A branch is passed over if it can't change the command, as with a check that prints and exits."""
        depth, is_sure = 0, True
        for count, statement in enumerate(statements(text), 1):
            line = line_at(text, statement.pieces[0].start())
            while statement.pieces and statement.pieces[0][0] in _DEPTHS:
                depth += _DEPTHS[statement.pieces.pop(0)[0]]
            is_in_branch = depth > 0 or statement.joint == "||" or (statement.joint == "&&" and not is_sure)
            before = dict(self.variables)
            words = self._words(text, statement.pieces, " \\")
            if count > _MOST_COMMANDS or self.size > _MOST_CHARACTERS:
                raise ValueError(f"It has over {_MOST_COMMANDS:,} commands, or {_MOST_CHARACTERS:,} characters in them")
            values = values_in(words) or [":"]
            first = values[0]
            is_setting = first in _STEPS or all(re.match(r"[A-Za-z_]\w*\+?=", value) for value in values)
            is_sure = not is_in_branch and (is_setting or first in ("mkdir", "echo", "sleep", "ulimit"))
            _require_plain(values, line)
            if is_in_branch and (is_setting or before != self.variables or _may_start_server(values)):
                raise LogicError(f"{line} takes effect only under a condition")
            if is_in_branch or first in _WITHOUT_EFFECT:
                continue
            if first == "exit":
                return
            if is_setting:
                self._follow(text, statement, values, is_sourced)
            elif first == "set":
                turns_on = any(re.fullmatch(r"-\w*a\w*|allexport", value) for value in values)
                self.exports_all = (turns_on or self.exports_all) and {"+a", "+o"}.isdisjoint(values)
            else:
                command = command_of(words, self._environment, self.folder)
                entry = replace(command.entry, notes=[*command.entry.notes, *self.notes])
                yield replace(command, entry=entry, start=statement.start)

    @property
    def _environment(self) -> dict[str, str]:
        return {name: value for name, value in self.variables.items() if name in self.changed & self.exported}

    def _words(self, text: str, pieces: Sequence[re.Match[str]], mark: str) -> list[Word]:
        has_lines = bool(pieces) and "\n" in text[pieces[0].start() : pieces[-1].end()]
        syntax, words = Syntax(shlex.quote, mark=mark if has_lines else None), []
        for piece in pieces:
            if (array := _WHOLE_ARRAY.fullmatch(piece[0])) and array[2] in self.arrays:
                items = self.arrays[array[2]]
                new = items if array[1] else [replace(item, values=(*" ".join(item.values).split(),)) for item in items]
            else:
                new = [Word(*piece.span(), (*words_in(piece[0], self.variables),), syntax)]
            self.size += sum(len(value) + 1 for value in values_in(new)) + len(new)
            if self.size > _MOST_CHARACTERS:
                break
            words += new
        return words

    def _follow(self, text: str, statement: Statement, values: list[str], is_sourced: bool) -> None:
        first, *rest = values
        if first in ("cd", "pushd"):
            self.folder = joined(self.folder, rest[-1] if rest else str(Path.home()))
            self.variables["PWD"] = joined(str(Path.cwd()), self.folder)
        elif first in ("source", "."):
            self._source(rest[0] if rest else "", is_sourced)
        elif first == "unset":
            self.variables = {name: value for name, value in self.variables.items() if name not in rest}
        elif statement.pieces[-1]["array"]:
            name, items = values[-1].rstrip("+=("), self._words(text, statement.items, "")
            if is_sourced:  # they have no place in the file that is edited
                raise LogicError("It sets an array")
            self.arrays[name] = self.arrays.get(name, []) * values[-1].endswith("+=(") + items
            self.variables[name] = COMPUTED
        else:
            for piece in statement.pieces[first in _DECLARATIONS :]:
                # One at a time, since each may use the one before it.
                for value in words_in(re.sub(r"^(\w+)\+=", r"\1=${\1-}", piece[0]), self.variables):
                    name = value.partition("=")[0]
                    if assignment := ASSIGNMENT.fullmatch(value):
                        self.variables[name] = assignment[2]
                    elif COMPUTED in value:
                        raise LogicError(f"{line_at(text, piece.start())} sets the variables that a command prints")
                    self.changed.add(name)
                    if first == "export" or "-x" in rest or self.exports_all:
                        self.exported.add(name)

    def _source(self, name: str, is_sourced: bool) -> None:
        file = self.path.parent / (self.folder or "") / name
        known = {*self._environment, "HOME", "PWD", OWN_FOLDER}
        try:
            if is_sourced or not file.is_file() or [*self.commands(read_text(file), is_sourced=True)]:
                raise ValueError
        except (LogicError, ValueError):
            self.variables = {name: value for name, value in self.variables.items() if name in known} | {UNREAD: ""}
            self.notes.append(f"{name} is not read, so what it sets is left out. To have it, tune the running server.")
