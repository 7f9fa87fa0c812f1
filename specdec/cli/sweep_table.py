"""A sweep's result for people."""

import textwrap
from collections.abc import Callable

import typer

from specdec.catalog import NO_DRAFTING
from specdec.cli.terminal import Terminal
from specdec.errors import ExternalError
from specdec.progress import format_size
from specdec.quoting import shell_line
from specdec.results.result import SweepResult, Trial
from specdec.results.ties import ties_in_words

_WIDTH, _GAP = 80, 2


def _figure(value: float | None, layout: str) -> str:
    return "-" if value is None else layout.format(value)


def _interval(trial: Trial) -> str:
    low, high = trial.speedup_interval or (0, 0)
    return "-" if low == high else f"{low:.2f}-{high:.2f}"


def _accepted(trial: Trial, rate: float | None) -> str:
    """The server sums the counts of a stack's methods."""
    return _figure(rate, "{:.1%} mixed" if trial.stack else "{:.1%}")


def _spread(trial: Trial) -> str:
    speeds = trial.speed_by_start
    return f"{min(speeds):.1f}-{max(speeds):.1f}" if speeds else "-"


_Columns = dict[str, Callable[[Trial], str]]
_SPEED: _Columns = {
    "tokens/s": lambda trial: "failed" if trial.error else _figure(trial.tokens_per_second, "{:.1f}"),
    "speed-up": lambda trial: _figure(trial.speedup, "{:.2f}x"),
    "95% interval": _interval,
    "accepted": lambda trial: _accepted(trial, trial.acceptance_rate),
    "mean length": lambda trial: _figure(trial.mean_accepted_length, "{:.2f}"),
}
_COST: _Columns = {
    "t/s range": _spread,
    "starts": lambda trial: str(len(trial.speed_by_start) or "-"),
    "prompt t/s": lambda trial: _figure(trial.prompt_tokens_per_second, "{:.0f}"),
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
    for line in result.reasons:
        terminal.prose(line)
    _render_advice(terminal, result)


def _table(terminal: Terminal, headers: list[str], rows: list[list[str]], title: str = "") -> None:
    """A name that would push the figures out of the width gets a number, and stands below them."""
    if not rows:
        return
    _, *widths = (max(map(len, column)) for column in zip(headers, *rows, strict=True))
    room = max(_WIDTH - sum(widths) - _GAP * len(widths), len(headers[0]))
    marks = {name: f"[{number}]" for number, (name, *_) in enumerate(rows, 1) if len(name) > room}
    terminal.line()
    if title:
        terminal.line(title)
    terminal.table(headers, [[marks.get(name, name), *cells] for name, *cells in rows], numeric=True)
    for name, mark in marks.items():
        terminal.line(f"{mark} {name}")


def _render_details(terminal: Terminal, result: SweepResult) -> None:
    best_of_series = {row.series: row for row in sorted(result.estimates, key=lambda row: row.estimated_speedup)}
    rows = [
        [row.id, f"~{row.estimated_speedup:.2f}x", f"~{row.estimated_accepted_length:.2f}"]
        for row in reversed(best_of_series.values())
    ]
    title = f"{len(result.estimates)} more were estimated, not measured. The best of each drafter:"
    _table(terminal, ["estimate", "speed-up", "mean length"], rows, title)
    if best := result.recommendation.best_drafting:
        rows = [
            [
                name,
                f"{own.tokens_per_second:.1f}",
                _figure(own.speedup, "{:.2f}x"),
                _accepted(result.trial(best), own.acceptance_rate),
            ]
            for name, own in result.trial(best).categories.items()
        ]
        _table(terminal, ["category", "tokens/s", "speed-up", "accepted"], rows, f"{best} by category:")


def _render_advice(terminal: Terminal, result: SweepResult) -> None:
    """The verdict is the last line."""
    advice = result.recommendation
    if result.has_too_many_failures:
        terminal.line("Too many trials failed for a recommendation.", "bold")
        return
    if len(result.trials) == 1:
        terminal.line("One setting was measured, so there is nothing to compare it with.")
        return
    chosen = result.trial(advice.trial)
    best = result.trial(advice.best_drafting) if advice.best_drafting else None
    if advice.verdict == "faster" and chosen.break_even_ratio:
        terminal.line(f"The gain ends where prompts are {chosen.break_even_ratio:.1f} times as long as answers.")
    if advice.verdict != "faster" and best and best is not chosen and not result.faulty_trials:
        terminal.line(f"The best drafting trial is {best.id}, at {best.speedup:.2f}x.{ties_in_words(result, best)}")
        _how_to_run(terminal, best, f"Not recommended, {best.id}:")
    plainly = "without drafting" if chosen.id == NO_DRAFTING else chosen.id
    _how_to_run(terminal, chosen, f"Recommended, {plainly}:")
    terminal.line()
    terminal.line(_verdict(result, chosen, best), "bold")


def _verdict(result: SweepResult, chosen: Trial, best: Trial | None) -> str:
    advice = result.recommendation
    if advice.verdict == "faster":
        pays = chosen is best and result.trial(advice.baseline or "").method == NO_DRAFTING
        fastest = f"The fastest setting is {chosen.id}, at {chosen.speedup:.2f}x.{ties_in_words(result, chosen)}"
        return f"Drafting pays here. {fastest}" if pays else fastest
    if result.faulty_trials:
        names = ", ".join(result.faulty_trials)
        return f"No verdict: almost nothing was accepted in {names}. That is a fault; the warning says what to check."
    if best and chosen.method == NO_DRAFTING:
        if advice.verdict == "no-gain":
            return "Drafting does not pay here. Run without it."
        return "Inconclusive: drafting was not shown to be faster. Run without it."
    if advice.verdict == "no-gain":
        return f"Nothing is faster than {chosen.id}."
    return f"Inconclusive: nothing was shown to be faster than {chosen.id}."


def _how_to_run(terminal: Terminal, trial: Trial, label: str) -> None:
    if trial.command:
        terminal.line(label)
        terminal.line(f"  {shell_line(trial.command)}")
    elif trial.drafter:
        terminal.line(label)
        terminal.line(f"  Its drafter is {trial.drafter}")
        terminal.line("  Save the result with -o, and `specdec export` writes these settings for your server.")
