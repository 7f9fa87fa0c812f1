"""A Hub repository at one commit."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from specdec import storage
from specdec.errors import ExternalError, InputError
from specdec.sources import hub_transfer
from specdec.sources.gguf_names import choose_gguf
from specdec.sources.hub_errors import explained
from specdec.sources.hub_listing import keep_ref, pin
from specdec.sources.reference import HubReference
from specdec.sources.source import Source, read_range


class HubSource(Source):
    def __init__(self, reference: HubReference, prefer: tuple[str, ...] = ()) -> None:
        self._revision = reference.revision or "main"
        self._listing = listing = pin(reference.repo, self._revision)
        keep_ref(listing, self._revision)
        self.repo, self.commit = listing.repo, listing.commit
        folder, _, file = (
            reference.path.rpartition("/") if reference.path in listing.sizes else (reference.path, "", "")
        )
        self._prefix = f"{folder}/" if folder else ""
        self.files = tuple(sorted(n.removeprefix(self._prefix) for n in listing.sizes if n.startswith(self._prefix)))
        if reference.path and not self.files:
            close = difflib.get_close_matches(reference.path, listing.sizes, n=1)
            raise InputError(
                f"{listing.repo} has no file or folder {reference.path}",
                fix=f"Did you mean {listing.repo}/{close[0]}?" if close else "Check the name on the repository's page.",
            )
        place = f"{listing.repo}/{folder}".rstrip("/")
        self.gguf = choose_gguf(self.files, place, file=file, quant=reference.quant, prefer=prefer)
        self.label = f"{place}/{self.gguf}" if self.gguf else place
        self.reference = f"{self.label}@{listing.commit}"

    def size(self, name: str) -> int:
        if self.is_here(name):
            return self._cached(name).stat().st_size
        with explained(self._listing.repo):
            return hub_transfer.remote_size(self._listing, self._prefix + name)

    def read(self, name: str, offset: int, size: int) -> bytes:
        if self.is_here(name):
            return read_range(self._cached(name), offset, size)
        with explained(self._listing.repo):
            return hub_transfer.read_remote(self._listing, self._prefix + name, offset, size)

    def head(self, name: str, size: int) -> bytes:
        if self.is_here(name):
            return self.read(name, 0, size)
        unchecked = storage.cache_path("headers", storage.short_digest(self.repo, self.commit, self._prefix + name))
        size = min(size, self.size(name))
        try:
            return self._remembered_head(name, size, unchecked.with_suffix(".checked"))
        except ExternalError:
            # Version 0.1 kept replies without checking them, so they serve only while the Hub is out of reach.
            start = read_range(unchecked, 0, size) if unchecked.is_file() else b""
            if len(start) < size or not _starts_like_weights(start):
                raise
            return start

    def _remembered_head(self, name: str, size: int, memory: Path) -> bytes:
        memory.parent.mkdir(parents=True, exist_ok=True)
        # Whatever a killed run appended is still the file's start.
        with storage.locked(memory), memory.open("ab") as file:
            if (known := file.tell()) < size:
                more = self.read(name, known, size - known)
                if not known and not _starts_like_weights(more):
                    return more
                file.write(more)
        return read_range(memory, 0, size)

    def checksum(self, name: str) -> str | None:
        with explained(self._listing.repo):
            return hub_transfer.remote_checksum(self._listing, self._prefix + name)

    def path(self, name: str) -> Path:
        if not self.is_here(name):
            with explained(self._listing.repo):
                hub_transfer.download(self._listing, self._prefix + name)
            keep_ref(self._listing, self._revision)
        return self._cached(name)

    def is_here(self, name: str) -> bool:
        return hub_transfer.is_cached(self._listing, self._prefix + name)

    def identity(self, names: Iterable[str]) -> str:
        return self.reference

    def neighbours(self) -> dict[str, Path | HubReference]:
        repo, commit = self._listing.repo, self._listing.commit
        return {f"{repo}/{name}": HubReference(repo, commit, name) for name in sorted(self._listing.sizes)}

    def _cached(self, name: str) -> Path:
        return self._listing.place(self._prefix + name)


def _starts_like_weights(start: bytes) -> bool:
    """A GGUF's magic, or the JSON of a safetensors header."""
    return start.startswith(b"GGUF") or start[8:9] == b"{"
