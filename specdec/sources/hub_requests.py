"""Ask the Hub. Every request has a time limit, and every reply is checked before it is used."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from huggingface_hub import HfFileMetadata, constants, get_hf_file_metadata
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff, http_stream_backoff  # type: ignore[attr-defined]

from specdec.sources.hub_errors import WrongReplyError

_ATTEMPTS = 4
_RANGE_BYTES = 64 * 2**20  # the Hub's storage refuses very long ranges
# A host that can't be reached is not waited for: that would slow every command on a machine without a network.
_BROKEN = (httpx2.ReadError, httpx2.RemoteProtocolError)


def api(route: str, *, waits: bool = True, **params: str | int) -> httpx2.Response:
    """With `waits`, the client tries a busy Hub again, as late as the Hub asks."""
    return _get(f"{constants.ENDPOINT}/api/{route}", params=params, **({} if waits else {"max_retries": 0}))


def api_pages(route: str, **params: str | int) -> Iterator[bytes]:
    """The client's own pager has no time limit."""
    response = api(route, waits=True, **params)
    yield response.content
    while url := response.links.get("next", {}).get("url"):
        response = _get(url)
        yield response.content


def _get(url: str, **options: Any) -> httpx2.Response:
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    response = http_backoff(
        "GET", url, headers=build_hf_headers(), timeout=timeout, retry_on_exceptions=_BROKEN, **options
    )
    hf_raise_for_status(response)
    return response


def file_metadata(url: str) -> HfFileMetadata:
    metadata = get_hf_file_metadata(url, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT, retry_on_errors=True)
    if not metadata.commit_hash:
        raise WrongReplyError("It names no commit.")
    return metadata


def stream(url: str, start: int, end: int, file_size: int) -> Iterator[bytes]:
    """Bytes `start` to `end`, asking again from where a connection broke."""
    failures = 0
    while start < end:
        asked_from = start
        try:
            with _request_range(url, start, min(end, start + _RANGE_BYTES)) as response:
                position = _first_byte(response, start, file_size)
                for chunk in response.iter_bytes():
                    wanted = chunk[max(0, start - position) : end - position]
                    position += len(chunk)
                    if wanted:
                        start, failures = start + len(wanted), 0
                        yield wanted
                    if start >= end:
                        return
            if start == asked_from:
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


def _first_byte(response: httpx2.Response, start: int, file_size: int) -> int:
    """Where in the file the reply starts. A server that ignores ranges sends all of it."""
    headers = response.headers
    if response.status_code == 206:
        sent = re.fullmatch(rf"bytes (\d{{1,20}})-\d+/(?:{file_size}|\*)", headers.get("Content-Range", ""))
        if not sent or int(sent[1]) > start:
            raise WrongReplyError("It holds another part of the file than was asked for.")
        return int(sent[1])
    length = None if "Content-Encoding" in headers else headers.get("Content-Length")
    is_the_file = length == str(file_size) if length else "html" not in headers.get("Content-Type", "")
    if not is_the_file:
        raise WrongReplyError("It is not the file that was asked for.")
    return 0
