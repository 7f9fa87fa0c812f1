"""A model's files, wherever they are."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from specdec import storage
from specdec.sources.gguf_names import SPLIT_PART as SPLIT_PART
from specdec.sources.gguf_names import choose_gguf
from specdec.sources.reference import HubReference


class Source(ABC):
    """A folder, or a repository at one commit."""

    label: str  # how messages name it
    reference: str  # how a user would name exactly these files again
    files: tuple[str, ...]
    gguf: str | None = None  # the chosen GGUF, if the model is one
    repo: str | None = None
    commit: str | None = None
    loras: tuple[Path, ...] = ()  # that Ollama applies to the weights

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def read(self, name: str, offset: int, size: int) -> bytes:
        """A byte range, shorter at the file's end. A remote file is not downloaded for it."""

    @abstractmethod
    def path(self, name: str) -> Path:
        """The whole file on this machine, downloaded if need be."""

    @abstractmethod
    def is_here(self, name: str) -> bool:
        """Whether `path` would return without a download."""

    @abstractmethod
    def identity(self, names: Iterable[str]) -> str:
        """A string that pins these files' content, the same on every machine."""

    @abstractmethod
    def neighbours(self) -> dict[str, Path | HubReference]:
        """Every file of the folder or the whole repository, by the name that a user would give it."""

    def prepare_identity(self, names: Iterable[str]) -> None:  # noqa: B027
        """Start on `identity` in the background, where that is slow."""

    def stamp(self, names: Iterable[str]) -> str:
        """Like `identity`, but quick for huge files and good on this machine only."""
        return self.identity(names)

    def checksum(self, name: str) -> str | None:
        """The Hub's checksum of a file."""
        return None

    def head(self, name: str, size: int) -> bytes:
        """The file's first bytes. A remote file's are kept for offline use."""
        return self.read(name, 0, size)


class LocalSource(Source):
    def __init__(
        self, path: Path, prefer: tuple[str, ...] = (), *, label: str = "", loras: tuple[Path, ...] = ()
    ) -> None:
        self.loras = loras
        self.folder = path if path.is_dir() else path.parent
        nested = (*self.folder.glob("additional_chat_templates/*"),)
        found = (file for file in (*self.folder.iterdir(), *nested) if file.is_file())
        self.files = tuple(sorted(file.relative_to(self.folder).as_posix() for file in found))
        self.gguf = choose_gguf(self.files, str(path), file="" if path.is_dir() else path.name, prefer=prefer)
        chosen = self.folder / self.gguf if self.gguf else self.folder
        self.label = label or (chosen.name if self.gguf else chosen.resolve().name)
        self.reference = str(chosen)
        self._identities: dict[str, str] = {}  # hashing takes a second a gigabyte
        self._hashing = threading.Lock()

    def size(self, name: str) -> int:
        return self.path(name).stat().st_size

    def read(self, name: str, offset: int, size: int) -> bytes:
        return read_range(self.path(name), offset, size)

    def path(self, name: str) -> Path:
        return self.folder / name

    def is_here(self, name: str) -> bool:
        return True

    def identity(self, names: Iterable[str]) -> str:
        names = sorted(names)
        with self._hashing:
            if (stamp := self.stamp(names)) not in self._identities:
                digest = storage.short_digest(*(storage.file_sha256(self.path(name)) for name in names))
                self._identities[stamp] = f"content:{digest}"
        return self._identities[stamp]

    def prepare_identity(self, names: Iterable[str]) -> None:
        def hash_them() -> None:
            with suppress(OSError):  # `identity` meets it again
                self.identity(names)

        threading.Thread(target=hash_them, daemon=True).start()

    def neighbours(self) -> dict[str, Path | HubReference]:
        return {self.path(name).as_posix(): self.path(name) for name in self.files}

    def stamp(self, names: Iterable[str]) -> str:
        paths = [self.path(name).resolve() for name in sorted(names)]
        return storage.short_digest(*((path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths))


def read_range(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)
