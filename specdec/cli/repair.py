from typing import TYPE_CHECKING, Annotated

import typer

from specdec.catalog import LLAMA_CPP
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.cli.verify import SourceOption, show_findings
from specdec.progress import format_size

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.repair import Repaired


def repair(
    drafter: options.DrafterArgument,
    target: options.TargetOption = None,
    source: SourceOption = None,
    engine: Annotated[str, typer.Option("--for", metavar="ENGINE", help="llama.cpp or ik.")] = LLAMA_CPP,
    self_contained: Annotated[
        bool,
        typer.Option("--self-contained", help="Copy in the target's embeddings and output layer, to split by tensor."),
    ] = False,
    output: options.OutputOption = None,
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Rewrite a drafter GGUF that was made for another fork, so that your engine loads it."""
    with session(as_json) as terminal:
        from specdec.commands.repair import repair as mend

        repaired = mend(
            drafter, target, source=source, engine=engine, self_contained=self_contained, output=output, force=force
        )
        terminal.show(repaired, _render)


def _render(terminal: "Terminal", repaired: "Repaired") -> None:
    terminal.line("Changes:" if repaired.changes else "No setting needed a change.", "bold")
    for change in repaired.changes:
        terminal.fitted(f"  {change}")
    show_findings(terminal, repaired.verification)
    terminal.fitted(f"The drafter for {repaired.engine} ({format_size(repaired.size_bytes)}) is at:")
    terminal.line(repaired.output)
