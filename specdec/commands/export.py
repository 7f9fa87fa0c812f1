"""export: write a measured trial as a server's settings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from specdec import progress, storage
from specdec.catalog import LLAMA_SERVER
from specdec.entries.settings_file import open_settings
from specdec.errors import InputError
from specdec.exports import keeping
from specdec.exports.applying import export_into
from specdec.exports.deployment import Deployment, choose_deployment, comments, without_p_min
from specdec.exports.llamacpp import in_dialect_of
from specdec.exports.table import SERVERS, choose_server, server_of_command
from specdec.results.explanations import greedy_note
from specdec.results.permissions import granted, refusal
from specdec.results.result import SweepResult
from specdec.results.result_file import last_result, read_result
from specdec.results.trust import needed_permissions
from specdec.results.verdict import judge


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
    prompts: str | Path | Sequence[Any] | None = None,
    dry_run: bool = False,
    allow: str | Sequence[str] = (),
    yes: progress.Consent = False,
) -> Exported:
    """The recommended trial, or the named one, as `server`'s settings. `into` updates its entry in a file.

    Without a result, it takes the last one that was measured.
    """
    file = None if into is None else storage.user_path(into)
    if prompts is not None and not file:
        raise InputError("--prompts is for measuring the entry that --into names", fix="Leave it out, or add --into.")
    server, permitted = choose_server(server, file), granted(allow)
    result = last_result() if result is None else result
    measured = result if isinstance(result, SweepResult) else read_result(storage.user_path(result))
    deployment = choose_deployment(measured, trial, name)
    server = server_of_command(deployment) if file and server == LLAMA_SERVER else server
    chosen = SERVERS[server]
    if refused := needed_permissions(measured, deployment.trial, permitted, with_command=deployment.has_server_command):
        raise refusal("this result was not measured here, and brings more than models and tuning flags", refused)
    deployment, p_min_marks = (deployment, []) if chosen.has_p_min else without_p_min(deployment)
    chosen.settings(deployment)  # what can't be expressed is refused before any file is written
    deployment, dialect_marks = in_dialect_of(chosen.dialect_of, deployment)

    applied = None
    if file:
        applied = export_into(
            deployment,
            open_settings(file, chosen.format),
            lambda kept: chosen.write(kept).command,
            is_named=name is not None,
            prompts=prompts,
            write=not dry_run,
            consent=yes,
        )
        deployment = replace(deployment, name=applied.name, kept=applied.kept)
    else:
        deployment = keeping.as_if_kept(deployment)
        deployment = keeping.keep_files(deployment, chosen.settings(deployment).text, yes, dry_run=dry_run)

    settings = chosen.settings(deployment)
    marks = [*settings.marks, *p_min_marks, *dialect_marks, *(greedy_note(measured) if deployment.drafts else ())]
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
    if applied:
        exported.into, exported.diff, exported.backup = str(into), applied.diff, applied.backup
        exported.warnings = applied.warnings
        for warning in applied.warnings:
            progress.warn(warning)
    return exported


def _advice(deployment: Deployment) -> list[str]:
    verdict, best, notes = judge(deployment.result), deployment.result.recommendation.best_drafting, []
    if not deployment.is_chosen and not deployment.drafts and best:
        notes.append(
            f"The verdict is {verdict.outcome}, so these settings don't draft. "
            f"For the best that does, add: --trial {best}"
        )
    files = (model.file for model in (deployment.target, deployment.drafter) if model and model.file)
    absent = (file for file in files if file not in deployment.kept.values() and not Path(file).exists())
    return notes + [f"{file} is not on this machine." for file in absent]
