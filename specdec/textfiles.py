"""Read text files as people and their editors save them."""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import webencodings

from specdec.errors import InputError
from specdec.progress import format_size
from specdec.storage import did_you_mean

MOST_METADATA_BYTES = 100 * 10**6  # the largest published tokenizers have a third of that
# Parsed, JSON can take thirty times its size. Those tokenizers have about a quarter of these.
_MOST_CONTAINERS, _MOST_VALUES = 2_000_000, 6_000_000


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path} can't be read", detail=f"{error.strerror}.", fix=did_you_mean(path) or "Check the path.")


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """A file that is larger than its kind ever is, or that never ends, is refused before it fills the memory."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1) if path.stat().st_size <= most_bytes else None
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise unreadable(path, error) from error
    if data is None or len(data) > most_bytes:
        raise InputError(
            f"{path} is too large",
            detail=f"specdec reads at most {format_size(most_bytes)} of a file of this kind.",
            fix="Check that it is the file you meant.",
        )
    return data


def decoded(blocks: Iterable[bytes], path: Path, *, is_strict: bool = True) -> Iterator[str]:
    """A file's text in pieces, with plain newlines, from UTF-8 or marked UTF-16. Unless strict, any bytes will do."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    try:
        pieces, _ = webencodings.iter_decode(blocks, "utf-8", "strict" if is_strict else "replace")
        for text in map(str, pieces):
            if is_strict and "\0" in text:  # valid UTF-8, but in no text
                raise UnicodeError
            yield newlines.decode(text.replace("\0", ""))
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text", fix="Save it as UTF-8.") from error
    yield newlines.decode("", final=True)


def read_text(path: Path, most_bytes: int = MOST_METADATA_BYTES) -> str:
    return "".join(decoded([read_bytes(path, most_bytes)], path))


def first_characters(path: Path, size: int) -> str:
    """The text in the first `size` bytes of any file."""
    with path.open("rb") as file:
        return "".join(decoded([file.read(size)], path, is_strict=False))


def parse_json(text: str, name: object) -> Any:
    if text.count("{") + text.count("[") > _MOST_CONTAINERS or text.count(",") > _MOST_VALUES:
        raise InputError(
            f"{name} holds too much",
            detail=f"specdec reads at most {_MOST_VALUES:,} values and {_MOST_CONTAINERS:,} lists and objects of JSON.",
            fix="Check that it is the file you meant.",
        )
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        reject_placeholder(text[:200].encode(), name)
        raise InputError(
            f"{name} is not valid JSON", detail=f"{error}.", fix="Correct it, or download it again."
        ) from error


def read_json_object(path: Path, most_bytes: int = MOST_METADATA_BYTES) -> dict[str, Any]:
    value = parse_json(read_text(path, most_bytes), path)
    if not isinstance(value, dict):
        raise InputError(f"{path} should hold a JSON object", fix="Correct it, or download it again.")
    return value


def reject_placeholder(start: bytes, name: object) -> None:
    """Name the two things that failed downloads leave in a model file's place."""
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, not the file itself", fix="Run `git lfs pull` in its folder.")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        raise InputError(
            f"{name} is a web page, not a model file", fix="Give specdec the page's address, and it fetches the file."
        )


def encodable(text: str) -> str:
    """JSON, command lines and file names can spell half a character, which UTF-8 can't hold."""
    return text.encode(errors="replace").decode()
