"""What a running server that may remember has been sent, kept from sweep to sweep as digests."""

from collections.abc import Sequence

from specdec import storage
from specdec.workload import replay_guard
from specdec.workload.requests import Request


class SentPrompts:
    def __init__(self, *identity: object) -> None:
        self._path = storage.cache_path("sent", storage.short_digest(*identity))
        self.earlier = frozenset(self._path.read_text(errors="replace").split() if self._path.is_file() else ())

    def add(self, requests: Sequence[Request]) -> None:
        """Before they go out, since the server also remembers a sweep that is killed."""
        digests = [digest for request in requests for digest in replay_guard.digests_given_away(request)]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a") as file:
            file.write("".join(f"\n{digest}" for digest in digests))
