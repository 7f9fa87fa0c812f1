"""A batch file that only sets variables and starts the server."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from specdec.entries.formats.command import (
    COMPUTED,
    Command,
    LogicError,
    command_of,
    joined,
    line_at,
    passed_on,
    substituted,
    the_server,
)
from specdec.entries.formats.shell_text import nested
from specdec.entries.formats.windows_text import require_ascii, windows_word, windows_words
from specdec.entries.formats.words import Syntax, Word, values_in
from specdec.quoting import file_name
from specdec.textfiles import encodable
from specdec.toolchain.llamacpp.flags import is_flag

_TEXT = r'"[^"\r\n]*+"?|\^\r?\n[^\r\n]?|\^.|[<>]&'  # cmd sees no operator in these
_STATEMENT = re.compile(
    r"[\s@\ufeff]++|(?::|rem\b)[^\n]*|(?P<joint>[&|]++)"
    rf'|(?P<branch>if\b(?:"[^"\n]*+"|{nested("(", ")")}|[^\n])*+)|(?P<plain>(?:{_TEXT}|[^\r\n&|])++)',
    re.IGNORECASE,
)
_WORD = r'(?:\\[\\"]|"(?:\\[\\"]|[^"\r\n])*+"?|\^[^\r\n]|\^\r?\n(?=\S)|[^\s"^<>])++'
_PIECE = re.compile(rf"\^\r?\n|\d?[<>]++&?[ \t]*{_WORD}|(?P<word>{_WORD})")
_VARIABLE = r"%(?:(?P<special>[%*\d]|~[a-z]*\d)|(?P<name>[^%\r\n]+)%)"
_CHANGES_SOMETHING = re.compile(
    r"\b(set|goto|call|start|cd|chdir|pushd|for)\b|\s--?(m|hf|model)\s|server", re.IGNORECASE
)
_WITHOUT_EFFECT = re.compile(r"echo\b.*|title|chcp|color|cls|pause|timeout|mode|[a-z]:")
_OF_NO_ACCOUNT = ("/b", "/min", "/max", "/wait")  # among the switches of `start`


def find(text: str, path: Path) -> Command:
    return the_server(_Batch(text, path.absolute().parent).commands())


@dataclass
class _Batch:
    text: str
    own_folder: Path
    variables: dict[str, str] = field(default_factory=dict)  # by their names in capitals
    used: set[str] = field(default_factory=set)
    folder: str | None = None
    pattern: re.Pattern[str] = field(default=re.compile(_VARIABLE, re.IGNORECASE))

    def commands(self) -> Iterator[Command]:
        joint, previous, start = "", "", 0
        for found in _STATEMENT.finditer(self.text):
            if not (found["plain"] or found["branch"]):
                joint = found["joint"] or joint
                if "\n" in found[0]:
                    joint, start = "", found.start() + found[0].rindex("\n") + 1
                continue
            line, is_conditional = line_at(self.text, found.start()), joint == "||" or found["branch"]
            if is_conditional or (joint == "&&" and previous not in ("cd", "pushd", "set")):
                # A check that only prints and exits is passed over.
                action = re.sub(r'(?i)\becho\b[^&)\n]*|\bexist\s+("[^"]*"|\S+)|goto :eof', "", found[0])
                if _CHANGES_SOMETHING.search(self._expanded(action)):
                    raise LogicError(f"{line} takes effect only under a condition")
                continue
            words = self._words(found)
            if re.match(r"(?i)call \S*\.exe\b", " ".join(values_in(words[:2]))):
                words.pop(0)
            previous = first = next(iter(values_in(words)), "echo").lower()
            if is_flag(first):
                raise ValueError(f"{line} starts with a flag, but the line before it does not end in ^")
            if first in ("for", "goto", "call", "popd", "cmd", "endlocal", "path") or first.startswith("("):
                raise LogicError(f"{line} has `{first}`")
            if first == "exit":
                return
            if first == "set":
                self._set(_without_carets(self._expanded(found[0][3:].lstrip())))
            elif first == "setlocal" and "enabledelayedexpansion" in found[0].lower():
                self.pattern = re.compile(rf"{_VARIABLE}|!(?P<delayed>[^!\r\n]+)!", re.IGNORECASE)
            elif first in ("cd", "chdir", "pushd"):
                self.folder = joined(self.folder, self._path(re.sub(r"(?i)^\w+\s*(/d\s+)?|\s\d?>.*", "", found[0])))
            elif first == "start":
                yield replace(self._command(*self._started(words, line)), start=start)
            elif first != "setlocal" and not _WITHOUT_EFFECT.fullmatch(first):
                yield replace(self._command(words, self.folder), start=start)

    def _words(self, statement: re.Match[str]) -> list[Word]:
        syntax = Syntax(self._spell, mark=" ^" if "\n" in statement[0] else None)
        pieces = (piece for piece in _PIECE.finditer(self.text, *statement.span()) if piece["word"])
        return [
            Word(*piece.span(), windows_words(_without_carets(self._expanded(piece[0]))), syntax) for piece in pieces
        ]

    def _set(self, setting: str) -> None:
        switch, setting = re.findall(r"(?is)^(/[ap]\s*)?(.*)", setting)[0]
        if setting.startswith('"'):
            setting = setting[1:].rpartition('"')[0] or setting[1:]
        name, _, value = setting.partition("=")
        self.variables[name.upper().strip(" +-*/" if switch else "")] = COMPUTED if switch else value

    def _started(self, words: list[Word], line: str) -> tuple[list[Word], str | None]:
        """The command and the folder of `start "title" /switches command`."""
        words, folder, has_title = words[1:], self.folder, False
        while len(words) > 1:
            switch = "".join(words[0].values).lower()
            if self.text[words[0].start] == '"' and not has_title:
                has_title = True
            elif switch == "/d" and len(words) > 2:
                place = words.pop(1)
                folder = joined(folder, self._path(self.text[place.start : place.end]))
            elif re.fullmatch(r"/\w+|cmd(\.exe)?", switch) and switch not in _OF_NO_ACCOUNT:
                raise LogicError(f"{line} starts it with {switch}")
            elif switch not in _OF_NO_ACCOUNT:
                break
            words.pop(0)
        return words, folder

    def _command(self, words: list[Word], folder: str | None) -> Command:
        """cmd looks for a program in the working folder first. That is the file's own after a double click."""
        program, *rest = words[0].values or ("",)
        place = Path(folder or self.own_folder)
        is_there = any((place / f"{program}{suffix}").is_file() for suffix in ("", ".exe"))
        if file_name(program) == program and "llama" in program.lower() and (is_there or not place.exists()):
            words = [replace(words[0], values=(joined(folder or str(place), program), *rest)), *words[1:]]
        if encodable(line := " ".join(values_in(words))) != line and "llama" in program.lower():
            raise ValueError("Its command has letters of a code page. Save it as UTF-8, with the line chcp 65001")
        environment = {name: value for name, value in passed_on(self.variables, self.used).items() if value}
        return command_of(words, environment, folder)

    def _path(self, text: str) -> str:
        """For cmd's own commands, a backslash before a quote is just that."""
        return _without_carets(self._expanded(text)).replace('"', "").strip()

    def _expanded(self, text: str) -> str:
        return substituted(self.pattern, self._value, text)

    def _value(self, found: re.Match[str]) -> str:
        if special := found["special"]:
            return {"%": "%", "*": "", "~dp0": f"{self.own_folder}{os.sep}"}.get(special.lower(), COMPUTED)
        name = found[0][1:-1].upper()
        self.used.add(name)
        if name == "CD":
            return self.folder or str(self.own_folder)
        return COMPUTED if ":" in name else self.variables.get(name, os.environ.get(name, f"${{{name}}}"))

    def _spell(self, word: str) -> str:
        if not re.search(r"chcp\s+65001", self.text, re.IGNORECASE):
            require_ascii(word, "the file has the line chcp 65001")
        if '"' in word or ("!" in word and "delayed" in self.pattern.groupindex):
            raise ValueError(f"cmd would not pass on {word} as it is")
        return windows_word(word).replace("%", "%%")


def _without_carets(text: str) -> str:
    return re.sub(r'("[^"]*"?)|\^(?:\r?\n)?(.?)', lambda found: found[1] or found[2], text)
