from typing import Annotated

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.cli.export import AllowOption


def report(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...",
            help="Sweeps' results, and logs of llama-server or ik_llama.cpp. Default: the last result.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="A .html, .md or .csv file. Default: print Markdown."),
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="FORMAT", help="html, md or csv, whatever the file's name.")] = None,
    unredacted: Annotated[
        bool, typer.Option("--unredacted", help="Keep paths, addresses, keys and the engine's own words.")
    ] = False,
    force: options.ForceOption = False,
    allow: AllowOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Make a page, a forum post or a spreadsheet from results and logs."""
    from specdec.commands.report import render

    with session(as_json) as terminal:
        made = specdec.report(
            inputs or None, output=output, to=to, unredacted=unredacted, force=force, allow=allow or ()
        )
        text = f"The report is at {output}\n" if output else render(made, to or "md")
        terminal.show(made, lambda terminal, _: terminal.document(text))
