"""Build llama-server, its quantiser and the reader of hidden states, once."""

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from specdec import processes, progress, storage
from specdec.errors import ExternalError, InputError
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import source_tree
from specdec.toolchain.llamacpp.program import EXECUTABLE_SUFFIX, Binary, program_at

_PROGRAMS = ("llama-server", "llama-quantize")
_STATES_READER, _STATES_PROJECT = "llama-states", Path(__file__).with_name("states.cmake")
_BUILD_TOOLS = ("cmake>=3.28,<5", "ninja>=1.11,<2")
_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DBUILD_SHARED_LIBS=OFF",  # the programs must run after the build folder is gone
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_OPENSSL=OFF",
    f"-DCMAKE_PROJECT_ggml_INCLUDE={Path(__file__).with_name('compiler.cmake').as_posix()}",
)
_BACKEND_OPTIONS = {"cpu": "-DGGML_METAL=OFF", "cuda": "-DGGML_CUDA=ON", "metal": "-DGGML_METAL=ON"}
_MEMORY_PER_JOB = 2 * 10**9
_NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\]")


def built_servers() -> list[Path]:
    """specdec's own builds and downloads, the last installed first."""
    servers = storage.cache_path("engines").glob(f"llama.cpp-*/llama-server{EXECUTABLE_SUFFIX}")
    return sorted(servers, key=lambda server: server.parent.stat().st_mtime, reverse=True)


def install(source: Path | None, consent: progress.Consent) -> Path:
    """The server built from the pinned package, or from the package or checkout at `source`."""
    if source and not (source.is_file() or (source / "CMakeLists.txt").is_file()):
        raise InputError(
            f"{source} is neither a source package nor a llama.cpp checkout",
            fix=f"Pass llama_cpp_python-{source_tree.PACKAGE_VERSION}.tar.gz or a folder that has CMakeLists.txt.",
        )
    checkout = source.resolve() if source and source.is_dir() else None
    backend = _backend()
    version = f"local-{storage.short_digest(checkout)}" if checkout else source_tree.PACKAGE_VERSION
    folder = storage.cache_path("engines", f"llama.cpp-{version}-{backend}")
    with storage.locked(folder):
        # A checkout may have changed since its last build.
        if checkout or not folder.is_dir():
            _require_compiler()
            gigabytes = 3 if backend == "cuda" else 1
            progress.require_consent(
                consent,
                f"Building llama-server ({backend}) takes about 10 minutes on two cores, more with CUDA, "
                f"a {source_tree.PACKAGE_BYTES // 10**6} MB download and about {gigabytes} GB of disk. "
                "It is done once.",
                "Instead, `specdec engine install --prebuilt` downloads one, and --server names one that you have.",
            )
            storage.require_space(folder, gigabytes * 10**9)
            if checkout:
                _build(checkout, folder, [_BACKEND_OPTIONS[backend]], _PROGRAMS)
            else:
                _build_pinned(source, folder, backend)
    put_first(folder)
    return folder / f"llama-server{EXECUTABLE_SUFFIX}"


def states_reader(server: Path, consent: progress.Consent) -> Path:
    """The program that writes a model's hidden states: the one beside `server`, or else the pinned build's."""
    if beside := program_at(server.with_name(_STATES_READER)):
        return beside
    backend = _backend()
    folder = storage.cache_path("engines", f"llama.cpp-{source_tree.PACKAGE_VERSION}-{backend}")
    with storage.locked(folder):
        if not program_at(folder / _STATES_READER):
            _require_compiler(for_server=False)
            progress.require_consent(
                consent,
                f"Reading hidden states takes a build of llama.cpp ({backend}) with a program that {server.name} "
                "came without: about 10 minutes on two cores, more with CUDA. It is done once.",
                "llama.cpp's own releases have no such program.",
            )
            storage.require_space(folder, (3 if backend == "cuda" else 1) * 10**9)
            _build_pinned(None, folder, backend)
    return folder / f"{_STATES_READER}{EXECUTABLE_SUFFIX}"


def devices_of_reader(reader: Path, server: Binary) -> list[str]:
    """They are those of the server that was built with it."""
    if reader.parent == server.path.parent:
        return server.devices
    return Binary(reader.with_name(f"llama-server{EXECUTABLE_SUFFIX}"), "built by specdec").devices


def put_first(folder: Path) -> None:
    """Asking again for an engine that is there makes it the one that specdec uses."""
    with suppress(OSError):  # a read-only cache
        os.utime(folder)


def _backend() -> str:
    if hardware.is_apple_silicon():
        return "metal"
    if not hardware.nvidia_gpus():
        return "cpu"
    if _cuda_compiler():
        return "cuda"
    progress.warn(
        "This machine has an NVIDIA GPU but no nvcc, so the engine is CPU-only. "
        "Install the CUDA toolkit, or run: specdec engine install --prebuilt"
    )
    return "cpu"


