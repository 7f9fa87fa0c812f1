"""Measure a prepared engine on a workload, and recommend a setting."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from specdec import progress, storage
from specdec.catalog import CURRENT, DRAFT_MODEL, NO_DRAFTING, is_lookup
from specdec.engines.adapter import Prepared
from specdec.engines.context import context_on
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.plan import Plan
from specdec.engines.registry import choose
from specdec.errors import ExternalError
from specdec.measure import figures
from specdec.measure.journal import journal_for
from specdec.measure.measurements import Measurements
from specdec.measure.runs import Runs
from specdec.measure.warnings import find_warnings
from specdec.progress import Consent
from specdec.results.result import Load, Skipped, SweepResult, Trial
from specdec.results.result_file import keep_result, write_result
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.results.verdict import judged
from specdec.results.whole_requests import request_gains
from specdec.search import schedule
from specdec.search.expert_offload import fit_experts
from specdec.search.loop import Decision, decide, under_load
from specdec.search.posterior import estimates
from specdec.search.search import Variant
from specdec.search.sending_once import measure_once
from specdec.search.sizing import Sizes
from specdec.sources.names import published_drafter
from specdec.sources.published import TRAINED_WITHOUT_THINKING
from specdec.toolchain import hardware
from specdec.toolchain.acceptance import near_zero_warning
from specdec.toolchain.hardware import describe_hardware
from specdec.version import __version__
from specdec.workload.replay_guard import prefer_unsent
from specdec.workload.workload import Workload


@dataclass(frozen=True)
class Sweep:
    options: SweepOptions
    prepared: Prepared
    workload: Workload
    engine_files: Sequence[Path] = ()
    unused_to_thinking: Sequence[str] = ()  # drafters whose makers trained them on answers alone
    variants: Sequence[Variant] | None = None  # given these, it searches beyond the plan
    sizes: Sizes | None = None
    untried: Sequence[Skipped] = ()
    keeps_a_gain: bool = False  # so that the run that applies it need not measure again

    def measure(self, result_file: Path | None = None) -> SweepResult:
        prepared, requests = self.prepared, self.workload.requests
        plan = fit_experts(prepared.plan, prepared.engine, prepared.expert_layers, requests[0])
        with journal_for(self._journal_key(plan), fresh=self.options.fresh) as journal:
            visits = Runs(prepared.engine, prepared.single_rounds, self.workload, journal)
            with visits.run.shown_as("Sweeping"):
                decision = self._decide(plan, visits)
            if not decision.measurements.measured():
                raise visits.runner.first_failure or ExternalError("every trial failed", fix="Run it again to see why.")
            result = self._result(decision)
            journal.is_kept = self.keeps_a_gain and result.recommendation.verdict == "faster"
            keep_result(result)
            if result_file:
                write_result(result_file, result)
        return result

    def _journal_key(self, plan: Plan) -> str:
        engine, inputs, options = self.prepared.engine, self.prepared.inputs, self.options
        commands = [(setting, engine.command(setting)) for setting in plan.settings]
        stamps = [*map(storage.stamp, self.engine_files)]
        asked: tuple[object, ...] = (self.workload.requests, options.concurrency, options.passes)
        asked += (options.entry.environment, self.prepared.entry) if options.entry else ()
        return storage.short_digest(commands, inputs, stamps, engine.info(), *asked)

    def _decide(self, plan: Plan, visits: Runs) -> Decision:
        options, count = self.options, len(self.workload.requests)
        limits = schedule.Limits(options.budget, options.passes, self.workload.is_repeatable)
        # Single rounds say nothing of a batch, nor of how settings of the target compare.
        plain = [setting for setting in plan.settings if setting.method == NO_DRAFTING and setting.id != CURRENT]
        times_rounds = bool(self.prepared.single_rounds) and options.concurrency == 1 and len(plain) <= 1
        if self.variants is not None or (plan.ladders and times_rounds):
            visits.plan(options.budget or schedule.DEFAULT_BUDGET)
            decision = decide(
                plan,
                count,
                limits,
                visits.recall_or_make,
                times_rounds,
                self.variants,
                lambda leader: visits.show_leader(leader.setting.id, leader.speedup),
                self.sizes,
            )
            if self.sizes and self.sizes.load_slots and self._seems_to_gain(decision.measurements):
                decides = bool(self.prepared.entry and self.prepared.entry.must_gain_under_load)
                decision.load = under_load(decision.measurements, self.sizes, visits.recall_or_make, decides=decides)
            return decision

        measurements = Measurements(plan, count)
        for visit in visits.earlier:
            measurements.add(visit)
        visits.plan(*schedule.outlook(measurements, limits))
        if plan.sends_once:
            return Decision(measurements, measure_once(measurements, self.workload, options.budget, visits.make))
        return Decision(measurements, schedule.measure(measurements, limits, visits.make))

    def _trials(self, measurements: Measurements, baseline: str | None) -> list[Trial]:
        categories, command = self.workload.categories, self.prepared.engine.command
        return figures.trials(measurements, baseline, categories, command)

    def _seems_to_gain(self, measurements: Measurements) -> bool:
        if len(measurements.measured()) < 2:
            return False
        baseline, leader = self._trials(measurements, None)
        return request_gains([baseline, leader], baseline)[leader.id].speedup >= WORTHWHILE_SPEEDUP

    def _result(self, decision: Decision) -> SweepResult:
        prepared, measurements, advice = self.prepared, decision.measurements, decision.advice()
        comparison, command = measurements.comparison(), prepared.engine.command
        trials = self._trials(measurements, advice.baseline)
        prepared.mark_seen(trials, self.workload.requests)
        failed = {setting.id: (setting, error) for setting, error in decision.failures}
        trials += [
            figures.failed_trial(setting, error, command(setting))
            for setting, error in failed.values()
            if setting.id not in measurements.records
        ]
        repeatable = self.workload.is_repeatable and not prepared.synthetic
        warnings = [*prepared.warnings, *find_warnings(measurements, comparison, repeatable=repeatable)]
        warnings += [*self.workload.warnings, *decision.warnings]
        if any(sample.reasoning_share for trial in trials for sample in trial.samples):
            warnings += [f"{name} was not trained on reasoning. Try --no-thinking." for name in self.unused_to_thinking]
        if prepared.synthetic:
            warnings.insert(0, "These results are synthetic: the engine faked its acceptance.")
        untried = [*self.untried, *self.prepared.untried, *decision.untried]
        methods = {setting.method for setting in prepared.plan.settings if not is_lookup(setting.method)}
        if untried and methods - {NO_DRAFTING} == {DRAFT_MODEL}:  # its rounds say nothing of a trained drafter's
            advice.others_ruled_out = False
        workload, load = self.workload, None
        if self.sizes:
            workload = workload.first(1 + max(sample.prompt for trial in trials for sample in trial.samples))
        if self.sizes and decision.load:
            load = Load(requests=self.sizes.load_slots, trials=self._trials(decision.load, advice.baseline))
        if not (decision.settled or self.sizes):
            warnings.append(
                "The time ran out before the closest settings were told apart. A larger --budget narrows it."
            )
        result = SweepResult(
            specdec=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            trials=trials,
            entry=prepared.entry,
            untried=untried,
            load=load,
            recommendation=advice,
            estimates=decision.estimates or estimates(measurements, comparison, advice.baseline),
            warnings=warnings,
            notes=prepared.notes_on(trials),
            synthetic=prepared.synthetic,
            seconds=(decision.load or measurements).seconds,
            inputs=prepared.inputs,
            workload=workload.record(),
            engine=prepared.engine.info(),
            hardware=describe_hardware(),
        )
        if result.faulty_trials:
            result.warnings.append(near_zero_warning(result.faulty_trials))
        result.warnings += map(str, result.untried)
        return judged(result)


@contextmanager
def prepared_sweep(options: SweepOptions, consent: Consent) -> Iterator[Sweep]:
    """All that can be refused cheaply is, before the first download or build. The engine ends with the block."""
    workload, models = Workload(options), Models(options)
    adapter = choose(options, models)
    adapter.check(options, models)
    if own := adapter.own_workload(options):
        options, workload = own, Workload(own)
    else:
        workload.fit(adapter.label, adapter.replays)
        workload.announce()
    context = context_on(models.target, workload, options) if "target" in adapter.accepts else workload.context
    if "target" in adapter.accepts:  # a running server is meant to hold its GPU
        for warning in hardware.busy_gpu_warnings():
            progress.warn(warning)
    prepared = adapter.prepare(options, models, context, consent)
    if prepared.entry and options.entry:
        workload.serve_with(prepared.entry.served.sampling, options.entry.filters)
    with closing(prepared.engine):
        prefer_unsent(workload, prepared.sent_earlier.values())
        untrained = [d.label for d in models.drafters if published_drafter(d.all_names) in TRAINED_WITHOUT_THINKING]
        yield Sweep(options, prepared, workload, adapter.build_files(options), untrained)
