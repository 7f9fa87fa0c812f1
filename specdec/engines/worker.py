"""A child process that holds the models and answers calls, one JSON line each way."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specdec import processes
from specdec.errors import SpecdecError

# From what happened and the log, to the error.
Explain = Callable[[str, str], SpecdecError]


@dataclass(frozen=True)
class Worker:
    _label: str
    _process: "subprocess.Popen[bytes]"
    _log: Path
    _reader: ThreadPoolExecutor
    _explain: Explain

    def call(self, name: str, timeout: float, **arguments: Any) -> Any:
        """Run one of the worker's methods."""
        try:
            answer = self._reader.submit(self._exchange, json.dumps([name, arguments])).result(timeout)
        except TimeoutError:
            raise self._failure(f"did not answer in {timeout:.0f} s") from None
        if answer.endswith(b"\n"):
            return json.loads(answer)
        with suppress(subprocess.TimeoutExpired):
            raise self._failure(processes.describe_exit(self._process.wait(30)))
        raise self._failure("stopped answering")

    def _exchange(self, line: str) -> bytes:
        assert self._process.stdin is not None and self._process.stdout is not None
        try:
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()
        except OSError:
            with suppress(OSError):  # drops what is still buffered, or closing it later would fail again
                self._process.stdin.close()
            return b""
        return self._process.stdout.readline()

    def take_log(self) -> str:
        """What it has logged so far, which then explains no later failure."""
        log = self._log.read_text(encoding="utf-8", errors="replace")
        self._log.write_bytes(b"")
        return log

    def _failure(self, what: str) -> SpecdecError:
        return self._explain(f"{self._label} {what}", self.take_log())


@contextmanager
def running_worker(
    label: str, command: processes.Command, env: Mapping[str, str], explain: Explain
) -> Iterator[Worker]:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as reader:
        log = Path(folder, "worker.log")
        with (
            log.open("ab") as output,
            processes.spawned(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output, env=env
            ) as process,
        ):
            yield Worker(label, process, log, reader, explain)
