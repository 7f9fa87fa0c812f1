"""Update a model's entry in a server's own file."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from specdec import progress, storage
from specdec.errors import InputError
from specdec.publish.servers.deployment import Deployment


@dataclass(frozen=True)
class Editor:
    kind: str
    fault_in: Callable[[str], str | None]
    entries_of: Callable[[str, Deployment], list[str]]
    merge: Callable[[str, Deployment], str]


def update_file(path: Path, editor: Editor, deployment: Deployment, *, is_named: bool) -> Deployment:
    path = path.resolve()  # a link stays a link
    storage.require_writable(path)
    with storage.locked(path):
        # Bytes, not read_text: line ends, a byte-order mark and comments in any encoding must survive.
        text = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
        if fault := editor.fault_in(text):
            raise InputError(f"{path} is not {editor.kind}", detail=fault, fix="Check the file, and --for.")
        if not is_named and (entries := editor.entries_of(text, deployment)):
            if len(entries) > 1:
                raise InputError(f"{path} loads this model as {' and as '.join(entries)}", fix="Choose with --name.")
            deployment = replace(deployment, name=entries[0])
        merged = editor.merge(text, deployment)
        if merged == text:
            progress.note(f"{path} has these settings already.")
            return deployment
        with storage.replacing(path) as partial:
            partial.touch()
            if path.exists():
                _copy_access(path, partial)  # before the content, which may hold keys
            partial.write_bytes(merged.encode(errors="surrogateescape"))
    return deployment


def _copy_access(original: Path, copy: Path) -> None:
    """After an export under sudo, the server's own user must still be able to read its file."""
    if sys.platform != "win32":
        status = original.stat()
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(copy, *owner)
    shutil.copymode(original, copy)
