"""Keep each visit as it ends, so that an interrupted sweep goes on where it stopped."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from specdec import progress, storage
from specdec.measure.measurements import Run

_FORMAT = 1
# After this, the machine is no longer the one that was measured.
_KEEP_SECONDS = 24 * 3600


@contextmanager
def journal_for(key: str, *, fresh: bool) -> Iterator["Journal"]:
    """One sweep's journal. It is deleted only when the block succeeds, so save the result inside it."""
    journal = Journal(storage.cache_path("sweeps", f"{key}.v{_FORMAT}.jsonl"))
    with storage.locked(journal.path):
        if fresh or (journal.path.is_file() and time.time() - journal.path.stat().st_mtime > _KEEP_SECONDS):
            journal.path.unlink(missing_ok=True)
        try:
            yield journal
        except BaseException:
            if journal.path.is_file():
                progress.note("What was measured is kept: the same command goes on from here.")
            raise
        if not journal.is_kept:
            journal.path.unlink(missing_ok=True)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_kept = False  # beyond a run that succeeds, for the next one to take up

    def read(self) -> list[Run]:
        visits = []
        for line in self.path.read_bytes().splitlines() if self.path.is_file() else ():
            with suppress(ValueError):  # cut off by a kill
                visits.append(Run.model_validate_json(line))
        return visits

    def append(self, visit: Run) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(b"\n" + visit.model_dump_json().encode())
