"""Run ExLlamaV3 for a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from specdec.catalog import CACHE_TYPE, DRAFT_CACHE_TYPE, EXLLAMA, TAP_SHIFT, Option
from specdec.engines.protocol import Reply, Setting
from specdec.engines.worker import Worker, running_worker
from specdec.errors import ExternalError, InputError
from specdec.results.result import EngineInfo, Measurement
from specdec.toolchain.exllama import diagnosis
from specdec.toolchain.exllama.installation import Installation
from specdec.workload.requests import Request

# TabbyAPI's names, and llama.cpp's for the same widths.
_CACHE_BITS = {"fp16": 16, "q8": 8, "q6": 6, "q4": 4, "f16": 16, "q8_0": 8, "q4_0": 4}
_WORKER = Path(__file__).with_name("worker.py")
_LOAD_SECONDS = 1800
_COMPILE_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Chat:
    template: str
    tokens: Mapping[str, str]  # bos_token and the others that a template may name


@dataclass(frozen=True)
class TargetSetup:
    folder: Path
    chat: Chat
    context: int  # tokens a request
    slots: int  # requests at a time
    longest_draft: int  # a recurrent target keeps this many states to go back to


class ExLlama:
    """The target stays loaded from one setting to the next, until a failure or another cache type."""

    def __init__(self, installation: Installation, target: TargetSetup, layers: Mapping[Path, list[int]]) -> None:
        """`layers` gives, for each DFlash folder, the target's layers that it is meant to read."""
        self._installation, self._target, self._layers = installation, target, layers
        self._stack = ExitStack()
        self._loaded: tuple[int, Worker, str] | None = None  # the cache's bits, the process, the placement

    def info(self) -> EngineInfo:
        found, target = self._installation, self._target
        return EngineInfo(
            name=EXLLAMA,
            version=f"{found.version} (torch {found.torch})",
            devices=found.devices,
            # In llama-server's words, from which settings for servers are made.
            flags=["--ctx-size", str(target.context * target.slots), "--parallel", str(target.slots)],
        )

    def command(self, setting: Setting) -> list[str]:
        return []  # it is a library

    @contextmanager
    def start(self, setting: Setting) -> Iterator["ExLlamaSession"]:
        try:
            worker, placement = self._with_target(cache_bits(setting.options, CACHE_TYPE))
            read = worker.call(
                "choose",
                _LOAD_SECONDS,
                method=setting.method,
                n_max=setting.n_max,
                folder=str(setting.drafter) if setting.drafter else None,
                cache_bits=cache_bits(setting.options, DRAFT_CACHE_TYPE),
            )
            meant = self._layers.get(setting.drafter) if setting.drafter else None
            if meant is not None and read != meant:
                raise ExternalError(
                    f"ExLlamaV3 reads the target's layers {read}, where {meant} were meant",
                    fix="This version counts layers in a way that specdec does not know. Use another.",
                )
            yield ExLlamaSession(worker, placement, setting.n_max)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._loaded = None
        self._stack.close()

    def _with_target(self, bits: int) -> tuple[Worker, str]:
        if self._loaded is None or self._loaded[0] != bits:
            self.close()
            found, target = self._installation, self._target
            started = running_worker("ExLlamaV3", [found.python, _WORKER], found.environment(), diagnosis.explain)
            worker = self._stack.enter_context(started)
            placement = worker.call(
                "load",
                _LOAD_SECONDS if found.kernels == "ready" else _COMPILE_SECONDS,
                folder=str(target.folder),
                tokens=target.context,
                slots=target.slots,
                history=target.longest_draft,
                cache_bits=bits,
                chat=asdict(target.chat),
            )
            self._loaded = bits, worker, placement
        return self._loaded[1:]


@dataclass
class ExLlamaSession:
    worker: Worker
    placement: str | None
    n_max: int

    def generate(self, request: Request) -> Reply:
        return self.generate_together([request])[0]

    def generate_together(self, requests: Sequence[Request]) -> list[Reply]:
        timeout = max(request.timeout for request in requests)
        answers = self.worker.call("generate", timeout, requests=[request.chat_fields() for request in requests])
        return [Reply(answer["opening"] + answer["full_completion"], self._measurement(answer)) for answer in answers]

    def _measurement(self, answer: Mapping[str, Any]) -> Measurement:
        rounds = answer["rounds"]
        return Measurement(
            # It leaves the prompt's last token to the first decoding step, which it times with the answer.
            prompt_tokens=answer["prompt_tokens"],
            prompt_seconds=answer["time_prefill"],
            tokens=answer["new_tokens"],
            timed_tokens=answer["new_tokens"],
            seconds=answer["time_generate"],
            drafted=sum(drafted for drafted, _ in rounds),
            accepted=sum(accepted for _, accepted in rounds),
            rounds=len(rounds),
            accepted_at=[sum(accepted > k for _, accepted in rounds) for k in range(self.n_max)],
        )


def check_options(vary: Mapping[str, Sequence[Option]]) -> None:
    for key, values in vary.items():
        if key == TAP_SHIFT:
            raise InputError(
                f"{key} can't be varied by hand",
                fix="Sweep a drafter whose config.json has no tap_shift, and both values are measured.",
            )
        if key not in (CACHE_TYPE, DRAFT_CACHE_TYPE):
            raise InputError(f"ExLlamaV3 has no setting {key!r}", fix=f"Vary {CACHE_TYPE} or {DRAFT_CACHE_TYPE}.")
        for value in values:
            cache_bits({key: value}, key)


def cache_bits(options: Mapping[str, Option], key: str) -> int:
    name = str(options.get(key, "fp16"))
    if name.lower() not in _CACHE_BITS:
        raise InputError(f"ExLlamaV3 has no cache type {name!r}", fix="Use fp16, q8, q6 or q4.")
    return _CACHE_BITS[name.lower()]
