"""The folder that outlives the caches, and the files that a server's settings keep in it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from specdec import progress, storage

_SHARD = re.compile(r"-\d{5}(-of-\d{5}\.gguf)$", re.IGNORECASE)


def kept_folder() -> Path:
    return storage.permanent_path("kept")


@dataclass(frozen=True)
class Cached:
    """A model or a program that lies in specdec's cache or the Hub's."""

    path: Path
    whole: Path  # what must go with it: itself, or a program's folder
    snapshot: Path | None = None  # in the Hub's cache

    @property
    def folder(self) -> Path:
        """Named after the path alone, so that it is found again once the cache is empty."""
        return kept_folder() / storage.short_digest(self.whole)

    @property
    def kept(self) -> Path:
        return self._kept(self.path)

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self._files())

    @property
    def would_be_pruned(self) -> bool:
        """`hf cache prune` spares a snapshot that a branch points to."""
        if self.snapshot is None:
            return True
        refs = (ref for ref in (self.snapshot.parents[1] / "refs").rglob("*") if ref.is_file())
        return all(ref.read_bytes().strip() != self.snapshot.name.encode() for ref in refs)

    def link(self) -> bool:
        """Keep it by hard links, which take no space. False where the file systems allow none."""
        try:
            for file in self._due():
                with storage.replacing(self._kept(file)) as partial:
                    os.link(file.resolve(), partial)
        except OSError:
            return False
        return True

    def copy(self) -> None:
        for file in self._due():
            storage.require_space(self.folder, file.stat().st_size)
            with storage.replacing(self._kept(file)) as partial, progress.Task(f"Copying {file.name}"):
                shutil.copy2(file, partial)

    def _files(self) -> list[Path]:
        if self.whole.is_dir():
            return [file for file in self.whole.rglob("*") if file.is_file()]
        return shards_of(self.whole) if self.whole.is_file() else []

    def _due(self) -> list[Path]:
        return [file for file in self._files() if _stamp(file) != _stamp(self._kept(file))]

    def _kept(self, file: Path) -> Path:
        return self.folder / file.relative_to(self.whole.parent)


def shards_of(file: Path) -> list[Path]:
    """With the file itself."""
    model = _SHARD.sub(r"\1", file.name)
    return [each for each in file.parent.iterdir() if _SHARD.sub(r"\1", each.name) == model]


def in_cache(name: str) -> Cached | None:
    """None for a file of the user's own, and for their own link into a cache."""
    given = Path(name)
    if not given.is_absolute() or not name.isprintable() or ".." in given.parts:
        return None
    path = Path(os.path.realpath(given.parent), given.name)
    for folder in (path, *path.parents):
        if folder.parent.name == "snapshots" and folder.parents[1].name.startswith("models--"):
            return Cached(path, path, folder)
    cache = Path(os.path.realpath(storage.cache_path()))
    if cache not in path.parents:
        return None
    kind, *inside = path.relative_to(cache).parts
    # A build's libraries lie around its program.
    return Cached(path, cache / kind / inside[0] if kind == "engines" and inside else path)


def _stamp(file: Path) -> tuple[int, int] | None:
    """In whole seconds, which every file system keeps."""
    return (file.stat().st_size, int(file.stat().st_mtime)) if file.is_file() else None
