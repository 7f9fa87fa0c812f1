"""As much of a shell's grammar as a start script needs. `shlex` knows neither places nor variables."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from specdec.entries.entry import ASSIGNMENT

_LONGEST_WORD = 100_000
_QUOTED = r"""'[^']*+'|"(?:\\.|\$\([^()]*+\)|[^"\\])*+\""""
_BARE = r"""(?:\$\([^()]*+\)|`[^`]*+`|\\[^\r\n]|[^\s\\;&|<>()'"`\0])++"""
_WORD = rf"(?:{_QUOTED}|{_BARE})++"
_PIECE = re.compile(
    rf"[ \t\r\ufeff]+|\\\r?\n|#[^\n]*|[\d&]?[<>]{{1,2}}&?[ \t]*{_WORD}"  # nothing, or a redirection
    rf"|(?P<end>[\n;&|])|(?P<word>{_WORD})|(?P<other>.)",
    re.DOTALL,
)
_PART = re.compile(f"{_QUOTED}|{_BARE}", re.DOTALL)
_EXPANSION = re.compile(
    r"\\(?P<escaped>.)|\$(?P<bare>\w+|[@*])|\$\{(?P<braced>\w+|@)(?::?-(?P<default>(?:\$\{\w+\}|[^{}])*+))?\}|`"
)
_BETWEEN_WORDS = "\0"


@dataclass(frozen=True)
class Statement:
    pieces: list[str]  # its words, as they are written
    start: int
    end: int
    line: int


def statements(text: str) -> Iterator[Statement]:
    words: list[re.Match[str]] = []
    line = first_line = 1
    for piece in _PIECE.finditer(f"{text}\n\n"):
        if piece["other"]:
            raise ValueError(f"Line {line} has a {piece['other']!r}, and specdec follows only plain commands")
        if piece["word"]:
            first_line = first_line if words else line
            words.append(piece)
        elif piece["end"] and words:
            yield Statement([word[0] for word in words], words[0].start(), words[-1].end(), first_line)
            words = []
        line += piece[0].count("\n")


def words_in(piece: str, variables: Mapping[str, str]) -> list[str]:
    """What can't be known stays as ${NAME} or $(COMMAND), since it may be of no account."""
    assignment = ASSIGNMENT.fullmatch(piece)
    name, rest = (f"{assignment[1]}=", assignment[2]) if assignment else ("", piece)
    home, rest = (os.path.expanduser("~"), rest[1:]) if rest.startswith("~/") else ("", rest)  # noqa: PTH111
    parts, size = [], 0
    for part in _PART.findall(rest):
        parts.append(part[1:-1] if part.startswith("'") else _expanded(part, variables, splits=not assignment))
        _require_short(size := size + len(parts[-1]))
    words = "".join([name, home, *parts]).split(_BETWEEN_WORDS)
    return [word for word in words if word or piece in ("''", '""')]


def _expanded(part: str, variables: Mapping[str, str], *, splits: bool) -> str:
    is_quoted, size = part.startswith('"') and part.endswith('"'), 0

    def meaning(found: re.Match[str]) -> str:
        nonlocal size
        if escaped := found["escaped"]:
            is_literal = os.name == "nt" or (is_quoted and escaped not in '$`"\\')
            return found[0] if is_literal else escaped
        if not (name := found["bare"] or found["braced"]):
            return "$("
        unknown = "" if name in "@*" else f"${{{name}}}"
        value = variables.get(name, unknown)
        if found["default"] is not None and not variables.get(name):
            value = _expanded(found["default"], variables, splits=False)
        _require_short(size := size + len(value))
        return re.sub(r"\s+", _BETWEEN_WORDS, value) if splits and not is_quoted else value

    return _EXPANSION.sub(meaning, part[1:-1] if is_quoted else part)


def _require_short(size: int) -> None:
    if size > _LONGEST_WORD:
        raise ValueError(f"Its variables expand to more than {_LONGEST_WORD:,} characters")
