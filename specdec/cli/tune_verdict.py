"""What tune found, for people: a short table, the reasons, and last the verdict with one command to run."""

from collections.abc import Mapping, Sequence
from typing import Any

import typer

from specdec.catalog import ADAPTABLE, CURRENT, NO_DRAFTING, is_lookup
from specdec.cli.terminal import PROSE_WIDTH, Terminal
from specdec.commands.tune import Tuning
from specdec.errors import ExternalError
from specdec.quoting import shell_lines
from specdec.results.result import Estimate, Trial
from specdec.results.statistics import WORTHWHILE_SPEEDUP

_MOST_ESTIMATES = 5
_Arguments = Mapping[str, Any]


def show_tuning(terminal: Terminal, tuning: Tuning, arguments: _Arguments) -> None:
    terminal.show(tuning, lambda terminal, tuning: _render(terminal, tuning, arguments))
    if tuning.has_too_many_failures:
        raise typer.Exit(ExternalError.exit_code)


def _render(terminal: Terminal, tuning: Tuning, arguments: _Arguments) -> None:
    terminal.line()
    _render_table(terminal, tuning)
    terminal.line()
    for trial in (trial for trial in tuning.trials if trial.error):
        terminal.prose(f"{trial.id} failed: {trial.error}", "red")
    for warning in (*tuning.warnings, *(tuning.change.warnings if tuning.change else ())):
        terminal.prose(f"warning: {warning}", "yellow")
    terminal.prose("The result is kept. For its details, run `specdec report`.")
    if tuning.change and tuning.change.diff:
        terminal.line()
        terminal.document(tuning.change.diff)
    terminal.line()
    terminal.prose(_verdict(tuning), "bold")
    lead, command = _what_to_run(tuning, arguments)
    for line in filter(None, (*tuning.reasons, *_about_the_change(tuning, arguments), lead)):
        terminal.prose(line, indent="  ")
    for line in shell_lines(command, PROSE_WIDTH - 4):
        terminal.line(f"    {line}")


def _render_table(terminal: Terminal, tuning: Tuning) -> None:
    def row(trial: Trial) -> list[str]:
        low, high = trial.speedup_interval or (0, 0)
        interval = "" if low == high else f"{low:.2f}-{high:.2f}"
        return [trial.id, f"{trial.tokens_per_second:.1f}", f"{trial.speedup:.2f}x" if trial.speedup else "", interval]

    best_of_series = {each.series: each for each in sorted(tuning.estimates, key=lambda each: each.estimated_speedup)}
    estimates = sorted(best_of_series.values(), key=lambda each: -each.estimated_speedup)[:_MOST_ESTIMATES]
    rows = [row(trial) for trial in tuning.trials if not trial.error]
    rows += [[each.id, "", f"~{each.estimated_speedup:.2f}x", "estimated"] for each in estimates]
    terminal.table(["setting", "tokens/s", "speed-up", "95% interval"], rows, numeric=True)


def _verdict(tuning: Tuning) -> str:
    advice = tuning.recommendation
    chosen = tuning.trial(advice.trial)
    drafts_now = advice.baseline == CURRENT and tuning.trial(CURRENT).method != NO_DRAFTING
    if tuning.has_too_many_failures:
        return "No verdict: too many trials failed."
    if advice.verdict == "faster":
        what = (
            f"{'no drafting' if chosen.method == NO_DRAFTING else chosen.id} writes {chosen.speedup:.2f} times as fast"
        )
        if _is_slower_in_all(tuning):
            return f"With prompts this long it does not pay, although {what}."
        return f"{'Another setting beats yours' if drafts_now else 'Drafting pays here'}: {what}."
    if tuning.faulty_trials:
        return "No verdict: almost nothing was accepted, which is a fault."
    if drafts_now:
        return "Nothing was shown to be faster than your present setting."
    best = tuning.trial(advice.best_drafting or advice.trial)
    has_lost = advice.verdict == "no-gain" or (best.speedup_interval or (0, 2))[1] < WORTHWHILE_SPEEDUP
    rows: list[Trial | Estimate] = [*tuning.trials, *tuning.estimates]
    if all(row.method == NO_DRAFTING or is_lookup(row.method) for row in rows):
        return f"No drafter was tried, and n-grams {'do not' if has_lost else 'were not shown to'} pay here."
    if advice.verdict == "no-gain":
        return "Drafting does not pay here."
    if has_lost:
        return f"{best.id} does not pay here, and nothing else was shown to."
    return "Drafting was not shown to pay here."


