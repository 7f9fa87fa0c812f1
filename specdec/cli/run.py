from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.errors import ExternalError, RefusedError
from specdec.progress import format_size

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.run import Ran


def run(
    command: typer.Context,
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A TOML recipe.")],
    locked: Annotated[bool, typer.Option("--locked", help="Exit with 1 unless all matches the lock file.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Take the newest versions into the lock file.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the steps and their sizes.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Measure again though the sweep is finished.")] = False,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Trust the recipe with: programs, urls, flags, paths.")
    ] = None,
    folder: Annotated[
        str | None, typer.Option(metavar="DIR", help="The output folder. Default: out/NAME beside the recipe.")
    ] = None,
    target: Annotated[
        str | None, typer.Option("--target", "-t", metavar="PATH", help="Your copy of the recipe's target.")
    ] = None,
    target_weights: Annotated[str | None, typer.Option(metavar="PATH", help="Your copy of its target_weights.")] = None,
    drafter: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Your copy of its drafter. Repeat it for each, in order.")
    ] = None,
    server: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="The llama-server to use. Repeat it to compare builds.")
    ] = None,
    python: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="The Python that has ExLlamaV3 or llama-cpp-python.")
    ] = None,
    output: options.ResultOption = None,
    verbose: options.VerboseOption = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Fetch, convert and sweep as a recipe file says, and record the versions in a lock file."""
    with session(as_json, verbose) as terminal:
        ran = specdec.run(**options.keywords(command, terminal))
        terminal.show(ran, _render_plan if dry_run else _render_locked if locked else _render)
    if ran.result and ran.result.has_too_many_failures:
        raise typer.Exit(ExternalError.exit_code)
    if ran.failures:
        raise typer.Exit(RefusedError.exit_code)


def _render_plan(terminal: "Terminal", ran: "Ran") -> None:
    def sizes(download: int, disk: int) -> list[str]:
        return [format_size(size) if size else "-" for size in (download, disk)]

    rows = [[s.name, "done" if s.done else "to do", *sizes(s.download_bytes, s.disk_bytes)] for s in ran.steps]
    total = sizes(sum(step.download_bytes for step in ran.steps), sum(step.disk_bytes for step in ran.steps))
    terminal.table(["step", "state", "download", "disk, about"], [*rows, ["in all", "", *total]], numeric=True)
    _render_list(terminal, f"Would differ from {ran.lock}:", ran.changes)


def _render_locked(terminal: "Terminal", ran: "Ran") -> None:
    terminal.line(f"The inputs, settings and converted files match {Path(ran.lock).name}.")
    _render(terminal, ran)


def _render(terminal: "Terminal", ran: "Ran") -> None:
    from specdec.cli.result_tables import render_sweep

    _render_list(terminal, f"Differs from the earlier {ran.lock}:", ran.changes)
    _render_list(terminal, "The outputs are:", [*ran.outputs, *ran.files])
    if ran.result:
        terminal.line()
        if ran.steps[-1].name in ran.skipped:
            terminal.line(f"This was measured at {ran.result.created}. To measure again, add --fresh.")
        render_sweep(terminal, ran.result)
    _render_list(terminal, "Below the recipe's floors:", ran.failures, "bold red")


def _render_list(terminal: "Terminal", title: str, items: list[str], style: str = "bold") -> None:
    if items:
        terminal.line()
        terminal.line(title, style)
        for item in items:
            terminal.line(f"  {item}")
