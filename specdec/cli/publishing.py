"""The commands that pass a result on: export and report."""

from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec import progress
from specdec.catalog import LLAMA_SERVER
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.quoting import shell_line

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.export import Exported

AllowOption = Annotated[
    list[str] | None,
    typer.Option(metavar="WHAT", help="Trust a result from elsewhere with other programs, urls, flags or paths."),
]


def export(
    command: typer.Context,
    result: Annotated[
        str | None, typer.Argument(metavar="RESULT", help="A sweep's result file. Default: the last one measured.")
    ] = None,
    server: Annotated[
        str,
        typer.Option(
            "--for",
            metavar="SERVER",
            help="llama-server, router-ini, llama-swap, ik, tabbyapi, ollama, lmstudio, vllm or sglang. "
            "With --into, the file's suffix is enough.",
        ),
    ] = LLAMA_SERVER,
    trial: Annotated[
        str | None, typer.Option(metavar="ID", help="A row of the result. Default: the recommended one.")
    ] = None,
    into: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Update the model's drafting in a router INI, a llama-swap file or a .sh script."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="The entry, or Ollama's MODEL:TAG to build on. Default: the one that loads the target, or a new one.",
        ),
    ] = None,
    prompts: Annotated[
        str | None, typer.Option(metavar="FILE", help="With --into: your prompts, to measure the entry on.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the change, and write nothing.")] = False,
    allow: AllowOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Agree to copy the model to a permanent folder.")] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Turn a result into settings for your server."""
    with session(as_json) as terminal:
        exported = specdec.export(**options.keywords(command, terminal))
        for note in exported.notes:
            if into or note not in _printed_text(exported):
                progress.note(note)
        terminal.show(exported, _render_exported)


def _printed_text(exported: "Exported") -> str:
    """The measured command stands alone, so that a shell can run it as $(specdec export)."""
    return f"{shell_line(exported.command)}\n" if exported.measured and exported.command else exported.text


def _render_exported(terminal: "Terminal", exported: "Exported") -> None:
    if not exported.into:
        terminal.document(_printed_text(exported))
        return
    entry = f"{exported.name} in {exported.into}"
    terminal.document(exported.diff)
    if not exported.diff:
        terminal.line(f"Nothing to change in {entry}.")
    elif exported.dry_run:
        terminal.line("Nothing was written. To make this change, leave out --dry-run.")
    else:
        measured = [exported.verdict.headline, *exported.verdict.conditions] if exported.verdict else []
        terminal.prose(" ".join((*measured, exported.proof)))
        terminal.line(f"Updated {entry}." + (f" The old file is {exported.backup}" if exported.backup else ""))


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
