"""tune's use of the search: every row, a budget of minutes, and a verdict on the server as it will be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from specdec import progress
from specdec.catalog import DFLASH, DRAFT_MODEL, METHODS, NO_DRAFTING
from specdec.engines.adapter import Prepared
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.plan import Plan
from specdec.engines.protocol import Setting
from specdec.engines.registry import choose
from specdec.entries.entry import Entry
from specdec.entries.isolation import fingerprint
from specdec.errors import ExternalError
from specdec.measure.measurements import Measurements, total
from specdec.measure.runs import SHORT_ANSWER, Runs
from specdec.measure.warnings import busy_machine
from specdec.numbering import numbered
from specdec.results.result import Load, Skipped, SweepResult
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.results.whole_requests import request_gains
from specdec.search.confirm import ENOUGH_PASSES, OPENING_PASSES, Passes, compare
from specdec.search.dimensions import LENGTH, VARIATIONS, WITHOUT_A_DRAFTER, Dimension, Standing
from specdec.search.entry_options import with_entry
from specdec.search.loop import Search
from specdec.search.sweep import SCOUTING_SHARE, Sweep, prepared_sweep
from specdec.toolchain.llamacpp.flags import split_command

USUAL_BUDGET = 270  # with the steps around it, five minutes
_EACH_FURTHER_DRAFTER = 0.3
_LOAD_SHARE, _DECIDING_LOAD_SHARE = 0.14, 0.3
_STARTS, _SCOUTING_RUNS = 30, 12  # that the usual budget must hold, and its time for scouting
_LONGEST_SCOUTED, _ORDINARY, _WITH_REASONING = 128, 192, 2048  # tokens an answer
_FEWEST_PROMPTS, _ENOUGH_PROMPTS = 3, 5  # to scout on; with fewer than enough, answers get shorter first
_LONGEST_WITHOUT_A_BLOCK = 8  # such a drafter pays for every token


def measure_tuned(sweep: Sweep, result_file: Path | None) -> SweepResult:
    """Search beyond the plan, and confirm the leader."""
    prepared, dimensions = sweep.prepared, [LENGTH, WITHOUT_A_DRAFTER, *VARIATIONS]
    if not prepared.single_rounds:
        names = ", ".join(dimension.name for dimension in VARIATIONS)
        skipped = [Skipped(what=names, reason="they need a recent llama.cpp")] if prepared.plan.lengths else []
        sweep, dimensions = replace(sweep, untried=[*sweep.untried, *skipped]), [LENGTH, WITHOUT_A_DRAFTER]
    return _measure(sweep, _shorter(prepared.plan), dimensions, result_file)


def confirm_on_entry(options: SweepOptions, entry: Entry, consent: progress.Consent) -> SweepResult:
    """Hold the one setting that the options name against the entry."""
    with with_entry(options, entry) as own, prepared_sweep(own, consent) as sweep:
        current, *_, setting = sweep.prepared.plan.settings
        return _measure(about_entry(sweep, entry), Plan([current, setting]), [], None)


def about_entry(sweep: Sweep, written: Entry | None) -> Sweep:
    """Its result may then change the `written` entry, which is measured just as its file has it."""
    measured, entry, options = sweep.prepared.entry, sweep.options.entry, sweep.options
    if not (measured and entry):
        return sweep
    is_load_known = "concurrency" in options.model_fields_set
    program = split_command(sweep.prepared.engine.command(sweep.prepared.plan.settings[0]))[0]
    facts = {
        "must_gain_under_load": entry.sets_slots and measured.served.slots > 1 and not is_load_known,
        "fingerprint": fingerprint(written, program) if written else "",
    }
    return replace(sweep, prepared=replace(sweep.prepared, entry=measured.model_copy(update=facts)))


def _shorter(plan: Plan) -> Plan:
    """One length of n-grams is enough to show whether the text repeats."""

    def is_kept(setting: Setting) -> bool:
        if setting is plan.settings[0] or not setting.n_max or METHODS[setting.method].has_block:
            return True
        is_longest = setting.n_max == _LONGEST_WITHOUT_A_BLOCK
        return is_longest or (setting.n_max < _LONGEST_WITHOUT_A_BLOCK and not setting.looks_up)

    return Plan([*filter(is_kept, plan.settings)], [[*filter(is_kept, series)] for series in plan.lengths])


def _measure(sweep: Sweep, plan: Plan, dimensions: Sequence[Dimension], result_file: Path | None) -> SweepResult:
    sweep = replace(sweep, prepared=replace(sweep.prepared, plan=plan), workload=sweep.workload.in_mixed_order())
    return sweep.measure(result_file, partial(_search, dimensions=dimensions))


def _search(sweep: Sweep, runs: Runs, dimensions: Sequence[Dimension]) -> SweepResult:
    sizes, plan = _sizes(sweep, runs), sweep.prepared.plan
    runs.expect(sizes.budget)
    estimator = sweep.estimator(runs, sizes.scouting_prompts, sizes.scouting_tokens, sizes.round_seconds)
    search = Search(Standing(plan, estimator, _Converter(sweep).convert), runs, SCOUTING_SHARE * sizes.budget)
    findings = search.run(dimensions, sizes.confirming, confirms_all=not dimensions)
    measurements = findings.measurements
    methods = {setting.method for setting in plan.settings if not setting.looks_up} - {NO_DRAFTING}
    if findings.advice and sweep.untried and methods == {DRAFT_MODEL}:  # that says nothing of a trained drafter
        findings.advice.others_ruled_out = False
    load = _under_load(sweep, runs, measurements, sizes.under_load) if sizes.under_load else None
    sent = {sample.prompt for setting in measurements.settings for sample in measurements.samples(setting.id)}
    workload = sweep.workload.first(len(sent), max_tokens=sizes.confirming.max_tokens)
    return replace(sweep, workload=workload).result(findings, runs, load)


def _under_load(sweep: Sweep, runs: Runs, alone: Measurements, passes: Passes) -> Load | None:
    """A leader that seems to gain meets the baseline again, with all slots busy."""
    if len(alone.measured()) < 2:
        return None
    categories, command = sweep.workload.categories, sweep.prepared.engine.command
    baseline, leader = alone.trials(None, categories, command)
    if request_gains([baseline, leader], baseline)[leader.id].speedup < WORTHWHILE_SPEEDUP:
        return None
    trials = compare(alone.settings, runs, passes).trials(baseline.id, categories, command)
    return Load(requests=passes.concurrency, trials=trials)


@dataclass(frozen=True)
class _Sizes:
    budget: float
    scouting_prompts: int
    scouting_tokens: int
    round_seconds: float
    confirming: Passes
    under_load: Passes | None


def _sizes(sweep: Sweep, runs: Runs) -> _Sizes:
    """What fits into the budget, by how fast the baseline gives one short answer. What the user gave is kept."""
    options, entry, count = sweep.options, sweep.prepared.entry, runs.prompt_count
    first = runs.short_answer(sweep.prepared.plan.settings[0])
    if first.error:
        raise runs.runner.first_failure or ExternalError(first.error)
    for warning in busy_machine([first]):
        progress.warn(warning)
    prompt_seconds, seconds = (
        total(first.samples, name) / len(first.samples) for name in ("prompt_seconds", "seconds")
    )
    token_seconds = total(first.samples, "seconds") / total(first.samples, "timed_tokens")
    start_seconds = max(first.seconds - prompt_seconds - seconds, 0)  # with the warm-up
    batches = -(-count // options.concurrency)

    def tokens_in(seconds: float, fewest: int, most: int) -> int:
        return min(max(int((seconds - prompt_seconds) / token_seconds) // 8 * 8, fewest), most)

    def prompts_in(seconds: float, tokens: int) -> int:
        return min(max(int(seconds / (prompt_seconds + tokens * token_seconds)), 1) * options.concurrency, count)

    def in_shares(size: int, deadline: float, uncut: int, max_tokens: int, slots: int = 0) -> Passes:
        """Each pass takes the next prompts. All have their turn, if the time allows."""
        shares = [sorted((number * size + at) % count for at in range(size)) for number in range(count)]
        opening = max(OPENING_PASSES, -(-count // size))
        passes = Passes(deadline, uncut, opening, follows_search=True, shares=shares)
        return replace(passes, max_tokens=max_tokens, concurrency=slots, waits_for_all=True)

    is_length_given = "max_tokens" in options.model_fields_set
    tokens = options.max_tokens if is_length_given else _ORDINARY
    needed = ENOUGH_PASSES * (prompt_seconds + tokens * token_seconds) / (1 - SCOUTING_SHARE) + _STARTS * start_seconds
    growth = 1 + _EACH_FURTHER_DRAFTER * max(len(sweep.prepared.plan.lengths) - 1, 0)
    budget = options.budget or max(USUAL_BUDGET, round(needed, -1)) * growth

    slots = entry.served.slots if entry and "concurrency" not in options.model_fields_set else 1
    load_decides = bool(entry and entry.must_gain_under_load)
    load_seconds = budget * (_DECIDING_LOAD_SHARE if load_decides else _LOAD_SHARE) if slots > 1 else 0
    run_seconds = ((1 - SCOUTING_SHARE) * budget - load_seconds) / (2 * ENOUGH_PASSES)
    if first.samples[0].reasoning_share and not is_length_given:  # then half as many passes must do
        room = (entry.served.context if entry else sweep.workload.context) // 2
        tokens = tokens_in(2 * run_seconds - start_seconds, tokens, min(_WITH_REASONING, max(room, tokens)))
    confirming = in_shares(prompts_in(run_seconds - start_seconds, tokens), budget - load_seconds, 2, tokens)
    if options.concurrency == 1:
        confirming = replace(confirming, pool=len(sweep.workload.reading.pool))
    # A full batch takes between one request's time and that of all in a row.
    load_passes = OPENING_PASSES * (2 if load_decides else 1)
    load_tokens = tokens_in(
        (load_seconds / (2 * load_passes) - start_seconds) * 2 / max(slots, 2), SHORT_ANSWER, tokens
    )
    under_load = in_shares(min(slots, count), budget if load_decides else 0, OPENING_PASSES, load_tokens, slots)

    scouting = SCOUTING_SHARE * budget / growth / _SCOUTING_RUNS
    scouting_tokens = min(tokens_in(scouting / min(_ENOUGH_PROMPTS, batches), SHORT_ANSWER, _LONGEST_SCOUTED), tokens)
    scouting_prompts = max(prompts_in(scouting, scouting_tokens), min(_FEWEST_PROMPTS, count))
    progress.note(f"Measuring for up to {budget / 60:.1f} minutes. The verdict is on answers of up to {tokens} tokens.")
    return _Sizes(
        budget, scouting_prompts, scouting_tokens, scouting / 2, confirming, under_load if slots > 1 else None
    )


class _Converter:
    """Converts a setting's drafter again with other options, and adds the new file to the sweep's inputs."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._inputs = sweep, sweep.prepared.inputs
        self._changes: dict[str, Mapping[str, object]] = {}  # by input: those that it was made with

    def convert(self, setting: Setting, changes: Mapping[str, object]) -> Setting | None:
        source = str(setting.drafter_input)
        changes = {**self._changes.get(source, {}), **changes}
        alone = {"drafters": [self._inputs[source].reference], "methods": [DFLASH], "draft_models": []}
        unserved = {"entry": None, "engine_flags": ["--fit", "off"]}  # so no server starts to look for room
        options = self._sweep.options.model_copy(update={**alone, **unserved, **changes})
        prepared = _prepare(options, self._sweep.workload.context)
        if (file := prepared.plan.lengths[0][0].drafter) == setting.drafter:
            return None
        key = numbered("drafter", len(self._inputs) - 1)
        self._inputs[key], self._changes[key] = prepared.inputs["drafter"], changes
        return replace(setting, drafter=file, drafter_input=key)


def _prepare(options: SweepOptions, context: int) -> Prepared:
    models = Models(options)
    adapter = choose(options, models)
    adapter.check(options, models)
    return adapter.prepare(options, models, context, False)
