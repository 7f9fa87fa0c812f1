"""engine: build llama-server, and list the ones that specdec can see."""

from pathlib import Path

from pydantic import BaseModel

from specdec import progress, storage
from specdec.toolchain.llamacpp import binary, install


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


def install_engine(source: str | Path | None = None) -> FoundEngine:
    """Build llama-server from the pinned source, or from a source package or checkout at `source`."""
    built = binary.Binary(install.install(storage.user_path(source) if source else None, True), binary.OWN_BUILD)
    if warning := binary.idle_gpu_warning(built):
        progress.warn(warning)
    return describe(built)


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
