"""Go through a file of prompts entry by entry, without holding it in memory."""

import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from specdec.errors import InputError
from specdec.progress import format_size
from specdec.textfiles import decoded, reject_placeholder, unreadable

MOST_FILE_BYTES = 2 * 10**9
MOST_ENTRY_CHARACTERS = 8 * 10**6  # about two million tokens
MOST_NESTING = 64
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_BLOCK = 2**20
_TELLING_LINES = 20
# Formats that are not read: their suffixes, and how their files start.
_OTHER_FORMATS = {
    "a table": (".csv .tsv", None),
    "YAML": (".yaml .yml", rb"prompts:\s*\n\s*- "),
    "TOML": (".toml", None),
    "Markdown": (".md .markdown", None),
    "rich text (RTF)": (".rtf", rb"\{\\rtf"),
    "HTML or XML": (".html .htm .xml", rb"(?i)<\?xml |<!doctype html"),
    "a PDF": (".pdf", rb"%PDF-"),
    "an office document": (".doc .docx .odt .xls .xlsx .ods", None),
    "Parquet or Arrow": (".parquet .arrow", rb"PAR1\x15|ARROW1\0"),
    "compressed": (".gz .zip .zst .xz .bz2", rb"\x1f\x8b|PK\x03\x04"),
    "a model": (".gguf .safetensors", rb"GGUF.\0"),
}
_COMMENT = ("#", "//")
_JSON_LINE = re.compile(r'[][{}"].*[][{},:"]|".*": .*|[][{}]')
_SPACE = re.compile(r"\s*")
_SAVE_AS = "Save the prompts as JSON, as JSON Lines, or in a .txt file with one a line."
_TELLING_CHARACTERS = 50_000
# What a line seems to be, and the next step.
_A_LOG = "from a log", 'Save the requests alone as JSON Lines, each like {"messages": [...]}.'
_A_TABLE = "a row of a table", "Save the column of prompts alone, or the rows as JSON Lines."
_A_PART = "part of a prompt of several lines", "Save such prompts as a JSON list, or in a folder, one a file."
_A_PARAGRAPH = _A_PART[0], f"{_A_PART[1]} If each line is a prompt, take out the blank lines."
# In plain text, each line must be a whole prompt that a person wrote. These are the signs of anything else.
# A prompt may look so by chance, so each has the number of lines that it takes, and their least share.
_SIGNS = (
    (r"(\S+ +){0,3}\S*(\d\d:\d\d:\d\d|\d\.\d\d\.\d{3}\.|\d{4}-\d\d-\d\d )", 2, 0.3, _A_LOG),  # a time
    (r"(\S+ +){0,3}(\w{1,40}_\w{0,40}:|\W?(DEBUG|INFO|WARN|ERROR)\b)", 2, 0.3, _A_LOG),  # a function, or a level
    (r"\A\w+([,;\t]\w+)+$", 1, 0, _A_TABLE),  # the names of columns
    (r"\S[^\t\n]*\t+\S", 2, 0.5, _A_TABLE),
    (r"([-=*#_~`])\1\1|<\S+>$", 1, 0, _A_PART),  # a separator, or a fence
    (r'"([^"\n]|"")*$', 1, 0.05, _A_PART),  # a spreadsheet's cell that goes on
    (r"(  |\t)[ \t]*\S", 1, 0.1, _A_PART),  # indented
    (r".*:\n(.+\n){1,50}\n+.", 1, 0.05, _A_PARAGRAPH),  # a colon leads into the rest of a paragraph
    (r"(\A|(?<=\n\n))(.+\n){2,4}\n+(?=.)", 2, 0.1, _A_PARAGRAPH),  # short paragraphs
)

Entry = tuple[int, int, Any]  # its number, its length, and what `Entries.decode` takes


@dataclass(frozen=True)
class Entries:
    form: str  # how they are read
    unit: str  # what their numbers count
    each: Iterable[Entry]
    decode: Callable[[Any], object] = lambda value: value  # put off, since most lines of a large file are not needed


