"""Download an archive whose hash is known, and unpack it."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from specdec import progress, storage
from specdec.errors import ExternalError

if TYPE_CHECKING:
    import httpx2

_TIMEOUT_SECONDS = 30


@contextmanager
def requested(url: str, fix: str) -> Iterator["httpx2.Response"]:
    """The reply, whatever its status, as a stream."""
    import httpx2  # slow to import, and most commands download nothing

    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as response:
            yield response
    # A proxy variable that the client can't use raises the last two.
    except (httpx2.HTTPError, httpx2.InvalidURL, ImportError, ValueError) as error:
        raise ExternalError(f"{without_login(url)} could not be read", detail=str(error), fix=fix) from error


def without_login(url: str) -> str:
    scheme, mark, rest = url.partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}{mark}{host.rpartition('@')[2]}{slash}{path}"


def download(url: str, path: Path, size: int | None, sha256: str, fix: str) -> None:
    with (
        requested(url, fix) as response,
        path.open("wb") as file,
        progress.Task(f"Downloading {path.name}", size, in_bytes=True) as task,
    ):
        if response.is_error:
            raise ExternalError(f"{path.name} could not be downloaded", detail=f"HTTP {response.status_code}.", fix=fix)
        for chunk in response.iter_bytes():
            task.advance(file.write(chunk))
            if size and file.tell() > size:
                break
    if size and (received := path.stat().st_size) < size:
        raise ExternalError(f"the download of {path.name} was cut off", detail=f"{received} of {size} bytes.", fix=fix)
    if (found := storage.file_sha256(path)) != sha256:
        detail = f"Its SHA-256 is {found}, not the published {sha256}."
        raise ExternalError(f"the download of {path.name} is damaged", detail=detail, fix=fix)


def unpack(path: Path, folder: Path, fix: str) -> Path:
    """The folder that holds its files: `folder`, or the only one inside it."""
    try:
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as zipped:
                _require_inside(path, zipped.namelist(), fix)
                zipped.extractall(folder)
        else:
            with tarfile.open(path) as archive:
                _require_inside(path, [name for member in archive for name in (member.name, member.linkname)], fix)
                archive.extractall(folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise ExternalError(f"{path.name} can't be unpacked", detail=str(error), fix=fix) from error
    folder.mkdir(exist_ok=True)
    entries = list(folder.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def _require_inside(path: Path, names: list[str], fix: str) -> None:
    """No name or link may lead upwards at all, as the files are moved afterwards."""
    for name in names:
        place = PureWindowsPath(name)  # which knows both kinds of slash, and drives
        if place.anchor or ".." in place.parts:
            raise ExternalError(f"{path.name} reaches outside its folder", detail=f"It names {name}.", fix=fix)
