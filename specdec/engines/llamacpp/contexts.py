"""Read a long prompt once, and not at every start: llama-server can save a slot to a file, and restore it."""

import json
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from specdec import progress, storage
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError
from specdec.workload.requests import Request
from specdec.workload.workload import size_of

if TYPE_CHECKING:
    from specdec.engines.llamacpp.session import ServerSession

FLAG = "--slot-save-path"
_LONG_PROMPT = 2000  # bytes
_SPARE_BYTES = 8 * 10**9  # a saved slot can take gigabytes
_HAS_DRAFT_STATE = "restored the draft state"


class SavedContexts:
    """The files, which last as long as the engine."""

    def __init__(self) -> None:
        parent = storage.cache_path("sweeps")
        parent.mkdir(parents=True, exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix="contexts-", dir=parent, ignore_cleanup_errors=True)
        self.path = Path(self._folder.name)

    @property
    def has_room(self) -> bool:
        largest = max((file.stat().st_size for file in self.path.iterdir()), default=0)
        return shutil.disk_usage(self.path).free > _SPARE_BYTES + largest

    def close(self) -> None:
        self._folder.cleanup()


class OpenContexts:
    """What the slots of one running server hold."""

    def __init__(self, saved: SavedContexts, session: "ServerSession", setting: Setting) -> None:
        self._saved, self._session = saved, session
        # A drafter that has not read the prompt guesses badly, so each has files of its own.
        self._drafter = (setting.method, setting.drafter) if setting.has_model else None
        self._held: dict[int, str] = {}

    def prepare(self, requests: Sequence[Request]) -> float | None:
        """Let the first slots hold these prompts. Gives the seconds spent on reading; None if they are to be timed."""
        if not all(request.reads_once for request in requests) or max(map(size_of, requests)) < _LONG_PROMPT:
            self._held.clear()
            return None
        return sum(self._prepare(slot, request) for slot, request in enumerate(requests))

    def _prepare(self, slot: int, request: Request) -> float:
        # Prompts that begin alike, as all do with --depth, share a file. The server reads on from where they part.
        opening = json.dumps(request.messages, ensure_ascii=False, default=dict)[:_LONG_PROMPT]
        name, began = storage.short_digest(self._drafter, opening), time.monotonic()
        is_ready = self._held.get(slot) == name or self._restore(slot, name)
        self._held[slot] = name
        if is_ready:
            return 0
        with progress.Task("Filling the context"):
            path, body = in_slot(request, slot).path_and_body()
            self._session.call("POST", path, body | {"max_tokens": 1, "cache_prompt": False}, Request.timeout)
        with suppress(ExternalError):  # then the next start reads it again
            if self._saved.has_room:
                self._session.call("POST", f"/slots/{slot}?action=save", {"filename": name}, Request.timeout)
        return time.monotonic() - began

    def _restore(self, slot: int, name: str) -> bool:
        if not (self._saved.path / name).is_file():
            return False
        before = self._session.read_log().count(_HAS_DRAFT_STATE)
        try:
            self._session.call("POST", f"/slots/{slot}?action=restore", {"filename": name}, Request.timeout)
        except ExternalError:
            return False
        # Older builds save the target's state alone.
        return not self._drafter or self._session.read_log().count(_HAS_DRAFT_STATE) > before


def in_slot(request: Request, slot: int) -> Request:
    return replace(request, extras={**request.extras, "id_slot": slot, "cache_prompt": True})
