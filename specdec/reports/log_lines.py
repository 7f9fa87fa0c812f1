"""The lines of a log that hold given words, however it was saved, in time that grows with its size alone."""

import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from specdec.errors import InputError
from specdec.processes import COLOUR
from specdec.progress import format_size
from specdec.textfiles import decoded, first_characters, unreadable

MOST_BYTES = 10**9
MOST_EXPANSION = 200  # of a gzip file
LINE_CHARACTERS = 4000  # the rest of a line is passed over: only a quoted request is longer
SPLIT_IT = "Split it, or keep its end: tail -n 1000000 server.log > end.log"
_BLOCK_BYTES = 2**20
_FREE_BYTES = 8 * _BLOCK_BYTES  # a gzip file may unpack to this much, however small it is
_NARROWEST_TERMINAL = 40
_JSON_LINE = re.compile(r'\s*\{ ?"(?:log|type)": ?"')  # Docker's, and llama-server's own
_WHOLE_FIGURES = re.compile(r"eval time =.{1,99}second\)|draft acceptance.{1,80}generated\)|#calls.{1,99}#gen tokens")
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
# People paste logs into their chats, and a verbose log repeats what they ask and what is answered.
_QUOTED_CHAT = re.compile(r'"(?:\w{0,30}content|prompt|text|input|arguments)\\*"\s*:|unparsed .{1,40} output: ')


def starts_as_log(path: Path) -> bool:
    """For a file whose name says JSON."""
    return bool(_JSON_LINE.match(first_characters(path, 200)))


def lines_with(words: Collection[str], path: Path) -> Iterator[str]:
    """Without colours, the JSON around them, and what they quote of a chat."""
    for block in _unwrapped_blocks(_blocks(path)):
        for line in _search(block, words):
            text = COLOUR.sub("", _out_of_json(line) if line.startswith("{") else line)
            quoted = _QUOTED_CHAT.search(text)
            yield from text[: quoted.start() if quoted else None].splitlines()


def _search(block: str, words: Collection[str]) -> Iterator[str]:
    """A search of the whole block for each word is many times as fast as a look at each line."""
    ends = {}
    for word in _likely_in(block, words):
        at = block.find(word)
        while at >= 0:
            end = block.index("\n", at)
            ends[block.rfind("\n", 0, at) + 1] = end
            at = block.find(word, end)
    return (block[start : min(ends[start], start + LINE_CHARACTERS)] for start in sorted(ends))


def _likely_in(block: str, words: Collection[str]) -> Iterator[str]:
    """Without their digits, a block's lines are a few dozen different ones, so most words are soon ruled out."""
    kinds = b"\n".join(set(_without_digits(block).split(b"\n")))
    return (word for word in words if _without_digits(word) in kinds)


def _without_digits(text: str) -> bytes:
    return text.encode().translate(None, b"0123456789")


def _out_of_json(line: str) -> str:
    with suppress(ValueError, RecursionError):
        entry = json.loads(line)
        return str(entry.get("log") or entry.get("msg") or line) if _JSON_LINE.match(line) else line
    return line


def _blocks(path: Path) -> Iterator[str]:
    """Whole lines, each with a plain newline. A log holds tokens that are half a character, and NULs after a crash."""
    rest = ""
    for piece in decoded(log_bytes(path), path, is_strict=False):
        lines, newline, rest = (rest + piece.replace("\xa0", " ")).rpartition("\n")
        rest = rest[:LINE_CHARACTERS]
        yield lines + newline
    yield rest + "\n"


def log_bytes(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            start = file.peek(4)
            if start.startswith(b"GGUF"):
                raise InputError(f"{path} is a model, not a log", fix="Name a sweep's result or a server's log.")
            _require_small(path, path.stat().st_size)
            stream = gzip.GzipFile(fileobj=file) if start.startswith(b"\x1f\x8b") else file
            while data := stream.read(_BLOCK_BYTES):
                _require_small(path, stream.tell())
                if stream.tell() > _FREE_BYTES + MOST_EXPANSION * file.tell():
                    raise InputError(
                        f"{path} unpacks to more than {MOST_EXPANSION} times its size",
                        fix="If it is the log you meant, unpack it first.",
                    )
                yield data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file", detail=f"{error}.", fix="Copy it again.") from error
    except PermissionError as error:
        raise unreadable(path, error) from error


def _require_small(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        detail = f"specdec reads at most {format_size(MOST_BYTES)} of a log."
        raise InputError(f"{path} is too large", detail=detail, fix=SPLIT_IT)


def _unwrapped_blocks(blocks: Iterator[str]) -> Iterator[str]:
    first = next(blocks)
    width = _terminal_width(first)
    if width is None:
        yield from chain([first], blocks)
        return
    lines = _unwrapped((line for block in chain([first], blocks) for line in block.split("\n")), width)
    while batch := list(islice(lines, 1000)):
        yield "\n".join(batch) + "\n"


def _terminal_width(block: str) -> int | None:
    """The commonest length of a line, if joining the lines of that length mends figures that were cut."""
    lines = block.split("\n")
    lengths = Counter(length for length in map(len, lines) if length >= _NARROWEST_TERMINAL)
    whole = len(_WHOLE_FIGURES.findall(block))
    for width, _ in lengths.most_common(1):
        if len(_WHOLE_FIGURES.findall("\n".join(_unwrapped(lines, width)))) > whole:
            return width
    return None


def _unwrapped(lines: Iterable[str], width: int) -> Iterator[str]:
    joined, is_full = "", False
    for line in filter(None, lines):
        # A line may just fill the width. The next then starts as it did, with a time or a slot.
        if is_full and _opening(line) != _opening(joined) and not joined.endswith("per second)"):
            joined = (joined + line)[:LINE_CHARACTERS]
        else:
            yield joined
            joined = line
        is_full = len(line) == width
    yield joined


def _opening(line: str) -> str:
    return line[:8].translate(_DIGITS_AS_ZERO)