def listed_entries(values: list[Any]) -> Entries:
    return Entries("a list", "entry", _as_conversation((n, 0, value) for n, value in enumerate(values, 1)))


def file_entries(path: Path) -> Entries:
    """By the content: a JSON list, JSON Lines, or text with one prompt a line."""
    pieces = decoded(_blocks(path), path)
    start = next(pieces, "")
    pieces = chain([start], pieces)
    lines = [*islice((line for _, _, line in _without_comments(_lines([start], path))), _TELLING_LINES)]
    if not lines or not (path.suffix.lower() in JSON_SUFFIXES or _looks_like_json(lines, start)):
        _require_one_a_line(path, start)
        return Entries("text with one a line", "line", _lines(pieces, path))
    if len(lines) > 1 and (_is_json(lines[0]) or (lines[0][0] != "[" and lines[1][0] == "{" and _is_json(lines[1]))):
        return Entries("JSON Lines", "line", _without_comments(_lines(pieces, path)), json.loads)
    values = _JsonStream(pieces, path).values()
    return Entries("JSON", "entry", _as_conversation((n, *value) for n, value in enumerate(values, 1)))


def _blocks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            size = 0
            while block := file.read(_BLOCK):
                if not size:
                    _refuse_other_formats(path, block)
                size += len(block)
                if max(size, path.stat().st_size) > MOST_FILE_BYTES:  # a pipe tells no size
                    raise _too_large(path)
                yield block
    except OSError as error:
        raise unreadable(path, error) from error


def _refuse_other_formats(path: Path, start: bytes) -> None:
    for name, (suffixes, opening) in _OTHER_FORMATS.items():
        if path.suffix.lower() in suffixes.split() or (opening and re.match(opening, start)):
            raise InputError(f"{path} is {name}, which specdec does not read prompts from", fix=_SAVE_AS)
    if start.startswith(b"version "):
        reject_placeholder(start, path)


def _require_one_a_line(path: Path, start: str) -> None:
    problem = f"{path} does not hold one prompt a line"
    if path.suffix.lower() == ".log":
        raise InputError(problem, detail="Its name says that it is a log.", fix=_A_LOG[1])
    lines = start[:_TELLING_CHARACTERS].split("\n")
    text = textwrap.dedent("\n".join(map(str.rstrip, lines)))
    total = sum(bool(line.strip()) for line in lines)
    for pattern, fewest, share, (cause, fix) in _SIGNS:
        found = [match.start() for match in re.finditer(f"^(?:{pattern})", text, re.MULTILINE)]
        if len(found) >= max(fewest, share * total):
            number = text.count("\n", 0, found[0]) + 1
            raise InputError(problem, detail=f"Line {number} seems to be {cause}.", fix=fix)


def _lines(pieces: Iterable[str], path: Path) -> Iterator[Entry]:
    rest, count = "", 0
    for piece in chain(pieces, ["\n"]):
        *lines, rest = (rest + piece).split("\n")
        if len(lines[0] if lines else rest) > MOST_ENTRY_CHARACTERS:
            raise _too_long(f"line {count + 1} of {path}")
        for number, line in enumerate(map(str.strip, lines), count + 1):
            if line:
                yield number, len(line), line
        count += len(lines)


def _without_comments(lines: Iterable[Entry]) -> Iterator[Entry]:
    return (entry for entry in lines if not entry[2].startswith(_COMMENT))


