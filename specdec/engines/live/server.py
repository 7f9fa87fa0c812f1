"""Measure one model of a running server, as it is set up."""

import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from specdec import storage
from specdec.catalog import NO_DRAFTING, UNKNOWN_METHOD, is_lookup
from specdec.engines.counters import Counters
from specdec.engines.live import chat, kinds
from specdec.engines.live.connection import Address, Connection
from specdec.engines.protocol import Reply, Setting, in_parallel
from specdec.errors import ExternalError, InputError
from specdec.results.result import EngineInfo
from specdec.workload import replay_guard
from specdec.workload.requests import Request

# Any drafter, and n-grams with a short key, have something to draft here.
_FIRST_REQUEST = Request(
    ({"role": "user", "content": "Say this five times: " + "the cat sat on the mat by the door, " * 5},), 32
)
_ATTEMPTS = 3
_COUNTER_DELAYS = (0, 0.05, 0.25)  # a server may count an answer just after sending it
_MOST_NAMES = 12


class SentPrompts:
    """What a running server that may remember has been sent, kept from sweep to sweep as digests."""

    def __init__(self, *identity: object) -> None:
        self._path = storage.cache_path("sent", storage.short_digest(*identity))
        self.earlier = frozenset(self._path.read_text(errors="replace").split() if self._path.is_file() else ())

    def add(self, requests: Sequence[Request]) -> None:
        """Before they go out, since the server also remembers a sweep that is killed."""
        digests = [digest for request in requests for digest in replay_guard.digests_given_away(request)]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a") as file:
            file.write("".join(f"\n{digest}" for digest in digests))


