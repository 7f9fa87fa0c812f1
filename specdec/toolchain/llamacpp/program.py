"""Ask a llama.cpp program what it can do."""

import mmap
import os
import re
import shutil
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from specdec import processes
from specdec.catalog import DRAFT_MODEL, IK, LLAMA_CPP, MTP, NGRAM, EngineName
from specdec.checks import build_features
from specdec.checks.findings import Finding
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import source_tree
from specdec.toolchain.llamacpp.drafting import SPEC_TYPES

EXECUTABLE_SUFFIX = ".exe" if sys.platform == "win32" else ""
OWN_BUILD, OWN_DOWNLOAD = "built by specdec", "downloaded by specdec"
RELEASE_FOLDER = "llama.cpp-release-"  # then the tag and the backend

# No build this early has DFlash. Such a number comes from a source archive, a shallow clone or a fork's own count.
_BEFORE_DFLASH = 9222
_LATE_TYPE = "draft-dflash2"  # later than every one of the features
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
    environment: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)  # its entry's own

    @property
    def command(self) -> list[str]:
        """The words that start its server."""
        return [str(self.path), "serve"] if self.has_subcommands else [str(self.path)]

    @property
    def files(self) -> list[Path]:
        """With its libraries: two builds can share a version string."""
        beside = (file for file in self.path.resolve().parent.iterdir() if file.is_file())
        return [
            self.path,
            *sorted(file for file in beside if re.search(r"(llama|ggml).*\.(so|dylib|dll)\b", file.name)),
        ]

    @property
    def has_subcommands(self) -> bool:
        """Whether it is `llama`, the one program for all of llama.cpp, under whatever name."""
        return re.search(r"^Available commands:\s+serve\b", self._own_help, re.MULTILINE) is not None

    @cached_property
    def help(self) -> str:
        return self._ask("--help") if self.has_subcommands else self._own_help

    @property
    def works(self) -> bool:
        return "--port" in self.help

    @property
    def flavour(self) -> EngineName:
        """The fork has the same program name and version line, but flags of its own."""
        return IK if "--run-time-repack" in self.help else LLAMA_CPP

    @cached_property
    def methods(self) -> frozenset[str]:
        listed = frozenset(name for name, sign in _METHOD_SIGNS[self.flavour].items() if re.search(sign, self.help))
        return listed - {name for name, is_there in self.features.items() if is_there is False}

    @cached_property
    def features(self) -> dict[str, bool | None]:
        """For each of `build_features`, whether this llama.cpp has it. None: not known."""
        if self.flavour != LLAMA_CPP or str(SPEC_TYPES[LLAMA_CPP]["dflash"]) not in self.help:
            return {}
        is_late = _LATE_TYPE in self.help or self.is_pinned
        return {name: is_late or self._has(feature) for name, feature in build_features.FEATURES.items()}

    def shortfalls(self, needs: Collection[str]) -> list[Finding]:
        """An error for the features without which it can't load a drafter; else a warning, or what is unchecked."""
        return list(build_features.shortfalls(f"{self.path} (version {self.version})", self.features, needs))

    @property
    def is_pinned(self) -> bool:
        return source_tree.COMMIT in self.version

    @property
    def build_number(self) -> int | None:
        found = re.search(r"^(\d+) \(|\(build (\d+)", self.version)
        number = int(found[1] or found[2]) if found else 0
        return number if number > _BEFORE_DFLASH else None

    @property
    def release(self) -> str | None:
        """The tag, if specdec downloaded it."""
        folder = self.path.resolve().parent.name
        return folder.removeprefix(RELEASE_FOLDER).rpartition("-")[0] if folder.startswith(RELEASE_FOLDER) else None

    @cached_property
    def version(self) -> str:
        found = re.search(r"^version: (.+)", self._ask("--version"), re.MULTILINE)
        stated = found[1].strip() if found else "unknown"
        return f"{stated}, release {self.release}" if self.release else stated

    @cached_property
    def devices(self) -> list[str]:
        """Its GPUs, without their free memory, which changes from one moment to the next."""
        if self.flavour == IK:  # it can't list them, but offers --gpu-layers only if it was built for one
            return ([gpu.name for gpu in hardware.gpus()] or ["GPU"]) if "--gpu-layers" in self.help else []
        return [*self.memory_mib()]

    def memory_mib(self) -> dict[str, tuple[int, int]]:
        """Of each GPU: all that it has, and what is free now."""
        listing = self._ask("--list-devices").partition("Available devices:")[2]
        rows = re.findall(r"^\s+(\w+: .+?) \((\d+) MiB(?:, (\d+) MiB free)?", listing, re.MULTILINE)
        return {name: (int(size), int(free or size)) for name, size, free in rows if "BLAS" not in name}

    @property
    def supports_dflash(self) -> bool:
        return "dflash" in self.methods

    @property
    def uses_gpu(self) -> bool:
        return bool(self.devices)

    @cached_property
    def _own_help(self) -> str:
        return self._run(["--help"])

    def _ask(self, flag: str) -> str:
        return self._run([*self.command[1:], flag])

    def _run(self, words: Sequence[str]) -> str:
        return processes.ask([self.path, *words], env=clean_environment() | dict(self.environment))

    def _has(self, feature: build_features.Feature) -> bool | None:
        """A build of a pull request's branch has more than its number says, so its content counts first."""
        number = self.build_number
        if (number and number >= feature.first_with) or (feature.sign and self._holds(feature.sign)):
            return True
        return False if number and number <= feature.last_without else None

    def _holds(self, text: bytes) -> bool:
        program = self.path.resolve()
        beside = [*program.parent.glob("llama*.dll"), *program.parent.glob("libllama*")]
        libraries = {file.resolve() for file in beside or program.parent.parent.glob("lib*/libllama*")}
        return any(_file_holds(file, text) for file in (program, *libraries))


def _file_holds(path: Path, text: bytes) -> bool:
    with (
        suppress(OSError, ValueError),  # an empty file can't be mapped
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(text) >= 0
    return False


def program_at(path: Path) -> Path | None:
    """Before Python 3.12, `which` adds no .exe to a name with a folder."""
    found = shutil.which(f"{path}{EXECUTABLE_SUFFIX}") or shutil.which(str(path))
    return Path(found) if found else None
