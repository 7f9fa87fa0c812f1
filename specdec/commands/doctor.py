"""doctor: what specdec would measure on, and what holds it back."""

from pathlib import Path

from pydantic import BaseModel

from specdec import storage
from specdec.commands.engine import FoundEngine, describe
from specdec.toolchain.advice import Advice, find_advice, optional_packages
from specdec.toolchain.hardware import Hardware, describe_hardware
from specdec.toolchain.llamacpp import binary
from specdec.version import __version__


class Checkup(BaseModel):
    specdec: str
    cache: str
    hardware: Hardware
    engines: list[FoundEngine]
    packages: dict[str, str | None]  # the optional ones, with their versions
    findings: list[Advice]


def doctor(server: str | Path | None = None) -> Checkup:
    """Describe the machine and its engines, with what to fix. Nothing is built, downloaded or changed."""
    machine = describe_hardware()
    named, unnamed = binary.named_server(server), binary.unnamed_servers()
    packages = optional_packages()
    return Checkup(
        specdec=__version__,
        cache=str(storage.cache_path().parent),
        hardware=machine,
        engines=[describe(found) for found in (named, *unnamed) if found],
        packages=packages,
        findings=list(find_advice(named, unnamed, machine, packages)),
    )
