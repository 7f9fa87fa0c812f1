"""Edit the flags in a llama-swap command, keeping its macros, comments and layout."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from specdec import progress
from specdec.publish.servers.deployment import Deployment, file_name
from specdec.publish.servers.entries import loads_same_file, report_context, report_kept
from specdec.quoting import shell_line, shell_words
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, is_about_drafting, is_flag, parse_flags, usual_name

# A comment line, a continuation mark, or a word.
_PIECE = re.compile(
    r"""^[ \t]*#.*|\\(?=\s*$)|(?P<word>(?:"(?:\\.|[^"\\])*"|'[^']*'|\\\S|\\ |[^\s\\])+)""", re.MULTILINE
)
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_MACRO = re.compile(r"\$\{([\w.-]+)\}")
_DEEPEST_MACRO = 8


@dataclass
class _Written:
    """A flag that stands in the text."""

    name: str
    start: int
    name_end: int
    end: int
    values: tuple[str, ...] = ()


def expanded_words(text: str, macros: Mapping[str, str]) -> list[str]:
    for _ in range(_DEEPEST_MACRO):
        text = _MACRO.sub(lambda found: macros.get(found[1], found[0]), _COMMENT.sub("", text))
    return [word for piece in _PIECE.finditer(text) for word in shell_words(piece["word"] or "")]


def values_of(flags: Sequence[Flag]) -> dict[str, str]:
    return {flag.name: " ".join(flag.values) for flag in flags}


def updated(
    text: str, command: Sequence[str], deployment: Deployment, macros: Mapping[str, str], newline: str | None
) -> str:
    """`text` with the flags of `command`. New flags get a line each, unless `newline` is None."""
    program, *words = expanded_words(text, macros) or [""]
    if "server" not in file_name(program):
        raise ValueError(
            f"It starts {program or 'nothing'}, not a llama-server, so its paths may not be this machine's"
        )
    if program != command[0]:
        progress.note(f"The entry keeps its program, {program}. The sweep measured {command[0]}.")
    present, wanted = parse_flags(words), parse_flags(command[1:])
    if loads_same_file(values_of(present), deployment):
        wanted = [flag for flag in wanted if flag.name != "--model"]
    names = {flag.name for flag in wanted}

    def is_ours(name: str) -> bool:
        return name in names or is_about_drafting(name) or (name in MODEL_FLAGS and "--model" in names)

    edited = _rewritten(text, wanted, [flag for flag in _written_flags(text, macros) if is_ours(flag.name)], newline)
    _require_in_effect(wanted, [f for f in parse_flags(expanded_words(edited, macros)[1:]) if is_ours(f.name)])
    report_kept(flag.name for flag in present if not is_ours(flag.name))
    report_context(values_of(present), values_of(wanted))
    return edited


def _written_flags(text: str, macros: Mapping[str, str]) -> list[_Written]:
    flags: list[_Written] = []
    current = None
    for piece in _PIECE.finditer(text):
        word = piece["word"] or ""
        meaning = expanded_words(word, macros)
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
    gap = " " if newline is None else newline + line[: len(line) - len(line.lstrip(" "))]
    return text[: last.end()] + "".join(gap + shell_line(flag.words) for flag in missing) + text[last.end() :]


def _without(text: str, start: int, end: int) -> str:
    """A line that is left empty goes too."""
    line_start = text.rfind("\n", 0, start) + 1
    rest = re.match(r"[ \t\\]*\r?(\n|$)", text[end:])
    if text[line_start:start].strip():
        return text[:start].rstrip(" \t") + text[end:]
    return text[:line_start] + text[end + rest.end() :] if rest else text[:start] + text[end:].lstrip(" \t")


def _require_in_effect(wanted: Sequence[Flag], found: Sequence[Flag]) -> None:
    """A macro is shared with other entries, so it is never edited. The last of a flag wins, but types add up."""
    expected = {flag.name: flag.values for flag in wanted}
    for name, values in {flag.name: flag.values for flag in found}.items():
        types = {flag.values for flag in found if flag.name == name == "--spec-type"}
        if values != expected.get(name) or len(types) > 1:
            raise ValueError(f"A macro sets {name} otherwise than it was measured")
