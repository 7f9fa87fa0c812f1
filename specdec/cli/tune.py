from typing import Annotated

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.keywords import TuneKeywords


@options.with_flags(TuneKeywords)
def tune(
    command: typer.Context,
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="A GGUF, a folder, owner/repo[:QUANT] or an Ollama name.")
    ] = None,
    from_file: options.FromOption = None,
    name: options.EntryOption = None,
    apply: Annotated[bool, typer.Option("--apply", help="Edit that entry, if it then serves faster.")] = False,
    drafter: Annotated[
        list[str] | None,
        typer.Option("--drafter", metavar="DRAFTER", help="A drafter or a small model to try. Default: those found."),
    ] = None,
    *,
    fresh: options.FreshOption = False,
    server: options.ServerOption = None,
    output: options.ResultOption = None,
    verbose: options.VerboseOption = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
    **flags: object,
) -> None:
    """Find the fastest way to run a model, and prove it. Start here.

    It finds what can draft for the model, and times that against how the model runs now. It chooses n-max, the most
    tokens to guess ahead, and p-min: guessing stops where the drafter is less sure than that.
    """
    from specdec.cli.result_tables import show_tuning

    with session(as_json, verbose) as terminal:
        show_tuning(terminal, specdec.tune(**options.keywords(command, terminal)), from_file)
