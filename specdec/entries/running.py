"""The llama-servers that are running. However one was started, its process has all that an entry needs."""

import os
import re
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from specdec.entries.entry import Entry, entry_of, started_in
from specdec.entries.inspection import Inspected, inspected
from specdec.entries.launch import ENGINE_VARIABLE, OWN_MARK
from specdec.errors import ExternalError, InputError
from specdec.quoting import file_name, shell_line
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, split_command, starts_server, values_of

NAME = "the running server"
_ADDRESS = re.compile(r"https?://.+|([\w.-]*|\[[\da-f:]+\]):\d+(/.*)?", re.IGNORECASE)
_SERVER_NAME = re.compile(r"llama.*server", re.IGNORECASE)
_USUAL_PORT = "8080"
_NUMA_OPTIONS = {"interleave": "--interleave", "bind": "--membind", "prefer": "--preferred"}
_OR_A_FILE = "Start it and load the model, or name its settings: specdec tune --from FILE"


def visible_processes() -> Iterator[psutil.Process]:
    return psutil.process_iter()


def names_a_process(source: str) -> bool:
    """A process id or an address, and no file of that name."""
    return bool(source.isdecimal() or _ADDRESS.fullmatch(source)) and not os.path.lexists(source)


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    words: Sequence[str]  # its command
    variables: dict[str, str] | None  # None: they may not be read

    @property
    def values(self) -> dict[str, str]:
        return values_of(entry_of(self.words, self.variables or {}).flags)

    @property
    def names(self) -> list[str]:
        """What clients may call its model."""
        models = [file_name(self.values[flag]) for flag in MODEL_FLAGS if flag in self.values]
        return [*filter(None, self.values.get("--alias", "").split(",")), *models]

    @property
    def is_mine(self) -> bool:
        with suppress(psutil.Error):
            return self.process.username() == psutil.Process().username()
        return False

    @property
    def choice(self) -> str:
        owner = "" if self.is_mine else ", another user's"
        return f"specdec tune --from {self.process.pid}   ({next(iter(self.names), self.words[0])}{owner})"

    def ports(self) -> tuple[set[int], set[int]]:
        """Its own, and those of what started it, such as llama-swap."""
        with suppress(ExternalError):
            if (found := inspected(self.process.pid)) and not found.container.shares_network:
                return set(), found.ports
        stated = self.values.get("--port", _USUAL_PORT)
        own = _listening(self.process) or ({int(stated)} if stated.isdecimal() else set())
        return own, {port for parent in _parents(self.process) for port in _listening(parent)}

    def entry(self) -> Entry:
        found = inspected(self.process.pid)
        entry = self._contained(found) if found else self._native()
        notes = [*entry.notes]
        if self.variables is None and not found:
            notes.append("Its variables can't be read, so LLAMA_ARG_* and the choice of GPUs may be missing.")
        if any("llama-swap" in file_name(words[0]) for words in map(_command, _parents(self.process)) if words):
            notes.append("llama-swap's request filters are only in its file, which --from takes too.")
        return replace(entry, name=NAME, pid=self.process.pid, notes=notes)

    def _native(self) -> Entry:
        entry = entry_of(self.words, _of_the_engine(self.variables or {}))
        program = [*(entry.program or ())]
        with suppress(psutil.Error, OSError):
            if self.words == self.process.cmdline():  # else it is a script, and the program is its interpreter
                program[0] = self.process.exe() or program[0]
        entry = replace(entry, program=program, wrapper=_wrapper(self.process))
        with suppress(psutil.Error):
            return started_in(entry, [Path(self.process.cwd())])
        return entry

    def _contained(self, found: Inspected) -> Entry:
        entry = entry_of(self.words, _of_the_engine(self.variables or found.variables))
        container = found.container.running(entry.program or ())
        return replace(entry, program=None, container=container)


def find(source: str, name: str | None) -> Server | None:
    """By its process id, its address or its model's name. Without any, the user's own. None if nothing runs."""
    chosen = [each for each in _behind(source) if not name or {name, f"{name}.gguf"} & {*each.names}]
    if len(chosen) == 1:
        return chosen[0]
    if not chosen:
        return None
    raise InputError("several llama-servers are running", fix=_choices(chosen))