def _looks_like_json(lines: list[str], start: str) -> bool:
    """A prompt of plain text may start with some JSON too."""
    if not re.match(r'\[\s*["{]|\{\s*"|\[\s*\[\s*\{', "".join(lines)):
        return False
    is_one_long_line = len(lines) == 1 and len(start) > _BLOCK // 4
    return is_one_long_line or 2 * sum(
        bool(_JSON_LINE.fullmatch(line[:500] + line[500:][-1:])) for line in lines
    ) > len(lines)


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def _as_conversation(entries: Iterator[Entry]) -> Iterator[Entry]:
    """A list of messages is one prompt, unless only the user speaks."""
    first = [*islice(entries, 3)]
    roles = [value.get("role") if isinstance(value, dict) and "content" in value else None for _, _, value in first]
    if not roles or not roles[0] or all(role == "user" for role in roles):
        yield from chain(first, entries)
        return
    messages, length = [], 0
    for _, size, message in chain(first, entries):
        messages.append(message)
        if (length := length + size) > MOST_ENTRY_CHARACTERS:
            raise _too_long("the conversation")
    yield 1, length, messages


class _JsonStream:
    """The items of a list, or objects one after another, as jq prints them."""

    def __init__(self, pieces: Iterator[str], path: Path) -> None:
        self._pieces, self._path, self._decoder = pieces, path, json.JSONDecoder()
        self._text, self._at, self._lines_before = "", 0, 0

    def values(self) -> Iterator[tuple[int, object]]:
        """Each with its length."""
        while self._next_character() in ("#", "/") and (end := self._text.find("\n", self._at)) > 0:
            self._at = end
        while character := self._next_character():
            if character == "[":
                yield from self._items()
                continue
            length, value = self._value()
            listed = value.get("prompts") if isinstance(value, dict) else None
            yield from ((length // len(listed), x) for x in listed) if isinstance(listed, list) else [(length, value)]

    def _items(self) -> Iterator[tuple[int, object]]:
        self._at += 1
        while self._next_character() != "]":
            yield self._value()
            if (character := self._next_character()) not in (",", "]"):
                raise self._invalid("Expecting ',' or ']'", self._at)
            self._at += character == ","
        self._at += 1

    def _value(self) -> tuple[int, object]:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_cut = len(self._text) - error.pos < 10 or self._text[error.pos] == '"'
                if is_cut and len(self._text) - self._at > MOST_ENTRY_CHARACTERS:
                    raise _too_long(f"an entry of {self._path}") from None
                # Each try parses it from its start, so a long one gets much more text at once.
                if not (is_cut and self._read_on(1 if len(self._text) - self._at < _BLOCK else 7)):
                    raise self._invalid(error.msg, error.pos) from None
            except (ValueError, RecursionError):
                raise self._invalid(f"A number is too long, or the nesting is over {MOST_NESTING}", self._at) from None
            else:
                if end - self._at > MOST_ENTRY_CHARACTERS:
                    raise _too_long(f"an entry of {self._path}")
                length, self._at = end - self._at, end
                return length, value

    def _next_character(self) -> str:
        """Past any spaces. At the end there is none."""
        while True:
            self._at = spaces.end() if (spaces := _SPACE.match(self._text, self._at)) else self._at
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _read_on(self, blocks: int = 1) -> bool:
        if pieces := [*islice(self._pieces, blocks)]:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = "".join([self._text[self._at :], *pieces]), 0
        return bool(pieces)

    def _invalid(self, problem: str, at: int) -> InputError:
        line = self._lines_before + self._text.count("\n", 0, at) + 1
        return InputError(
            f"{self._path} is not valid JSON",
            detail=f"Line {line}: {problem.removesuffix(' at')}.",
            fix="Correct it. Text with one prompt a line belongs in a .txt file.",
        )


def _too_large(path: Path) -> InputError:
    detail = f"specdec reads prompts from at most {format_size(MOST_FILE_BYTES)}."
    return InputError(f"{path} is too large", detail=detail, fix="Use a part of it: a sweep needs only a few prompts.")


def _too_long(what: str) -> InputError:
    detail = f"One prompt can have {MOST_ENTRY_CHARACTERS:,} characters."
    return InputError(f"{what} is too long", detail=detail, fix="Shorten it, or give each prompt an entry of its own.")
