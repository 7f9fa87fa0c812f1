"""export: write a measured trial as a server's settings."""

from pathlib import Path

from pydantic import BaseModel

from specdec import storage
from specdec.catalog import LLAMA_SERVER
from specdec.errors import InputError
from specdec.publish.servers.deployment import Deployment, choose_deployment, comments
from specdec.publish.servers.editing import update_file
from specdec.publish.servers.llamacpp import in_dialect_of
from specdec.publish.servers.table import SERVERS
from specdec.tuning.result import SweepResult
from specdec.tuning.result_file import read_result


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
    into: str | None = None


def export(
    result: str | Path | SweepResult,
    server: str = LLAMA_SERVER,
    *,
    trial: str | None = None,
    name: str | None = None,
    into: str | Path | None = None,
) -> Exported:
    """The recommended trial, or the named one, as `server`'s settings. `into` updates its entry in a file."""
    server = server.strip().lower()
    if server not in SERVERS:
        raise InputError(f"{server!r} is not a server that specdec knows", fix=f"Choose one of: {', '.join(SERVERS)}.")
    chosen = SERVERS[server]
    if into is not None and not chosen.editor:
        editable = (name for name, other in SERVERS.items() if other.editor)
        raise InputError(
            f"--into can't update a file for {server}", fix=f"It works with --for {' or '.join(editable)}."
        )
    measured = result if isinstance(result, SweepResult) else read_result(storage.user_path(result))
    deployment = choose_deployment(measured, trial, name)
    chosen.write(deployment)  # what can't be expressed is refused before any file is written
    deployment, dialect_marks = in_dialect_of(chosen.dialect_of, deployment)
    if into is not None and chosen.editor:
        deployment = update_file(storage.user_path(into), chosen.editor, deployment, is_named=name is not None)
    settings = chosen.write(deployment)
    marks = [*settings.marks, *dialect_marks]
    if other := settings.translated_for:
        marks.insert(
            0, f"Not measured on {other}: the sweep ran on {deployment.engine}, and the best n-max may differ."
        )
    return Exported(
        server=server,
        trial=deployment.trial.id,
        method=deployment.trial.method,
        n_max=deployment.trial.n_max,
        name=deployment.name,
        measured=not settings.translated_for,
        text=comments(marks) + settings.text,
        command=settings.command,
        notes=[*marks, *_advice(deployment, is_chosen=trial is not None)],
        into=None if into is None else str(into),
    )


def _advice(deployment: Deployment, *, is_chosen: bool) -> list[str]:
    advice, notes = deployment.result.recommendation, []
    if not is_chosen and not deployment.drafts and advice.best_drafting:
        notes.append(
            f"The verdict is {advice.verdict}, so these settings don't draft. "
            f"For the best that does, add: --trial {advice.best_drafting}"
        )
    files = (model.file for model in (deployment.target, deployment.drafter) if model and model.file)
    notes += [f"{file} is not on this machine." for file in files if not Path(file).exists()]
    return notes
