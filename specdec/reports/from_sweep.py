"""A report's section from a sweep's result."""

import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress

from specdec import progress
from specdec.catalog import CURRENT, NO_DRAFTING, stack_name
from specdec.progress import format_size
from specdec.quoting import shell_line
from specdec.reports.privacy import Redactor
from specdec.reports.summary import Row, Section
from specdec.results.permissions import refusal
from specdec.results.result import SweepResult, Trial
from specdec.results.ties import ties_in_words
from specdec.results.trust import needed_permissions
from specdec.results.whole_requests import RequestGain, request_gain
from specdec.toolchain.acceptance import near_zero_warning
from specdec.toolchain.hardware import Gpu
from specdec.toolchain.llamacpp.flags import parse_flags

_FIGURES = set(Row.model_fields) & set(Trial.model_fields) - {"id", "method", "series", "error"}


def sweep_section(result: SweepResult, source: str, permitted: Set[str], *, redact: bool) -> Section:
    places = [place for model in result.inputs.values() for place in (model.reference, model.file) if place]
    places += [trial.command[0] for trial in result.trials if trial.command]
    urls = [str(trial.settings["url"]) for trial in result.trials if "url" in trial.settings]
    flags = parse_flags(result.engine.flags)
    urls += [host for flag in flags if flag.name == "--rpc" for host in ",".join(flag.values).split(",")]
    hide = Redactor(places, urls, active=redact)
    hide.learn_trials(
        [name for rows in (result.trials, result.estimates) for row in rows for name in (row.id, row.series)],
        (setting for trial in result.trials for setting in trial.settings.items()),
    )
    advice, target = result.recommendation, result.inputs.get("target")
    plain = next((trial.id for trial in result.trials if trial.method == NO_DRAFTING and not trial.error), None)
    has_current = any(trial.id == CURRENT for trial in result.trials)
    baseline = advice.baseline or (None if has_current else plain)
    estimates = [
        Row(
            id=hide.text(estimate.id),
            series=hide.text(estimate.series),
            method=stack_name(estimate.method, estimate.stack),
            n_max=estimate.n_max,
            estimated=True,
            speedup=estimate.estimated_speedup,
            mean_accepted_length=estimate.estimated_accepted_length,
            estimated_round_cost=estimate.estimated_round_cost,
        )
        for estimate in result.estimates
    ]
    shown = [result.trial(name) for name in dict.fromkeys((advice.trial, advice.best_drafting)) if name]
    warnings = [hide.text(warning) for warning in result.warnings]
    if refused := [step for trial in shown if trial.command for step in needed_permissions(result, trial, permitted)]:
        progress.warn(
            str(refusal(f"{source} was not measured here, so its commands are left out.", [*dict.fromkeys(refused)]))
        )
        warnings.append("The commands are left out: they bring more than an engine, models and tuning flags.")
        shown = []
    return Section(
        kind="sweep",
        source=source,
        title=hide.text(target.name) if target else source,
        synthetic=result.synthetic,
        verdict=advice.verdict,
        headline=hide.text(_headline(result, baseline)),
        reasons=[hide.text(reason) for reason in _reasons(result)],
        recommended=hide.text(advice.trial),
        best_drafting=advice.best_drafting and hide.text(advice.best_drafting),
        baseline=baseline and hide.text(baseline),
        commands={hide.text(trial.id): shell_line(hide.command(trial.command)) for trial in shown if trial.command},
        trials=[*(_row(trial, hide) for trial in result.trials), *estimates],
        warnings=warnings,
        setup={label: hide.text(value) for label, value in _setup(result, hide) if value},
    )


def differences(results: Sequence[SweepResult]) -> list[str]:
    """What keeps the speeds of several results from being compared with each other."""
    aspects: dict[str, list[object]] = {
        "target": [model.identity if (model := result.inputs.get("target")) else None for result in results],
        "drafter": [found for result in results if (found := _drafters(result))],
        "prompts or sampling": [result.workload for result in results],
        "engine": [(result.engine.name, result.engine.version) for result in results],
        "engine flags": [result.engine.flags for result in results],
        "hardware": [result.hardware for result in results],
    }
    differing = [name for name, values in aspects.items() if any(value != values[0] for value in values)]
    apart = "The results were measured apart, so no interval covers a difference between them."
    return [apart + (f" They differ in: {', '.join(differing)}." if differing else "")] if len(results) > 1 else []


def _drafters(result: SweepResult) -> set[str]:
    return {model.identity for role, model in result.inputs.items() if role != "target"}


def _row(trial: Trial, hide: Redactor) -> Row:
    drafted = sum(sample.drafted for sample in trial.samples)
    return Row(
        **trial.model_dump(include=_FIGURES),
        id=hide.text(trial.id),
        method=trial.drafting,
        series=hide.text(trial.series),
        requests=len(trial.samples),
        drafted=drafted or None,
        accepted=sum(sample.accepted for sample in trial.samples) if drafted else None,
        error=trial.error and hide.error(trial.error),
    )


