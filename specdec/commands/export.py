"""export: write a measured trial as a server's settings."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from specdec import progress, storage
from specdec.catalog import LLAMA_SERVER
from specdec.errors import RefusedError
from specdec.exports import keeping
from specdec.exports.deployment import Deployment, choose_deployment, comments
from specdec.exports.editing import plan_lasting_edit
from specdec.exports.llamacpp import in_dialect_of
from specdec.exports.table import SERVERS, choose_server, server_of_command
from specdec.results.permissions import granted, refusal
from specdec.results.result import SweepResult
from specdec.results.result_file import last_result, read_result
from specdec.results.trust import needed_permissions


class Exported(BaseModel):
    server: str
    trial: str
    method: str
    n_max: int
    name: str
    measured: bool  # False: the sweep ran on another engine than this server's
    text: str
    command: list[str]  # for the servers whose settings are one
    notes: list[str]
    kept: dict[str, str] = {}  # the lasting path of each cached file that the settings name
    into: str | None = None
    diff: str = ""  # of that file
    backup: str | None = None
    warnings: list[str] = []  # about its entry
    dry_run: bool = False


def export(
    result: str | Path | SweepResult | None = None,
    server: str = LLAMA_SERVER,
    *,
    trial: str | None = None,
    name: str | None = None,
    into: str | Path | None = None,
    dry_run: bool = False,
    allow: str | Sequence[str] = (),
    yes: progress.Consent = False,
) -> Exported:
    """The recommended trial, or the named one, as `server`'s settings. `into` updates its entry in a file.

    Without a result, it takes the last one that was measured.
    """
    file = None if into is None else storage.user_path(into)
    server, permitted = choose_server(server, file), granted(allow)
    result = last_result() if result is None else result
    measured = result if isinstance(result, SweepResult) else read_result(storage.user_path(result))
    deployment = choose_deployment(measured, trial, name)
    server = server_of_command(deployment) if file and server == LLAMA_SERVER else server
    chosen = SERVERS[server]
    if refused := needed_permissions(measured, deployment.trial, permitted, with_command=deployment.has_server_command):
        raise refusal("this result was not measured here, and brings more than models and tuning flags", refused)
    chosen.write(deployment)  # what can't be expressed is refused before any file is written
    if file:
        _require_fit_to_apply(deployment, file, dry_run=dry_run)
    deployment, dialect_marks = in_dialect_of(chosen.dialect_of, deployment)

    deployment, edit = keeping.as_if_kept(deployment), None
    if file and chosen.editor:
        deployment, edit = plan_lasting_edit(
            file, chosen.editor, deployment, yes, is_named=name is not None, dry_run=dry_run
        )
    else:
        deployment = keeping.keep_files(deployment, chosen.write(deployment).text, yes, dry_run=dry_run)
    for note in keeping.where_kept(deployment, dry_run=dry_run):
        progress.note(note)

    settings = chosen.write(deployment)
    marks = [*settings.marks, *dialect_marks]
    if other := settings.translated_for:
        marks.insert(
            0, f"Not measured on {other}: the sweep ran on {deployment.engine}, and the best n-max may differ."
        )
    exported = Exported(
        server=server,
        trial=deployment.trial.id,
        method=deployment.trial.method,
        n_max=deployment.trial.n_max,
        name=deployment.name,
        measured=not settings.translated_for,
        text=comments(marks) + settings.text,
        command=settings.command,
        notes=[*marks, *_advice(deployment)],
        kept=dict(deployment.kept),
        dry_run=dry_run,
    )
    if edit:
        exported.into, exported.diff, exported.warnings = str(into), edit.diff, edit.warnings
        if not dry_run and (backup := edit.save()):
            exported.backup = str(backup)
        for warning in edit.warnings:
            progress.warn(warning)
    return exported


def _require_fit_to_apply(deployment: Deployment, file: Path, *, dry_run: bool) -> None:
    advice = deployment.result.recommendation
    if advice.verdict == "inconclusive" and not deployment.is_chosen:
        raise RefusedError(
            f"the result is inconclusive, so {file} stays as it is",
            fix=f"Sweep for longer, or name a trial: --trial {advice.best_drafting or advice.trial}",
        )
    keeping.require_drafter(deployment)
    if not dry_run or file.exists() != file.is_file():
        storage.require_writable(file.resolve())


def _advice(deployment: Deployment) -> list[str]:
    advice, notes = deployment.result.recommendation, []
    if not deployment.is_chosen and not deployment.drafts and advice.best_drafting:
        notes.append(
            f"The verdict is {advice.verdict}, so these settings don't draft. "
            f"For the best that does, add: --trial {advice.best_drafting}"
        )
    files = (model.file for model in (deployment.target, deployment.drafter) if model and model.file)
    absent = (file for file in files if file not in deployment.kept.values() and not Path(file).exists())
    return notes + [f"{file} is not on this machine." for file in absent]
