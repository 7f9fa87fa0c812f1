"""Measure a prepared engine on a workload, and recommend a setting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from specdec import progress, storage
from specdec.errors import ExternalError
from specdec.toolchain.acceptance import near_zero_warning
from specdec.toolchain.hardware import describe_hardware
from specdec.tuning import figures, schedule
from specdec.tuning.expert_offload import fit_experts
from specdec.tuning.journal import Journal, journal_for
from specdec.tuning.measurements import Measurements, Visit
from specdec.tuning.plan import Plan
from specdec.tuning.protocol import Engine
from specdec.tuning.recommend import recommend
from specdec.tuning.result import PinnedModel, SweepResult, Trial
from specdec.tuning.result_file import remember_as_measured_here, write_result
from specdec.tuning.runner import Runner
from specdec.tuning.sending_once import measure_once
from specdec.tuning.warnings import find_warnings
from specdec.tuning.workload import Workload
from specdec.version import __version__


@dataclass(frozen=True)
class Prepared:
    """An engine whose files are all in place, and what to try on it."""

    engine: Engine
    plan: Plan
    inputs: dict[str, PinnedModel]  # "target", "drafter", "drafter-2", ...
    warnings: Sequence[str] = ()
    expert_layers: int | None = None  # for a mixture of experts: how many layers n-cpu-moe can move
    synthetic: bool = False  # it fakes its acceptance
    notes_on: Callable[[Sequence[Trial]], list[str]] = lambda trials: []


@dataclass(frozen=True)
class Sweep:
    prepared: Prepared
    workload: Workload
    unused_to_thinking: Sequence[str] = ()  # drafters whose makers trained them on answers alone

    def measure(self, result_file: Path | None = None) -> SweepResult:
        prepared, requests = self.prepared, self.workload.requests
        plan = fit_experts(prepared.plan, prepared.engine, prepared.expert_layers, requests[0])
        measurements = Measurements(plan, len(requests))
        with journal_for(self._journal_key(plan), fresh=self.workload.options.fresh) as journal:
            settled = self._gather(measurements, journal)
            result = self._result(measurements, settled=settled)
            remember_as_measured_here(result)
            if result_file:
                write_result(result_file, result)
        return result

    def _journal_key(self, plan: Plan) -> str:
        engine, inputs, options = self.prepared.engine, self.prepared.inputs, self.workload.options
        commands = [(setting, engine.command(setting)) for setting in plan.settings]
        # A GGUF's identity is its header, which other weights can share.
        files = [Path(model.file) for model in inputs.values() if model.file]
        stamps = [file.stat().st_mtime_ns for file in files if file.is_file()]
        asked = (self.workload.requests, options.concurrency, options.passes)
        return storage.short_digest(commands, inputs, stamps, engine.info(), *asked)

    def _gather(self, measurements: Measurements, journal: Journal) -> bool:
        """Measure, going on from an interrupted run of the same sweep. What failed then is tried again."""
        options = self.workload.options
        runner = Runner(self.prepared.engine, self.workload.requests, options.concurrency)

        def visit(order: schedule.Order) -> Visit:
            made = runner.visit(order)
            if made.error:
                progress.warn(f"{made.trial} failed: {made.error.splitlines()[0]}")
            else:
                journal.append(made)
            return made

        if earlier := journal.read():
            progress.note(f"Going on from {len(earlier)} engine starts of an interrupted sweep. --fresh starts anew.")
        for made in earlier:
            measurements.add(made)
        limits = schedule.Limits(options.budget, options.passes, self.workload.is_repeatable)
        if measurements.plan.sends_once:
            settled = measure_once(measurements, self.workload, visit)
        else:
            settled = schedule.measure(measurements, limits, visit)
        if not measurements.measured():
            raise runner.first_failure or ExternalError("every trial failed", fix="Run the command again to see why.")
        return settled

    def _result(self, measurements: Measurements, *, settled: bool) -> SweepResult:
        prepared, comparison = self.prepared, measurements.comparison()
        advice = recommend(measurements, comparison)
        trials = figures.trials(
            measurements, comparison, advice.baseline, self.workload.categories, prepared.engine.command
        )
        repeatable = self.workload.is_repeatable and not prepared.synthetic
        warnings = [*prepared.warnings, *find_warnings(measurements, comparison, repeatable=repeatable)]
        warnings += self.workload.warnings
        if any(sample.reasoning_share for trial in trials for sample in trial.samples):
            warnings += [f"{name} was not trained on reasoning. Try --no-thinking." for name in self.unused_to_thinking]
        if prepared.synthetic:
            warnings.insert(0, "These results are synthetic: the engine faked its acceptance.")
        if not settled:
            warnings.append(
                "The time ran out before the closest settings were told apart. A larger --budget narrows it."
            )
        result = SweepResult(
            specdec=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            trials=trials,
            recommendation=advice,
            estimates=figures.estimates(measurements, comparison, advice.baseline),
            warnings=warnings,
            notes=prepared.notes_on(trials),
            synthetic=prepared.synthetic,
            seconds=measurements.seconds,
            inputs=prepared.inputs,
            workload=self.workload.record(),
            engine=prepared.engine.info(),
            hardware=describe_hardware(),
        )
        if result.faulty_trials:
            result.warnings.append(near_zero_warning(result.faulty_trials))
        return result
