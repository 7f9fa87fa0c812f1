"""Edit the flags in a llama-swap command, keeping its macros, comments and layout."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from specdec.lasting import in_cache
from specdec.publish.servers.change import SPEC_TYPE, Change, types_in
from specdec.publish.servers.deployment import Deployment, file_name
from specdec.publish.servers.swap_file import MACRO, expanded
from specdec.quoting import shell_line, shell_words
from specdec.toolchain.llamacpp.flags import Flag, is_flag, split_command, starts_server, usual_name, values_of

# A comment line, a continuation mark, or a word.
_PIECE = re.compile(
    r"""^[ \t]*#.*|\\(?=\s*$)|(?P<word>(?:"(?:\\.|[^"\\])*"|'[^']*'|\\\S|\\ |[^\s\\])+)""", re.MULTILINE
)
_QUOTING = re.compile(r"""["'\\]""")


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


def updated(text: str, change: Change, deployment: Deployment, macros: Mapping[str, str], newline: str | None) -> str:
    """New flags get a line each, unless `newline` is None."""
    program, _ = split_command(words_of(expanded(text, macros)))
    if not (starts_server(program) or "server" in file_name("".join(program[:1]))):
        started = shell_line(program[:1]) or "nothing"
        raise ValueError(f"It starts {started}, not a llama-server, so its paths may not be this machine's")
    text = _with_lasting_program(text, program[0], change, deployment)
    names = change.names
    edited = _rewritten(text, change.wanted, [f for f in _written_flags(text, macros) if f.name in names], newline)
    _require_in_effect(change, split_command(words_of(expanded(edited, macros)))[1])
    return edited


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


def _written_flags(text: str, macros: Mapping[str, str]) -> list[_Written]:
    flags: list[_Written] = []
    current = None
    for piece in _PIECE.finditer(text):
        word = piece["word"] or ""
        meaning = words_of(expanded(word, macros))
        if is_flag(word):
            flags.append(current := _Written(usual_name(word), piece.start(), piece.end(), piece.end()))
        elif any(map(is_flag, meaning)) or (current and current.values and MACRO.fullmatch(word)):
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
    gap = " " if newline is None else newline + line[: len(line) - len(line.lstrip(" "))]
    return text[: last.end()] + "".join(gap + shell_line(flag.words) for flag in missing) + text[last.end() :]


def _without(text: str, start: int, end: int) -> str:
    """A line that is left empty goes too."""
    line_start = text.rfind("\n", 0, start) + 1
    rest = re.match(r"[ \t\\]*\r?(\n|$)", text[end:])
    if text[line_start:start].strip():
        return text[:start].rstrip(" \t") + text[end:]
    return text[:line_start] + text[end + rest.end() :] if rest else text[:start] + text[end:].lstrip(" \t")


def _require_in_effect(change: Change, found: Sequence[Flag]) -> None:
    """A macro is shared with other entries, so it is never edited. The last of a flag wins, but types add up."""
    expected, values = values_of(change.wanted), values_of(found)
    for name in sorted(change.names):
        is_right = (
            {*types_in(found)} == {*types_in(change.wanted)}
            if name == SPEC_TYPE
            else values.get(name) == expected.get(name)
        )
        if not is_right:
            raise ValueError(f"A macro sets {name} otherwise than it was measured")
