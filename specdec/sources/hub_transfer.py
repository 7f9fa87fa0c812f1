"""Move bytes from the Hub: ranges of files, and whole files that resume."""

import shutil
from pathlib import Path

from huggingface_hub import hf_hub_url

from specdec import progress, storage
from specdec.errors import ExternalError
from specdec.sources import hub_cache, hub_requests
from specdec.sources.hub_listing import Listing

_SHOWN_ABOVE_BYTES = 10**6


def remote_size(listing: Listing, name: str) -> int:
    size = listing.sizes[name]
    if size is None:
        size = listing.sizes[name] = hub_requests.file_metadata(_url(listing, name)).size
    if size is None:
        raise ExternalError(f"the Hub gave no size for {name}", fix="Check HF_ENDPOINT.")
    return size


def remote_checksum(listing: Listing, name: str) -> str | None:
    return hub_requests.file_metadata(_url(listing, name)).etag


def read_remote(listing: Listing, name: str, offset: int, size: int) -> bytes:
    file_size = remote_size(listing, name)
    return b"".join(hub_requests.stream(_url(listing, name), offset, min(offset + size, file_size), file_size))


def is_cached(listing: Listing, name: str) -> bool:
    """Small files are hashed each time, because the Hub client stores them unchecked."""
    place, checksum = listing.place(name), listing.checksums.get(name, "")
    is_small = len(checksum) == hub_cache.GIT_HASH_DIGITS
    return place.is_file() and (not is_small or hub_cache.has_checksum(place, checksum))


def download(listing: Listing, name: str) -> None:
    """Put one file into the Hugging Face cache. The client would throw a cut-off download away, and check no hash."""
    place, checksum = listing.place(name), listing.checksums.get(name)
    blob = hub_cache.folder(listing.repo) / "blobs" / (checksum or storage.short_digest(listing.commit, name))
    with storage.locked(blob):
        if is_cached(listing, name):
            return
        has_blob = blob.is_file() and (not checksum or hub_cache.has_checksum(blob, checksum))
        received = None if has_blob else _receive(listing, name, blob.with_suffix(".specdec.incomplete"))
        if place.is_file():  # it may be an edit by hand
            kept = shutil.copyfile(place, blob.with_suffix(".replaced"))
            progress.warn(
                f"The cached {name} of {listing.repo} was not the Hub's, and is replaced. It is kept as {kept}."
            )
        hub_cache.add(received, blob, place)


def _receive(listing: Listing, name: str, partial: Path) -> Path:
    size, checksum = remote_size(listing, name), listing.checksums.get(name)
    partial.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("ab") as file:
        resumed_at = file.tell()
        storage.require_space(partial.with_name(Path(name).name), size - resumed_at)
        chunks = hub_requests.stream(_url(listing, name), resumed_at, size, size)
        if size <= _SHOWN_ABOVE_BYTES:
            file.writelines(chunks)
        else:
            with progress.Task(f"Downloading {name}", size, in_bytes=True) as task:
                for chunk in chunks:
                    file.write(chunk)
                    task.reach(file.tell())
    if not checksum or hub_cache.has_checksum(partial, checksum):
        return partial
    partial.unlink()
    if resumed_at:  # the fault may lie in what an earlier run left
        return _receive(listing, name, partial)
    raise ExternalError(
        f"{name} arrived damaged: its checksum is wrong", fix="Run the command again, and check any proxy or mirror."
    )


def _url(listing: Listing, name: str) -> str:
    return hf_hub_url(listing.repo, name, revision=listing.commit)
