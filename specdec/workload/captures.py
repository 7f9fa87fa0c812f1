"""Fetch the requests that a running llama-swap has captured, from the one address that the user typed."""

import os
import ssl
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from specdec.errors import ExternalError, InputError

_KEY_VARIABLE = "SPECDEC_API_KEY"
_FORM = f"Write http://HOST:PORT, with #NAME for one model's requests. An API key goes in {_KEY_VARIABLE}."
_MOST_ROWS = 999  # that it lists at once, the newest first
_SECONDS = 30
# It keeps a request's end in whole seconds. From this length on, that can't put a neighbour at its middle.
_LEAST_TIMED_MS = 2000


class _Activity(BaseModel):
    id: int
    timestamp: datetime  # of its end
    duration_ms: int
    model: str
    resp_status_code: int
    has_capture: bool

    def runs_at(self, moment: float) -> bool:
        return 0 <= self.timestamp.timestamp() - moment <= self.duration_ms / 1000


class _Page(BaseModel):
    data: list[_Activity] | None


@dataclass(frozen=True)
class Captures:
    """Nothing is fetched until it is read, and then only once, so that all steps have the same prompts."""

    root: str
    model: str = ""

    def __str__(self) -> str:
        return f"{self.root}#{self.model}" if self.model else self.root

    @cached_property
    def fetched(self) -> list[tuple[_Activity, dict[str, Any], int | None]]:
        """Each capture, between its row of activity and the number of requests that its model then had at once."""
        import httpx2

        key = os.environ.get(_KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{_KEY_VARIABLE} holds characters that no API key has", fix="Set it again.")
        try:
            with httpx2.Client(
                base_url=self.root,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=_SECONDS,
                follow_redirects=False,
                trust_env=False,  # no proxy
                verify=ssl.create_default_context() if self.root.startswith("https") else False,
            ) as client:
                page = client.get("/api/metrics/activity", params={"limit": _MOST_ROWS, "model": self.model})
                rows = _Page.model_validate_json(page.raise_for_status().content).data or []
                kept = (row for row in reversed(rows) if row.has_capture and row.resp_status_code == 200)
                replies = ((row, client.get(f"/api/captures/{row.id}")) for row in kept)
                # A newer capture may have taken its place by now.
                found = [(row, dict(reply.json()), _at_once(row, rows)) for row, reply in replies if reply.is_success]
        except httpx2.HTTPStatusError as error:
            raise self._refusal(error.response.status_code) from None
        except (httpx2.RequestError, httpx2.InvalidURL):
            fix = "Check the address, and that the server is running."
            raise ExternalError(f"{self.root} can't be reached", fix=fix) from None
        except (ValueError, TypeError):
            raise self._refusal(None) from None
        if not found:
            raise InputError(
                f"{self} has captured no requests",
                detail="It keeps them in memory, until it restarts.",
                fix="Use the model for a while, and check its name, and that captureBuffer is not 0.",
            )
        return found

    def _refusal(self, status: int | None) -> InputError:
        if status in (401, 403):
            return InputError(f"{self.root} refused access", fix=f"Put its API key in {_KEY_VARIABLE}.")
        if status and 300 <= status < 400:
            return InputError(f"{self.root} redirects, and specdec does not follow", fix="Give the final address.")
        return InputError(
            f"{self.root} does not list captured requests",
            fix="Give the proxy's own address, or the folder that the server writes with --log-prompts-dir.",
        )


def is_address(name: object) -> bool:
    return isinstance(name, str) and name.strip().lower().startswith(("http://", "https://"))


def captures_at(address: str) -> Captures:
    """A command that is shown to the user repeats the address, so it may hold no secret."""
    try:
        parts = urlsplit(address.strip())
        is_plain = parts.hostname and parts.port != 0 and not parts.query and "@" not in parts.netloc + parts.path
    except ValueError:
        is_plain = False
    if not is_plain:
        raise InputError("--prompts takes a plain address, without a password or a query", fix=_FORM)
    path = parts.path.rstrip("/").removesuffix("/v1").removesuffix("/ui")
    is_a_page = parts.fragment.startswith("/")  # of its web interface
    return Captures(f"{parts.scheme}://{parts.netloc}{path}", "" if is_a_page else unquote(parts.fragment))


def _at_once(row: _Activity, rows: list[_Activity]) -> int | None:
    if row.duration_ms < _LEAST_TIMED_MS:
        return None
    middle = row.timestamp.timestamp() - row.duration_ms / 2000
    return sum(other.model == row.model and other.runs_at(middle) for other in rows)
