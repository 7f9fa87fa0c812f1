"""run: do all the steps from a recipe, as its lock file pins them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SerializerFunctionWrapHandler, model_serializer

from specdec import progress, storage
from specdec.commands.export import SERVERS, export
from specdec.commands.report import report
from specdec.commands.sweep import require_result_file, sweep_with
from specdec.engines.registry import prepare_rig
from specdec.errors import InputError, RefusedError
from specdec.recipe import outputs, trust
from specdec.recipe.inputs import open_inputs
from specdec.recipe.job import Job
from specdec.recipe.lock import lock_path
from specdec.recipe.pinning import Pinning
from specdec.recipe.reading import read_recipe
from specdec.recipe.record import read_record, record_path
from specdec.recipe.schema import PublishTable, Recipe, RequireTable
from specdec.recipe.steps import Step, list_steps
from specdec.tuning.options import SweepOptions
from specdec.tuning.prompts import load_prompts
from specdec.tuning.protocol import EngineInfo, close_engine
from specdec.tuning.result import SweepResult

Programs = str | Path | Sequence[str | Path] | None

_ANY_CONTEXT = 4096
_SETTINGS_HEADER = "# Written by `specdec run`. While this line is here, a run may replace the file.\n"


class Ran(BaseModel):
    steps: list[Step]
    lock: str
    changes: list[str]  # to the lock file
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
    server: Programs = None,
    python: Programs = None,
    engine_flags: Sequence[str] = (),
    output: str | Path | None = None,
    yes: progress.Consent = False,
) -> Ran:
    """Fetch, verify, convert and sweep as a recipe says. Its paths are relative to its own folder."""
    if locked and update:
        raise InputError("--locked keeps the pins and --update moves them", fix="Choose one.")
    file = storage.user_path(recipe).absolute()
    plan = read_recipe(file)
    if engine_flags and plan.sweep is None:
        progress.warn(f"The engine flags have no effect: {file.name} has no [sweep] table.")
    servers, pythons = _listed(server), _listed(python)
    chosen = storage.user_path(folder).absolute() if folder else None
    allowed = [allow] if isinstance(allow, str) else allow
    trust.require_allowed(_without_replaced(plan, servers=servers, pythons=pythons), file, chosen, allowed)
    out = chosen or trust.default_folder(file)
    result_files = _result_files(plan, out, output)
    is_shared = out != trust.default_folder(file)
    written = [lock_path(file), *result_files, *_published_files(plan, out, is_shared=is_shared)]

    pinning = Pinning(plan, lock_path(file), "locked" if locked else "update" if update else "keep")
    job = Job(plan, file.parent, open_inputs(plan, file.parent, pinning.pins), servers, pythons, engine_flags)
    options = job.sweep_options(fresh=fresh)
    if job.prompts:
        load_prompts(job.prompts[1])
    pinning.see_inputs(job.inputs, job.prompts)
    read = [file, *job.local_files]
    named = [trust.located(plan.convert.output, out)] if plan.convert.output else []
    outputs.require_apart([*written, *named], read)
    earlier = read_record(record_path(job, options, pinning.now.inputs)) if options and not fresh else None
    is_converted = not pinning.changes and outputs.are_in_place(pinning.now.outputs, out)
    steps = list(list_steps(job, is_converted=is_converted, is_swept=earlier is not None))
    ran = Ran(steps=steps, lock=str(pinning.path), changes=list(map(str, pinning.changes)))
    if dry_run:
        return ran

    if not locked:
        storage.require_writable(pinning.path)
    made = outputs.make_outputs(job, yes)
    outputs.require_apart([*written, *(trust.located(converted.name, out) for converted in made)], read)
    hashes = outputs.hashes_of(made)
    if pinning.has_other_bytes(hashes):
        progress.note(f"The drafter is not as in {pinning.path.name}. The cache may be at fault, so it is made anew.")
        made = outputs.make_outputs(job, yes, force=True)
        hashes = outputs.hashes_of(made)
    prepared = options and job.with_converted(options, [converted.made for converted in made])
    if engine := prepared and _engine_for(prepared, yes):
        pinning.see_engine(f"{engine.name} {engine.version}")
    pinning.see_inputs(job.inputs, job.prompts)  # now with the files that were downloaded
    pinning.see_outputs(hashes)
    own_folder = trust.default_folder(file.parent.resolve() / file.name)  # not where a link named out leads
    outputs.place_outputs(job, made, hashes, out, own_folder)
    pinning.save()
    ran.changes = list(map(str, pinning.changes))
    ran.outputs = {str(trust.located(name, out)): digest for name, digest in pinning.now.outputs.items()}
    if options and prepared and engine:
        record = record_path(job, options, pinning.now.inputs)  # anew, since the engine may just have been built
        earlier = None if fresh else read_record(record)
        steps[-1].done = earlier is not None and _is_same_engine(earlier.engine, engine)
        ran.result = earlier if earlier and steps[-1].done else _sweep(prepared, record, yes)
        for path in result_files:
            storage.write_text(path, ran.result.model_dump_json(indent=1) + "\n")
        ran.files = [str(path) for path in (*result_files, *_publish(plan.publish, result_files[0], out))]
        ran.failures = list(_missed_floors(plan.require, ran.result))
    return ran


def _engine_for(options: SweepOptions, consent: progress.Consent) -> EngineInfo:
    """Gets all ready for the sweep, so that the lock is checked before the measuring and not after it."""
    rig = prepare_rig(options, options.context or _ANY_CONTEXT, consent)
    try:
        return rig.engine.info()
    finally:
        close_engine(rig.engine)


def _sweep(options: SweepOptions, record: Path, consent: progress.Consent) -> SweepResult:
    result = sweep_with(options, None, consent)
    if not options.urls and not any(trial.error for trial in result.trials):
        storage.write_text(record, result.model_dump_json())
    return result


def _is_same_engine(one: EngineInfo, other: EngineInfo) -> bool:
    return (one.name, one.version, one.devices) == (other.name, other.version, other.devices)


def _published_files(plan: Recipe, out: Path, *, is_shared: bool) -> list[Path]:
    """A folder that the user chose may hold their server's own settings, under the same names."""
    if plan.sweep is None:
        return []
    settings = [out / SERVERS[server][1] for server in dict.fromkeys(plan.publish.export)]
    files = [*(out / f"report.{form}" for form in dict.fromkeys(plan.publish.report)), *settings]
    for path in files:
        storage.require_writable(path)
    for path in settings if is_shared else ():
        if not trust.is_free_or_marked(path, _SETTINGS_HEADER):
            raise InputError(
                f"{path} exists, and is not marked as written by specdec run",
                fix="Remove it, or choose another --folder. To update a server's own file, use specdec export --into.",
            )
    return files


