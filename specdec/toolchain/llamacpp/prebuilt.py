"""Install one of llama.cpp's official releases."""

import platform
from pathlib import Path

from specdec import processes, progress, storage
from specdec.errors import ExternalError
from specdec.toolchain import archives
from specdec.toolchain.llamacpp import releases
from specdec.toolchain.llamacpp.install import put_first
from specdec.toolchain.llamacpp.program import EXECUTABLE_SUFFIX, OWN_DOWNLOAD, RELEASE_FOLDER, Binary
from specdec.toolchain.llamacpp.releases import OTHER_WAYS, Asset, Variant

_SERVER = f"llama-server{EXECUTABLE_SUFFIX}"
_SPACE_FACTOR = 4  # an archive, and its files beside it


class _UnfitError(ExternalError):
    """A sound archive whose program does not work on this machine."""


def offer() -> str | None:
    """The question to put to a user who has no engine, if there are releases for this system."""
    if not releases.this_platform():
        return None
    return (
        "specdec needs llama.cpp, and can download its latest official release: tens of MB, or up to about 1 GB "
        "with a GPU's libraries.\nIf you decline, it offers to build one instead."
    )


def install(tag: str | None) -> Binary:
    release = releases.read_release(tag)
    variants = releases.suitable_variants(release)
    if not variants:
        raise ExternalError(
            f"llama.cpp {release.tag_name} has no archive for {platform.system()} on {platform.machine()}",
            fix=OTHER_WAYS,
        )
    for variant in variants[:-1]:
        try:
            return _install(release.tag_name, variant, must_see_gpu=True)
        except _UnfitError as error:
            progress.warn(f"{error.message}, so the next best is tried. {error.detail}".strip())
    return _install(release.tag_name, variants[-1], must_see_gpu=False)


def _install(tag: str, variant: Variant, *, must_see_gpu: bool) -> Binary:
    folder = storage.cache_path("engines", f"{RELEASE_FOLDER}{tag}-{variant.backend}")
    name = variant.archives[0].name
    with storage.locked(folder):
        if (folder / _SERVER).is_file():
            _require_fit(folder, name, must_see_gpu=must_see_gpu)
        else:
            storage.require_space(folder, _SPACE_FACTOR * sum(asset.size for asset in variant.archives))
            with storage.replacing(folder) as partial:
                partial.mkdir()
                for asset in variant.archives:
                    _add(asset, partial)
                _require_fit(partial, name, must_see_gpu=must_see_gpu)
                storage.remove(folder)
    put_first(folder)
    return Binary(folder / _SERVER, OWN_DOWNLOAD)


def _add(asset: Asset, folder: Path) -> None:
    """Programs find their libraries beside themselves, so every archive's files go into the one folder."""
    kind, _, sha256 = (asset.digest or "").partition(":")
    if kind != "sha256":
        raise ExternalError(f"{asset.name} has no published SHA-256 to check it by", fix=OTHER_WAYS)
    scratch = folder / ".download"
    scratch.mkdir()
    archives.download(asset.browser_download_url, scratch / asset.name, asset.size, sha256.lower(), OTHER_WAYS)
    with progress.Task(f"Unpacking {asset.name}"):
        for file in list(archives.unpack(scratch / asset.name, scratch / "files", OTHER_WAYS).iterdir()):
            file.replace(folder / file.name)
    storage.remove(scratch)


def _require_fit(folder: Path, archive: str, *, must_see_gpu: bool) -> None:
    server = Binary(folder / _SERVER, OWN_DOWNLOAD)
    try:
        complaint = None if server.works else processes.last_lines(server.help, 3)
    except ExternalError as error:
        complaint = error.detail or error.message
    if complaint is not None:
        raise _UnfitError(f"the llama-server of {archive} does not start here", detail=complaint, fix=OTHER_WAYS)
    if must_see_gpu and not server.uses_gpu:
        raise _UnfitError(f"the llama-server of {archive} finds no GPU here")
