from typing import TYPE_CHECKING, Annotated, Any

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.keywords import AdaptKeywords

if TYPE_CHECKING:
    from specdec.adaptation.result import Adapted, Change
    from specdec.cli.terminal import Terminal


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


@options.with_flags(AdaptKeywords)
def adapt(
    command: typer.Context,
    drafter: options.DrafterArgument,
    target: Annotated[str, _option("GGUF", "The very file that you serve.", "--target", "-t")],
    prompts: Annotated[str, _option("FILE", "Your prompts, in any form that sweep reads. Some hundred are best.")],
    output: Annotated[str, _option("FOLDER", "Where the adapted drafter goes.", "--output", "-o")],
    n_max: Annotated[
        int | None, _option("N", "The most tokens to guess ahead, in training and measuring. Default: 4.")
    ] = None,
    source: Annotated[str | None, _option("DRAFTER", "The safetensors original of a GGUF drafter.")] = None,
    *,
    server: options.ServerOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an adapted drafter in the folder.")] = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
    **flags: object,
) -> None:
    """Fine-tune a drafter on your model's answers to your prompts."""
    with session(as_json) as terminal:
        terminal.show(specdec.adapt(**options.keywords(command, terminal)), _render)


def _render(terminal: "Terminal", adapted: "Adapted") -> None:
    training, own, general = adapted.training, adapted.held_out, adapted.general
    terminal.line(
        f"Trained for {training.steps:,} steps on {training.answers:,} answers to your prompts "
        f"and {training.general_answers} to general ones."
    )
    terminal.table(
        (f"accepted length at n-max {adapted.n_max}", "before", "after", "change (95% interval)"),
        [_row("held-out prompts", own), _row("general prompts", general)],
        numeric=True,
    )
    if general.verdict == "loss":
        terminal.line("On general prompts it is worse than the original, so keep that for other work.")
    if own.verdict == "gain":
        terminal.line(f"It drafts {own.ratio - 1:.0%} more tokens a round on prompts like yours.", "bold")
    else:
        terminal.line("No gain could be shown: keep the original, or try more prompts and a larger budget.", "bold")
    terminal.line("The adapted drafter, whose speed specdec sweep measures, is at:")
    terminal.line(adapted.output)


def _row(name: str, change: "Change") -> tuple[str, ...]:
    return f"{change.prompts} {name}", f"{change.before:.2f}", f"{change.after:.2f}", change.in_percent
