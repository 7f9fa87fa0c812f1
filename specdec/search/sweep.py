"""Measure a prepared engine on a workload, and recommend a setting."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from specdec import progress, storage
from specdec.catalog import CURRENT, NO_DRAFTING
from specdec.engines.adapter import Prepared
from specdec.engines.context import context_on
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.plan import Plan
from specdec.engines.protocol import Setting
from specdec.engines.registry import choose
from specdec.entries.entry import Entry
from specdec.entries.formats.command import NAME
from specdec.errors import ExternalError
from specdec.measure.measurements import bare_trial
from specdec.measure.runs import Runs, journaled_runs
from specdec.measure.warnings import find_warnings
from specdec.progress import Consent
from specdec.results.result import Load, Skipped, SweepResult
from specdec.results.result_file import keep_result, write_result
from specdec.results.verdict import judged
from specdec.search.confirm import OPENING_PASSES, Passes
from specdec.search.dimensions import Standing
from specdec.search.drafting_rows import LENGTH
from specdec.search.estimators import Estimator, TimedRounds, WholeAnswers
from specdec.search.expert_offload import fit_experts
from specdec.search.loop import Findings, Search
from specdec.sources.names import published_drafter
from specdec.sources.published import TRAINED_WITHOUT_THINKING
from specdec.toolchain import hardware
from specdec.toolchain.acceptance import near_zero_warning
from specdec.toolchain.hardware import describe_hardware
from specdec.version import __version__
from specdec.workload import replay_guard
from specdec.workload.traffic import how_to_collect
from specdec.workload.workload import Workload

SCOUTING_SHARE = 0.35  # of the budget
_USUAL_BUDGET, _BUDGET_WITHOUT_ROUNDS = 600, 1800
_SHARE_WITHOUT_ROUNDS = 0.65
_STARTS_FOR_ROUNDS = 20  # that the time for scouting would hold


@dataclass(frozen=True)
class Sweep:
    options: SweepOptions
    prepared: Prepared
    workload: Workload
    engine_files: Sequence[Path] = ()
    unused_to_thinking: Sequence[str] = ()  # drafters whose makers trained them on answers alone
    untried: Sequence[Skipped] = ()
    keeps_a_gain: bool = False  # so that the run that applies it need not measure again

    def measure(
        self, result_file: Path | None = None, search: Callable[["Sweep", Runs], SweepResult] | None = None
    ) -> SweepResult:
        """Without another `search`, it measures what the options ask for."""
        prepared, workload = self.prepared, self.workload
        plan = fit_experts(prepared.plan, prepared.engine, prepared.expert_layers, workload.requests[0])
        with journaled_runs(prepared, workload, self._journal_key(plan), fresh=self.options.fresh) as runs:
            with runs.progress.shown_as("Comparing the settings"):
                result = (search or Sweep._as_asked)(replace(self, prepared=replace(prepared, plan=plan)), runs)
            runs.keeps_journal = self.keeps_a_gain and result.recommendation.verdict == "faster"
            keep_result(result)
            if result_file:
                write_result(result_file, result)
        return result

    @property
    def plain(self) -> Setting:
        settings = self.prepared.plan.settings
        return next((setting for setting in settings if setting.method == NO_DRAFTING), settings[0])

    def estimator(
        self, runs: Runs, plain: Setting, prompts: Sequence[int], max_tokens: int, round_seconds: float
    ) -> Estimator:
        if self._times_rounds:
            return TimedRounds(runs, plain, prompts, max_tokens, round_seconds)
        return WholeAnswers(runs, plain, prompts, max_tokens)

    @property
    def _times_rounds(self) -> bool:
        """Single rounds say nothing of a batch, of how settings of the target compare, or of a drafter's room."""
        plain = [each for each in self.prepared.plan.settings if each.method == NO_DRAFTING and each.id != CURRENT]
        is_one_target = len(plain) <= 1 and not self.prepared.host.is_spilled
        return bool(self.prepared.single_rounds) and self.options.concurrency == 1 and is_one_target

    def _journal_key(self, plan: Plan) -> str:
        engine, inputs, options = self.prepared.engine, self.prepared.inputs, self.options
        commands = [(setting, engine.command(setting)) for setting in plan.settings]
        stamps = [*map(storage.stamp, self.engine_files)]
        asked: tuple[object, ...] = (self.workload.requests, options.concurrency, options.passes)
        entry = options.entry
        asked += (entry.environment, entry.wrapper, entry.container, self.prepared.entry) if entry else ()
        return storage.short_digest(commands, inputs, stamps, engine.info(), *asked)

    def _as_asked(self, runs: Runs) -> SweepResult:
        options, plan = self.options, self.prepared.plan
        is_slow = bool(plan.lengths) and not self._times_rounds
        budget = options.budget or (_BUDGET_WITHOUT_ROUNDS if is_slow else _USUAL_BUDGET)
        if any(setting.never_forgets for setting in plan.settings):  # then no prompt may be sent twice
            shares = replay_guard.shares(self.workload.requests, options.concurrency)
            passes = Passes(options.budget or math.inf, opening=len(shares), ends_there=True, shares=shares)
        elif options.passes:
            passes = Passes(options.budget or math.inf, opening=options.passes, ends_there=True)
        else:
            uncut = 0 if options.budget and not plan.lengths else OPENING_PASSES
            passes = Passes(budget, uncut, follows_search=bool(plan.lengths), may_be_short=self.workload.is_repeatable)
        runs.expect(passes.deadline, 0 if plan.lengths else passes.opening * len(plan.settings))
        scouting = budget * (_SHARE_WITHOUT_ROUNDS if is_slow else SCOUTING_SHARE)
        estimator = self.estimator(runs, self.plain, range(runs.prompt_count), 0, scouting / _STARTS_FOR_ROUNDS)
        search = Search(Standing(plan, estimator, self.plain), runs)
        search.scout([LENGTH], scouting, scouting)
        findings = search.confirm(passes, confirms_all=True)
        if not findings.measurements.is_settled:
            findings.warnings.append("The time ran out with close settings left. A larger --budget narrows it.")
        return self.result(findings, runs)

    def result(self, findings: Findings, runs: Runs, load: Load | None = None) -> SweepResult:
        prepared, measurements, advice = self.prepared, findings.measurements, findings.advice
        if not advice:
            raise runs.runner.first_failure or ExternalError("every trial failed", fix="Run it again to see why.")
        trials = measurements.trials(advice.baseline, self.workload.categories, prepared.engine.command)
        for trial in trials:
            trial.estimated_speedup = findings.expected.get(trial.id)
        prepared.mark_seen(trials, self.workload.requests)
        trials += [bare_trial(each, [], error, prepared.engine.command(each)) for each, error in findings.failures]
        repeatable = self.workload.is_repeatable and not prepared.synthetic
        places = [prompt.place for prompt in self.workload.prompts]
        warnings = [*prepared.warnings, *find_warnings(measurements, places, repeatable=repeatable)]
        warnings += [*self.workload.warnings, *findings.warnings]
        if any(sample.reasoning_share for trial in trials for sample in trial.samples):
            warnings += [f"{name} was not trained on reasoning. Try --no-thinking." for name in self.unused_to_thinking]
        if prepared.synthetic:
            warnings.insert(0, "These results are synthetic: the engine faked its acceptance.")
        result = SweepResult(
            specdec=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            trials=trials,
            entry=prepared.entry,
            untried=[*self.untried, *self.prepared.untried, *findings.untried],
            load=load,
            recommendation=advice,
            estimates=findings.estimates,
            warnings=warnings,
            notes=prepared.notes_on(trials),
            synthetic=prepared.synthetic,
            seconds=runs.seconds,
            inputs=prepared.inputs,
            workload=self.workload.record(),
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
    if options.entry and options.prompts is None:
        progress.note(_how_to_collect(options.entry))
    context = context_on(models.target, workload, options) if "target" in adapter.accepts else workload.context
    if "target" in adapter.accepts:  # a running server is meant to hold its GPU
        for warning in hardware.busy_gpu_warnings():
            progress.warn(warning)
    prepared = adapter.prepare(options, models, context, consent)
    if prepared.entry and options.entry:
        workload.serve_with(prepared.entry.served.sampling, options.entry.filters)
    with closing(prepared.engine):
        replay_guard.prefer_unsent(workload, prepared.sent_earlier.values())
        untrained = [d.label for d in models.drafters if published_drafter(d.all_names) in TRAINED_WITHOUT_THINKING]
        yield Sweep(options, prepared, workload, adapter.build_files(options), untrained)


def _how_to_collect(entry: Entry) -> str:
    """Only a router's file and llama-swap's name their models, and only llama-swap's has programs."""
    if entry.name in (None, NAME) or entry.pid or entry.container:
        return how_to_collect("server")
    return how_to_collect("proxy" if entry.program else "router", str(entry.name))
