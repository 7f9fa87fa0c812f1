"""Edit the flags in a command, llama-swap's or a script's, keeping its macros, comments and layout."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from specdec.exports.change import Change
from specdec.exports.deployment import Deployment
from specdec.exports.launch import Launch
from specdec.kept_files import in_cache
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


def words_of(command: str) -> list[str]:
    pieces = filter(None, (piece["word"] for piece in _PIECE.finditer(command)))
    return [word for piece in pieces for word in (shell_words(piece) if _QUOTING.search(piece) else [piece])]


def updated(
    text: str, launch: Launch, change: Change, deployment: Deployment, meaning: Meaning, newline: str | None
) -> str:
    """New flags get a line each, unless `newline` is None."""
    if launch.wrapper or not launch.program:
        raise ValueError(f"It starts {launch.wrapper}, not a llama-server, so its paths may not be this machine's")
    text = _with_lasting_program(text, launch.program[0], change, deployment)
    names = change.names
    return _rewritten(
        text, change.wanted, [flag for flag in _written_flags(text, meaning) if flag.name in names], newline
    )


def _with_lasting_program(text: str, program: str, change: Change, deployment: Deployment) -> str:
    first = next(piece for piece in _PIECE.finditer(text) if piece["word"])
    if program in deployment.kept and words_of(first["word"]) == [program]:
        return text[: first.start()] + shell_line([deployment.kept[program]]) + text[first.end() :]
    if in_cache(program):
        change.warnings.append(f"The entry's program, {program}, goes when specdec's cache is cleared.")
    elif deployment.has_server_command and not _is_measured(program, deployment.trial.command[0]):
        change.warnings.append(f"The entry keeps its program, {program}. The sweep ran {deployment.trial.command[0]}.")
    return text


def _is_measured(program: str, measured: str) -> bool:
    cached = in_cache(measured)
    return measured in (program, shutil.which(program)) or bool(cached and str(cached.kept) == program)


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
