"""Edit the flags in a command, llama-swap's or a script's, keeping its macros, comments and layout."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from specdec.entries.change import Change
from specdec.quoting import shell_line, shell_words
from specdec.toolchain.llamacpp.flags import Flag, is_flag, usual_name

# A comment line, a continuation mark, or a word.
_PIECE = re.compile(
    r"""^[ \t]*#.*|\\(?=\s*$)|(?P<word>(?:"(?:\\.|[^"\\])*"|'[^']*'|\\\S|\\ |[^\s\\])+)""", re.MULTILINE
)
_QUOTING = re.compile(r"""["'\\]""")
_MACRO = re.compile(r'"?\$\{?[\w.@-]+\}?"?')
Meaning = Callable[[str], list[str]]  # the words that a written one stands for


@dataclass
class _Written:
    """A flag that stands in the text."""

    name: str
    start: int
    name_end: int
    end: int
    values: tuple[str, ...] = ()


def words_in_command(command: str) -> list[str]:
    pieces = filter(None, (piece["word"] for piece in _PIECE.finditer(command)))
    return [word for piece in pieces for word in (shell_words(piece) if _QUOTING.search(piece) else [piece])]


def updated(text: str, change: Change, meaning: Meaning, newline: str | None) -> str:
    """New flags get a line each, unless `newline` is None."""
    first = next(piece for piece in _PIECE.finditer(text) if piece["word"])
    if change.moved_program and words_in_command(first["word"]) == [change.moved_program[0]]:
        text = text[: first.start()] + shell_line(change.moved_program[1:]) + text[first.end() :]
    written = [flag for flag in _written_flags(text, meaning) if flag.name in change.names]
    return _rewritten(text, change.wanted, written, newline)


def _written_flags(text: str, meaning_of: Meaning) -> list[_Written]:
    flags: list[_Written] = []
    current = None
    for piece in _PIECE.finditer(text):
        word = piece["word"] or ""
        meaning = meaning_of(word)
        if is_flag(word):
            flags.append(current := _Written(usual_name(word), piece.start(), piece.end(), piece.end()))
        elif any(map(is_flag, meaning)) or (current and current.values and _MACRO.fullmatch(word)):
            current = None  # a macro that brings flags of its own, or at least not this flag's value
        elif current and word:
            current.end, current.values = piece.end(), (*current.values, *meaning)
    return flags


def _rewritten(text: str, wanted: Sequence[Flag], written: Sequence[_Written], newline: str | None) -> str:
    missing = list(wanted)
    paired = []
    for old in written:
        new = next((flag for flag in missing if flag.name == old.name), None)
        paired.append((old, new))
        if new:
            missing.remove(new)
    for old, new in reversed(paired):
        if new is None:
            text = _without(text, old.start, old.end)
        elif new.values != old.values:
            text = text[: old.name_end] + "".join(f" {shell_line([value])}" for value in new.values) + text[old.end :]
    last = [piece for piece in _PIECE.finditer(text) if piece["word"]][-1]
    line = text[text.rfind("\n", 0, last.start()) + 1 :]
    gap = " " if newline is None else newline + line[: len(line) - len(line.lstrip(" \t"))]
    return text[: last.end()] + "".join(gap + shell_line(flag.words) for flag in missing) + text[last.end() :]


def _without(text: str, start: int, end: int) -> str:
    """A line that is left empty goes too."""
    line_start = text.rfind("\n", 0, start) + 1
    rest = re.match(r"[ \t\\]*\r?(\n|$)", text[end:])
    if text[line_start:start].strip():
        return text[:start].rstrip(" \t") + text[end:]
    return text[:line_start] + text[end + rest.end() :] if rest else text[:start] + text[end:].lstrip(" \t")
