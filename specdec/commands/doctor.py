"""doctor: what specdec would measure on, and what holds it back."""

from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from specdec import processes, storage
from specdec.commands.engine import FoundEngine, describe
from specdec.errors import SpecdecError
from specdec.toolchain.exllama.installation import find_installation, require_usable
from specdec.toolchain.hardware import Hardware, describe_hardware
from specdec.toolchain.llamacpp import binary
from specdec.version import __version__

# An extra, what it is for, and its packages.
_EXTRAS = (
    ("hf", "Running a safetensors target in llama.cpp", ("torch", "transformers", "sentencepiece")),
    ("exl3", "Writing or running EXL3", ("exllamav3", "torch")),
    ("llama-cpp-python", "Measuring llama-cpp-python in this environment", ("llama-cpp-python",)),
)


class Advice(BaseModel):
    check: str
    severity: Literal["warning", "note"]
    message: str
    fix: str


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
    packages = {name: _installed_version(name) for _, _, names in _EXTRAS for name in names}
    return Checkup(
        specdec=__version__,
        cache=str(storage.cache_path().parent),
        hardware=machine,
        engines=[describe(found) for found in (named, *unnamed) if found],
        packages=packages,
        findings=[
            *_server_advice(named, unnamed, machine),
            *_power_advice(machine),
            *_extras_advice(packages),
            *(_exllama_advice() if packages["exllamav3"] else ()),
        ],
    )


def _server_advice(named: binary.Binary | None, unnamed: list[binary.Binary], machine: Hardware) -> Iterator[Advice]:
    usable = (found for found in unnamed if not binary.why_passed_over(found, {"dflash"}))
    chosen = named or next(usable, None)
    for found in [named] if named else unnamed:
        # A fault in a server that is passed over for a better one costs nothing.
        severity: Literal["warning", "note"] = "warning" if chosen in (found, None) else "note"
        if not found.works:
            message = f"{found.path} does not run: {processes.last_lines(found.help, 1) or 'it prints nothing'}"
            yield Advice(check="broken-engine", severity=severity, message=message, fix="Install it again.")
        elif not found.supports_dflash:
            message = f"{found.path} (version {found.version}) is too old for DFlash."
            fix = f"Update {found.flavour}, or run: specdec engine install"
            yield Advice(check="old-engine", severity=severity, message=message, fix=fix)
    if chosen is None:
        message = "There is no llama-server that specdec would use for DFlash."
        fix = "Run `specdec engine install`, or name one with --server."
        yield Advice(check="no-engine", severity="warning", message=message, fix=fix)
    elif chosen.works and machine.gpus and not chosen.uses_gpu:
        message = f"{chosen.path} runs on the CPU only, so the {machine.gpus[0].name} is idle."
        yield Advice(check="cpu-only", severity="warning", message=message, fix=binary.gpu_build_fix(chosen))


def _power_advice(machine: Hardware) -> Iterator[Advice]:
    for index, gpu in enumerate(machine.gpus):
        limit, default = gpu.power_limit_watts, gpu.default_power_limit_watts
        if limit and default and limit < default:
            yield Advice(
                check="power-cap",
                severity="warning",
                message=f"GPU {index} ({gpu.name}) is capped at {limit} W; its default is {default} W.",
                fix=f"Unless you want the cap, run: sudo nvidia-smi -i {index} -pl {default}",
            )


def _extras_advice(packages: dict[str, str | None]) -> Iterator[Advice]:
    for extra, purpose, names in _EXTRAS:
        if missing := [name for name in names if not packages[name]]:
            yield Advice(
                check="missing-extra",
                severity="note",
                message=f"{purpose} needs {', '.join(missing)}.",
                fix=f"If you want that, run `pip install '.[{extra}]'` in specdec's folder.",
            )


def _exllama_advice() -> Iterator[Advice]:
    try:
        require_usable(find_installation(), consent=True)  # only asks: the kernels compile when a sweep needs them
    except SpecdecError as error:
        yield Advice(
            check="exllamav3", severity="warning", message=f"{error.message}. {error.detail}".strip(), fix=error.fix
        )


def _installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
