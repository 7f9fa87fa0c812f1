"""One running llama-server, on a private port."""

import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import httpx2

from specdec import processes
from specdec.engines.counters import Counters, read_timings
from specdec.engines.llamacpp.contexts import OpenContexts, in_slot
from specdec.engines.protocol import Reply, in_parallel, said_in
from specdec.entries.entry import Entry
from specdec.entries.launch import LOOPBACK, launched
from specdec.errors import ExternalError
from specdec.processes import kept_log
from specdec.results.result import Served
from specdec.toolchain.llamacpp import diagnosis
from specdec.workload.requests import Request

_LOAD_SECONDS = 1800
_FILLING_TEXT = "The ferry leaves at nine, stops at both islands and is back by noon. " * 8  # n-grams draft from it too
_FILLING_ANSWER = 32  # tokens
_SAMPLERS = (
    "temperature", "top_k", "top_p", "min_p", "typical_p", "top_n_sigma", "xtc_probability", "mirostat",
    "repeat_penalty", "presence_penalty", "frequency_penalty", "dry_multiplier",
)  # fmt: skip


class ServerSession:
    def __init__(self, process: "subprocess.Popen[bytes]", client: httpx2.Client, log: Path) -> None:
        self._process, self._client, self._log = process, client, log
        self._wait_until_ready()
        self.placement = diagnosis.placement(self.read_log())
        self.memory = diagnosis.memory(self.read_log())
        self.spare_mib = sum(self.memory.spare_mib.values()) if self.memory.spare_mib else None
        self.threads = diagnosis.threads(self.read_log())
        self.served = self._ask_served()
        self.contexts: OpenContexts | None = None

    def _ask_served(self) -> Served | None:
        with suppress(ExternalError, LookupError, TypeError, ValueError, AttributeError):
            properties = self.call("GET", "/props").json()
            defaults = properties["default_generation_settings"]
            values = defaults.get("params", defaults)  # ik_llama.cpp does not nest them
            sampling = {name: round(values[name], 6) for name in _SAMPLERS if name in values}  # they have 32 bits
            return Served(context=defaults["n_ctx"], slots=properties["total_slots"], sampling=sampling)
        return None

    def require_served(self) -> Served:
        if self.served is None:
            raise ExternalError(
                "the server does not say what context and slots it has", fix="Use a newer llama-server."
            )
        return self.served

    def require_as_asked(self) -> None:
        diagnosis.require_as_asked(self.read_log())

    def generate(self, request: Request) -> Reply:
        return self.generate_together([request])[0]

    def generate_together(self, requests: Sequence[Request]) -> list[Reply]:
        """The server counts rounds for all requests together, so the first reply carries them."""
        filling = self.contexts.prepare(requests) if self.contexts else None
        if filling is not None:
            requests = [in_slot(request, slot) for slot, request in enumerate(requests)]
        before = self._counters()
        replies = in_parallel(self._ask, requests)
        replies[0] = replace(replies[0], filling_seconds=filling or 0)
        self._counters().give_rounds(before, replies[0].measurement)
        return replies

    def fill_context(self) -> None:
        served = self.require_served()
        self.fill_slots((self.memory.context or served.context) // served.slots - 2 * _FILLING_ANSWER)

    def fill_slots(self, prompt_tokens: int) -> None:
        """All answer at once, after a prompt of so many tokens."""
        served = self.require_served()
        share = served.context // served.slots  # they may have one cache in common
        tokens = self.call("POST", "/tokenize", {"content": _FILLING_TEXT}).json()["tokens"]
        # The prompts of one request are queued together, so no slot can finish before the last has started.
        prompts = [[*islice(cycle(tokens), max(prompt_tokens, 1))]] * served.slots
        request = {"prompt": prompts, "n_predict": min(_FILLING_ANSWER, share // 4), "cache_prompt": False}
        reply = self.call("POST", "/completion", request, _LOAD_SECONDS).json()
        answers = reply if isinstance(reply, list) else reply.get("results", [reply])
        if (busy := len({answer["id_slot"] for answer in answers if answer["tokens_predicted"]})) < served.slots:
            raise ExternalError(f"only {busy} of llama-server's {served.slots} slots answered")

    def _ask(self, request: Request) -> Reply:
        path, body = request.path_and_body()
        response = self.call("POST", path, {"cache_prompt": False} | body, request.timeout)
        try:
            return self.read_reply(response.json(), request.templated_text or "")
        except (ValueError, LookupError, TypeError) as error:
            raise ExternalError("llama-server's reply has no timings", fix="Name a newer one with --server.") from error

    def read_reply(self, answer: dict[str, Any], templated_text: str = "") -> Reply:
        choice = answer["choices"][0]
        opening = "<think>" if templated_text.rstrip().endswith("<think>") else ""  # the template began the answer
        text, reasoning = (opening + choice["text"], "") if templated_text else said_in(choice["message"])
        return Reply(text, read_timings(answer["timings"]), reasoning)

    def _counters(self) -> Counters:
        """llama.cpp's reply does not count its rounds; its metrics do."""
        return Counters(self.call("GET", "/metrics").text)

    def call(self, method: str, path: str, body: dict[str, Any] | None = None, timeout: float = 60) -> httpx2.Response:
        try:
            response = self._client.request(method, path, json=body, timeout=timeout)
        except httpx2.TransportError as error:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            raise self._stopped() from error
        if response.is_error:
            raise diagnosis.explain(f"llama-server refused a request (HTTP {response.status_code})", response.text)
        return response

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _LOAD_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if self._client.get("/health", timeout=5).is_success:
                    return
            time.sleep(0.05)
        raise self._stopped()

    def _stopped(self) -> ExternalError:
        status = self._process.poll()
        if status is None:
            return ExternalError(
                "llama-server hung: it stopped answering",
                detail=processes.last_lines(self.read_log(), 3),
                fix="Check that the machine is not swapping, then run the trial's command by hand.",
            )
        return diagnosis.explain(f"llama-server {processes.describe_exit(status)}", self.read_log(), status)

    def read_log(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")


@contextmanager
def serving(
    command: Sequence[str], entry: Entry, name: str, session_type: type[ServerSession] = ServerSession
) -> Iterator[ServerSession]:
    """Run a server on a private port, started as the entry's is. `name` is for its log."""
    port, key = free_port(), secrets.token_hex(16)
    client = httpx2.Client(
        base_url=f"http://{LOOPBACK}:{port}",
        headers={"Authorization": f"Bearer {key}"},
        limits=httpx2.Limits(max_connections=None),
        trust_env=False,
        verify=False,  # plain HTTP: loading certificates would only cost time
    )
    with tempfile.TemporaryDirectory() as folder, kept_log(name) as log:
        key_file = Path(folder, "key")
        # The key keeps other users and web pages out, and us out of another server that took the port.
        key_file.write_text(key)
        key_file.chmod(0o644)  # for a container's user. Its folder keeps all others out
        with (
            client,
            launched(entry, [*command, "--api-key-file", str(key_file)], port) as (words, env),
            log.open("ab") as output,
            processes.spawned(words, stdout=output, env=env) as process,
        ):
            yield session_type(process, client, log)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
