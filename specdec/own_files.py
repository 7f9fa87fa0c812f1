"""The one rule for replacing a file: specdec replaces or deletes only what it wrote and nobody has changed since.

A checksum of each output is recorded outside the cache, under the file's path.
"""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from pathlib import Path

from specdec import progress, storage
from specdec.errors import InputError

OR_FORCE = "Choose another name, or add --force."
_REMEMBER_ABOVE_BYTES = 10**7


class State(Enum):
    ABSENT = auto()
    UNCHANGED = auto()  # as specdec wrote it
    CHANGED = auto()  # edited or damaged since
    UNKNOWN = auto()  # somebody else's, or written before a move, by another user or by version 0.1


def state(path: Path) -> State:
    """Cheap: a large file is read only if it was touched since it was last hashed."""
    if not path.exists():
        return State.ABSENT
    written = _hashes_written(path.resolve())
    if not written:
        return State.UNKNOWN
    return State.UNCHANGED if path.is_file() and _remembered(_checksum, path) in written else State.CHANGED


def is_unchanged(path: Path, is_own: Callable[[Path], bool]) -> bool:
    """For a file without a record, `is_own` judges by its content. If it passes, it is watched from then on."""
    if state(path) is State.UNKNOWN and is_own(path):
        adopt(path)
        return True
    return state(path) is State.UNCHANGED


def is_replaceable(path: Path) -> bool:
    """An empty file, as mktemp leaves one, holds nothing to lose."""
    return state(path) in (State.ABSENT, State.UNCHANGED) or (path.is_file() and not path.stat().st_size)


def require_replaceable(path: Path, fix: str = OR_FORCE) -> None:
    """To ask before a long job. `writing` asks again at its end."""
    storage.require_writable(path)
    if not is_replaceable(path):
        problem = "was changed after specdec wrote it"
        if state(path) is State.UNKNOWN:
            problem = "exists, and specdec has no record of writing it"
        raise InputError(f"{path} {problem}", fix=fix)


@contextmanager
def writing(path: Path, fix: str = OR_FORCE, *, force: bool = False) -> Iterator[Path]:
    """Give a temporary name to write to. That file takes the place and the access of `path`, and is recorded.

    Without `force`, what lies at `path` by then must be specdec's own and unchanged, or have the very same bytes.
    """
    storage.require_writable(path)
    with storage.replacing_file(path) as partial:
        yield partial
        digest = _checksum(partial)
        has_same_size = path.is_file() and path.stat().st_size == partial.stat().st_size
        if not (force or (has_same_size and _remembered(_checksum, path) == digest)):
            require_replaceable(path, fix)
        _add_record(path.parent.resolve() / path.name, digest)  # first, so that a kill leaves no unrecorded file
    _remember(_memory(_checksum, path), digest)


def write_text(path: Path, text: str, fix: str = OR_FORCE, *, force: bool = False) -> None:
    with writing(path, fix, force=force) as partial:
        partial.write_bytes(text.encode())


def adopt(path: Path) -> None:
    """Record a file whose content has shown it to be specdec's own."""
    _add_record(path.resolve(), _remembered(_checksum, path))


def remove(path: Path) -> None:
    """Any file but specdec's own, unchanged, stays."""
    if state(path) is State.UNCHANGED:
        path.unlink()


def set_aside(path: Path) -> None:
    """Make room where specdec once wrote a file, but can't show that nobody has changed it."""
    backup = path.rename(storage.backup_path(path))
    progress.note(f"{path} may have been changed since specdec wrote it, so it is kept as {backup.name}.")


def sha256_of(path: Path) -> str:
    return _remembered(storage.file_sha256, path)


def _checksum(path: Path) -> str:
    """A CRC tells an edit or damage too, in a third of the time of SHA-256, which takes as long as a conversion."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return f"{path.stat().st_size}-{crc:08x}"


def _remembered(hash_of: Callable[[Path], str], path: Path) -> str:
    """A large file's hash is remembered until the file is touched."""
    memory = _memory(hash_of, path)
    if memory is None:
        return hash_of(path)
    with suppress(OSError):
        return memory.read_text()
    with progress.Task(f"Hashing {path.name}"):
        digest = hash_of(path)
    _remember(memory, digest)
    return digest


def _memory(hash_of: Callable[[Path], str], path: Path) -> Path | None:
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    stamp = storage.short_digest(hash_of.__name__, path.resolve(), status.st_size, times)
    return storage.cache_path("hashes", stamp) if status.st_size >= _REMEMBER_ABOVE_BYTES else None


def _remember(memory: Path | None, digest: str) -> None:
    if memory:
        with suppress(OSError):  # a read-only cache
            storage.write_text(memory, digest)


def _record(real_path: Path) -> Path:
    return storage.permanent_path("written", storage.short_digest(os.path.normcase(real_path)))


def _hashes_written(real_path: Path) -> list[str]:
    with suppress(OSError):
        return _record(real_path).read_text(errors="replace").split()
    return []


def _add_record(real_path: Path, digest: str) -> None:
    record = _record(real_path)
    if digest not in _hashes_written(real_path):
        with suppress(OSError):  # then the file counts as somebody else's
            record.parent.mkdir(parents=True, exist_ok=True)
            with record.open("a") as file:
                file.write(f"{digest}\n")
