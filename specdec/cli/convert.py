from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.keywords import Converting
from specdec.progress import format_size

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.conversion.drafter import Converted


@options.with_flags(Converting)
def convert(
    command: typer.Context,
    drafter: options.DrafterArgument,
    target: options.TargetOption = None,
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="gguf or exl3. Default: exl3 for EXL3 models, else gguf.")
    ] = None,
    quant: Annotated[
        str | None, typer.Option(metavar="TYPE", help="GGUF: q8_0 (default), bf16, f16, f32, q4_k_m, q6_k and others.")
    ] = None,
    draft_vocab: Annotated[
        str | None,
        typer.Option(
            metavar="ROWS",
            help="GGUF: draft from fewer tokens, which is quicker: a number, auto, or a saved list (.json).",
        ),
    ] = None,
    prompts: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your prompts and their answers, to choose those tokens from.")
    ] = None,
    *,
    tap_shift: Annotated[
        int | None,
        typer.Option(
            metavar="0|1",
            help="EXL3: added to the numbers of the target's layers that it reads. Default: the config's, or 0.",
        ),
    ] = None,
    output: options.OutputOption = None,
    force: options.ForceOption = False,
    server: options.ServerOption = None,
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="EXL3: the Python that has ExLlamaV3. Default: specdec's own.")
    ] = None,
    save_recipe: options.SaveRecipeOption = None,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
    **flags: object,
) -> None:
    """Check a drafter and convert it to GGUF or EXL3, or copy a model's MTP layers to a file of their own."""
    with session(as_json) as terminal:
        terminal.show(specdec.convert(**options.keywords(command, terminal)), _render)


def _render(terminal: "Terminal", converted: "Converted") -> None:
    kind = converted.quant.upper() if converted.bits is None else f"{converted.bits:g}-bit EXL3"
    head = f" with a head of {converted.head.rows:,} rows" if converted.head else ""
    terminal.line(f"The {kind} drafter{head} ({format_size(converted.size_bytes)}) is at:")
    terminal.line(converted.output)
