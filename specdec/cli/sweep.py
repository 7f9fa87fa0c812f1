from typing import Annotated

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.keywords import SweepKeywords


@options.with_flags(SweepKeywords)
def sweep(
    command: typer.Context,
    drafter: Annotated[
        list[str] | None, typer.Argument(metavar="DRAFTER", help="DFlash drafters. Other methods need none.")
    ] = None,
    target: options.TargetOption = None,
    *,
    from_file: options.FromOption = None,
    name: options.EntryOption = None,
    fresh: options.FreshOption = False,
    output: options.ResultOption = None,
    save_recipe: options.SaveRecipeOption = None,
    verbose: options.VerboseOption = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
    **flags: object,
) -> None:
    """Time the settings that you choose on the real engine, and recommend one."""
    from specdec.cli.result_tables import show_sweep

    with session(as_json, verbose) as terminal:
        show_sweep(terminal, specdec.sweep(**options.keywords(command, terminal)))
