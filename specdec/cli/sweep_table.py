"""A sweep's result for people."""

import textwrap
from collections.abc import Callable
from statistics import median

import typer

from specdec.catalog import NO_DRAFTING
from specdec.cli.terminal import Terminal
from specdec.errors import ExternalError
from specdec.progress import format_size
from specdec.quoting import shell_line
from specdec.tuning.result import SweepResult, Trial


def _figure(value: float | None, layout: str) -> str:
    return "-" if value is None else layout.format(value)


def _interval(trial: Trial) -> str:
    low, high = trial.speedup_interval or (0, 0)
    return "-" if low == high else f"{low:.2f}-{high:.2f}"


def _spread(trial: Trial) -> str:
    speeds = trial.speed_by_start
    return f"{median(speeds):.1f} ({min(speeds):.1f}-{max(speeds):.1f})" if speeds else "-"


_Columns = dict[str, Callable[[Trial], str]]
_SPEED: _Columns = {
    "tokens/s": lambda trial: "failed" if trial.error else _figure(trial.tokens_per_second, "{:.1f}"),
    "speed-up": lambda trial: _figure(trial.speedup, "{:.2f}x"),
    "95% interval": _interval,
    "accepted": lambda trial: _figure(trial.acceptance_rate, "{:.1%}"),
    "mean length": lambda trial: _figure(trial.mean_accepted_length, "{:.2f}"),
    "prompt t/s": lambda trial: _figure(trial.prompt_tokens_per_second, "{:.0f}"),
}
_COST: _Columns = {
    "median t/s (range)": _spread,
    "starts": lambda trial: str(len(trial.speed_by_start) or "-"),
    "request": lambda trial: _figure(trial.request_seconds, "{:.2f} s"),
    "peak RAM": lambda trial: format_size(trial.peak_ram_bytes) if trial.peak_ram_bytes else "-",
    "peak VRAM": lambda trial: format_size(trial.peak_vram_bytes) if trial.peak_vram_bytes else "-",
}


def show_sweep(terminal: Terminal, result: SweepResult) -> None:
    terminal.show(result, render_sweep)
    if result.has_too_many_failures:
        raise typer.Exit(ExternalError.exit_code)


def render_sweep(terminal: Terminal, result: SweepResult) -> None:
    place = ", ".join(result.engine.devices) or f"{result.hardware.cpu}, {result.hardware.cpu_threads} threads"
    target = f"{result.inputs['target'].name} on " if "target" in result.inputs else ""
    terminal.line(f"{target}{result.engine.name} {result.engine.version}; {place}")
    if result.workload.concurrency > 1:
        terminal.line(f"Speeds are for each of {result.workload.concurrency} requests at the same time.")
    for columns in (_SPEED, _COST):
        shown = {name: cell for name, cell in columns.items() if any(cell(trial) != "-" for trial in result.trials)}
        _table(terminal, ["trial", *shown], [[t.id, *(cell(t) for cell in shown.values())] for t in result.trials])
    _render_details(terminal, result)
    terminal.line()
    for trial in result.trials:
        if trial.error:
            terminal.line(f"{trial.id} failed: {textwrap.indent(trial.error, '  ').strip()}", "red")
    for warning in result.warnings:
        terminal.line(f"warning: {warning}", "yellow")
    for line in result.notes:
        terminal.line(line)
    _render_advice(terminal, result)


def _table(terminal: Terminal, headers: list[str], rows: list[list[str]]) -> None:
    if rows:
        terminal.line()
        terminal.table(headers, rows, numeric=True)


def _render_details(terminal: Terminal, result: SweepResult) -> None:
    rows = [[e.id, f"~{e.estimated_speedup:.2f}x", f"~{e.estimated_accepted_length:.2f}"] for e in result.estimates]
    _table(terminal, ["estimated, not measured", "speed-up", "mean length"], rows)
    if best := result.recommendation.best_drafting:
        rows = [
            [
                name,
                f"{own.tokens_per_second:.1f}",
                _figure(own.speedup, "{:.2f}x"),
                _figure(own.acceptance_rate, "{:.1%}"),
            ]
            for name, own in result.trial(best).categories.items()
        ]
        _table(terminal, [f"{best} by category", "tokens/s", "speed-up", "accepted"], rows)


def _render_advice(terminal: Terminal, result: SweepResult) -> None:
    advice = result.recommendation
    chosen = result.trial(advice.trial)
    best = result.trial(advice.best_drafting) if advice.best_drafting else None
    ties = f", tied with {', '.join(advice.ties)}" if advice.ties else ""
    if result.has_too_many_failures:
        terminal.line("Too many trials failed for a recommendation.", "bold")
    elif len(result.trials) == 1:
        terminal.line("One setting was measured, so there is nothing to compare it with.")
    elif advice.verdict == "faster":
        lead = (
            "Drafting pays here. "
            if chosen is best and result.trial(advice.baseline or "").method == NO_DRAFTING
            else ""
        )
        terminal.line(f"{lead}The fastest setting is {chosen.id}, at {chosen.speedup:.2f}x{ties}.", "bold")
        if chosen.break_even_ratio:
            terminal.line(f"The gain ends where prompts are {chosen.break_even_ratio:.1f} times as long as answers.")
        _how_to_run(terminal, chosen)
    elif result.faulty_trials:
        terminal.line(f"No verdict: almost nothing was accepted in {', '.join(result.faulty_trials)}.", "bold")
        terminal.line("That is a fault, and the warning above says what to check. Until then:")
        _how_to_run(terminal, chosen)
    elif best and chosen.method == NO_DRAFTING:
        terminal.line(f"The best drafting trial is {best.id}, at {best.speedup:.2f}x{ties}.")
        _how_to_run(terminal, best)
        terminal.line()
        words = (
            "Drafting does not pay here."
            if advice.verdict == "no-gain"
            else "Inconclusive: drafting was not shown to be faster."
        )
        terminal.line(f"{words} Run without it.", "bold")
        _how_to_run(terminal, chosen)
    else:
        words = (
            "Nothing is faster than"
            if advice.verdict == "no-gain"
            else "Inconclusive: nothing was shown to be faster than"
        )
        terminal.line(f"{words} {chosen.id}.", "bold")
        _how_to_run(terminal, chosen)


def _how_to_run(terminal: Terminal, trial: Trial) -> None:
    if trial.command:
        terminal.line(f"  {shell_line(trial.command)}")
    elif trial.drafter:
        terminal.line(f"  Its drafter is {trial.drafter}")
        terminal.line("  Save the result with -o, and `specdec export` writes these settings for your server.")
