"""cache: show and free what specdec stores."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from specdec import progress, storage
from specdec.catalog import LLAMA_SERVER
from specdec.errors import InputError
from specdec.kept_files import kept_folder

_EVERYTHING = "all"
# Each kind: what it holds, and its folders. The locks are never cleared, since another specdec may hold one.
_KINDS = {
    "engines": (f"{LLAMA_SERVER} builds and their source", ("engines",)),
    "drafters": ("converted drafters", ("drafters", "quantised")),
    "targets": ("targets converted to GGUF", ("targets",)),
    "sweeps": ("interrupted sweeps, and recipes' finished ones", ("sweeps", "runs")),
    "sent": ("which prompts each running server has had, as digests", ("sent",)),
    "adapting": ("interrupted runs of adapt: answers to your prompts, and their states", ("adapting",)),
    "results": ("every result that was measured; export and report take the last", ("results",)),
    "logs": ("the logs of the latest starts of an engine", ("logs",)),
    "metadata": ("listings, headers and hashes, for offline use", ("listings", "headers", "hashes", "vocabularies")),
}
# Entries are named after a digest or a time. Builds are not, and look like a user's own.
_OWN_NAME = re.compile(r"(work-)?[0-9a-f]{16}(\..+)?|\d{8}-\d{6}-[0-9a-f]{6}(\.json|-.+\.log)")


class CacheKind(BaseModel):
    name: str
    holds: str
    size_bytes: int


class Cache(BaseModel):
    folder: str
    kinds: list[CacheKind]
    freed_bytes: int
    kept_folder: str  # the files that exported settings name; never cleared
    kept_bytes: int


def cache(clear: str | Sequence[str] = ()) -> Cache:
    """Describe the cache, after deleting the kinds named in `clear`. The Hugging Face cache is left alone."""
    named = {
        word
        for text in ([clear] if isinstance(clear, str) else clear)
        for word in text.lower().replace(",", " ").split()
    }
    if unknown := named - {*_KINDS, _EVERYTHING}:
        raise InputError(f"the cache has no {min(unknown)!r}", fix=f"Choose from: {', '.join(_KINDS)}, {_EVERYTHING}.")
    freed, kinds = 0, []
    for name, (holds, parts) in _KINDS.items():
        folders = [storage.cache_path(part) for part in parts]
        if named & {name, _EVERYTHING}:
            freed += sum(map(_clear, folders))
        kinds.append(CacheKind(name=name, holds=holds, size_bytes=sum(map(_size, folders))))
    kept = kept_folder()
    return Cache(
        folder=str(storage.cache_path().parent),
        kinds=kinds,
        freed_bytes=freed,
        kept_folder=str(kept),
        kept_bytes=_size(kept),
    )


def _clear(folder: Path) -> int:
    """Returns the bytes freed. A link to another disk stays, and so does whatever else the user keeps there."""
    before = _size(folder, with_linked=False)
    if folder.is_symlink() and folder.is_dir():
        for path in folder.iterdir():
            if _OWN_NAME.fullmatch(path.name):
                storage.remove(path)
        if any(folder.iterdir()):
            progress.note(f"What is left in {folder.resolve()} may not be specdec's. If it is, delete it yourself.")
    else:
        storage.remove(folder)
    return before - _size(folder, with_linked=False)


def _size(folder: Path, *, with_linked: bool = True) -> int:
    """Deleting a file that has another hard link frees nothing."""
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # another specdec's temporary file
            status = path.lstat()
            if not path.is_dir() and (with_linked or status.st_nlink == 1):
                total += status.st_size
    return total