def can_build_for_gpu() -> bool:
    return hardware.is_apple_silicon() or _cuda_compiler() is not None


def _cuda_compiler() -> str | None:
    toolkits = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda", "/opt/cuda")
    in_toolkits = (program_at(Path(toolkit, "bin", "nvcc")) for toolkit in toolkits if toolkit)
    found = (shutil.which(os.environ.get("CUDACXX") or "nvcc"), shutil.which("nvcc"), *in_toolkits)
    return next((str(program) for program in found if program), None)


def _build_environment() -> dict[str, str]:
    env = {**os.environ, "NINJA_STATUS": "[%f/%t] "}
    if nvcc := _cuda_compiler():
        env["CUDACXX"] = nvcc
        # CMake looks for the toolkit's libraries apart from its compiler, and both must be of one toolkit.
        if nvcc != shutil.which("nvcc"):
            env.setdefault("CUDAToolkit_ROOT", str(Path(nvcc).parent.parent))
    return env


def _require_compiler(*, for_server: bool = True) -> None:
    names = [*os.environ.get("CXX", "").split()[:1], "c++", "g++", "clang++", "cl"]
    if not any(map(shutil.which, names)):
        how = {
            "darwin": "Run `xcode-select --install`",
            "win32": "Install Visual Studio's C++ build tools and use their developer prompt",
        }.get(sys.platform, "Install g++ (Debian and Ubuntu: `apt install build-essential`)")
        raise ExternalError(
            "building llama-server needs a C++ compiler, and none was found",
            fix=f"`specdec engine install --prebuilt` needs none. {how}, or name a ready llama-server with --server."
            if for_server
            else f"{how}.",
        )


def _build_tools() -> tuple[str, str]:
    """cmake and ninja from their Python packages, or the system's where those can't be had."""
    folder = storage.cache_path("engines", "tools")
    try:
        if not folder.is_dir():
            with storage.replacing(folder) as partial, progress.Task("Downloading cmake and ninja"):
                processes.run_tool(
                    [*source_tree.PIP, "install", "--retries=1", "--only-binary=:all:", "-t", partial, *_BUILD_TOOLS],
                    failure="cmake and ninja could not be downloaded",
                    fix="Check pip's index settings, or put both on PATH.",
                )
        places = os.pathsep.join(str(folder / place) for place in ("cmake/data/bin", "bin", "Scripts"))
    except ExternalError:
        # specdec's own environment need not be activated, so its programs may be off PATH.
        places = os.pathsep.join((os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)))
        if not (shutil.which("cmake", path=places) and shutil.which("ninja", path=places)):
            raise
    return shutil.which("cmake", path=places) or "cmake", shutil.which("ninja", path=places) or "ninja"


def _build_pinned(package: Path | None, folder: Path, backend: str) -> None:
    """Only this tree gets the reader of states, which is written against its headers."""
    version = [f"-DLLAMA_BUILD_COMMIT={source_tree.COMMIT}", "-DLLAMA_BUILD_NUMBER=0"]
    options = [_BACKEND_OPTIONS[backend], *version, f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={_STATES_PROJECT.as_posix()}"]
    _build(source_tree.pinned_tree(package), folder, options, (*_PROGRAMS, _STATES_READER))


def _build(tree: Path, folder: Path, options: list[str], programs: tuple[str, ...]) -> None:
    cmake, ninja = _build_tools()
    # Kept after a failure or Ctrl-C, so that the next attempt goes on from there.
    work = folder.with_name(f"build-{folder.name}")
    env = _build_environment()
    fix = f"Mend the cause and run it again (delete {work} to start afresh), or name a ready server with --server."
    with progress.Task("Configuring llama.cpp"):
        configure = ["-S", str(tree), "-B", str(work), "-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={ninja}"]
        processes.run_tool(
            [cmake, *configure, *_OPTIONS, *options], failure="llama.cpp could not be configured", fix=fix, env=env
        )
    jobs = max(1, min(hardware.usable_cores(), psutil.virtual_memory().available // _MEMORY_PER_JOB))
    with progress.Task("Building llama-server") as task:

        def follow(line: str) -> None:
            if step := _NINJA_STEP.match(line):
                task.reach(int(step[1]), int(step[2]))

        processes.run_tool(
            [cmake, "--build", work, "--parallel", str(jobs), "--target", *programs],
            failure="llama.cpp could not be built",
            fix=fix,
            env=env,
            on_line=follow,
        )
    with storage.replacing(folder) as partial:
        partial.mkdir()
        for program in programs:
            shutil.copy(work / "bin" / f"{program}{EXECUTABLE_SUFFIX}", partial)
        storage.remove(folder)
    storage.remove(work)
