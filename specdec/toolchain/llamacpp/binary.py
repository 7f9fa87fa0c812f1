"""Find a llama-server that can do what is wanted."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from specdec import processes, progress, storage
from specdec.catalog import LLAMA_CPP, method_labels
from specdec.errors import ExternalError, InputError
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import install, prebuilt
from specdec.toolchain.llamacpp.flags import LOAD_MODE, Flag, replaced_flags
from specdec.toolchain.llamacpp.program import OWN_BUILD, OWN_DOWNLOAD, RELEASE_FOLDER, program_at
from specdec.toolchain.llamacpp.program import Binary as Binary

SERVER_VARIABLE = "SPECDEC_LLAMA_SERVER"


def named_server(server: str | Path | Binary | None) -> Binary | None:
    """The server from --server or the environment."""
    if isinstance(server, Binary):
        return server
    name, origin = (server, "--server") if server else (os.environ.get(SERVER_VARIABLE), SERVER_VARIABLE)
    if not name:
        return None
    if found := _locate(str(name)) or _locate(str(name).removesuffix(" serve")):
        return Binary(found.absolute(), origin)
    raise InputError(f"{name} ({origin}) is not a program", fix="Give --server the path of a llama-server or llama.")


def _locate(name: str) -> Path | None:
    place = storage.user_path(name).absolute()
    paths = (place / "llama-server", place / "llama") if place.is_dir() else (place,)
    return next(filter(None, map(program_at, paths)), None) or (Path(found) if (found := shutil.which(name)) else None)


def servers_on_path() -> list[Binary]:
    found = []
    if server := shutil.which("llama-server"):
        found.append(Binary(Path(server).absolute(), "PATH"))
    if program := shutil.which("llama"):
        binary = Binary(Path(program).absolute(), "PATH")
        with suppress(ExternalError):  # other projects have a program of that name
            found += [binary] if binary.has_subcommands else []
    return found


def own_servers() -> list[Binary]:
    return [
        Binary(path, OWN_DOWNLOAD if path.parent.name.startswith(RELEASE_FOLDER) else OWN_BUILD)
        for path in install.built_servers()
    ]


def unnamed_servers(needs: Collection[str] = ()) -> list[Binary]:
    """In the order of preference: those that use a GPU, then those sure to have the `needs`, then those on PATH."""
    found = [*servers_on_path(), *own_servers()]
    if len(found) < 2:
        return found
    return sorted(found, key=lambda binary: (not binary.uses_gpu, bool(needs and binary.shortfalls(needs))))


def find_server(
    server: str | Path | Binary | None,
    consent: progress.Consent,
    *,
    methods: Iterable[str] = ("dflash",),
    needs: Collection[str] = (),
) -> Binary:
    """A llama-server that drafts by all of `methods`, installed with the user's consent if there is none.

    It is not known to refuse a drafter with the `build_features` in `needs`. See `warnings` for what else it lacks.
    """
    wanted = set(methods)
    if named := named_server(server):
        require_methods(named, wanted, needs)
        return named
    return find_unnamed(consent, wanted, needs)


def find_unnamed(consent: progress.Consent, methods: set[str], needs: Collection[str] = ()) -> Binary:
    for binary in unnamed_servers(needs):
        if not (obstacle := why_passed_over(binary, methods, needs)):
            return binary
        progress.note(f"{obstacle}, so it is not used.")
    # Only someone who is asked can choose; agreeing to everything beforehand means the pinned build.
    if callable(consent) and (offer := prebuilt.offer()) and consent(offer):
        return prebuilt.install(None)
    return Binary(install.install(None, consent), OWN_BUILD)


def needs_building(server: str | Path | None) -> bool:
    """Whether there is no llama-server, named or not."""
    return not (server or named_server(None) or any(not why_passed_over(found, set()) for found in unnamed_servers()))


def why_passed_over(binary: Binary, methods: set[str], needs: Collection[str] = ()) -> str | None:
    """What keeps specdec from choosing this server by itself."""
    if not binary.works:
        return f"{binary.path} does not answer --help as llama-server does"
    if binary.flavour != LLAMA_CPP:
        return f"{binary.path} is {binary.flavour} and was not named with --server"
    if missing := method_labels(methods - binary.methods):
        return f"{binary.path} (version {binary.version}) has no {missing} support"
    return next((found.message.rstrip(".") for found in binary.shortfalls(needs) if found.severity == "error"), None)


def require_methods(binary: Binary, methods: Iterable[str], needs: Collection[str] = ()) -> None:
    if not binary.works:
        raise ExternalError(
            f"{binary.path} does not answer --help as llama-server does",
            detail=processes.last_lines(binary.help, 3),
            fix="Give the path of a working llama-server.",
        )
    if missing := method_labels(set(methods) - binary.methods):
        problem = "is too old for" if binary.flavour == LLAMA_CPP else f"is a build of {binary.flavour} without"
        raise ExternalError(
            f"{binary.path} {problem} {missing}",
            detail=f"Its version is {binary.version}, and it drafts by: {method_labels(binary.methods) or 'nothing'}.",
            fix=f"Update {binary.flavour}, or drop {binary.origin} and run: specdec engine install",
        )
    for finding in binary.shortfalls(needs):
        if finding.severity == "error":
            raise ExternalError(finding.message.rstrip("."), fix=finding.fix)


def require_current_flags(binary: Binary, flags: Sequence[Flag]) -> None:
    """A build that has --load-mode may have dropped the flags that it replaces."""
    listed = set(re.findall(r"-[\w-]+", binary.help))
    if LOAD_MODE in listed and (replaced := replaced_flags([flag for flag in flags if flag.name not in listed])):
        raise InputError(
            f"{binary.path} no longer has {replaced[0]}",
            fix=f"Write {LOAD_MODE} {replaced[1]} in their place; in an INI, load-mode = {replaced[1]}.",
        )


def warnings(binary: Binary, needs: Collection[str] = ()) -> list[str]:
    """Why its figures may be worse than this machine and the drafters deserve."""
    lacking = [f"{finding.message} {finding.fix}" for finding in binary.shortfalls(needs)]
    return [*filter(None, [idle_gpu_warning(binary)]), *lacking]


def idle_gpus(binary: Binary, gpus: list[hardware.Gpu]) -> list[hardware.Gpu]:
    """Those of a maker of which the build sees no GPU."""
    seen = {hardware.maker(device) for device in binary.devices} if gpus else set()
    return [gpu for gpu in gpus if hardware.maker(gpu.name) not in seen]


def idle_gpu_warning(binary: Binary) -> str | None:
    if not (idle := idle_gpus(binary, hardware.gpus())):
        return None
    return f"{describe_idle(binary, idle[0])} {gpu_build_fix(binary, idle[0])}"


def describe_idle(binary: Binary, gpu: hardware.Gpu) -> str:
    place = ", ".join(binary.devices) or "the CPU"
    return f"{binary.path} runs on {place} only, so the {gpu.name} is idle."


def gpu_build_fix(binary: Binary, gpu: hardware.Gpu) -> str:
    maker = hardware.maker(gpu.name)
    if binary.flavour != LLAMA_CPP:
        return f"Build {binary.flavour} with GPU support{' (-DGGML_CUDA=ON)' * (maker == hardware.NVIDIA)}."
    if binary.uses_gpu:
        return "Only llama.cpp's Vulkan build uses GPUs of several makers; name one with --server."
    is_own = binary.origin in (OWN_BUILD, OWN_DOWNLOAD)
    if is_own and not binary.path.parent.name.endswith("-cpu"):
        return "It was built for the GPU: check the driver, and CUDA_VISIBLE_DEVICES or its like."
    unname = "" if is_own or binary.origin == "PATH" else f", and drop {binary.origin}"
    if maker in (hardware.AMD, hardware.INTEL):
        return f"Run `specdec engine install --prebuilt` for llama.cpp's Vulkan or ROCm release{unname}."
    build = " or `specdec engine install`" if install.can_build_for_gpu() else ""
    return f"Run `specdec engine install --prebuilt`{build}{unname}."
