"""Install one of llama.cpp's official releases, from those of its archives that suit this machine."""

import os
import platform
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from specdec import processes, progress, storage
from specdec.errors import ExternalError, InputError
from specdec.toolchain import archives, hardware
from specdec.toolchain.llamacpp.install import put_first
from specdec.toolchain.llamacpp.program import EXECUTABLE_SUFFIX, OWN_DOWNLOAD, RELEASE_FOLDER, Binary

ADDRESS_VARIABLE = "SPECDEC_LLAMA_RELEASES"
OTHER_WAYS = "Try again or with another --tag, or build it: specdec engine install"
CPU, CUDA, METAL, ROCM, VULKAN = "cpu", "cuda", "metal", "rocm", "vulkan"

_ADDRESS = "https://api.github.com/repos/ggml-org/llama.cpp/releases"
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"  # both a tag and an archive's name become a file's name
_POINTER = "nightly-tag.txt"  # all that a release such as v1.0.0 holds: the tag of the one with its archives
_SYSTEMS = {"Linux": "ubuntu", "Darwin": "macos", "Windows": "win"}
_PROCESSORS = {"x86_64": "x64", "amd64": "x64", "arm64": "arm64", "aarch64": "arm64", "s390x": "s390x"}
_SERVER = f"llama-server{EXECUTABLE_SUFFIX}"
_SPACE_FACTOR = 4  # an archive, and its files beside it


class Asset(BaseModel):
    name: str
    size: int
    browser_download_url: str
    digest: str | None = None


class Release(BaseModel):
    tag_name: str = Field(pattern=f"^{_NAME}$")
    assets: list[Asset]


@dataclass(frozen=True)
class Variant:
    backend: str
    archives: list[Asset]  # the programs, and for CUDA its libraries


def read_release(tag: str | None) -> Release:
    """That of `tag`, or the latest; in either case, the one that holds its archives."""
    release = _ask(tag)
    assets = {asset.name: asset for asset in release.assets}
    if _POINTER not in assets or any("-bin-" in name for name in assets):
        return release
    return _ask(_read(assets[_POINTER].browser_download_url, f"{_POINTER} of {release.tag_name}").strip())


def _ask(tag: str | None) -> Release:
    if tag is not None and not re.fullmatch(_NAME, tag):
        raise InputError(f"{tag[:60]!r} is not the tag of a release", fix="Tags look like b12377 or v1.0.0.")
    address = (os.environ.get(ADDRESS_VARIABLE) or _ADDRESS).rstrip("/")
    url = f"{address}/tags/{tag}" if tag else f"{address}/latest"
    try:
        return Release.model_validate_json(_read(url, f"release {tag}" if tag else "latest release"))
    except ValidationError as error:
        fix = f"If {ADDRESS_VARIABLE} is set, it must answer as GitHub's API does. {OTHER_WAYS}"
        raise ExternalError(f"{archives.without_login(url)} does not describe a release", fix=fix) from error


def _read(url: str, what: str) -> str:
    fix = f"Check the network, name a mirror in {ADDRESS_VARIABLE}, or build it: specdec engine install"
    with archives.requested(url, fix) as response:
        status, shown = response.status_code, archives.without_login(url)
        if status == 404:
            raise InputError(f"llama.cpp has no {what}", detail=f"{shown} was not found.", fix=OTHER_WAYS)
        if response.is_error:
            limit = " GitHub allows an address 60 questions an hour." if status in (403, 429) else ""
            raise ExternalError(f"{shown} could not be read", detail=f"HTTP {status}.{limit}", fix=fix)
        return response.read().decode(errors="replace")


def this_platform() -> tuple[str, str] | None:
    """The system and the processor, as the archives' names spell them."""
    system, processor = _SYSTEMS.get(platform.system()), _PROCESSORS.get(platform.machine().lower())
    return (system, processor) if system and processor else None


def suitable_variants(release: Release) -> list[Variant]:
    """The best first. A build for a GPU runs on the CPU too, so that for the CPU comes only alone."""
    if hardware.is_apple_silicon():
        return _variants(release, METAL, "")
    makers = {hardware.maker(gpu.name) for gpu in hardware.gpus()}
    found = []
    if hardware.NVIDIA in makers:
        found += _cuda_variant(release)
    if hardware.AMD in makers and _has_rocm():
        found += _variants(release, ROCM, r"rocm-[\d.]+-")[:1]
    if makers:
        found += _variants(release, VULKAN, "vulkan-")
    return found or _variants(release, CPU, "(cpu-)?")


def _variants(release: Release, backend: str, spelling: str) -> list[Variant]:
    return [Variant(backend, [asset]) for asset in _assets(release, "llama", spelling)]


def _assets(release: Release, kind: str, spelling: str) -> list[Asset]:
    if not (here := this_platform()):
        return []
    system, processor = here
    pattern = rf"{kind}(-{re.escape(release.tag_name)})?-bin-{system}-{spelling}{processor}\.(tar\.gz|zip)"
    return [asset for asset in release.assets if re.fullmatch(pattern, asset.name)]


def _cuda_variant(release: Release) -> list[Variant]:
    """The newest that the driver can run. Most cards' kernels are compiled by the driver, so no later one will do."""
    by_version = {}
    for asset in _assets(release, "llama", r"cuda-\d+\.\d+-"):
        major, minor = re.findall(r"-cuda-(\d+)\.(\d+)-", asset.name)[-1]
        libraries = _assets(release, "cudart-llama", rf"cuda-{major}\.{minor}-")
        by_version[int(major), int(minor)] = Variant(CUDA, [asset, *libraries])
    newest = hardware.newest_cuda()
    runnable = [version for version in by_version if version <= newest]
    return [by_version[max(runnable)]] if runnable else []


def _has_rocm() -> bool:
    """The ROCm archives leave out its libraries."""
    named = any(os.environ.get(variable) for variable in ("ROCM_PATH", "HIP_PATH"))
    return named or shutil.which("hipconfig") is not None or Path("/opt/rocm").is_dir()


class _UnfitError(ExternalError):
    """A sound archive whose program does not work on this machine."""


def offer() -> str | None:
    """The question to put to a user who has no engine, if there are releases for this system."""
    if not this_platform():
        return None
    return (
        "specdec needs llama.cpp, and can download its latest official release: tens of MB, or up to about 1 GB "
        "with a GPU's libraries.\nIf you decline, it offers to build one instead."
    )


def install(tag: str | None) -> Binary:
    release = read_release(tag)
    variants = suitable_variants(release)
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
