"""Start a server as its entry does: with its variables, behind its wrapper, or in its image."""

import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from specdec import processes
from specdec.catalog import LLAMA_SERVER
from specdec.entries.container import Container, Mount
from specdec.entries.entry import Entry, moved_files
from specdec.errors import InputError
from specdec.kept_files import shards_of
from specdec.toolchain.llamacpp.binary import Binary, named_server
from specdec.toolchain.llamacpp.flags import Flag, parse_flags, split_command, values_of, words_of
from specdec.toolchain.llamacpp.program import clean_environment

LOOPBACK = "127.0.0.1"
OWN_MARK = "SPECDEC_MEASURES"  # a variable by which another specdec knows that this server is not the user's
# What the engine, its libraries and the GPUs' drivers read. The router tells its children their role by LLAMA_SERVER_*.
ENGINE_VARIABLE = re.compile(
    r"(?!LLAMA_SERVER_|LLAMA_APP_)(LLAMA|GGML|MTMD|HF|LD|DYLD|MALLOC|G?OMP|KMP|MKL|OPENBLAS|CUDA|NVIDIA|NCCL|__NV|HIP"
    r"|HSA|ROCR|ROCM|ROCBLAS|AMD|GPU|VK|RADV|MESA|SYCL|ONEAPI|ZES?|UR)_.*" + "|PATH" * (sys.platform == "win32")
)
_WRITTEN_FLAGS = ("--slot-save-path", "--lookup-cache-dynamic", "-lcd")
# A container is no child of ours, so nothing ends it with us. This waits until specdec lets go or dies.
_REMOVER = "import subprocess, sys; sys.stdin.read(); subprocess.run(sys.argv[1:], capture_output=True)"


@dataclass(frozen=True, kw_only=True)
class Image(Binary):
    """The server inside a container. Its `path` is the image's name."""

    container: Container
    identity: str

    @property
    def command(self) -> list[str]:
        return [LLAMA_SERVER]

    @property
    def files(self) -> list[Path]:
        return []

    def _run(self, words: Sequence[str]) -> str:
        with _contained(self.container, Entry(None, parse_flags(words), self.environment), []) as command:
            return processes.ask(command)

    def _holds(self, text: bytes) -> bool:
        return False


def server_of(entry: Entry | None, name: str | Path | None) -> Binary | None:
    """The entry's image, or else the named program, with the entry's variables: they may lead to its libraries."""
    if entry and entry.container:
        return _image(entry.container, tuple(entry.environment.items()))
    try:
        named = named_server(name)
    except InputError as error:
        if not (entry and entry.program and name == entry.program[0]):
            raise
        raise InputError(
            f"{entry.name} starts {name}, which is no program on this machine",
            fix="Name a build with --server. To time a running server as it is, use specdec sweep --url ADDRESS.",
        ) from error
    return replace(named, environment=entry.environment) if named and entry else named


@cache
def _image(container: Container, variables: tuple[tuple[str, str], ...]) -> Image:
    """specdec pulls none: it would be a large download, and perhaps another build than the server's."""
    reply = processes.run_tool(
        [*container.engine, "image", "inspect", "--format", "{{.Id}}", container.image],
        failure=f"{container.engine[0]} does not have the image {container.image}",
        fix=f"Start your server once, so that it is pulled. If {container.engine[0]} needs sudo, so does specdec.",
    )
    name, identity = Path(container.image), reply.rpartition("\n")[2]
    return Image(name, "the container", dict(variables), container=container, identity=identity)


def on_host(entry: Entry) -> Entry:
    """With this machine's paths for the files that a container mounts."""
    if not (container := entry.container):
        return entry
    for flag, name in values_of(entry.flags).items():
        if flag in ("--model", "--spec-draft-model") and not container.outside(name):
            raise InputError(
                f"{name} lies in the image or in a named volume, and specdec must read it",
                fix="Mount a folder of this machine that holds it, as in -v /srv/models:/models.",
            )
    return entry.with_paths(container.outside)


@contextmanager
def launched(entry: Entry, command: Sequence[str], port: int) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The words and the environment that run a server's `command` on that port, for this machine alone."""
    ours = clean_environment() | {OWN_MARK: "1"}
    if not (container := entry.container):
        if entry.pid:  # all that a process has is known
            ours = {name: value for name, value in ours.items() if not ENGINE_VARIABLE.fullmatch(name)}
        yield [*entry.wrapper, *command, "--host", LOOPBACK, "--port", str(port)], ours | dict(entry.environment)
        return
    host, published = (LOOPBACK, []) if container.shares_network else ("0.0.0.0", ["-p", f"{LOOPBACK}:{port}:{port}"])
    container, flags = _mounting(container, split_command(command)[1])
    flags += [Flag("--host", (host,)), Flag("--port", (str(port),))]
    with _contained(container, replace(entry, flags=flags), published) as words:
        yield [*entry.wrapper, *words], ours


def _mounting(container: Container, flags: Sequence[Flag]) -> tuple[Container, list[Flag]]:
    """With the container's paths. What its own mounts don't reach, such as a new drafter, gets one more."""
    added: list[Mount] = []

    def inside(name: str, mode: str = "ro") -> str | None:
        path, folder = Path(name), f"/specdec/{len(added)}"
        if not path.exists():  # it is the image's own
            return None
        if (known := container.inside(name)) and container.inside(str(path.resolve())):  # a link may lead out
            return known
        if mode == "rw":  # it may replace the file, or make several
            added.append(Mount(str(path if path.is_dir() else path.parent), folder))
            return folder if path.is_dir() else f"{folder}/{path.name}"
        added.extend(Mount(str(file.resolve()), f"{folder}/{file.name}", mode) for file in shards_of(path))
        return f"{folder}/{path.name}"

    def moved(flag: Flag) -> Flag:
        if flag.name in _WRITTEN_FLAGS:
            return Flag(flag.spelling, tuple(inside(name, "rw") or name for name in flag.values))
        return moved_files([flag], inside)[0]

    flags = [*map(moved, flags)]
    return replace(container, mounts=(*container.mounts, *added)), flags


@contextmanager
def _contained(container: Container, entry: Entry, options: Sequence[str]) -> Iterator[list[str]]:
    """The command for a container of our own, which is removed when the block ends, or specdec does."""
    name = f"specdec-{secrets.token_hex(6)}"
    remover = [sys.executable, "-I", "-S", "-c", _REMOVER, *container.engine, "rm", "--force", "--volumes", name]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(remover, stdin=subprocess.PIPE, start_new_session=True),
    ):
        variables = Path(folder, "variables")  # on a command line, every user could read them
        lines = (f"{key}={value}".replace("\n", " ") for key, value in {**entry.environment, OWN_MARK: "1"}.items())
        variables.write_text("\n".join(lines), encoding="utf-8")
        own = ["--rm", "--name", name, "--pull", "never", "--no-healthcheck", "--env-file", str(variables), *options]
        yield [*container.engine, "run", *own, *container.words, *words_of(entry.flags)]
