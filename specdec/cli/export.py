from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec import progress
from specdec.catalog import LLAMA_SERVER
from specdec.cli import options
from specdec.cli.boundary import session

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.export import Exported


def export(
    result: Annotated[str, typer.Argument(metavar="RESULT", help="A sweep's result file.")],
    server: Annotated[
        str,
        typer.Option(
            "--for",
            metavar="SERVER",
            help="llama-server, router-ini, llama-swap, ik, tabbyapi, ollama, vllm or sglang.",
        ),
    ] = LLAMA_SERVER,
    trial: Annotated[str | None, typer.Option(metavar="ID", help="The trial. Default: the recommended one.")] = None,
    into: Annotated[
        str | None, typer.Option(metavar="FILE", help="Update the model's entry in a router INI or llama-swap file.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The entry. Default: the one that loads the target, or a new one."),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Write a measured setting for a server."""
    with session(as_json) as terminal:
        exported = specdec.export(result, server, trial=trial, name=name, into=into)
        for note in exported.notes:
            if into or note not in exported.text:
                progress.note(note)
        terminal.show(exported, _render)


def _render(terminal: "Terminal", exported: "Exported") -> None:
    if exported.into:
        terminal.line(f"{exported.name} in {exported.into} has the settings of {exported.trial}.")
    else:
        terminal.document(exported.text)
