"""tune's use of the search: every row, a budget of minutes, and a verdict on the server as it will be used."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from specdec import progress
from specdec.catalog import DFLASH, DRAFT_MODEL, METHODS, NO_DRAFTING
from specdec.engines.adapter import Prepared
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.plan import PLAIN, Plan
from specdec.engines.protocol import Setting
from specdec.engines.registry import choose
from specdec.entries.entry import Entry
from specdec.entries.isolation import fingerprint
from specdec.errors import ExternalError
from specdec.measure.measurements import RunSpec
from specdec.measure.runs import Runs
from specdec.measure.telemetry import BUSY_SHARE, cpu_in_use
from specdec.numbering import numbered
from specdec.results.result import Load, Skipped, SweepResult
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.results.verdict import judge
from specdec.search.budget import Budget
from specdec.search.confirm import Passes, compare
from specdec.search.dimensions import Dimension, Standing
from specdec.search.drafting_rows import DRAFTING, VARIATIONS
from specdec.search.entry_options import with_entry
from specdec.search.estimators import WholeAnswers
from specdec.search.loop import Findings, Search
from specdec.search.server_rows import SERVER, leaves_no_margin
from specdec.search.sweep import Sweep, prepared_sweep
from specdec.toolchain.llamacpp.flags import split_command

_LONGEST_WITHOUT_A_BLOCK = 8  # such a drafter pays for every token


def measure_tuned(sweep: Sweep, result_file: Path | None) -> SweepResult:
    """Search beyond the plan, and confirm the leader."""
    prepared, dimensions = sweep.prepared, [*SERVER, *DRAFTING]
    if prepared.single_rounds:
        dimensions += VARIATIONS
    elif prepared.plan.lengths:
        skipped = Skipped(what="p-min, stacks and other files of the drafter", reason="they need a recent llama.cpp")
        sweep = replace(sweep, untried=[*sweep.untried, skipped])
    return _with_plan(sweep, _shorter(prepared.plan)).measure(result_file, partial(_search, dimensions=dimensions))


def check_entry(
    options: SweepOptions, entry: Entry, result_file: Path | None, consent: progress.Consent
) -> SweepResult:
    """Hold the entry's own drafting against none, briefly."""

    def check(sweep: Sweep, runs: Runs) -> SweepResult:
        _is_machine_busy()
        runs.runner.reads_once = True
        passes = Budget(sweep, runs, PLAIN, may_grow=False).for_a_check()
        runs.expect(passes.deadline)
        search = Search(Standing(sweep.prepared.plan, WholeAnswers(runs, PLAIN, [0]), PLAIN), runs)
        return _result(sweep, runs, search.confirm(passes, confirms_all=True), passes)

    with with_entry(options, entry) as own, prepared_sweep(own.model_copy(update={"n_max": []}), consent) as sweep:
        return _with_plan(sweep, Plan([PLAIN, sweep.prepared.plan.settings[0]])).measure(result_file, check)


def confirm_on_entry(options: SweepOptions, entry: Entry, consent: progress.Consent) -> SweepResult:
    """Hold the one setting that the options name against the entry."""
    with with_entry(options, entry) as own, prepared_sweep(own, consent) as sweep:
        current, *_, setting = sweep.prepared.plan.settings
        sweep = _with_plan(about_entry(sweep, entry), Plan([current, setting]))
        return sweep.measure(None, partial(_search, dimensions=[]))


