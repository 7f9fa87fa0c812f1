"""Find a llama-server and ask it what it can do."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from specdec import processes, progress, storage
from specdec.catalog import DRAFT_MODEL, IK, LLAMA_CPP, MTP, NGRAM, EngineName, method_labels
from specdec.errors import ExternalError, InputError
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import install
from specdec.toolchain.llamacpp.drafting import SPEC_TYPES

SERVER_VARIABLE = "SPECDEC_LLAMA_SERVER"

OWN_BUILD = "built by specdec"
# What --help says when a build has the method.
_METHOD_SIGNS: dict[EngineName, dict[str, str]] = {
    LLAMA_CPP: {name: rf"{kind}\b" for name, kind in SPEC_TYPES[LLAMA_CPP].items() if kind}
    | {NGRAM: r"(?s)\A(?=.*--spec-draft-n-max).*ngram-simple"},
    # Its older builds have no list of types.
    IK: {name: rf"types:.*\b{kind}\b" for name, kind in SPEC_TYPES[IK].items() if kind}
    | {MTP: r"types:.*\bmtp\b|--multi-token-prediction", DRAFT_MODEL: "--model-draft", NGRAM: "ngram-simple"},
}


def clean_environment() -> dict[str, str]:
    """llama.cpp reads flags from these variables, which would change a trial unseen."""
    return {key: value for key, value in os.environ.items() if not key.startswith(("LLAMA_ARG_", "LLAMA_API_KEY"))}


@dataclass(frozen=True)
class Binary:
    path: Path
    origin: str  # how it was found

    @property
    def command(self) -> list[str]:
        """The words that start its server."""
        return [str(self.path)]

    @cached_property
    def help(self) -> str:
        return self._ask("--help")

    @property
    def works(self) -> bool:
        return "--port" in self.help

    @property
    def flavour(self) -> EngineName:
        """The fork has the same program name and version line, but flags of its own."""
        return IK if "--run-time-repack" in self.help else LLAMA_CPP

    @cached_property
    def methods(self) -> frozenset[str]:
        return frozenset(name for name, sign in _METHOD_SIGNS[self.flavour].items() if re.search(sign, self.help))

    @cached_property
    def version(self) -> str:
        found = re.search(r"^version: (.+)", self._ask("--version"), re.MULTILINE)
        return found[1].strip() if found else "unknown"

    @cached_property
    def devices(self) -> list[str]:
        """Its GPUs, without their free memory, which changes from one moment to the next."""
        if self.flavour == IK:  # it can't list them, but offers --gpu-layers only if it was built for one
            return ([gpu.name for gpu in hardware.gpus()] or ["GPU"]) if "--gpu-layers" in self.help else []
        listing = self._ask("--list-devices").partition("Available devices:")[2]
        return [name for name in re.findall(r"^\s+(\w+: .+?) \(\d+ MiB", listing, re.MULTILINE) if "BLAS" not in name]

    @property
    def supports_dflash(self) -> bool:
        return "dflash" in self.methods

    @property
    def uses_gpu(self) -> bool:
        return bool(self.devices)

    def _ask(self, flag: str) -> str:
        return processes.ask([self.path, flag], env=clean_environment())


def named_server(server: str | Path | None) -> Binary | None:
    """The server from --server or the environment."""
    name, origin = (server, "--server") if server else (os.environ.get(SERVER_VARIABLE), SERVER_VARIABLE)
    if not name:
        return None
    place = storage.user_path(name)
    found = shutil.which(str(place / "llama-server" if place.is_dir() else place.absolute())) or shutil.which(str(name))
    if not found:
        raise InputError(f"{name} ({origin}) is not a program", fix="Give the path of a llama-server.")
    return Binary(Path(found).absolute(), origin)


def unnamed_servers() -> list[Binary]:
    """In the order of preference: those that use a GPU, and among equals the one on PATH."""
    on_path = shutil.which("llama-server")
    own = [Binary(path, OWN_BUILD) for path in install.built_servers()]
    found = [Binary(Path(on_path).absolute(), "PATH"), *own] if on_path else own
    return sorted(found, key=lambda binary: not binary.uses_gpu) if len(found) > 1 else found


def find_server(
    server: str | Path | None, consent: progress.Consent, *, methods: Iterable[str] = ("dflash",)
) -> Binary:
    """A llama-server that drafts by all of `methods`, built with the user's consent if there is none."""
    wanted = set(methods)
    if named := named_server(server):
        require_methods(named, wanted)
        return named
    return find_unnamed(consent, wanted)


def find_unnamed(consent: progress.Consent, methods: set[str]) -> Binary:
    for binary in unnamed_servers():
        if not (obstacle := why_passed_over(binary, methods)):
            return binary
        progress.note(f"{binary.path} {obstacle}, so it is not used.")
    return Binary(install.install(None, consent), OWN_BUILD)


def needs_building(server: str | Path | None) -> bool:
    """Whether there is no llama-server, named or not."""
    return not (server or named_server(None) or any(not why_passed_over(found, set()) for found in unnamed_servers()))


def why_passed_over(binary: Binary, methods: set[str]) -> str | None:
    """What keeps specdec from choosing this server by itself."""
    if not binary.works:
        return "does not answer --help as llama-server does"
    if binary.flavour != LLAMA_CPP:
        return f"is {binary.flavour} and was not named with --server"
    missing = _missing(binary, methods)
    return f"(version {binary.version}) has no {missing} support" if missing else None


def require_methods(binary: Binary, methods: Iterable[str]) -> None:
    if not binary.works:
        raise ExternalError(
            f"{binary.path} does not answer --help as llama-server does",
            detail=processes.last_lines(binary.help, 3),
            fix="Give the path of a working llama-server.",
        )
    if missing := _missing(binary, set(methods)):
        problem = "is too old for" if binary.flavour == LLAMA_CPP else f"is a build of {binary.flavour} without"
        raise ExternalError(
            f"{binary.path} {problem} {missing}",
            detail=f"Its version is {binary.version}, and it drafts by: {method_labels(binary.methods) or 'nothing'}.",
            fix=f"Update {binary.flavour}, or drop {binary.origin} and run: specdec engine install",
        )


def _missing(binary: Binary, methods: set[str]) -> str:
    return method_labels(methods - binary.methods)


def idle_gpu_warning(binary: Binary) -> str | None:
    gpus = hardware.gpus()
    if not gpus or binary.uses_gpu:
        return None
    return f"{binary.path} runs on the CPU only, but this machine has a GPU ({gpus[0].name}). {gpu_build_fix(binary)}"


def gpu_build_fix(binary: Binary) -> str:
    if binary.flavour != LLAMA_CPP:
        return f"Build {binary.flavour} with GPU support (-DGGML_CUDA=ON)."
    if binary.origin == OWN_BUILD and not binary.path.parent.name.endswith("-cpu"):
        return "It was built for the GPU: check the driver and CUDA_VISIBLE_DEVICES."
    unname = "" if binary.origin in (OWN_BUILD, "PATH") else f", and drop {binary.origin}"
    toolkit = "" if install.can_build_for_gpu() else "Install the CUDA toolkit. "
    return f"{toolkit}Run `specdec engine install`{unname}."
