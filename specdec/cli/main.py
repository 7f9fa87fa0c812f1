"""The `specdec` program."""

import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from specdec.cli import drafters, machine, measuring, publishing
from specdec.cli.boundary import report_usage_error
from specdec.cli.options import EngineFlagsCommand
from specdec.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _add(verb: Callable[..., None], kind: type[EngineFlagsCommand] | None = None) -> None:
    """Without a short help of its own, the list of commands would cut its description off at the line's end."""
    app.command(cls=kind, short_help=(verb.__doc__ or "").partition("\n")[0])(verb)


_add(measuring.tune, EngineFlagsCommand)
_add(drafters.fetch)
_add(drafters.convert)
_add(drafters.verify)
_add(drafters.repair)
_add(drafters.inspect)
_add(measuring.sweep, EngineFlagsCommand)
_add(measuring.adapt, EngineFlagsCommand)
_add(publishing.export)
_add(publishing.report)
_add(measuring.run, EngineFlagsCommand)
_add(machine.doctor)
_add(machine.cache)
app.add_typer(machine.engine_app, name="engine")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"specdec {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Make a local language model faster with speculative decoding, and measure by how much.

    A small drafter guesses the next tokens, and your model, the target, checks all the guesses at once. That is faster
    if enough of them are right. n-max is the most tokens that are guessed at a time. With p-min, guessing stops
    earlier, where the drafter is less sure than that. The engine is what runs the models, such as llama-server.
    """


def main() -> None:
    gc.set_threshold(200_000)  # a tokenizer is that many small lists, and none of them is garbage
    # Being told to stop unwinds like Ctrl-C, so servers and temporary files are cleared.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # started with it closed
            setattr(sys, stream, Path(os.devnull).open("w"))  # noqa: SIM115
        if isinstance(opened := getattr(sys, stream), io.TextIOWrapper):
            # A pipe on Windows would get a code page, which can't spell every name.
            opened.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")
    try:
        # On Windows the parser expands * and $NAME in the shell's stead. An engine's flags must stay as typed.
        app(prog_name="specdec", windows_expand_args="--" not in sys.argv)
    except SystemExit as stop:
        report_usage_error(stop, sys.argv[1:])
        gc.freeze()  # so that the exit does not search them either
        raise
