"""Child processes that never outlive specdec, and the logs of the latest."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from specdec import progress, storage
from specdec.errors import ExternalError
from specdec.watchdog import kill_session
from specdec.windows_job import windows_job

_GRACE_SECONDS = 5
_MOST_LOGS = 100
_KEPT_LOGS = "????????-??????-??????-*.log"  # the folder may be a link to one with other files
_WATCHDOG = Path(__file__).with_name("watchdog.py")
COLOUR = re.compile(r"\x1b\[[0-9;]*m")

Command = Sequence[str | Path]


@contextmanager
def spawned(
    command: Command,
    *,
    stdout: IO[bytes] | int,
    stderr: IO[bytes] | int = subprocess.STDOUT,
    stdin: int = subprocess.DEVNULL,
    env: Mapping[str, str] | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command` for the length of the block. It and its children end with the block, or with specdec."""
    with ExitStack() as stack:
        watch = stack.enter_context(_watcher())
        try:
            child = subprocess.Popen(
                command, stdin=stdin, stdout=stdout, stderr=stderr, env=env, start_new_session=True
            )
        except OSError as error:
            raise ExternalError(
                f"{command[0]} can't be started", detail=f"{error.strerror}.", fix="Check that it is a program."
            ) from error
        stack.enter_context(child)
        stack.callback(_stop, child)
        watch(child.pid)
        yield child


@contextmanager
def _watcher() -> Iterator[Callable[[int], object]]:
    """Gives a function to name the process that must not outlive specdec."""
    if sys.platform == "win32":
        with windows_job() as add:
            yield add
        return
    command = [sys.executable, "-I", "-S", str(_WATCHDOG)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        pipe = watchdog.stdin
        assert pipe is not None
        try:
            yield lambda pid: os.write(pipe.fileno(), b"%d\n" % pid)
        finally:
            watchdog.kill()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        child.kill()  # its children end with the job
        return
    try:
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(_GRACE_SECONDS)
    finally:
        kill_session(child.pid)


def run_tool(
    command: Command,
    *,
    failure: str,
    fix: str,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
) -> str:
    """Run a program to its end and return its output. If it fails, raise with the end of that output."""
    lines = []
    with spawned(command, stdout=subprocess.PIPE, env=env) as child:
        assert child.stdout is not None
        for raw in child.stdout:
            lines.append(raw.decode(errors="replace").rstrip())
            if on_line:
                on_line(lines[-1])
        status = child.wait()
    output = "\n".join(lines)
    if status != 0:
        raise ExternalError(failure, detail=last_lines(output), fix=fix)
    return output


def ask(command: Command, *, env: Mapping[str, str] | None = None, timeout: float = 60) -> str:
    """What a program prints for a question such as --help, whatever its exit status."""
    with spawned(command, stdout=subprocess.PIPE, env=env) as child:
        try:
            return child.communicate(timeout=timeout)[0].decode(errors="replace")
        except subprocess.TimeoutExpired as error:
            raise ExternalError(
                f"{command[0]} did not answer in {timeout:.0f} s", fix="Check that it runs by itself."
            ) from error


def last_lines(output: str, count: int = 8) -> str:
    lines = [line[-300:] for line in COLOUR.sub("", output).splitlines() if line.strip()]
    return "\n".join(lines[-count:])


def describe_exit(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"


@contextmanager
def kept_log(name: str) -> Iterator[Path]:
    """A new file, which only its owner can read."""
    folder = storage.cache_path("logs")
    folder.mkdir(parents=True, exist_ok=True)
    for old in sorted(folder.glob(_KEPT_LOGS))[: 1 - _MOST_LOGS]:
        with suppress(OSError):  # another specdec's
            old.unlink()
    plain_name = re.sub(r"[^A-Za-z0-9]+", "-", name)[:40]
    log = folder / f"{datetime.now().astimezone():%Y%m%d-%H%M%S-%f}-{plain_name}.log"
    log.touch(mode=0o600)
    progress.detail(f"The engine's log of {name}: {log}")
    try:
        yield log
    except ExternalError:
        progress.note(f"The engine's log of {name}: {log}")
        raise
