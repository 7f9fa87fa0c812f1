"""Measure llama-cpp-python in any Python environment, plain or with prompt lookup."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from specdec import processes, storage
from specdec.engines.llama_python import arguments
from specdec.errors import ExternalError, InputError
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import diagnosis
from specdec.tuning.protocol import EngineInfo, Measurement, Option, Reply, Request, Setting

_WORKER = Path(__file__).with_name("worker.py")
_IMPORT_SECONDS, _LOAD_SECONDS = 300, 1800


def find_python(name: str | Path | None) -> Path:
    """A program, or an environment's folder. Links are not followed: that would leave the environment."""
    if name is None:
        return Path(sys.executable)
    place = storage.user_path(name).absolute()
    for program in (place / "bin" / "python", place / "Scripts" / "python", place / "python", place, name):
        if found := shutil.which(program):
            return Path(found).absolute()
    raise InputError(f"{name} (--python) is not a Python", fix="Give the path of a python, or of its environment.")


class Environment:
    """A Python that has been asked about its llama-cpp-python."""

    def __init__(self, python: Path) -> None:
        self.python = python
        with _started(python) as worker:
            self.version: str = worker.facts["version"]
            self.uses_gpu: bool = worker.facts["uses_gpu"]
            self._known: list[str] = worker.facts["arguments"]

    def check(self, user_flags: Sequence[str], vary: Mapping[str, Sequence[Option]]) -> None:
        varied = [arguments.from_options({key: value}) for key, values in vary.items() for value in values]
        for given in (arguments.from_flags(user_flags), *varied):
            arguments.require_known(given, self._known)


class LlamaPython:
    def __init__(self, environment: Environment, target: Path, user_flags: Sequence[str], context: int) -> None:
        self._environment, self._target = environment, target
        # The library's own default leaves the GPU idle.
        self._shared = {"n_ctx": context, "n_gpu_layers": -1, **arguments.from_flags(user_flags)}

    def info(self) -> EngineInfo:
        gpus = [gpu.name for gpu in hardware.gpus()] or ["GPU"]
        return EngineInfo(
            name="llama-cpp-python",
            version=self._environment.version,
            devices=gpus if self._environment.uses_gpu else [],
            flags=[f"{name}={value!r}" for name, value in self._shared.items()],
        )

    def command(self, setting: Setting) -> list[str]:
        """A Python prompt with the model loaded as it was measured."""
        code = ["from llama_cpp import Llama"]
        given = [f"{name}={value!r}" for name, value in self._arguments(setting).items()]
        if setting.n_max:
            code.append("from llama_cpp.llama_speculative import LlamaPromptLookupDecoding")
            given.append(f"draft_model=LlamaPromptLookupDecoding(num_pred_tokens={setting.n_max})")
        return [str(self._environment.python), "-i", "-c", "; ".join([*code, f"llm = Llama({', '.join(given)})"])]

    @contextmanager
    def start(self, setting: Setting) -> Iterator["_Worker"]:
        with _started(self._environment.python) as worker:
            worker.load(self._arguments(setting), setting.n_max)
            yield worker

    def _arguments(self, setting: Setting) -> dict[str, object]:
        given = {"model_path": str(self._target), **self._shared, **arguments.from_options(setting.options)}
        # With a drafter it keeps all logits, but makes room for them only if told: it would fail after 512 tokens.
        return given | {"logits_all": True} if setting.n_max else given


@contextmanager
def _started(python: Path) -> Iterator["_Worker"]:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as reader:
        log = Path(folder, "worker.log")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            log.open("ab") as output,
            processes.spawned([python, _WORKER], stderr=output, env=os.environ, **pipes) as process,
        ):
            yield _Worker(python, process, reader, log)


class _Worker:
    placement: str | None = None

    def __init__(self, python: Path, process: "subprocess.Popen[bytes]", reader: ThreadPoolExecutor, log: Path) -> None:
        self._python, self._process, self._reader, self._log = python, process, reader, log
        self.facts = self._receive(_IMPORT_SECONDS)

    def load(self, given: Mapping[str, object], n_max: int) -> None:
        self._ask({"arguments": given, "n_max": n_max}, _LOAD_SECONDS)
        self.placement = diagnosis.placement(self._read_log())
        self._log.write_bytes(b"")  # a later failure is not explained by how the model loaded

    def generate(self, request: Request) -> Reply:
        sampling = {name: getattr(request, name) for name in ("max_tokens", "temperature", "top_p", "seed")}
        answer = self._ask({"messages": [*map(dict, request.messages)], **sampling}, request.timeout)
        return Reply(answer["text"], measure(answer))

    def _ask(self, question: Mapping[str, object], timeout: float) -> Any:
        assert self._process.stdin is not None
        with suppress(OSError):  # if it has died, its log says why
            os.write(self._process.stdin.fileno(), json.dumps(question).encode() + b"\n")
        return self._receive(timeout)

    def _receive(self, timeout: float) -> Any:
        assert self._process.stdout is not None
        try:
            return json.loads(self._reader.submit(self._process.stdout.readline).result(timeout))
        except TimeoutError as error:
            raise ExternalError("llama-cpp-python hung", fix="Check that the machine is not swapping.") from error
        except ValueError as error:
            raise self._failure() from error

    def _failure(self) -> Exception:
        log = self._read_log()
        if "No module named 'llama_cpp'" in log:
            return InputError(
                f"{self._python} has no llama-cpp-python",
                fix=f"Run `{self._python} -m pip install llama-cpp-python`, or name another environment with --python.",
            )
        explained = diagnosis.explain("llama-cpp-python failed", log)
        if "--server" in explained.fix or "verify" in explained.fix:
            explained.fix = "Upgrade llama-cpp-python, or measure this model on llama-server."
        return explained

    def _read_log(self) -> str:
        return self._log.read_text(encoding="utf-8", errors="replace")


def measure(answer: Mapping[str, Any]) -> Measurement:
    """A draft was accepted as far as the answer goes on like it."""
    tokens, drafts = answer["tokens"], answer["drafts"]
    # As in llama-server, a round's last token counts as the target's own, even where the answer ends in a draft.
    kept = [_shared_start(draft, tokens[start:-1]) for start, draft in drafts]
    return Measurement(
        prompt_tokens=answer["prompt_tokens"],
        prompt_seconds=answer["prompt_seconds"],
        tokens=len(tokens),
        timed_tokens=len(tokens) - 1,
        seconds=answer["seconds"],
        drafted=sum(len(draft) for _, draft in drafts),
        accepted=sum(kept),
        rounds=len(drafts),
        accepted_at=[sum(count > k for count in kept) for k in range(max((len(d) for _, d in drafts), default=0))],
    )


def _shared_start(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = list(zip(first, second, strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))
