from typing import TYPE_CHECKING, Annotated, Any

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session

if TYPE_CHECKING:
    from specdec.adaptation.result import Adapted, Change
    from specdec.cli.terminal import Terminal


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def adapt(
    command: typer.Context,
    drafter: options.DrafterArgument,
    target: Annotated[str, _option("GGUF", "The very file that you serve.", "--target", "-t")],
    prompts: Annotated[str, _option("FILE", "Your prompts, in any form that sweep reads. Some hundred are best.")],
    output: Annotated[str, _option("FOLDER", "Where the adapted drafter goes.", "--output", "-o")],
    budget: Annotated[str | None, _option("TIME", "For answers, hidden states and training. Default: 30m.")] = None,
    n_max: Annotated[int | None, _option("N", "The draft length to train for and measure at. Default: 4.")] = None,
    source: Annotated[str | None, _option("DRAFTER", "The safetensors original of a GGUF drafter.")] = None,
    system: Annotated[str | None, _option("TEXT", "A system prompt.")] = None,
    max_tokens: Annotated[int | None, _option("N", "The longest answer. Default: 512 on a GPU, else 128.")] = None,
    temperature: Annotated[
        float | None, _option("T", "Default: a logged request's own, or 0, which is greedy.")
    ] = None,
    top_p: Annotated[float | None, _option("P", "Default: a logged request's own, or 1.")] = None,
    top_k: Annotated[int | None, _option("K", "Default: a logged request's own, or the engine's.")] = None,
    min_p: Annotated[float | None, _option("P", "Default: a logged request's own, or the engine's.")] = None,
    thinking: Annotated[
        bool | None, typer.Option("--thinking/--no-thinking", help="Default: as the chat template has it.")
    ] = None,
    server: options.ServerOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an adapted drafter in the folder.")] = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Fine-tune a drafter on your model's answers to your prompts."""
    arguments = {name: value for name, value in command.params.items() if name != "as_json"}
    with session(as_json) as terminal:
        arguments |= {"engine_flags": options.engine_flags(command), "yes": terminal.consent(yes)}
        terminal.show(specdec.adapt(**arguments), _render)


def _render(terminal: "Terminal", adapted: "Adapted") -> None:
    effort, own, general = adapted.training, adapted.held_out, adapted.general
    terminal.line(
        f"Trained for {effort.steps:,} steps on {effort.answers:,} answers to your prompts "
        f"and {effort.general_answers} to general ones."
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
        found = "It is worse" if own.verdict == "loss" else "No gain could be shown"
        terminal.line(f"{found} on your prompts: keep the original, or try more prompts and a larger budget.", "bold")
    terminal.line("The adapted drafter, whose speed specdec sweep measures, is at:")
    terminal.line(adapted.output)


def _row(name: str, change: "Change") -> tuple[str, ...]:
    low, high = change.interval
    difference = f"{change.ratio - 1:+.1%} ({low - 1:+.1%} to {high - 1:+.1%})"
    return f"{change.prompts} {name}", f"{change.before:.2f}", f"{change.after:.2f}", difference
