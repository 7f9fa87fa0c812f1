"""Run llama-server for a sweep."""

import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx2

from specdec import processes, progress
from specdec.catalog import CURRENT, LLAMA_CPP, EngineName
from specdec.engines.counters import Counters, read_timings
from specdec.engines.llamacpp import flags
from specdec.engines.llamacpp.room import Room
from specdec.engines.protocol import Reply, Setting, in_parallel, said_in
from specdec.entries.entry import Entry
from specdec.errors import ExternalError
from specdec.processes import kept_log
from specdec.results.result import EngineInfo, Served
from specdec.toolchain.llamacpp import diagnosis
from specdec.toolchain.llamacpp.binary import Binary
from specdec.toolchain.llamacpp.drafting import llama_flags, read_drafting
from specdec.toolchain.llamacpp.flags import flag_name, last_value, option_flags, parse_flags
from specdec.toolchain.llamacpp.program import clean_environment
from specdec.workload.requests import Request

_LOOPBACK = "127.0.0.1"
_LOAD_SECONDS = 1800
_SAMPLERS = (
    "temperature", "top_k", "top_p", "min_p", "typical_p", "top_n_sigma", "xtc_probability", "mirostat",
    "repeat_penalty", "presence_penalty", "frequency_penalty", "dry_multiplier",
)  # fmt: skip


class ServerSession:
    def __init__(self, process: "subprocess.Popen[bytes]", client: httpx2.Client, log: Path) -> None:
        self._process, self._client, self._log = process, client, log
        self._wait_until_ready()
        self.placement = diagnosis.placement(self._read_log())
        self.memory = diagnosis.memory(self._read_log())
        self.served = self._ask_served()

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
        diagnosis.require_as_asked(self._read_log())

    def generate(self, request: Request) -> Reply:
        return self.generate_together([request])[0]

    def generate_together(self, requests: Sequence[Request]) -> list[Reply]:
        """The server counts rounds for all requests together, so the first reply carries them."""
        before = self._counters()
        replies = in_parallel(self._ask, requests)
        self._counters().give_rounds(before, replies[0].measurement)
        return replies

    def _ask(self, request: Request) -> Reply:
        body = {"cache_prompt": False} | request.chat_fields()
        response = self.call("POST", "/v1/chat/completions", body, request.timeout)
        try:
            return self.read_reply(response.json())
        except (ValueError, LookupError, TypeError) as error:
            raise ExternalError("llama-server's reply has no timings", fix="Name a newer one with --server.") from error

    def read_reply(self, answer: dict[str, Any]) -> Reply:
        text, reasoning = said_in(answer["choices"][0]["message"])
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
                detail=processes.last_lines(self._read_log(), 3),
                fix="Check that the machine is not swapping, then run the trial's command by hand.",
            )
        return diagnosis.explain(f"llama-server {processes.describe_exit(status)}", self._read_log(), status)

    def _read_log(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")


class LlamaServer:
    """Starts one server for each setting, since a request's own n-max is ignored."""

    name: EngineName = LLAMA_CPP
    session_type: type[ServerSession] = ServerSession

    def __init__(
        self,
        binary: Binary,
        target: Path,
        user_flags: Sequence[str],
        context: int,
        slots: int = 1,
        entry: Entry | None = None,
    ) -> None:
        self.binary, self.target, self.entry = binary, target, entry
        # An entry is measured as it is served, even where it leaves the context and the slots to the server.
        self.flags = [*user_flags] if entry else flags.shared_flags(user_flags, context, slots)
        self.room = Room(target, binary)

    def info(self) -> EngineInfo:
        return EngineInfo(name=self.name, version=self.binary.version, devices=self.binary.devices, flags=self.flags)

    def command(self, setting: Setting) -> list[str]:
        start = [*self.binary.command, "-m", str(self.target)]
        if self.entry and setting.id == CURRENT:
            return [*start, *self.entry.drafting, *self.flags]
        return [*start, *self.flags_for(setting)]

    def flags_for(self, setting: Setting) -> list[str]:
        # Of a repeated flag the last counts, so the varied options come last.
        tail = [*flags.for_setting(self.flags, setting), *option_flags(setting.options, self.binary.help)]
        tail = self.room.with_room(setting, tail)
        own = parse_flags(llama_flags(setting.method, setting.n_max, setting.drafter, setting.stack))
        overruled = {name for name in map(flag_name, tail) if name.startswith("--spec-ngram-")}
        drafting = [word for flag in own if flag.name not in overruled for word in flag.words]
        return [*drafting, *tail]

    def close(self) -> None:
        """Each server has ended with its session."""

    def measuring_flags(self) -> list[str]:
        """What only the measurement needs."""
        # The trace level shows where the layers went. In builds without it, 4 logs every token and slows the server.
        trace = ["--log-verbosity", "4"] if "4: trace" in self.binary.help else []
        no_cache = ["--cache-ram", "0"] if "--cache-ram" in self.binary.help else []
        return ["--metrics", *no_cache, *trace]

    def inspect(self) -> Served:
        """Start the server as it is. Ask what it offers, and note what memory it leaves for drafting."""
        with progress.Task("Starting the server as it is"), self.start(self.current) as session:
            drafting = self.entry.drafting if self.entry else []
            self.room = replace(self.room, memory=session.memory, present=self.current, present_flags=drafting)
            return session.require_served()

    @property
    def current(self) -> Setting:
        words = self.entry.drafting if self.entry else []
        found, file = read_drafting(words), last_value(words, "--spec-draft-model")
        return Setting(CURRENT, found.method, found.n_max, Path(file) if file else None, stack=found.stack)

    @contextmanager
    def start(self, setting: Setting) -> Iterator[ServerSession]:
        command = [*self.command(setting), *self.measuring_flags()]
        with serving(command, self.entry.environment if self.entry else {}, setting.id, self.session_type) as session:
            if setting.id != CURRENT:  # that one is measured as it runs, however it was meant
                session.require_as_asked()
            yield session


@contextmanager
def serving(
    command: Sequence[str], environment: Mapping[str, str], name: str, session_type: type[ServerSession] = ServerSession
) -> Iterator[ServerSession]:
    """Run a server on a private port. `name` is for its log."""
    port, key = free_port(), secrets.token_hex(16)
    client = httpx2.Client(
        base_url=f"http://{_LOOPBACK}:{port}",
        headers={"Authorization": f"Bearer {key}"},
        limits=httpx2.Limits(max_connections=None),
        trust_env=False,
        verify=False,  # plain HTTP: loading certificates would only cost time
    )
    with tempfile.TemporaryDirectory() as folder, kept_log(name) as log:
        key_file = Path(folder, "key")
        # The key keeps other users and web pages out, and us out of another server that took the port.
        key_file.write_text(key)
        command = [*command, "--host", _LOOPBACK, "--port", str(port), "--api-key-file", str(key_file)]
        env = clean_environment() | dict(environment)
        with client, log.open("ab") as output, processes.spawned(command, stdout=output, env=env) as process:
            yield session_type(process, client, log)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_LOOPBACK, 0))
        return int(probe.getsockname()[1])
