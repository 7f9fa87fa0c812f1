"""export: write a measured trial as a server's settings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from specdec import progress, storage
from specdec.catalog import LLAMA_SERVER
from specdec.errors import InputError
from specdec.exports import keeping
from specdec.exports.applying import Update
from specdec.exports.deployment import Deployment, choose_deployment, comments, without_p_min
from specdec.exports.llamacpp import in_dialect_of
from specdec.exports.table import SERVERS, Server, known_server, open_for
from specdec.quoting import file_name
from specdec.results.explanations import greedy_note
from specdec.results.permissions import granted, refusal
from specdec.results.result import SweepResult, Verdict
from specdec.results.result_file import last_result, read_result, was_measured_here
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
    verdict: Verdict | None = None  # about that very entry, which allowed the change
    proof: str = ""  # what the new entry answered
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
    server, permitted = known_server(server), granted(allow)
    result = last_result() if result is None else result
    measured = result if isinstance(result, SweepResult) else read_result(storage.user_path(result))
    deployment = choose_deployment(measured, trial, name)
    if refused := needed_permissions(measured, deployment.trial, permitted, with_command=deployment.has_server_command):
        raise refusal("this result was not measured here, and brings more than models and tuning flags", refused)
    deployment = replace(deployment, trusts_program="programs" in permitted or was_measured_here(measured))
    if file is None:
        return _printed(deployment, server, yes, dry_run=dry_run)

    server, settings = open_for(server, file, deployment)
    deployment, marks = _adapted(deployment, SERVERS[server])
    applied = Update(settings, write=not dry_run, consent=yes).export(deployment, SERVERS[server], name, prompts)
    for warning in applied.warnings:
        progress.warn(warning)
    deployment = replace(deployment, name=applied.name, kept=applied.kept)
    exported = _described(deployment, server, marks if applied.verdict else [*marks, *_greedy_marks(deployment)])
    change = {field: getattr(applied, field) for field in ("diff", "backup", "warnings", "proof", "verdict")}
    return exported.model_copy(update=change | {"into": str(into), "dry_run": dry_run})


def _printed(deployment: Deployment, server: str, consent: progress.Consent, *, dry_run: bool) -> Exported:
    deployment, marks = _adapted(deployment, SERVERS[server])
    kept = keeping.as_if_kept(deployment)
    text = SERVERS[server].settings(kept).text
    if deployment.drafter and file_name(deployment.drafter.file or "") in text:  # others load its original
        keeping.require_drafter(deployment, is_started=False)
    deployment = keeping.named_in(text, kept)
    if not dry_run:
        keeping.keep_files(deployment, consent)
    return _described(deployment, server, [*marks, *_greedy_marks(deployment)]).model_copy(update={"dry_run": dry_run})


def _adapted(deployment: Deployment, server: Server) -> tuple[Deployment, list[str]]:
    """As that server can run it, and how that differs from what was measured."""
    deployment, p_min_marks = (deployment, []) if server.has_p_min else without_p_min(deployment)
    server.settings(deployment)  # what can't be expressed is refused before any file is written
    deployment, dialect_marks = in_dialect_of(server.dialect_of, deployment)
    return deployment, [*p_min_marks, *dialect_marks]


def _greedy_marks(deployment: Deployment) -> list[str]:
    return greedy_note(deployment.result) if deployment.drafts else []


def _described(deployment: Deployment, server: str, more_marks: list[str]) -> Exported:
    settings = SERVERS[server].settings(deployment)
    marks = [*settings.marks, *more_marks]
    if other := settings.translated_for:
        unmeasured = f"Not measured on {other}: the sweep ran on {deployment.engine}, and the best n-max may differ."
        marks.insert(0, unmeasured)
    return Exported(
        server=server,
        trial=deployment.trial.id,
        method=deployment.trial.method,
        n_max=deployment.trial.n_max,
        name=deployment.name,
        measured=not settings.translated_for,
        text=(comments(marks) if SERVERS[server].has_comments else "") + settings.text,
        command=settings.command,
        notes=[*marks, *_advice(deployment)],
        kept=dict(deployment.kept),
    )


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
