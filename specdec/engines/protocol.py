"""What a sweep needs from an engine."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from specdec.catalog import METHODS, NO_DRAFTING, Option, is_lookup
from specdec.results.result import EngineInfo, Measurement
from specdec.workload.requests import Message, Request


@dataclass(frozen=True)
class Setting:
    """One way to run the target."""

    id: str
    method: str
    n_max: int  # drafted tokens a round, without the anchor token. 0 also stands for the engine's own lengths
    drafter: Path | None = None
    options: Mapping[str, Option] = field(default_factory=dict)
    # A sweep's journal is found by the fields above, and by the command.
    series: str = field(default="", repr=False)
    drafter_input: str | None = field(default=None, repr=False)
    engine: str | None = field(default=None, repr=False)
    stack: tuple[str, ...] = field(default=(), repr=False)  # kinds of n-grams, asked for a draft before `method`
    never_forgets: bool = field(default=False, repr=False)  # a running server that may remember

    @property
    def looks_up(self) -> bool:
        """Its yield and its steps' cost hang on each prompt's text, so no other run stands in for one of its own."""
        return self.never_forgets or any(map(is_lookup, (self.method, *self.stack)))

    @property
    def has_model(self) -> bool:
        return self.method != NO_DRAFTING and not is_lookup(self.method)

    @property
    def remembers(self) -> bool:
        """It may draft an answer from an earlier request's."""
        rows = (METHODS[name] for name in (self.method, *self.stack) if name in METHODS)
        return self.never_forgets or any(row.remembers for row in rows)


@dataclass(frozen=True)
class Candidate:
    """A way of drafting, before its draft length is chosen."""

    name: str  # starts its trials' ids
    method: str  # a key of catalog.METHODS
    longest: int
    drafter: Path | None = None
    options: Mapping[str, Option] = field(default_factory=dict)
    drafter_input: str | None = None  # its key among the result's inputs


@dataclass(frozen=True)
class Host:
    """What a first start showed of the user's server. By default nothing, and then none of its settings is varied."""

    free_keys: Collection[str] = ()  # of --vary: the build has them, and the user has not typed them
    values: Mapping[str, str] = field(default_factory=dict)  # those that the server sets, by the same keys
    gpus: Sequence[str] = ()
    computes_on_cpu: bool = False  # some of the target's weights are on no GPU
    has_experts: bool = False
    threads: int = 0
    batch_threads: int = 0
    cores: int = 0  # that it may use; 0 if it is bound to some
    hardware_threads: int = 0
    takes_variables: bool = True  # or else its kind of file has no place for one
    fits_in_ram: bool = True  # all of the target

    @property
    def is_spilled(self) -> bool:
        return bool(self.gpus) and self.computes_on_cpu


@dataclass(frozen=True)
class Reply:
    text: str  # reasoning, answer and tool calls
    measurement: Measurement
    reasoning: str = ""  # where the engine tells it from the rest
    filling_seconds: float = 0  # spent beforehand, on reading a prompt that is read only once

    @property
    def reasoning_share(self) -> float:
        """Of the text."""
        before, end, _ = self.text.partition("</think>")
        marked = before + end if end or before.lstrip().startswith("<think>") else ""
        return len(self.reasoning or marked) / (len(self.text) or 1)


def said_in(message: Message) -> tuple[str, str]:
    """The whole text of an answer or of a streamed piece of one, and the reasoning in it."""
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    calls = [call.get("function") or {} for call in message.get("tool_calls") or ()]
    called = "".join(str(call.get(key) or "") for call in calls for key in ("name", "arguments"))
    return reasoning + (message.get("content") or "") + called, reasoning


class Session(Protocol):
    """An engine that is running with one setting. It raises ExternalError when it fails."""

    placement: str | None  # where the engine put the target's layers

    def generate(self, request: Request) -> Reply: ...


@runtime_checkable
class BatchSession(Protocol):
    """A session that must itself see requests that run at the same time. Others get them from threads."""

    def generate_together(self, requests: Sequence[Request]) -> list[Reply]: ...


@runtime_checkable
class FillableSession(Protocol):
    def fill_context(self) -> None:
        """Answer in all slots at once, each at the end of its context."""


class Engine(Protocol):
    def info(self) -> EngineInfo: ...

    def start(self, setting: Setting) -> AbstractContextManager[Session]: ...

    def command(self, setting: Setting) -> list[str]:
        """What the user runs to get this setting as it was measured."""

    def close(self) -> None:
        """Free whatever is kept between starts."""


def in_parallel(generate: Callable[[Request], Reply], requests: Sequence[Request]) -> list[Reply]:
    if len(requests) == 1:
        return [generate(requests[0])]
    pool = ThreadPoolExecutor(len(requests))
    try:
        return list(pool.map(generate, requests))
    finally:
        pool.shutdown(wait=False)  # Ctrl-C must not wait for the answers


class SingleRounds(Protocol):
    def accepting_all(self, setting: Setting) -> Setting: ...

    def one_round(self, request: Request, length: int) -> Request:
        """A request whose timed part is one round of so many drafted tokens."""