def _headline(result: SweepResult, baseline_id: str | None) -> str:
    advice = result.recommendation
    if baseline_id is None or sum(not trial.error for trial in result.trials) < 2:
        return "There is nothing to compare with: one setting was measured, or the baseline failed."
    if result.has_too_many_failures and advice.baseline:
        return "Every drafting trial failed, so nothing is known about drafting here."
    chosen, baseline = result.trial(advice.trial), result.trial(baseline_id)
    tests_drafting = baseline.method == NO_DRAFTING and advice.best_drafting is not None
    best = result.trial(advice.best_drafting) if tests_drafting and advice.best_drafting else chosen
    if result.faulty_trials and advice.verdict != "faster":
        return near_zero_warning(result.faulty_trials)
    standing = best.id + (f" at {best.speedup:.2f}×." if best.speedup else ".") + ties_in_words(result, best)
    if (gain := _whole_requests(result)) and gain.speedup < 1:
        return f"Answers come faster, but with prompts this long whole requests do not. The fastest is {standing}"
    if tests_drafting:
        return {
            "faster": f"Drafting pays here. The fastest setting is {standing}",
            "no-gain": f"Drafting does not pay here. The best drafting trial is {standing}",
            "inconclusive": f"Drafting was not shown to be faster. The best drafting trial is {standing}",
        }[advice.verdict]
    return {  # builds or servers against each other, or settings against one that drafts
        "faster": f"Against {baseline.id}, the fastest is {standing}",
        "no-gain": f"Nothing is faster than {baseline.id}.",
        "inconclusive": f"Nothing was shown to be faster than {baseline.id}.",
    }[advice.verdict]


def _reasons(result: SweepResult) -> Iterator[str]:
    if result.recommendation.baseline == CURRENT:
        current = result.trial(CURRENT)
        how = "does not draft" if current.method == NO_DRAFTING else f"drafts by {current.drafting}"
        yield f"Speed-ups are against {CURRENT}, the server's own setting, which {how}."
    yield from result.reasons
    if gain := _whole_requests(result):
        interval = " ({:.2f}–{:.2f})".format(*gain.interval) if gain.interval else ""
        yield f"Whole requests, prompt included: {gain.speedup:.2f}×{interval}."


def _whole_requests(result: SweepResult) -> RequestGain | None:
    """Where it decides: for a change to the user's server, or if reading the prompts eats the gain."""
    advice = result.recommendation
    if advice.verdict == "faster" and (result.trial(advice.trial).speedup or 0) > 1:
        with suppress(ArithmeticError, LookupError, ValueError):  # a shared result may lack its samples
            gain = request_gain(result)
            return gain if gain.speedup < 1 or advice.baseline == CURRENT else None
    return None


def _gpu(gpu: Gpu) -> str:
    memory, power = gpu.memory_bytes, gpu.power_limit_watts
    facts = (
        gpu.name,
        memory and f"{memory / 2**30:.0f} GiB",
        power and f"{power} W",
        gpu.driver and f"driver {gpu.driver}",
    )
    return ", ".join(str(fact) for fact in facts if fact)


def _setup(result: SweepResult, hide: Redactor) -> Iterator[tuple[str, str]]:
    for role, model in result.inputs.items():
        commit = re.search(r"@([0-9a-f]{40})$", model.reference)
        head = f", with its head cut to {model.head.rows:,} rows" if model.head else ""
        yield role.capitalize(), model.name + (f" at {commit[1][:10]}" if commit else "") + head
    yield "Engine", f"{result.engine.name} {result.engine.version}"
    yield "Engine flags", shell_line(hide.command(result.engine.flags))
    hardware, work = result.hardware, result.workload
    yield "GPU", "; ".join(map(_gpu, hardware.gpus))
    yield "Devices used", ", ".join(result.engine.devices)
    yield (
        "CPU",
        f"{hardware.cpu}, {hardware.cpu_threads} threads, {format_size(hardware.memory_bytes)}, {hardware.system}",
    )
    terms = [
        f"{work.prompts} prompts",
        f"answers up to {work.max_tokens} tokens",
        f"temperature {work.temperature:g}",
        *([f"top-p {work.top_p:g}"] if work.top_p != 1 else []),
        *([] if work.top_k is None else [f"top-k {work.top_k}"]),
        *([] if work.min_p is None else [f"min-p {work.min_p:g}"]),
        *(["sampling varies by prompt; this is the commonest"] if work.sampling_varies else []),
        *([] if work.thinking is None else [f"thinking {'on' if work.thinking else 'off'}"]),
        *([f"after {work.depth} tokens of context"] if work.depth else []),
        *([f"{work.concurrency} at a time"] if work.concurrency > 1 else []),
    ]
    yield "Workload", ", ".join(terms)
    yield "Measured", f"{result.created[:10]} with specdec {result.specdec}"
