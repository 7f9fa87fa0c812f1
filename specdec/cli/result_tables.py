"""A result for people: its tables, and last its verdict with one command to run."""

import textwrap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import typer

from specdec.cli.terminal import PROSE_WIDTH, Terminal
from specdec.errors import ExternalError
from specdec.kept_files import in_cache
from specdec.progress import format_size
from specdec.quoting import shell_lines
from specdec.results.result import Estimate, NextStep, SweepResult, Trial
from specdec.results.verdict import judge

if TYPE_CHECKING:
    from specdec.commands.tune import Tuning
    from specdec.commands.tune_all import EntryTuning, Tunings

_MOST_ESTIMATES = 5
_WIDTH, _GAP = 80, 2
_SWEEP_STEPS: dict[NextStep | None, str] = {
    "more-time": "More time may tell: raise --budget or --passes.",
    "longer-answers": "Leave it room to answer: raise --max-tokens, or add --no-thinking.",
}


def _figure(value: float | None, layout: str) -> str:
    return "-" if value is None else layout.format(value)


def _speed(trial: Trial) -> str:
    if trial.error:
        return "not run" if trial.was_not_reached else "failed"
    return _figure(trial.tokens_per_second, "{:.1f}")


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
    "tokens/s": _speed,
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


def render_tunings(terminal: Terminal, tunings: "Tunings") -> None:
    for row in tunings.entries:
        verdict = row.tuning and judge(row.tuning)
        lines = [verdict.headline, *verdict.conditions] if verdict else str(row.error).splitlines()
        terminal.prose(f"{row.name}: {lines[0]}")
        for line in (*lines[1:], *(f"warning: {warning}" for warning in (row.tuning.warnings if row.tuning else ()))):
            terminal.prose(line, indent="  ")
    _table(terminal, ["entry", "setting", "whole requests", "outcome"], [*map(_row_of_entry, tunings.entries)])
    changes = [row.tuning.change for row in tunings.entries if row.tuning and row.tuning.change]
    if backups := [change.backup for change in changes if change.backup]:
        terminal.line()
        terminal.prose(f"{tunings.file} is changed; restart your server. The old file is {backups[0]}.")
    elif changes:
        terminal.line()
        terminal.prose("To write these settings, run the same command with --apply.")


def _row_of_entry(row: "EntryTuning") -> list[str]:
    if not (tuning := row.tuning):
        return [row.name, "-", "-", "error" if row.exit_code else "skipped"]
    verdict = judge(tuning)
    if tuning.check_passed is not None:
        outcome = "passed" if tuning.check_passed else "failed"
    else:
        outcome = "changed" if tuning.change and tuning.change.is_written else verdict.outcome
    return [row.name, verdict.leader or "-", str(verdict.whole_requests or "-"), outcome]


def render_tuning(terminal: Terminal, tuning: "Tuning", file: str | None) -> None:
    headers, change = ["tokens/s", "speed-up", "95% interval"], tuning.change
    rows = [[trial.id, *(_SPEED[name](trial) for name in headers)] for trial in tuning.trials if not trial.error]
    rows += [
        [row.id, "", f"~{row.estimated_speedup:.2f}x", "estimated"] for row in _best_estimates(tuning)[:_MOST_ESTIMATES]
    ]
    _table(terminal, ["setting", *headers], rows, "Writing the answers:")
    _render_warnings(terminal, tuning)
    terminal.prose("The result is kept. For its details, run `specdec report`.")
    about_file = []
    if not (change and change.diff):
        about_file = [f"{file} stays as it is."] if file and tuning.check_passed is None else []
    else:
        terminal.line()
        terminal.document(change.diff)
    if change and change.is_written:
        about_file = [change.proof, f"{change.file} is changed; restart your server. The old file is {change.backup}."]
    _render_verdict(terminal, tuning, [*about_file, tuning.purpose], tuning.command)
    for step in tuning.by_hand.steps if tuning.by_hand else ():
        terminal.line(f"    {step}")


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
    _render_warnings(terminal, result)
    verdict = judge(result)
    chosen = result.trial(verdict.trial)
    if verdict.outcome != "faster":
        _render_verdict(terminal, result, [_SWEEP_STEPS.get(verdict.next_step, "")], [])
        return
    ratio = chosen.break_even_ratio
    lines = [f"The gain ends where prompts are {ratio:.1f} times as long as answers."] if ratio else []
    purpose, command = _how_to_serve(result, chosen)
    _render_verdict(terminal, result, [*lines, purpose], command)


def _how_to_serve(result: SweepResult, chosen: Trial) -> tuple[str, list[str]]:
    if "target" not in result.inputs:  # a running server
        return "", []
    if not chosen.command:
        return "For your server's settings:", ["specdec", "export", "--help"]
    if any(map(in_cache, chosen.command)):
        return "To get its command, with files that outlast the caches:", ["specdec", "export"]
    return "Run:", chosen.command


def _render_warnings(terminal: Terminal, result: SweepResult) -> None:
    terminal.line()
    for trial in result.trials:
        if trial.error:
            what = "was" if trial.was_not_reached else "failed:"
            terminal.line(f"{trial.id} {what} {textwrap.indent(trial.error, '  ').strip()}", "red")
    for warning in result.warnings:
        terminal.prose(f"warning: {warning}", "yellow")
    for note in result.notes:
        terminal.prose(note)


def _render_verdict(terminal: Terminal, result: SweepResult, last_lines: Sequence[str], command: Sequence[str]) -> None:
    verdict = judge(result)
    terminal.line()
    terminal.prose(verdict.headline, "bold")
    for line in filter(None, (*verdict.conditions, *verdict.reasons, *last_lines)):
        terminal.prose(line, indent="  ")
    for line in shell_lines(command, PROSE_WIDTH - 4):
        terminal.line(f"    {line}")


def _best_estimates(result: SweepResult) -> list[Estimate]:
    """One for each series, the best first."""
    best_of_series = {row.series: row for row in sorted(result.timed_estimates, key=lambda row: row.estimated_speedup)}
    return sorted(best_of_series.values(), key=lambda row: -row.estimated_speedup)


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
    rows = [
        [row.id, f"~{row.estimated_speedup:.2f}x", f"~{row.estimated_accepted_length:.2f}"]
        for row in _best_estimates(result)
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
