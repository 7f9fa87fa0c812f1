"""The one place where a failure becomes a message and an exit code."""

import errno
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from specdec import progress
from specdec.errors import ExternalError, InputError, SpecdecError

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal

# As a shell reports an end by SIGINT and by SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


@contextmanager
def session(as_json: bool, verbose: bool = False) -> Iterator["Terminal"]:
    """Show progress while a command works, and explain how it failed if it does."""
    from specdec.cli.terminal import Terminal  # rich is slow to import, and --help does without it

    terminal = Terminal(as_json, verbose)
    try:
        with terminal, progress.listening(terminal.on_event):
            yield terminal
    except BrokenPipeError as closed:  # the reader has gone, as `head` does: there is nobody to tell
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_PIPE_CLOSED) from closed
    except (SpecdecError, OSError, MemoryError, KeyboardInterrupt) as caught:
        error = _explained(caught)
        terminal.show_error(error)
        if as_json:
            typer.echo(json.dumps(_error_object(error)))
        raise typer.Exit(error.exit_code) from caught


def report_usage_error(stop: SystemExit, arguments: Sequence[str]) -> None:
    """The parser refuses bad usage before any command starts, yet --json still owes its one object."""
    refusal = stop.__context__
    if "--json" in arguments and stop.code == InputError.exit_code and hasattr(refusal, "format_message"):
        error = InputError(refusal.format_message(), fix="See the command's --help.")  # type: ignore[union-attr]
        typer.echo(json.dumps(_error_object(error)))


def _explained(error: BaseException) -> SpecdecError:
    if isinstance(error, SpecdecError):
        return error
    if isinstance(error, OSError):
        file = error.filename2 or error.filename  # of a renaming, the name that the user knows
        place = f": {file}" if file else ""
        return ExternalError(f"{error.strerror or error}{place}", fix=_remedy(error))
    if isinstance(error, MemoryError):
        return ExternalError("specdec ran out of memory", fix="Close other programs, or raise the limit (ulimit -v).")
    interruption = SpecdecError("interrupted")
    interruption.exit_code = _INTERRUPTED
    return interruption


def _remedy(error: OSError) -> str:
    from specdec import storage

    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Free some space, or use another disk through -o, SPECDEC_HOME or HF_HOME."
    if sys.platform == "win32" and error.errno == errno.EACCES:
        return "If a program such as a server has the file open, stop it. Otherwise check the permissions."
    if str(error.filename).startswith(str(storage.cache_path().parent)):
        return storage.OTHER_CACHE
    return "Check the path and its permissions."


def _error_object(error: SpecdecError) -> dict[str, Any]:
    return {"error": {"message": error.message, "detail": error.detail, "fix": error.fix}, **error.facts}
