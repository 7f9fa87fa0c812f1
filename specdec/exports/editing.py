"""Update a model's entry in a server's own file."""

import difflib
import itertools
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from specdec import progress, storage
from specdec.errors import InputError
from specdec.exports import keeping
from specdec.exports.change import Change, plan_change
from specdec.exports.deployment import Deployment
from specdec.exports.differences import differences
from specdec.exports.launch import Launch, anchored
from specdec.textfiles import encodable, read_bytes
from specdec.toolchain.llamacpp.flags import Flag

_MOST_BYTES = 2 * 10**6  # 5,000 entries come to about half of that


@dataclass(frozen=True)
class Editor:
    kind: str
    suffixes: tuple[str, ...]
    fault_in: Callable[[str], str | None]
    entries_of: Callable[[str, Deployment], list[str]]  # those that load the measured target
    names_in: Callable[[str], list[str]]
    launch_in: Callable[[str, str], Launch | None]  # that of the named entry, if there is one
    measured_flags: Callable[[Deployment], list[Flag]]
    with_new_entry: Callable[[str, Deployment], str]
    with_change: Callable[[str, Deployment, Change], str]


@dataclass(frozen=True)
class Edit:
    path: Path
    name: str  # the entry's
    before: str
    after: str
    launch: Launch  # the entry's, after the change
    warnings: list[str]

    @property
    def diff(self) -> str:
        before, after = (text.removeprefix("\ufeff").splitlines() for text in (self.before, self.after))
        lines = difflib.unified_diff(before, after, str(self.path), str(self.path), n=2, lineterm="")
        return encodable("".join(f"{line}\n" for line in lines))

    def save(self) -> Path | None:
        """Gives the backup, if there was a file to change."""
        if self.after == self.before:
            return None
        with storage.locked(self.path):
            if _read(self.path) != self.before:
                raise InputError(f"{self.path} changed while specdec worked on it", fix="Run the command again.")
            names = (self.path.with_name(f"{self.path.name}.{number}.bak") for number in itertools.count(1))
            backup = next(name for name in names if not os.path.lexists(name)) if self.before else None
            if backup:
                _write(backup, self.before, like=self.path)
            _write(self.path, self.after, like=self.path)
        return backup


def plan_lasting_edit(
    file: Path, editor: Editor, deployment: Deployment, consent: progress.Consent, *, is_named: bool, dry_run: bool
) -> tuple[Deployment, Edit]:
    """Keeps the cached files that the entry needs, which only a first plan shows."""
    edit = _plan_edit(file, editor, deployment, is_named=is_named)
    settled = keeping.keep_files(replace(deployment, name=edit.name), edit.after, consent, dry_run=dry_run)
    return settled, edit if settled.kept == deployment.kept else _plan_edit(file, editor, settled, is_named=True)


def _plan_edit(path: Path, editor: Editor, deployment: Deployment, *, is_named: bool) -> Edit:
    """Nothing is written."""
    named, path = path, path.resolve()  # a link stays a link
    text = _read(path)
    if fault := editor.fault_in(text):
        raise InputError(f"{path} is not {editor.kind}", detail=fault, fix="Check the file, and --for.")
    if not is_named and (entries := editor.entries_of(text, deployment)):
        if len(entries) > 1:
            raise InputError(f"{path} loads this model as {' and as '.join(entries)}", fix="Choose with --name.")
        deployment = replace(deployment, name=entries[0])
    present, measured = editor.launch_in(text, deployment.name), editor.measured_flags(deployment)
    if present is None:
        edited, warnings = editor.with_new_entry(text, deployment), [_new_entry(deployment)]
    else:
        change = plan_change(present.flags, measured, deployment)
        edited, warnings = editor.with_change(text, deployment, change), change.warnings
    launch = editor.launch_in(edited, deployment.name)
    assert launch
    launch = anchored(launch, named)
    warnings += differences(launch.flags, measured, deployment)
    return Edit(path, deployment.name, text, edited, launch, [*map(encodable, warnings)])


def _new_entry(deployment: Deployment) -> str:
    return (
        f"{deployment.name} is a new entry, so check its context and slots: a sweep's hold only its own prompts. "
        "To update another entry instead, add --name."
    )


def read_settings(path: Path) -> str:
    """From bytes: line ends, a byte-order mark and comments in any encoding must survive."""
    return read_bytes(path, _MOST_BYTES).decode(errors="surrogateescape")


def _read(path: Path) -> str:
    return read_settings(path) if path.exists() else ""


def _write(path: Path, text: str, *, like: Path) -> None:
    with storage.replacing(path) as partial:
        partial.touch()
        if like.exists():
            _copy_access(like, partial)  # before the content, which may hold keys
        partial.write_bytes(text.encode(errors="surrogateescape"))


def _copy_access(original: Path, copy: Path) -> None:
    """After an export under sudo, the server's own user must still be able to read its file."""
    if sys.platform != "win32":
        status = original.stat()
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(copy, *owner)
    shutil.copymode(original, copy)