def _is_slower_in_all(tuning: Tuning) -> bool:
    return tuning.whole_requests is not None and tuning.whole_requests.speedup < 1


def _about_the_change(tuning: Tuning, arguments: _Arguments) -> list[str]:
    lines, gain, change = [], tuning.whole_requests, tuning.change
    if gain:
        interval = " ({:.2f}-{:.2f})".format(*gain.interval) if gain.interval else ""
        doubt = "" if gain.holds or _is_slower_in_all(tuning) else ", which is no sure gain"
        lines.append(f"Whole requests, prompt included: {gain.speedup:.2f}x{interval}{doubt}.")
    if change and change.is_written:
        lines += [change.proof, f"{change.file} is changed; restart your server. The old file is {change.backup}."]
    elif arguments["from_file"] and not (change and change.diff):
        is_open = tuning.has_too_many_failures or (gain and not change)
        lines.append(f"{arguments['from_file']} {'stays as it is' if is_open else 'needs no change'}.")
    return lines


def _what_to_run(tuning: Tuning, arguments: _Arguments) -> tuple[str, Sequence[str]]:
    advice, change, gain = tuning.recommendation, tuning.change, tuning.whole_requests
    if change:
        lead = "To try the new entry and write it, without measuring again:"
        return (lead, _again(arguments, apply=True, fresh=False)) if change.diff and not change.is_written else ("", [])
    if gain and not _is_slower_in_all(tuning) and (gain.holds or not arguments["from_file"]):
        command = tuning.trial(advice.trial).command
        return ("Run:", command) if command else ("For your server's settings:", ["specdec", "export", "--help"])
    if tuning.next_step == "download":
        return "To try the drafters that need a download:", _again(arguments, yes=True)
    model = tuning.inputs["target"].reference
    best = tuning.trial(advice.best_drafting or advice.trial)
    drafter = tuning.inputs[best.drafter_input].reference if best.drafter_input else None
    if tuning.next_step == "verify" and drafter:
        return "Check the pair:", ["specdec", "verify", drafter, "--target", model, "--deep"]
    if tuning.next_step == "more-time":
        return "More time may tell:", _again(arguments, budget=f"{max(round(tuning.seconds / 15), 1)}m")
    if tuning.next_step == "better-drafter" and drafter and best.method in ADAPTABLE:
        options = ["--target", tuning.inputs["target"].file or model, "--prompts", arguments["prompts"] or "FILE"]
        lead = "Teach it this model and your work, with 150 or more of your prompts:"
        return lead, ["specdec", "adapt", drafter, *options, "-o", "adapted"]
    if tuning.next_step and not arguments["prompts"]:
        return "Edits and code repeat more than these prompts do. Try your own:", _again(arguments, prompts="FILE")
    return "", []


def _again(arguments: _Arguments, **changes: object) -> list[str]:
    """The same command, with these changes."""
    given = {**arguments, **changes}
    words = ["specdec", "tune", *filter(None, [given.pop("model")])]
    engine_flags = given.pop("engine_flags")
    for key, value in given.items():
        flag = "--from" if key == "from_file" else f"--{key.replace('_', '-')}"
        if key == "thinking" and value is not None:
            words.append(flag if value else "--no-thinking")
        elif value is True:
            words.append(flag)
        elif value is not None and value is not False and not callable(value):
            several = value if isinstance(value, list | tuple) else [value]
            words += [word for each in several for word in (flag, str(each))]
    return [*words, *["--"] * bool(engine_flags), *engine_flags]