def _publish(wanted: PublishTable, result_file: Path, out: Path) -> Iterator[Path]:
    for form in dict.fromkeys(wanted.report):
        report(result_file, output=(path := out / f"report.{form}"))
        yield path
    for server in dict.fromkeys(wanted.export):
        path = out / SERVERS[server][1]
        try:
            settings = export(result_file, server, trial=wanted.trial, name=wanted.name)
            storage.write_text(path, _SETTINGS_HEADER + settings.text)
            yield path
        except RefusedError as refusal:  # which trial wins is not known beforehand
            progress.warn(f"No settings for {server}: {refusal.message}.")
            path.unlink(missing_ok=True)


def _missed_floors(floors: RequireTable, result: SweepResult) -> Iterator[str]:
    name = result.recommendation.best_drafting
    for key, floor in floors.model_dump(exclude_none=True).items():
        value = name and getattr(result.trial(name), "acceptance_rate" if key == "acceptance" else key)
        is_against_itself = key == "speedup" and name == result.recommendation.baseline
        if result.synthetic or is_against_itself or not isinstance(value, float):
            yield f"{key} must be at least {floor:g}, but it was not measured"
        elif value < floor:
            yield f"{key} must be at least {floor:g}, but {name} has {value:.3f}"


def _result_files(plan: Recipe, out: Path, output: str | Path | None) -> list[Path]:
    if plan.sweep is None:
        if output:
            raise InputError("-o saves a sweep's result, and this recipe has no [sweep]", fix="Use --folder.")
        return []
    files = [trust.located(plan.sweep.output, out), *([storage.user_path(output)] if output else [])]
    for path in files:
        require_result_file(path)
    return files[:1] if files[0].resolve() == files[-1].resolve() else files


def _listed(programs: Programs) -> Sequence[str | Path]:
    return [programs] if isinstance(programs, str | Path) else programs or []


def _without_replaced(plan: Recipe, **programs: Sequence[str | Path]) -> Recipe:
    """The recipe's programs don't run if the user names others."""
    replaced = {key: None for key, named in programs.items() if named}
    return plan.model_copy(update={"sweep": plan.sweep and plan.sweep.model_copy(update=replaced)})