def not_found(source: str, name: str | None) -> InputError:
    model = f"the model {name}" if name else "a model"
    if not source:
        message = f"there is no model to tune, and no llama-server of yours is running with {model}"
        fix = f"{_OR_A_FILE}\nOr name the model: specdec tune MODEL"
    elif source.isdecimal():
        message = f"process {source} is no llama-server with {model}, and has started none"
        fix = f"{_OR_A_FILE}\nA port is written as localhost:{source}."
    else:
        message = f"no llama-server with {model} is running behind port {_port_of(source)}"
        fix = f"{_OR_A_FILE}\nTo time any other server as it is: {_timing(source)}"
    return InputError(message, fix=_choices(servers) if (servers := _servers()) else fix)


def _choices(servers: Sequence[Server]) -> str:
    return "\n".join(["Choose among those that are running:", *(server.choice for server in servers)])


def _behind(source: str) -> list[Server]:
    servers = _servers()
    if not source:
        return [each for each in servers if each.is_mine]
    if source.isdecimal():
        return [each for each in servers if int(source) in _lineage(each.process)]
    port, ports = _port_of(source), [(each, *each.ports()) for each in servers]
    return [each for each, own, _ in ports if port in own] or [each for each, _, others in ports if port in others]


def _servers() -> list[Server]:
    """A router is none, and nor is a script that has started one."""
    found = []
    for process in visible_processes():
        if words := _server_command(_command(process)):
            variables = None
            with suppress(psutil.Error):
                variables = process.environ()
            found.append(Server(process, words, variables))
    starters = {pid for server in found for pid in _lineage(server.process)[1:]}
    found = [each for each in found if each.process.pid not in starters and OWN_MARK not in (each.variables or {})]
    return [each for each in found if each.variables is None or not each.values.keys().isdisjoint(MODEL_FLAGS)]


def _command(process: psutil.Process) -> list[str]:
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def _server_command(words: Sequence[str]) -> Sequence[str] | None:
    is_script = bool(words) and re.fullmatch(r"python[\d.]*|(ba|da|z)?sh", file_name(words[0])) is not None
    command = words[1:] if is_script else words
    program = split_command(command)[0]
    is_build = len(program) == 1 and _SERVER_NAME.search(file_name(program[0]))
    return command if starts_server(program) or is_build else None


def _parents(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return process.parents()
    return []


def _lineage(process: psutil.Process) -> list[int]:
    return [each.pid for each in (process, *_parents(process))]


def _listening(process: psutil.Process) -> set[int]:
    with suppress(psutil.Error):
        return {each.laddr[1] for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
    return set()


def _of_the_engine(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if ENGINE_VARIABLE.fullmatch(name)}


def _wrapper(process: psutil.Process) -> tuple[str, ...]:
    """taskset and numactl have left the command line, but Linux shows what they did."""
    words: list[str] = []
    if sys.platform == "linux":
        with suppress(psutil.Error, OSError):
            if (cores := os.sched_getaffinity(process.pid)) != os.sched_getaffinity(0):
                words += ["taskset", "-c", ",".join(map(str, sorted(cores)))]
            with Path(f"/proc/{process.pid}/numa_maps").open() as areas:
                if policy := re.match(r"\w+ (interleave|bind|prefer):(\S+)", areas.readline()):
                    words += ["numactl", f"{_NUMA_OPTIONS[policy[1]]}={policy[2]}"]
    return tuple(words)


def _port_of(address: str) -> int:
    """Nothing is sent to it: the process that listens there is asked."""
    try:
        parts = urlsplit(_as_url(address))
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError as error:
        raise InputError("--from names no valid address", fix="Write it as in http://localhost:8080.") from error
    own = {address.address for addresses in psutil.net_if_addrs().values() for address in addresses}
    host, machine = parts.hostname or "localhost", socket.gethostname().lower()
    if host not in (*own, "localhost", "0.0.0.0", "::1", machine, f"{machine}.local") and not host.startswith("127."):
        raise InputError(
            f"{host} is another machine, and tune must start the server itself",
            fix=f"Run specdec there. Or time that server as it is: {_timing(address)}",
        )
    return port


def _as_url(address: str) -> str:
    return address if "://" in address else f"http://{'localhost' * address.startswith(':')}{address}"


def _timing(address: str) -> str:
    parts = urlsplit(_as_url(address))
    return shell_line(["specdec", "sweep", "--url", f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"])
