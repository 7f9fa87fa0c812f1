"""A report's section from a sweep's result."""

import re
from collections.abc import Iterator, Sequence, Set

from specdec import progress
from specdec.catalog import CURRENT, NO_DRAFTING, stack_name
from specdec.numbering import numbered
from specdec.progress import format_size
from specdec.quoting import shell_line
from specdec.reports.privacy import Redactor
from specdec.reports.summary import Row, Section
from specdec.results.permissions import refusal
from specdec.results.result import SweepResult, Trial, Verdict
from specdec.results.trust import needed_permissions
from specdec.results.verdict import judge
from specdec.toolchain.acceptance import near_zero_warning
from specdec.toolchain.hardware import Gpu
from specdec.toolchain.llamacpp.flags import parse_flags, program_of

_FIGURES = set(Row.model_fields) & set(Trial.model_fields) - {"id", "method", "series", "error", "acceptance_rate"}


def sweep_section(result: SweepResult, source: str, permitted: Set[str], *, redact: bool) -> Section:
    places = [place for model in result.inputs.values() for place in (model.reference, model.file) if place]
    places += [program for trial in result.trials if (program := program_of(trial.command))]
    urls = [str(trial.settings["url"]) for trial in result.trials if "url" in trial.settings]
    flags = parse_flags(result.engine.flags)
    urls += [host for flag in flags if flag.name == "--rpc" for host in ",".join(flag.values).split(",")]
    hide = Redactor(places, urls, active=redact)
    hide.learn_trials(
        [name for rows in (result.trials, result.estimates) for row in rows for name in (row.id, row.series)],
        (setting for trial in result.trials for setting in trial.settings.items()),
    )
    advice, verdict, target = result.recommendation, judge(result), result.inputs.get("target")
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
        for estimate in result.timed_estimates
    ]
    shown = [result.trial(name) for name in dict.fromkeys((verdict.trial, advice.best_drafting)) if name]
    faults = [near_zero_warning(result.faulty_trials)] if result.faulty_trials else []  # the first release stored none
    warnings = [hide.text(warning) for warning in dict.fromkeys((*result.warnings, *faults))]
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
        verdict=verdict.outcome,
        whole_requests=verdict.whole_requests,
        headline=hide.text(verdict.headline),
        reasons=[hide.text(reason) for reason in _reasons(result, verdict)],
        recommended=hide.text(verdict.trial),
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
    drafted, accepted = sum(s.drafted for s in trial.samples), sum(s.accepted for s in trial.samples)
    return Row(
        **trial.model_dump(include=_FIGURES),
        acceptance_rate=accepted / drafted if drafted else trial.acceptance_rate,
        id=hide.text(trial.id),
        method=trial.drafting,
        series=hide.text(trial.series),
        requests=len(trial.samples),
        drafted=drafted or None,
        accepted=accepted if drafted else None,
        error=trial.error and hide.error(trial.error),
    )


def _reasons(result: SweepResult, verdict: Verdict) -> Iterator[str]:
    if result.recommendation.baseline == CURRENT:
        current = result.trial(CURRENT)
        how = "does not draft" if current.method == NO_DRAFTING else f"drafts by {current.drafting}"
        yield f"Speed-ups are against {CURRENT}, the server's own setting, which {how}."
    yield from (*verdict.conditions, *verdict.reasons)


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
    used = {"target", *(trial.drafter_input for trial in result.trials)}  # not the files that only the search tried
    count = 0
    for role, model in result.inputs.items():
        if role not in used and len(result.inputs) > 2:
            continue
        count += role != "target"
        commit = re.search(r"@([0-9a-f]{40})$", model.reference)
        head = f", with its head cut to {model.head.rows:,} rows" if model.head else ""
        label = "Target" if role == "target" else numbered("Drafter", count - 1)
        yield label, model.name + (f" at {commit[1][:10]}" if commit else "") + head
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
