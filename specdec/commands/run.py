"""run: do all the steps from a recipe, as its lock file pins them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

from specdec import own_files, progress, storage
from specdec.commands.export import export
from specdec.commands.report import report
from specdec.engines.adapter import Step
from specdec.errors import InputError, RefusedError
from specdec.recipe import outputs, trust
from specdec.recipe.inputs import copies_by_role, open_inputs
from specdec.recipe.job import Job
from specdec.recipe.lock import lock_path
from specdec.recipe.outputs import OTHER_SETTINGS, SETTINGS_HEADER, Destinations
from specdec.recipe.pinning import Pinning
from specdec.recipe.reading import read_recipe
from specdec.recipe.record import keep_record, read_record, record_path
from specdec.recipe.schema import Recipe, missed_requirements
from specdec.recipe.steps import list_steps
from specdec.results.result import EngineInfo, SweepResult
from specdec.results.result_file import keep_result, write_result
from specdec.search.sweep import Sweep, prepared_sweep

Paths = str | Path | Sequence[str | Path] | None


class Ran(BaseModel):
    steps: list[Step]
    lock: str
    changes: list[str]  # to the lock file
    skipped: list[str] = []  # the steps that were done before this run
    outputs: dict[str, str] = {}  # each converted file's SHA-256
    files: list[str] = []  # the result, reports and settings
    failures: list[str] = []  # the floors that were missed
    result: SweepResult | None = None

    @model_serializer(mode="wrap")
    def _beside_result(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """In JSON a run is a sweep's result with more fields, so export and report take it."""
        fields = serialise(self)
        return (fields.pop("result") or {}) | dict(fields)


def run(
    recipe: str | Path,
    *,
    locked: bool = False,
    update: bool = False,
    dry_run: bool = False,
    fresh: bool = False,
    allow: str | Sequence[str] = (),
    folder: str | Path | None = None,
    target: str | Path | None = None,
    target_weights: str | Path | None = None,
    drafter: Paths = None,
    server: Paths = None,
    python: Paths = None,
    engine_flags: Sequence[str] = (),
    output: str | Path | None = None,
    yes: progress.Consent = False,
) -> Ran:
    """Fetch, verify, convert and sweep as a recipe says. Its paths are relative to its own folder.

    `target`, `target_weights` and `drafter` name copies of its models on this machine.
    """
    if locked and update:
        raise InputError("--locked keeps the pins and --update moves them", fix="Choose one.")
    file = storage.user_path(recipe).absolute()
    parsed = read_recipe(file)
    copies = copies_by_role(parsed, target, target_weights, _listed(drafter))
    if copies and update:
        raise InputError(
            "--update pins the models that the recipe names, not your copies", fix="Leave out one or the other."
        )
    if engine_flags and parsed.sweep is None:
        progress.warn(f"The engine flags have no effect: {file.name} has no [sweep] table.")
    servers, pythons = _listed(server), _listed(python)
    chosen_folder = storage.user_path(folder).absolute() if folder else None
    allowed = [allow] if isinstance(allow, str) else allow
    trust.require_allowed(_without_replaced(parsed, servers=servers, pythons=pythons), file, chosen_folder, allowed)
    destinations = Destinations(parsed, file, chosen_folder, output)
    pinning = Pinning(parsed, lock_path(file), "locked" if locked else "update" if update else "keep")
    inputs = open_inputs(parsed, file.parent, pinning.pins, copies)
    this_run = _Run(Job(parsed, file.parent, inputs, servers, pythons, engine_flags, fresh), pinning, destinations, yes)

    ran = this_run.preview()
    if not dry_run:
        if not (copies or pinning.path.exists()):
            storage.require_writable(pinning.path)
        this_run.carry_out(ran)
        ran.skipped = [step.name for step in ran.steps if step.done]
    return ran


