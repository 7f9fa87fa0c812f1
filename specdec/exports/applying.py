"""Give the entry that was measured its recommended drafting, once the new entry has been seen to serve."""

from pathlib import Path

from pydantic import BaseModel, Field

from specdec import progress, storage
from specdec.catalog import CURRENT
from specdec.errors import ExternalError, RefusedError
from specdec.exports import keeping
from specdec.exports.deployment import choose_deployment
from specdec.exports.editing import plan_lasting_edit
from specdec.exports.proving import prove
from specdec.exports.setup import find_entry
from specdec.results.result import SweepResult
from specdec.toolchain.llamacpp.flags import split_command


class Applied(BaseModel):
    file: str
    name: str
    diff: str = Field(default="", exclude=True)  # empty: there is nothing to change. It may show the entry's keys
    warnings: list[str] = []
    is_written: bool = False
    backup: str | None = None
    proof: str = ""  # what the new entry answered


def apply_result(
    result: SweepResult, file: Path, name: str | None = None, *, write: bool = False, consent: progress.Consent = False
) -> Applied:
    """For a result that was just measured here. Without `write`, nothing is started or written."""
    editor, name, _ = find_entry(file, name)
    advice, applied = result.recommendation, Applied(file=str(file), name=name)
    if advice.trial == CURRENT or advice.verdict == "inconclusive":
        return applied
    deployment = choose_deployment(result, None, name)
    keeping.require_drafter(deployment)
    if write:
        storage.require_writable(file.resolve())
    deployment = keeping.as_if_kept(deployment)
    deployment, edit = plan_lasting_edit(file, editor, deployment, consent, is_named=True, dry_run=not write)
    applied.diff, applied.warnings = edit.diff, edit.warnings
    if not (write and edit.diff):
        return applied

    try:
        with progress.Task("Trying the new entry"):
            applied.proof = prove(edit.launch, split_command(deployment.trial.command)[0])
    except ExternalError as error:
        raise RefusedError(
            f"the new entry did not serve, so {file} stays as it is",
            detail="\n".join(filter(None, (error.message, error.detail, error.fix))),
            fix="If your own server holds the GPU's memory, stop it and try again.",
        ) from error
    applied.backup, applied.is_written = str(edit.save()), True
    for note in keeping.where_kept(deployment, dry_run=False):
        progress.note(note)
    return applied
