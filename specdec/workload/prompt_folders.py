"""Go through a folder of prompts: a server's log of them, or files that a person saved."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from specdec.catalog import LLAMA_SERVER
from specdec.errors import InputError
from specdec.textfiles import read_text, unreadable
from specdec.workload.logged_requests import NOT_TEXT, OddEntryError
from specdec.workload.prompt_files import JSON_SUFFIXES, MOST_ENTRY_CHARACTERS, Entries, Entry, file_entries
from specdec.workload.requests import TEMPLATED

_LOGGED_PROMPT = re.compile(r"\d{12}\.txt")  # --log-prompts-dir names each by a clock's milliseconds
# What systems and editors leave in a folder, and the script that Ollama writes beside each request.
_NO_PROMPT = re.compile(r"(?i)\..*|.*~|desktop\.ini|thumbs\.db|\d{8}T[\d.]+Z-\d+_\w+_request\.sh")
_MEDIA_MARKER = re.compile(r"<__media_\w*__>")
_UNREADABLE = "not UTF-8 text, not valid JSON, or too long"


def entries_at(path: Path) -> Entries:
    if not (path.is_dir() or (_LOGGED_PROMPT.fullmatch(path.name) and path.is_file())):
        return file_entries(path)
    files = prompt_files_in(path)
    is_log = any(_LOGGED_PROMPT.fullmatch(file.name) for file in files)
    form = f"{LLAMA_SERVER}'s log of prompts" if is_log else "a folder, in which a text file is one prompt"
    # A file's name may say what it asks, so a result knows it by its number.
    entries = (entry for number, file in enumerate(files, 1) for entry in _entries_of(file, number))
    return Entries(form, "file", entries, lambda read: read())


def prompt_files_in(path: Path) -> list[Path]:
    """In the order of their names, and without the folders inside. A file stands for itself."""
    if not path.is_dir():
        return [path]
    try:
        return sorted(file for file in path.iterdir() if file.is_file() and not _NO_PROMPT.fullmatch(file.name))
    except OSError as error:
        raise unreadable(path, error) from error


def _entries_of(file: Path, number: int) -> Iterator[Entry]:
    try:
        if file.suffix.lower() in JSON_SUFFIXES:
            inner = file_entries(file)
            yield from ((number, length, partial(inner.decode, value)) for _, length, value in inner.each)
        else:
            read: Callable[[Path], object] = _logged if _LOGGED_PROMPT.fullmatch(file.name) else _text
            yield number, file.stat().st_size, partial(read, file)
    except (InputError, OSError):
        yield number, 0, _refuse


def _refuse() -> None:
    raise OddEntryError(_UNREADABLE)


def _text(file: Path) -> str:
    try:
        return read_text(file, MOST_ENTRY_CHARACTERS)
    except InputError:
        raise OddEntryError(_UNREADABLE) from None


def _logged(file: Path) -> dict[str, object]:
    """The server writes the text that its chat template made. A prompt that came as a list is written as JSON."""
    text = _text(file)
    if _MEDIA_MARKER.search(text):
        raise OddEntryError(NOT_TEXT)
    is_list = text.startswith("[\n  ") and text.endswith("\n]")
    return {"prompt": json.loads(text) if is_list else text, TEMPLATED: True}
