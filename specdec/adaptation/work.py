"""The working files of one run, from which it goes on after an interruption."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from specdec import storage


class Work:
    """A folder, and a journal in it of what is done and how much of the budget that took."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._journal = folder, folder / "journal.jsonl"
        self.checkpoint = folder / "checkpoint"
        self._read()

    def _read(self) -> None:
        self.done: dict[str, Any] = {}
        self._spent_before = 0.0
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError):  # a line that a kill cut short
                key, value, self._spent_before = json.loads(line)
                self.done[key] = value
        self._start = time.monotonic()

    @property
    def spent(self) -> float:
        """Seconds, with those of the interrupted runs."""
        return self._spent_before + time.monotonic() - self._start

    def record(self, key: str, value: object) -> None:
        self.done[key] = value
        with self._journal.open("ab") as journal:
            journal.write(b"\n" + json.dumps([key, value, self.spent]).encode())

    def go_back_before(self, key: str) -> None:
        """Forget that record and all later ones, with the time that they took."""
        earlier, _, _ = self._journal.read_bytes().partition(f"\n[{json.dumps(key)},".encode())
        os.truncate(self._journal, len(earlier))
        self._read()


@contextmanager
def working(*inputs: object) -> Iterator[Work]:
    """The files hold the user's text, so only the user can read them, and they go when the block succeeds."""
    folder = storage.cache_path("adapting", storage.short_digest(*inputs))
    with storage.locked(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield Work(folder)
        storage.remove(folder)