class LiveServer:
    """Its own engine and session, since there is nothing to start."""

    placement: str | None = None

    def __init__(self, address: Address, connection: Connection) -> None:
        self.address, self._connection = address, connection
        entry = _find_model(address, connection)
        self.model = connection.hide_secrets(entry["id"])
        self._model, self._kind = entry["id"], kinds.kind_of(str(entry.get("owned_by")), connection)
        self._query = {"model": entry["id"]} if "status" in entry else {}  # a router's preset
        self.sent: SentPrompts | None = None  # if it may remember
        self.ignored: set[str] = set()  # the fields of our requests that it has no use for

    def examine(self) -> None:
        """Learn how it drafts from what it says and from short answers. A router loads the preset for them."""
        first = self._ask(_FIRST_REQUEST).measurement
        counters = self._counters()
        self._uses_counters = counters.count_drafts and not first.rounds
        if self._uses_counters:
            # Behind a load balancer, or beside other clients, the counters are not ours.
            trials = [self._counted([_FIRST_REQUEST]) for _ in range(2)]
            self._uses_counters = all(trials)
            first = trials[0][0].measurement if self._uses_counters else first
        setup = self._kind.ask_setup(self._connection, self._query)
        if counters.rule_out_drafting or setup.method == NO_DRAFTING:
            self.setup, self._uses_counters = replace(setup, method=NO_DRAFTING), False
        else:
            method = setup.method if first.drafted or is_lookup(setup.method) else UNKNOWN_METHOD
            counted = 0 if setup.stack else counters.draft_length  # in a stack, that is the n-grams' length
            self.setup = replace(setup, method=method, n_max=setup.n_max or counted)
        self._shows_acceptance, self._shows_rounds = bool(first.drafted), bool(first.rounds)
        if setup.may_remember:
            self.sent = SentPrompts(setup.start_mark or self.address.place, self._model, setup.version)

    def limits(self) -> Iterator[str]:
        """What this server keeps a measurement from showing."""
        if self.setup.may_remember:
            yield "may draft from answers that it remembers, so each prompt was sent once, whatever --passes says."
        if self.sent and self.sent.earlier and not self.setup.start_mark:
            yield "was swept before, and does not show a restart. After one, run `specdec cache --clear sent`."
        counts_steps = is_lookup(self.setup.method) or self.setup.stack or self.setup.may_remember
        if self.setup.method != NO_DRAFTING and not (self._shows_acceptance or is_lookup(self.setup.method)):
            yield f"does not report acceptance, or does not draft. {self._kind.acceptance_fix}".strip()
        elif self._shows_acceptance and not (self._shows_rounds or counts_steps):
            yield f"does not count rounds, so the mean length is missing. {self._kind.rounds_fix}".strip()
        if not self._kind.extras():
            cached = "may answer a repeated prompt from its cache, which overstates its prompt speed."
            yield f"{cached} {self._kind.cache_fix}".strip()

    def info(self) -> EngineInfo:
        version = self._connection.hide_secrets(self.setup.version)
        return EngineInfo(name=self.setup.name, version=version, devices=[f"the server at {self.address.host}"])

    def command(self, setting: Setting) -> list[str]:
        return []

    def start(self, setting: Setting) -> "nullcontext[LiveServer]":
        return nullcontext(self)

    def close(self) -> None:
        self._connection.close()

    def generate(self, request: Request) -> Reply:
        return self.generate_together([request])[0]

    def generate_together(self, requests: Sequence[Request]) -> list[Reply]:
        if self.sent:
            self.sent.add(requests)
        if not self._uses_counters or self.setup.may_remember:  # a second attempt would be drafted from the first
            return in_parallel(self._ask, requests)
        for _ in range(_ATTEMPTS):
            if replies := self._counted(requests):
                return replies
        raise ExternalError(
            f"{self.address.root} keeps counting other requests than specdec's",
            fix="Measure it while no other client uses it; in a cluster, name one node.",
        )

    def _counted(self, requests: Sequence[Request]) -> list[Reply]:
        """The replies with their rounds, or none if the server counted something else meanwhile."""
        before = self._counters()
        replies = in_parallel(self._ask, requests)
        for delay in _COUNTER_DELAYS:
            time.sleep(delay)
            if self._counters().credit(before, [reply.measurement for reply in replies]):
                return replies
        return []

    def _counters(self) -> Counters:
        return Counters(self._connection.text_if_offered("/metrics", self._query))

    def _ask(self, request: Request) -> Reply:
        body = chat.chat_body(request, self._model) | self._kind.extras()
        self.ignored.update(self._kind.reword(body))
        try:
            return chat.read_stream(self._connection.events("/v1/chat/completions", body, request.timeout))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise _not_a_server(self.address) from None


def _find_model(address: Address, connection: Connection) -> dict[str, Any]:
    try:
        entries = {
            str(entry["id"]): {**entry, "id": str(entry["id"])} for entry in connection.get("/v1/models")["data"]
        }
        # TabbyAPI lists models that aren't loaded, and answers for any of them with the one that is.
        if any(entry.get("owned_by") == "tabbyAPI" for entry in entries.values()):
            loaded = str(connection.get("/v1/model")["id"])
            entries = {loaded: {"id": loaded, "owned_by": "tabbyAPI"}}
        aliases = {alias: entry for entry in entries.values() for alias in entry.get("aliases") or ()}
    except (LookupError, TypeError):
        raise _not_a_server(address) from None
    if not entries:
        raise ExternalError(f"{address.root} serves no model", fix="Load one, then run this again.")
    name = address.model or (next(iter(entries)) if len(entries) == 1 else None)
    if found := (aliases | entries).get(name):
        return found
    names = [connection.hide_secrets(name) for name in entries]
    raise InputError(
        f"{address.root} has no model named {name}" if name else f"{address.root} serves {len(names)} models",
        detail=f"It has: {', '.join(names[:_MOST_NAMES])}{', ...' * (len(names) > _MOST_NAMES)}",
        fix=f"Name each one to measure: --url '{address.root}#{names[0]}'",
    )


def _not_a_server(address: Address) -> ExternalError:
    return ExternalError(
        f"{address.root} does not answer as an OpenAI-compatible server does",
        fix="Give the address under which it has /v1/models and /v1/chat/completions.",
    )
