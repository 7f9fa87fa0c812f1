"""Move bytes from the Hub: ranges of files, and whole files that resume."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_stream_backoff  # type: ignore[attr-defined]
from tqdm import tqdm

from specdec import progress, storage
from specdec.errors import ExternalError
from specdec.sources.hub_listing import Listing, client_cache

_SHA256 = re.compile(r"[0-9a-f]{64}")
_ATTEMPTS = 4


class _NoBar(tqdm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(disable=True)


def remote_size(listing: Listing, name: str) -> int:
    size = listing.sizes[name]
    if size is None:
        size = listing.sizes[name] = get_hf_file_metadata(_url(listing, name)).size
    if size is None:
        raise ExternalError(f"the Hub gave no size for {name}", fix="Check HF_ENDPOINT.")
    return size


def remote_checksum(listing: Listing, name: str) -> str | None:
    return get_hf_file_metadata(_url(listing, name)).etag


def read_remote(listing: Listing, name: str, offset: int, size: int) -> bytes:
    return b"".join(_stream(_url(listing, name), offset, min(offset + size, remote_size(listing, name))))


def download(listing: Listing, name: str) -> Path:
    """Put one file into the Hugging Face cache."""
    metadata = get_hf_file_metadata(_url(listing, name))
    if metadata.size and _SHA256.fullmatch(metadata.etag or ""):
        blob = client_cache(listing.repo) / "blobs" / str(metadata.etag)
        with storage.locked(blob):
            if not blob.exists():
                _download_blob(_url(listing, name), blob, metadata.size, name)
    return Path(hf_hub_download(listing.repo, name, revision=listing.commit, tqdm_class=_NoBar))


def _download_blob(url: str, blob: Path, size: int, name: str) -> None:
    """The Hub client throws a cut-off download away, so large files come this way; it then finds them in its cache."""
    partial = blob.with_suffix(".specdec.incomplete")
    partial.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("ab") as file, progress.Task(f"Downloading {name}", size, in_bytes=True) as task:
        storage.require_space(partial.with_name(Path(name).name), size - file.tell())
        for chunk in _stream(url, file.tell(), size):
            file.write(chunk)
            task.reach(file.tell())
    if storage.file_sha256(partial) != blob.name:
        partial.unlink()
        raise ExternalError(f"{name} arrived damaged: its checksum is wrong", fix="Run the command again.")
    partial.replace(blob)


def _stream(url: str, start: int, end: int) -> Iterator[bytes]:
    """Bytes `start` to `end`, asking again from where a connection broke."""
    failures = 0
    while start < end:
        try:
            with _request_range(url, start, end) as response:
                # A server that ignores ranges sends the file from its first byte.
                position = start if response.status_code == 206 else 0
                for chunk in response.iter_bytes():
                    wanted = chunk[max(0, start - position) : end - position]
                    position += len(chunk)
                    if wanted:
                        start, failures = start + len(wanted), 0
                        yield wanted
                    if start >= end:
                        return
            raise httpx2.ReadError("the reply ended early")
        except httpx2.TransportError:
            failures += 1
            if failures == _ATTEMPTS:
                raise
            time.sleep(0.5 * failures)


@contextmanager
def _request_range(url: str, start: int, end: int) -> Iterator[httpx2.Response]:
    """The client waits for a busy Hub. A broken connection is left to the caller, which knows how far it got."""
    headers = {**build_hf_headers(), "Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with http_stream_backoff(
        "GET", url, headers=headers, timeout=timeout, follow_redirects=True, retry_on_exceptions=()
    ) as response:
        if response.is_error:
            response.read()
            hf_raise_for_status(response)
        yield response


def _url(listing: Listing, name: str) -> str:
    return hf_hub_url(listing.repo, name, revision=listing.commit)
