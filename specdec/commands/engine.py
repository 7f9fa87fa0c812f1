"""engine: build or download llama-server, and list the ones that specdec can see."""

from pathlib import Path

from pydantic import BaseModel

from specdec import progress, storage
from specdec.errors import InputError
from specdec.toolchain.llamacpp import binary, install
from specdec.toolchain.llamacpp.prebuilt import install as download
from specdec.toolchain.llamacpp.program import OWN_BUILD


class FoundEngine(BaseModel):
    path: str
    origin: str
    name: str
    version: str
    devices: list[str]
    supports_dflash: bool
    methods: list[str]


class Engines(BaseModel):
    engines: list[FoundEngine]  # in the order in which specdec tries them


def install_engine(source: str | Path | None = None, *, prebuilt: bool = False, tag: str | None = None) -> FoundEngine:
    """Build llama-server from the pinned source, or from a source package or checkout at `source`.

    With `prebuilt`, download llama.cpp's official release instead: the latest, or that of `tag`.
    """
    if prebuilt and source:
        raise InputError("--prebuilt builds nothing, so it takes no --source", fix="Leave one out.")
    if tag is not None and not prebuilt:
        raise InputError("--tag names a release to download", fix="Add --prebuilt.")
    if prebuilt:
        installed = download(tag)
    else:
        installed = binary.Binary(install.install(storage.user_path(source) if source else None, True), OWN_BUILD)
    if warning := binary.idle_gpu_warning(installed):
        progress.warn(warning)
    if (first := list_engines().engines[0]).path != str(installed.path):
        progress.note(f"specdec tries {first.path} ({first.origin}) first. To be sure of this one, use --server.")
    return describe(installed)


def list_engines() -> Engines:
    named = binary.named_server(None)
    return Engines(engines=[describe(found) for found in (named, *binary.unnamed_servers()) if found])


def describe(found: binary.Binary) -> FoundEngine:
    return FoundEngine(
        path=str(found.path),
        origin=found.origin,
        name=found.flavour,
        version=found.version,
        devices=found.devices,
        supports_dflash=found.supports_dflash,
        methods=sorted(found.methods),
    )
