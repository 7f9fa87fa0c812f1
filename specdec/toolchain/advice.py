"""What to mend in a machine, its engines and its optional packages."""

from collections.abc import Iterator
from importlib import metadata
from typing import Literal

from pydantic import BaseModel

from specdec import processes, storage
from specdec.checks.build_features import FEATURES
from specdec.errors import InputError, SpecdecError
from specdec.toolchain.exllama.installation import find_installation, require_usable
from specdec.toolchain.hardware import FREE_THE_GPU, Hardware, gpu_use
from specdec.toolchain.llamacpp import binary
from specdec.toolchain.python import install_line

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


def optional_packages() -> dict[str, str | None]:
    """Each with its version, if it is installed."""
    return {name: _installed_version(name) for _, _, names in _EXTRAS for name in names}


def find_advice(
    named: binary.Binary | None, unnamed: list[binary.Binary], machine: Hardware, packages: dict[str, str | None]
) -> Iterator[Advice]:
    yield from _server_advice(named, unnamed, machine)
    yield from _power_advice(machine)
    yield from _memory_advice()
    yield from _cache_advice()
    yield from _extras_advice(packages)
    if packages["exllamav3"]:
        yield from _exllama_advice()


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
        elif found is chosen:
            for lack in found.shortfalls(FEATURES):
                yield Advice(check="old-engine", severity="note", message=lack.message, fix=lack.fix)
    if chosen is None:
        message = "There is no llama-server that specdec would use for DFlash."
        fix = "Run `specdec engine install --prebuilt`, build one with `specdec engine install`, or use --server."
        yield Advice(check="no-engine", severity="warning", message=message, fix=fix)
    elif chosen.works and (idle := binary.idle_gpus(chosen, machine.gpus)):
        message, fix = binary.describe_idle(chosen, idle[0]), binary.gpu_build_fix(chosen, idle[0])
        yield Advice(check="idle-gpu" if chosen.uses_gpu else "cpu-only", severity="warning", message=message, fix=fix)


def _memory_advice() -> Iterator[Advice]:
    for use in gpu_use():
        if use.is_busy:
            yield Advice(check="gpu-in-use", severity="warning", message=use.describe(), fix=FREE_THE_GPU)


def _cache_advice() -> Iterator[Advice]:
    try:
        storage.require_writable(storage.cache_path("locks", "any"))
    except InputError as error:
        message = f"specdec's cache can't be written. {error.detail}"
        yield Advice(check="cache", severity="warning", message=message, fix="Set SPECDEC_HOME to another folder.")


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
                fix=f"If you want that, run `{install_line(extra)}`.",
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
