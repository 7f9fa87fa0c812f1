from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec.cli.boundary import session
from specdec.cli.options import JsonOption
from specdec.progress import format_size

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.cache import Cache


def cache(
    clear: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="Delete a kind, or all. Exported settings keep working; commands that sweeps printed may not.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show or free what specdec stores."""
    with session(as_json) as terminal:
        terminal.show(specdec.cache(clear or ()), _render)


def _render(terminal: "Terminal", found: "Cache") -> None:
    terminal.line(found.folder, "bold")
    terminal.table(("kind", "size", "holds"), [(k.name, format_size(k.size_bytes), k.holds) for k in found.kinds])
    if found.freed_bytes:
        terminal.line(f"Freed {format_size(found.freed_bytes)}.")
    if found.kept_bytes:
        terminal.fitted(f"Exported settings use {format_size(found.kept_bytes)} in {found.kept_folder}, which stays.")
    terminal.fitted("Downloads are in the Hugging Face cache: see `hf cache --help`.")
