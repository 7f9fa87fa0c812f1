"""As much of a shell's grammar as a start script needs. `shlex` knows neither places nor variables."""

import os
import re
import sys
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass, field

from specdec.entries.entry import ASSIGNMENT
from specdec.entries.formats.command import COMPUTED, LogicError, line_at, substituted


def nested(opening: str, closing: str) -> str:
    """A pattern for these brackets and all that is in them, five deep."""
    pattern = ""
    for _ in range(5):
        pattern = rf"\{opening}(?:[^\{opening}\{closing}]{pattern and '|'}{pattern})*+\{closing}"
    return pattern


_SUBSTITUTION = rf"\${nested('(', ')')}|\${nested('{', '}')}|`[^`]*+`"
_QUOTED = rf"""'[^']*+'|"(?:\\.|{_SUBSTITUTION}|[^"\\])*+\""""
_BARE = rf"""(?:{_SUBSTITUTION}|\\[^\r\n]|\\\r?\n(?=[^\s\\])|[^\s\\;&|<>()'"`\0])++"""
_WORD = rf"(?:{_QUOTED}|{_BARE})++"
_PIECE = re.compile(
    r"""(?P<document><<-?[ \t]*["']?(?P<tag>\w+)["']?[^\n]*\n(?:[^\n]*\n)*?\t*(?P=tag)(?=\r?\n))"""
    r"|(?<=\[\[) [^\n]*? \]\]"
    rf"|[ \t\r\ufeff]+|\\\r?\n|#[^\n]*|[\d&]?[<>]{{1,3}}&?[ \t]*(?:{_WORD}|>{nested('(', ')')})"  # or a redirection
    rf"|(?P<end>&&|\|\||[\n;&|])|(?P<array>[A-Za-z_]\w*\+?=\()|(?P<word>\[\[(?= )|{_WORD})|(?P<other>.)",
    re.DOTALL,
)
_PART = re.compile(f"{_QUOTED}|{_BARE}", re.DOTALL)
_EXPANSION = re.compile(rf"\\(?P<escaped>\r?\n|.)|\$(?P<name>[A-Za-z_]\w*|[\d@*!?#$])|{_SUBSTITUTION}", re.DOTALL)
_BRACED = re.compile(r"\$\{(\w+|[@*])(?:(:?)([-=+?])(.*))?\}", re.DOTALL)
_ASKS_OWN_FOLDER = re.compile(
    r"\$\((cd )?(\$\()?dirname (\$\((realpath|readlink -f) )?\$\{?(0|BASH_SOURCE(\[0\])?)\}?\)*( ?(&&|;) pwd( -P)?\))?"
)
_BETWEEN_WORDS = "\0"
_CHAINS = ("&&", "||", "|")  # after these, a command goes on in the next line
# Among the variables: the folder of the script, and a sign that a file which was not read may have set any of them.
OWN_FOLDER, UNREAD = "own folder", "unread file"


@dataclass
class Statement:
    joint: str  # what joins it to the one before, such as && or a line end
    start: int  # of its line, or of the first of the lines that it continues
    pieces: list[re.Match[str]] = field(default_factory=list)  # its words, as they are written
    items: list[re.Match[str]] = field(default_factory=list)  # of the array that its last word sets


def statements(text: str) -> Iterator[Statement]:
    current, is_in_array = Statement("\n", 0), False
    for piece in _PIECE.finditer(f"{text}\n\n"):
        if is_in_array and piece[0] == ")":
            is_in_array = False
        elif piece["other"] in ("(", ")"):
            raise LogicError(f"{line_at(text, piece.start())} has a function, a subshell or a case")
        elif piece["other"]:
            raise ValueError(f"{line_at(text, piece.start())} has a stray {piece['other']!r}")
        elif piece["word"] or piece["array"]:
            (current.items if is_in_array else current.pieces).append(piece)
            is_in_array = is_in_array or bool(piece["array"])
        elif piece["end"] and not is_in_array:
            if current.pieces:
                yield current
                current = Statement(piece["end"], current.start)
            if piece["end"] == "\n" and current.joint not in _CHAINS:
                current.start = piece.end()


def words_in(piece: str, variables: MutableMapping[str, str]) -> list[str]:
    """What can't be known stays as ${NAME} or $(, since it may be of no account."""
    assignment = ASSIGNMENT.fullmatch(piece)
    name, rest = (f"{assignment[1]}=", assignment[2]) if assignment else ("", piece)
    words = (name + _unquoted(rest, variables, splits=not assignment)).split(_BETWEEN_WORDS)
    is_quoted = piece.startswith(("'", '"')) and "@" not in piece
    return [word for word in words if word or is_quoted]


def _unquoted(text: str, variables: MutableMapping[str, str], *, splits: bool) -> str:
    def meaning(part: re.Match[str]) -> str:
        if part[0].startswith("'"):
            return part[0][1:-1]
        is_quoted = part[0].startswith('"')
        inner = part[0][1:-1] if is_quoted else part[0]
        return substituted(_EXPANSION, lambda found: _expanded(found, variables, is_quoted, splits), inner)

    if re.search(r"""(?:^|[\w=])\$'""", text):
        return COMPUTED
    home = os.path.expanduser("~") if text.startswith("~/") or text == "~" else ""  # noqa: PTH111
    return home + substituted(_PART, meaning, text[bool(home) :])


def _expanded(found: re.Match[str], variables: MutableMapping[str, str], is_quoted: bool, splits: bool) -> str:
    if escaped := found["escaped"]:
        is_literal = (is_quoted or os.name == "nt") and escaped not in '$`"\\'
        return "" if "\n" in escaped else found[0] if is_literal else escaped
    value = _value(f"${{{found['name']}}}" if found["name"] else found[0], variables)
    return re.sub(r"\s+", _BETWEEN_WORDS, value) if splits and not is_quoted else value


def _value(expansion: str, variables: MutableMapping[str, str]) -> str:
    if not (braced := _BRACED.fullmatch(expansion)):
        return _output(expansion, variables)
    name, colon, operator, other = braced.groups()
    value = "" if name in "@*" else variables.get(name)
    if value == COMPUTED or (value is None and UNREAD in variables):
        return COMPUTED
    is_set = bool(value) if colon else value is not None
    if operator == "+":
        return _unquoted(other, variables, splits=False) if is_set else ""
    if operator in ("-", "=") and not is_set:
        value = _unquoted(other, variables, splits=False)
        if operator == "=":
            variables[name] = value
    if value is None:  # a list of folders to search is often added to while it is unset
        return "" if name.endswith(("LIBRARY_PATH", "LD_PRELOAD")) else f"${{{name}}}"
    return value


def _output(command: str, variables: MutableMapping[str, str]) -> str:
    """Of the few commands that only name a fact."""
    if sys.platform == "linux":
        facts = {"$(nproc)": len(os.sched_getaffinity(0)), "$(id -u)": os.getuid(), "$(id -g)": os.getgid()}
        if command in facts:
            return str(facts[command])
    if command == "$(pwd)":
        return variables.get("PWD", COMPUTED)
    plain = (
        " ".join(re.sub(r'"|-- |[\d&]?> ?(/dev/null|&1)', "", command).split()).replace("( ", "(").replace(" )", ")")
    )
    return variables.get(OWN_FOLDER, COMPUTED) if _ASKS_OWN_FOLDER.fullmatch(plain) else COMPUTED
