"""How the library tells its caller what it is doing, without printing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Literal

from specdec.errors import InputError


@dataclass(frozen=True)
class Event:
    """A task's events share its message, from `start` through `advance` to `finish`."""

    kind: Literal["detail", "note", "warning", "start", "advance", "finish"]
    message: str
    done: int = 0
    total: int | None = None
    in_bytes: bool = False
    summary: str | None = None  # only of a whole run, whose steps are the other tasks: what it has found so far

    def __str__(self) -> str:
        share = f" ({self.done / self.total:.0%})" if self.kind == "advance" and self.total else ""
        return f"{self.kind}: {self.message}{share}"


Listener = Callable[[Event], None]
# True agrees to every costly step, False to none; a function is asked about each.
Consent = bool | Callable[[str], bool]

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda event: None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the events of the calls made inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def detail(message: str) -> None:
    """What only --verbose shows."""
    _listener.get()(Event("detail", message))


def note(message: str) -> None:
    _listener.get()(Event("note", message))


def warn(message: str) -> None:
    _listener.get()(Event("warning", message))


class Task:
    """A long step. Use it as a context manager."""

    def __init__(self, message: str, total: int | None = None, *, in_bytes: bool = False) -> None:
        self._send = _listener.get()
        self._state = Event("start", message, 0, total, in_bytes)

    def __enter__(self) -> "Task":
        self._send(self._state)
        return self

    def __exit__(self, *error: object) -> None:
        self._send(replace(self._state, kind="finish"))

    def advance(self, amount: int = 1) -> None:
        self.reach(self._state.done + amount)

    def reach(self, done: int, total: int | None = None) -> None:
        self._state = replace(self._state, kind="advance", done=done, total=total or self._state.total)
        self._send(self._state)


class Run:
    """A whole run, measured in seconds. It moves on whenever one of its steps does."""

    def __init__(self) -> None:
        self._began, self._send = time.monotonic(), _listener.get()
        self._end: float | None = None
        self.summary = ""

    def expect(self, seconds_left: float) -> None:
        self._end = time.monotonic() + seconds_left

    @contextmanager
    def shown_as(self, message: str) -> Iterator[None]:
        def passed_on(event: Event) -> None:
            self._send(event)
            now = time.monotonic()
            total = round(max(self._end, now + 1) - self._began) if self._end else None
            self._send(Event("advance", message, round(now - self._began), total, summary=self.summary))

        self._send(Event("start", message, summary=""))
        try:
            with listening(passed_on):
                yield
        finally:
            self._send(Event("finish", message, summary=self.summary))


def require_consent(consent: Consent, cost: str, alternative: str) -> None:
    """Go on only if the user accepts a costly step."""
    agreed = consent(f"{cost}\n{alternative}") if callable(consent) else consent
    if not agreed:
        raise InputError(
            "a costly step needs your agreement", detail=f"{cost}\n{alternative}", fix="To agree, add --yes."
        )


def format_duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{round(seconds / 60, 1):g} minutes"
    return f"{seconds:.0f} second{'s' * (round(seconds) != 1)}"


def format_size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"
