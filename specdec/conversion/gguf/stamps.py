"""Notice that a cached file was changed after it was made, without reading it."""

from contextlib import suppress
from pathlib import Path

from specdec import storage
from specdec.errors import SpecdecError
from specdec.formats.gguf_header import read_gguf
from specdec.sources.source import LocalSource


def stamp(path: Path) -> None:
    storage.write_text(_place(path), _state(path))


def is_untouched(path: Path) -> bool:
    """A file from a release that kept no stamps is watched from now on."""
    if not _place(path).is_file():
        stamp(path)
    return _place(path).read_bytes() == _state(path).encode()


def is_whole_model(path: Path) -> bool:
    with suppress(SpecdecError):
        return path.is_file() and is_untouched(path) and not read_gguf(LocalSource(path)).damage
    return False


def _place(path: Path) -> Path:
    return storage.cache_path("hashes", f"{storage.short_digest(path)}.stamp")


def _state(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
