"""Measure llama-cpp-python in any Python environment, plain or with prompt lookup."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specdec.catalog import LLAMA_PYTHON, Option
from specdec.engines.llama_python import arguments
from specdec.engines.protocol import Reply, Setting
from specdec.engines.worker import Worker, running_worker
from specdec.errors import InputError, SpecdecError
from specdec.results.result import EngineInfo, Measurement
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import diagnosis, symptoms
from specdec.workload.requests import Request

_WORKER = Path(__file__).with_name("worker.py")
_IMPORT_SECONDS, _LOAD_SECONDS = 300, 1800
_UPGRADE = "Upgrade llama-cpp-python, or measure this model on llama-server."
_SYMPTOMS = (*symptoms.RUNNING, *(replace(symptom, fix=_UPGRADE) for symptom in symptoms.LOADING))


class Environment:
    """A Python that has been asked about its llama-cpp-python."""

    def __init__(self, python: Path) -> None:
        self.python = python
        with _started(python) as worker:
            facts = worker.call("describe", _IMPORT_SECONDS)
        self.version: str = facts["version"]
        self.uses_gpu: bool = facts["uses_gpu"]
        self._known: list[str] = facts["arguments"]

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
            name=LLAMA_PYTHON,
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
    def start(self, setting: Setting) -> Iterator["_Session"]:
        with _started(self._environment.python) as worker:
            worker.call("load", _LOAD_SECONDS, arguments=self._arguments(setting), n_max=setting.n_max)
            yield _Session(worker, diagnosis.placement(worker.take_log()))

    def close(self) -> None:
        """Each worker has ended with its session."""

    def _arguments(self, setting: Setting) -> dict[str, object]:
        given = {"model_path": str(self._target), **self._shared, **arguments.from_options(setting.options)}
        # With a drafter it keeps all logits, but makes room for them only if told: it would fail after 512 tokens.
        return given | {"logits_all": True} if setting.n_max else given


@dataclass
class _Session:
    worker: Worker
    placement: str | None

    def generate(self, request: Request) -> Reply:
        answer = self.worker.call("answer", request.timeout, **request.chat_fields())
        return Reply(answer["text"], measure(answer))


def _started(python: Path) -> AbstractContextManager[Worker]:
    def explain(what_happened: str, log: str) -> SpecdecError:
        if "No module named 'llama_cpp'" in log:
            return InputError(
                f"{python} has no {LLAMA_PYTHON}",
                fix=f"Run `{python} -m pip install {LLAMA_PYTHON}`, or name another environment with --python.",
            )
        return diagnosis.explain(what_happened, log, symptoms=_SYMPTOMS)

    return running_worker(LLAMA_PYTHON, [python, _WORKER], os.environ, explain)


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
