"""From the measurements to the figures of each trial."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from specdec.catalog import is_lookup
from specdec.engines.protocol import Setting
from specdec.measure.measurements import Measurements, Record
from specdec.results.result import CategoryFigures, Trial, steps_of
from specdec.results.statistics import Comparison

_NOT_REACHED = "not measured: the budget ran out first\nRaise --budget, or try fewer settings."


def trials(
    measurements: Measurements,
    baseline: str | None,
    categories: Sequence[str],
    command: Callable[[Setting], list[str]],
) -> list[Trial]:
    """A trial for each setting that was measured in full, failed, or was asked for by name."""
    on_ladder = {setting.id for ladder in measurements.plan.ladders for setting in ladder}
    found, comparison = {}, measurements.comparison() if measurements.measured() else None
    for setting in measurements.plan.settings:
        record = measurements.records[setting.id]
        if setting.id in on_ladder and not (record.complete or record.error):
            continue
        found[setting.id] = trial = _bare_trial(setting, record, command(setting))
        if comparison and not trial.error:
            _add_speeds(trial, record, comparison, categories)
            _add_acceptance(trial, record, by_step=setting.looks_up)
    for trial in found.values():
        if comparison and baseline and not (trial.error or found[baseline].error):
            _add_comparison(trial, found[baseline], comparison)
    return list(found.values())


def failed_trial(setting: Setting, error: str, command: list[str]) -> Trial:
    return _bare_trial(setting, Record(error=error), command)


def _bare_trial(setting: Setting, record: Record, command: list[str]) -> Trial:
    visits = record.visits
    return Trial(
        id=setting.id,
        method=setting.method,
        n_max=setting.n_max,
        stack=list(setting.stack),
        series=setting.series or setting.id,
        drafter_input=setting.drafter_input,
        engine=setting.engine,
        settings=dict(setting.options),
        error=record.error or (None if record.complete else _NOT_REACHED),
        drafter=str(setting.drafter) if setting.drafter else None,
        command=command,
        placements=list(dict.fromkeys(visit.placement for visit in visits if visit.placement)),
        peak_ram_bytes=max((visit.peak_ram_bytes or 0 for visit in visits), default=0) or None,
        peak_vram_bytes=max((visit.peak_vram_bytes or 0 for visit in visits), default=0) or None,
        served=min((visit.served for visit in visits if visit.served), key=lambda each: each.context, default=None),
        samples=record.samples,
    )


def _add_speeds(trial: Trial, record: Record, comparison: Comparison, categories: Sequence[str]) -> None:
    speed = trial.tokens_per_second = comparison.speed(trial.id)
    trial.speed_by_start = [timing.speed_at(record.tokens_per_step) for timing in record.timings]
    prompt_seconds = record.sum_of("prompt_seconds")
    if prompt_seconds:
        trial.prompt_tokens_per_second = record.sum_of("prompt_tokens") / prompt_seconds
    trial.request_seconds = (prompt_seconds + record.sum_of("timed_tokens") / speed) / record.total(
        (s, 1) for s in record.samples
    )

    # Prompts ran in different passes, so each category is scaled as the whole trial was.
    scale = speed * record.sum_of("seconds") / record.sum_of("timed_tokens")
    for category in dict.fromkeys(filter(None, categories)):
        samples = [sample for sample in record.samples if categories[sample.prompt] == category]
        tokens, seconds, accepted, drafted = (
            record.total((sample, getattr(sample, count)) for sample in samples)
            for count in ("timed_tokens", "seconds", "accepted", "drafted")
        )
        if tokens and seconds:
            trial.categories[category] = CategoryFigures(
                tokens_per_second=scale * tokens / seconds, acceptance_rate=accepted / drafted if drafted else None
            )


def _add_acceptance(trial: Trial, record: Record, *, by_step: bool) -> None:
    """A round is counted only where something was drafted, and n-grams often find nothing."""
    samples = record.samples
    accepted = sum(sample.accepted for sample in samples)
    if drafted := sum(sample.drafted for sample in samples):
        trial.acceptance_rate = accepted / drafted
    if rounds := sum(sample.rounds for sample in samples):
        trial.mean_accepted_length = 1 + accepted / rounds
        by_position = zip_longest(*(sample.accepted_at for sample in samples), fillvalue=0)
        trial.accepted_at = [sum(counts) / rounds for counts in by_position] or None
    if by_step and (drafted or is_lookup(trial.method)):  # else the server may only be silent about its drafts
        trial.mean_accepted_length = sum(s.timed_tokens for s in samples) / sum(map(steps_of, samples))
    if trial.stack:  # the positions of drafts of two kinds and lengths
        trial.accepted_at = None


def _add_comparison(trial: Trial, baseline: Trial, comparison: Comparison) -> None:
    trial.speedup = comparison.ratio(trial.id, baseline.id)
    trial.speedup_interval = comparison.interval(trial.id, baseline.id)
    for category in trial.categories.keys() & baseline.categories.keys():
        own = trial.categories[category]
        own.speedup = own.tokens_per_second / baseline.categories[category].tokens_per_second
    if trial.prompt_tokens_per_second and baseline.prompt_tokens_per_second:
        saved = 1 / comparison.speed(baseline.id) - 1 / comparison.speed(trial.id)
        lost = 1 / trial.prompt_tokens_per_second - 1 / baseline.prompt_tokens_per_second
        if saved > 0 and lost > 0:
            trial.break_even_ratio = saved / lost