@dataclass(frozen=True)
class _Run:
    job: Job
    pinning: Pinning
    destinations: Destinations
    consent: progress.Consent

    def preview(self) -> Ran:
        """The steps that are left. Nothing is written, and no weights are downloaded."""
        job, pinning = self.job, self.pinning
        job.require_readable_texts()
        pinning.see_inputs(job.inputs, job.texts)
        self.destinations.require_apart(filter(None, [job.recipe.convert.output]), job.local_files)
        is_converted = not pinning.changes and outputs.are_in_place(pinning.now.outputs, self.destinations.folder)
        steps = list_steps(job, is_converted=is_converted, is_swept=self._earlier_result() is not None)
        return Ran(steps=steps, lock=str(pinning.path), changes=list(map(str, pinning.changes)))

    def carry_out(self, ran: Ran) -> None:
        """Nothing reaches the output folder, and nothing is measured, until the lock has agreed to all of it."""
        made, hashes = self._convert()
        if self.job.options is None:
            self._pin_and_place(made, hashes, ran)
            return
        options = self.job.with_converted(self.job.options, [(output.role, output.converted) for output in made])
        with prepared_sweep(options, self.consent) as sweep:
            engine = sweep.prepared.engine.info()
            self.pinning.see_engine(engine)
            self._pin_and_place(made, hashes, ran)
            ran.result = self._earlier_result(engine)
            ran.steps[-1].done = ran.result is not None
            ran.result = ran.result or self._measure(sweep)
        keep_result(ran.result)  # it is the last one, even if it was measured earlier
        self.destinations.set_aside_unrecorded()
        for path in self.destinations.results:
            write_result(path, ran.result)
        ran.files = [str(path) for path in (*self.destinations.results, *self._publish())]
        ran.failures = list(missed_requirements(self.job.recipe.require, ran.result))

    def _convert(self) -> tuple[list[outputs.Output], dict[str, str]]:
        made = outputs.make_outputs(self.job, self.consent)
        self.destinations.require_apart([converted.name for converted in made], self.job.local_files)
        hashes = outputs.hashes_of(made)
        if not self.pinning.has_other_bytes(hashes):
            return made, hashes
        progress.note(
            f"The drafter is not as in {self.pinning.path.name}. The cache may be at fault, so it is made anew."
        )
        made = outputs.make_outputs(self.job, self.consent, force=True)
        return made, outputs.hashes_of(made)

    def _pin_and_place(self, made: list[outputs.Output], hashes: dict[str, str], ran: Ran) -> None:
        job, pinning, folder = self.job, self.pinning, self.destinations.folder
        pinning.see_inputs(job.inputs, job.texts)  # now with the files that were downloaded
        pinning.see_outputs(hashes)
        outputs.place_outputs(job, made, folder, pinning.pinned_outputs)
        pinning.save()
        ran.changes = list(map(str, pinning.changes))
        ran.outputs = {str(trust.located(name, folder)): digest for name, digest in hashes.items()}

    def _earlier_result(self, engine: EngineInfo | None = None) -> SweepResult | None:
        if self.job.options is None or self.job.fresh:
            return None
        return read_record(record_path(self.job, self.job.options, self.pinning.now.inputs), engine)

    def _measure(self, sweep: Sweep) -> SweepResult:
        assert self.job.options
        record, result = record_path(self.job, self.job.options, self.pinning.now.inputs), sweep.measure()
        keep_record(record, self.job.options, result)
        return result

    def _publish(self) -> Iterator[Path]:
        wanted, result_file = self.job.recipe.publish, self.destinations.results[0]
        for path in self.destinations.reports.values():
            report(result_file, output=path)
            yield path
        for server, path in self.destinations.settings.items():
            try:
                settings = export(result_file, server, trial=wanted.trial, name=wanted.name, yes=self.consent)
                own_files.write_text(path, SETTINGS_HEADER + settings.text, OTHER_SETTINGS)
                yield path
            except RefusedError as refusal:  # which trial wins is not known beforehand
                progress.warn(f"No settings for {server}: {refusal.message}.")
                own_files.remove(path)


def _listed(paths: Paths) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths or []


def _without_replaced(recipe: Recipe, **programs: Sequence[str | Path]) -> Recipe:
    """The recipe's programs don't run if the user names others."""
    replaced = {key: None for key, named in programs.items() if named}
    return recipe.model_copy(update={"sweep": recipe.sweep and recipe.sweep.model_copy(update=replaced)})
