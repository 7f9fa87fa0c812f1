"""The commands that run an engine, and take its flags after `--`: tune, sweep, adapt and run."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.errors import ExternalError, InputError, RefusedError
from specdec.keywords import AdaptKeywords, SweepKeywords, TuneKeywords
from specdec.progress import format_size
from specdec.quoting import shell_line

if TYPE_CHECKING:
    from specdec.adaptation.result import Adapted, Change
    from specdec.cli.terminal import Terminal
    from specdec.commands.preview import Preview
    from specdec.commands.run import Ran


@options.with_flags(TuneKeywords)
def tune(
    command: typer.Context,
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="MODEL",
            help="A GGUF, a folder, owner/repo[:QUANT] or an Ollama name. Default: the running server's.",
        ),
    ] = None,
    from_file: options.FromOption = None,
    name: options.EntryOption = None,
    every_entry: Annotated[bool, typer.Option("--all", help="Each entry of that file in turn.")] = False,
    apply: Annotated[bool, typer.Option("--apply", help="Edit that entry, if it then serves faster.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only time the entry's drafting, for a minute. Exit with 1 if it loses.")
    ] = False,
    dry_run: options.DryRunOption = False,
    drafter: Annotated[
        list[str] | None,
        typer.Option("--drafter", metavar="DRAFTER", help="A drafter or a small model to try. Default: those found."),
    ] = None,
    *,
    fresh: options.FreshOption = False,
    server: options.ServerOption = None,
    output: options.ResultOption = None,
    save_recipe: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save what it finds as a recipe for `specdec run`.")
    ] = None,
    verbose: options.VerboseOption = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
    **flags: object,
) -> None:
    """Find the fastest way to run a model, and prove it. Start here.

    It tunes the threads and where the weights lie, finds what can draft for the model, and times all that against how
    the model runs now. It chooses n-max, the most tokens to guess ahead, and p-min: guessing stops where the drafter
    is less sure than that. Engine flags that you give stay as they are.
    """
    from specdec.cli.result_tables import render_tuning, render_tunings
    from specdec.entries.running import names_a_process

    with session(as_json, verbose) as terminal:
        keywords = options.keywords(command, terminal)
        if keywords.pop("dry_run"):
            if apply or check or every_entry:
                raise InputError("--dry-run only shows one entry", fix="Leave out --apply, --check and --all.")
            shown = specdec.preview(model, from_file=from_file, name=name, engine_flags=keywords["engine_flags"])
            terminal.show(shown, _render_preview)
            return
        file = None if names_a_process(from_file or "") else from_file
        outcome: specdec.Tuning | specdec.Tunings
        if keywords.pop("every_entry"):
            if not from_file or any((model, name, keywords.pop("drafter", None), output, save_recipe)):
                raise InputError(
                    "--all takes every entry of the file that --from names, each with the drafters that it finds",
                    fix="Give it --from, and leave out the model, --name, --drafter, -o and --save-recipe.",
                )
            terminal.show(outcome := specdec.tune_all(**keywords), render_tunings)
        else:
            terminal.show(outcome := specdec.tune(**keywords), partial(render_tuning, file=file))
        if outcome.exit_code:
            raise typer.Exit(outcome.exit_code)


def _render_preview(terminal: "Terminal", preview: "Preview") -> None:
    entry = preview.entry
    rows = {
        "entry": entry.name,
        "process": entry.pid,
        "wrapper": shell_line(entry.wrapper),
        "container": shell_line(entry.container),
        "model here": entry.host_model,
        "program": entry.program,
        "arguments": shell_line(entry.arguments),
        "variables": shell_line([f"{name}={value}" for name, value in entry.environment.items()]),
    }
    for title, value in rows.items():
        if value:
            terminal.line(f"{title:<12}{value}")
    for note in preview.notes:
        terminal.prose(note)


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


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


@options.with_flags(AdaptKeywords)
def adapt(
    command: typer.Context,
    drafter: options.DrafterArgument,
    target: Annotated[str, _option("GGUF", "The very file that you serve.", "--target", "-t")],
    output: Annotated[str, _option("FOLDER", "Where the adapted drafter goes.", "--output", "-o")],
    prompts: Annotated[
        str | None, _option("FILE", "Your prompts, in any form that sweep reads. Some hundred are best.")
    ] = None,
    trained_for: Annotated[
        str | None, _option("GGUF", "Move the drafter from this model, its own. Default: found if the sizes differ.")
    ] = None,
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
    """Fine-tune a drafter on your prompts, or move it to a sibling model."""
    with session(as_json) as terminal:
        terminal.show(specdec.adapt(**options.keywords(command, terminal)), _render_adapted)


def _render_adapted(terminal: "Terminal", adapted: "Adapted") -> None:
    training, own, general = adapted.training, adapted.held_out, adapted.general
    if adapted.fit:
        terminal.line(f"Moved from {adapted.trained_for}, by a fit on {adapted.fit.tokens:,} tokens.")
    if training:
        others = f" to your prompts and {training.general_answers} to general ones" if adapted.own_prompts else ""
        terminal.line(f"Trained for {training.steps:,} steps on {training.answers:,} answers{others}.")
    moments = ("its own model", "yours") if adapted.fit else ("before", "after")
    terminal.table(
        (f"accepted length at n-max {adapted.n_max}", *moments, "change (95% interval)"),
        [*[_change_row("held-out prompts", own)] * adapted.own_prompts, _change_row("general prompts", general)],
        numeric=True,
    )
    if general.verdict == "loss" and not adapted.fit:
        terminal.line("On general prompts it is worse than the original, so keep that for other work.")
    if adapted.fit:
        terminal.line(f"On your model a round yields {own.ratio:.0%} of the tokens that it does on its own.", "bold")
    elif own.verdict == "gain":
        terminal.line(f"It drafts {own.ratio - 1:.0%} more tokens a round on prompts like yours.", "bold")
    else:
        terminal.line("No gain could be shown: keep the original, or try more prompts and a larger budget.", "bold")
    terminal.line("The adapted drafter, whose speed specdec sweep measures, is at:")
    terminal.line(adapted.output)


def _change_row(name: str, change: "Change") -> tuple[str, ...]:
    return f"{change.prompts} {name}", f"{change.before:.2f}", f"{change.after:.2f}", change.in_percent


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
        terminal.show(ran, _render_plan if dry_run else _render_locked if locked else _render_ran)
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
    _render_ran(terminal, ran)


def _render_ran(terminal: "Terminal", ran: "Ran") -> None:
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