def about_entry(sweep: Sweep, written: Entry | None) -> Sweep:
    """Its result may then change the `written` entry, which is measured just as its file has it."""
    measured, entry, options = sweep.prepared.entry, sweep.options.entry, sweep.options
    if not (measured and entry):
        return sweep
    is_load_known = "concurrency" in options.model_fields_set
    at_once = sweep.workload.traffic.concurrency  # where that was kept, it counts for more than the entry's slots
    may_be_busy = at_once > 1 if at_once else entry.sets_slots
    program = split_command(sweep.prepared.engine.command(sweep.prepared.plan.settings[0]))[0]
    facts = {
        "must_gain_under_load": may_be_busy and measured.served.slots > 1 and not is_load_known,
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


def _with_plan(sweep: Sweep, plan: Plan) -> Sweep:
    return replace(sweep, prepared=replace(sweep.prepared, plan=plan), workload=sweep.workload.in_mixed_order())


def _is_machine_busy() -> bool:
    if (share := cpu_in_use()) > BUSY_SHARE:
        progress.warn(f"Other programs are using {share:.0%} of the CPU. Stop them, or the figures will be theirs too.")
    return share > BUSY_SHARE


def _search(sweep: Sweep, runs: Runs, dimensions: Sequence[Dimension]) -> SweepResult:
    plan, is_busy = sweep.prepared.plan, _is_machine_busy()
    runs.runner.reads_once = bool(sweep.options.depth)
    budget = Budget(sweep, runs, plan.settings[0], may_grow=not is_busy)
    if is_busy and not (sweep.options.budget or budget.holds_a_verdict):
        raise ExternalError(
            "the machine is too busy to measure on",
            detail=f"At its present speed, {progress.format_duration(budget.seconds)} would not hold four answers.",
            fix="Stop the other programs, or give a larger --budget.",
        )
    began, sizes = runs.seconds, budget.for_the_server()
    standing = Standing(plan, WholeAnswers(runs, PLAIN, sizes.prompts, sizes.tokens), PLAIN, sweep.prepared.host)
    standing.samples = any(request.temperature for request in sweep.workload.requests)
    standing.has_own_prompts, standing.has_long_prompts = sweep.workload.has_own_prompts, budget.has_long_prompts
    standing.spare_mib, standing.convert = runs.spare_mib, _Converter(sweep).convert
    search = Search(standing, runs, is_machine_busy=is_busy)
    runs.expect(budget.seconds)
    search.scout([row for row in dimensions if row.changes_baseline], sizes.deadline, sizes.closer_seconds)

    plain = standing.plain if standing.server else sweep.plain
    paced = plain if standing.server and plan.settings[0].method == NO_DRAFTING else plan.settings[0]
    budget = Budget(sweep, runs, paced, may_grow=not is_busy, tuned_seconds=runs.seconds - began)
    if standing.server:
        budget.allow_third_setting()
    sizes, passes = budget.for_drafting(), budget.for_confirming()
    longest = progress.format_duration(budget.seconds)
    progress.note(f"Measuring for up to {longest}. The verdict is on answers of up to {passes.max_tokens} tokens.")
    runs.expect(budget.seconds)
    standing.estimator = sweep.estimator(runs, plain, sizes.prompts, sizes.tokens, sizes.round_seconds)
    search.scout([row for row in dimensions if not row.changes_baseline], sizes.deadline, sizes.closer_seconds)
    return _prove(sweep, runs, search, budget, confirms_all=not dimensions)


def _prove(sweep: Sweep, runs: Runs, search: Search, budget: Budget, *, confirms_all: bool) -> SweepResult:
    """Confirm the leader: alone, with all slots busy, and with a full context if it leaves no margin."""
    began, passes = runs.seconds, budget.for_confirming()
    findings = search.confirm(passes, confirms_all=confirms_all)
    methods = {setting.method for setting in sweep.prepared.plan.settings if not setting.looks_up} - {NO_DRAFTING}
    if findings.advice and sweep.untried and methods == {DRAFT_MODEL}:  # that says nothing of a trained drafter
        findings.advice.others_ruled_out = False
    result = _result(sweep, runs, findings, passes)
    if busy_passes := budget.for_load():
        result = _result(sweep, runs, findings, passes, _under_load(sweep, runs, findings, result, busy_passes))
    verdict = judge(result)
    winner = next(setting for setting in findings.measurements.settings if setting.id == verdict.trial)
    if verdict.outcome != "faster" or not leaves_no_margin(winner.options):
        return result
    if not (error := runs.run(RunSpec(winner, 0, [], fills_context=True)).error):
        result.notes.append(
            f"{winner.id} leaves little GPU memory free, and has answered with every slot's context full."
        )
        return result
    reason = f"{winner.id} failed with a full context: {error.splitlines()[0]}"
    if not search.restore_margin(reason):
        raise ExternalError(reason, fix="Choose a setting that leaves more GPU memory free.")
    budget.seconds += runs.seconds - began
    return _prove(sweep, runs, search, budget, confirms_all=confirms_all)


def _result(sweep: Sweep, runs: Runs, findings: Findings, passes: Passes, load: Load | None = None) -> SweepResult:
    measurements = findings.measurements
    sent = {sample.prompt for setting in measurements.settings for sample in measurements.samples(setting.id)}
    workload = sweep.workload.first(len(sent), max_tokens=passes.max_tokens)
    return replace(sweep, workload=workload).result(findings, runs, load)


def _under_load(sweep: Sweep, runs: Runs, findings: Findings, alone: SweepResult, passes: Passes) -> Load | None:
    """A leader that seems to gain meets the baseline again. If that decides, the tuned baseline runs too."""
    verdict, baseline = judge(alone), alone.recommendation.baseline
    if not verdict.whole_requests or verdict.whole_requests.speedup < WORTHWHILE_SPEEDUP:
        return None
    decides = alone.entry and alone.entry.must_gain_under_load
    settings = [each for each in findings.measurements.measured() if decides or each.id in (baseline, verdict.leader)]
    trials = compare(settings, runs, passes).trials(baseline, sweep.workload.categories, sweep.prepared.engine.command)
    return Load(requests=passes.concurrency, trials=trials)


class _Converter:
    """Converts a setting's drafter again with other options, and adds the new file to the sweep's inputs."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._inputs = sweep, sweep.prepared.inputs
        self._changes: dict[str, Mapping[str, object]] = {}  # by input: those that it was made with

    def convert(self, setting: Setting, changes: Mapping[str, object]) -> Setting | None:
        source = str(setting.drafter_input)
        changes = {**self._changes.get(source, {}), **changes}
        alone = {"drafters": [self._inputs[source].reference], "methods": [DFLASH], "draft_models": []}
        # So that no server starts to look for room.
        unserved = {"entry": None, "typed_flags": [], "engine_flags": ["--fit", "off"]}
        options = self._sweep.options.model_copy(update={**alone, **unserved, **changes})
        prepared = _prepare(options, self._sweep.workload.context)
        if (file := prepared.plan.lengths[0][0].drafter) == setting.drafter:
            return None
        key = numbered("drafter", len(self._inputs) - 1)
        self._inputs[key] = prepared.inputs["drafter"].model_copy(update={"quant": options.quant[0]})
        self._changes[key] = changes
        return replace(setting, drafter=file, drafter_input=key)


def _prepare(options: SweepOptions, context: int) -> Prepared:
    models = Models(options)
    adapter = choose(options, models)
    adapter.check(options, models)
    return adapter.prepare(options, models, context, False)
