"""The process that holds the models."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from specdec import processes
from specdec.toolchain.exllama import diagnosis
from specdec.toolchain.exllama.installation import Installation


class Child:
    def __init__(self, process: "subprocess.Popen[bytes]", log: Path, reader: ThreadPoolExecutor) -> None:
        self._process, self._log, self._reader = process, log, reader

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

    def _failure(self, what: str) -> Exception:
        return diagnosis.explain(f"ExLlamaV3 {what}", self._log.read_text(encoding="utf-8", errors="replace"))


@contextmanager
def running_child(installation: Installation) -> Iterator[Child]:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as reader:
        log = Path(folder, "worker.log")
        with (
            log.open("ab") as output,
            processes.spawned(
                [installation.python, Path(__file__).parent / "exllama" / "worker.py"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env=installation.environment(),
            ) as process,
        ):
            yield Child(process, log, reader)
