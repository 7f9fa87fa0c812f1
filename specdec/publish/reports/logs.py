"""Read the timings in the logs of llama-server and ik_llama.cpp, old and new."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from specdec.errors import InputError
from specdec.processes import COLOUR
from specdec.textfiles import read_lines
from specdec.tuning.protocol import Measurement

_NUMBER = r"\d{1,12}(?:[.,]\d{1,9})?"  # old builds print in the user's locale
_COUNT = r"\d{1,12}"
# A router marks each line with the port of the server that wrote it.
_PORT = re.compile(r'(?:^|[\s"])\[\s*(\d{4,5})\] ')
_TIMING = re.compile(
    rf"(?P<prompt>prompt )?eval time\s*=\s*(?P<ms>{_NUMBER}) ms /\s*(?P<count>{_COUNT}) (?:tokens|runs)"
    rf"(?:\s*\(\s*(?P<each>{_NUMBER}) ms per token,\s*(?P<speed>{_NUMBER}) tokens per second)?"
)
_ACCEPTANCE = re.compile(
    rf"draft acceptance(?: rate)? =\s*{_NUMBER} \(\s*({_COUNT}) accepted /\s*({_COUNT}) generated\)"
    rf"(?:, mean len =\s*({_NUMBER}))?"
)
_POSITIONS = re.compile(r"acc per pos = \(([\d., ]+)\)")
_SHARE = re.compile(r"(?<![\d.])(?:0\.\d+|1\.0+)(?![\d.])")
_STATISTICS = re.compile(rf"statistics +([\w-]+): #calls.*#gen drafts =\s*({_COUNT}).*#gen tokens =\s*({_COUNT})")
_IMPLEMENTATION = re.compile(r"adding speculative implementation '([\w-]+)'")
_N_MAX = re.compile(rf"(?:- (?:n_match=\d+, )?n_max=|clamping to )({_COUNT})")
_MODEL = re.compile(r"load_model: loading model '(.+)'|llama_model_loader: loaded meta data .* from (.+) \(version")
_START = re.compile(r"llama_server: initializing|\] build info \||\bbuild: \d+ \(|\bbuild = \d+")
_FATAL = re.compile(
    r"GGML_ASSERT(\(.{0,120}\) failed)?|GGML_ABORT|CUDA error|Segmentation fault|terminate called"
    r"|exiting due to( [\w -]{1,20} error)?|error: invalid argument"
    r"|error while handling argument|error loading model|failed to load (draft )?model|unable to load model"
)
# People paste logs into their chats, and a verbose log repeats what they ask and what is answered.
_QUOTED_CHAT = re.compile(r'(?:"(?:\w*content|prompt|text|input|arguments)\\*"\s*:|unparsed .{1,40} output: ).*')
_LINES_BEFORE_FAILURE = 20


@dataclass
class Run:
    """One start of a server."""

    requests: list[Measurement] = field(default_factory=list)
    model: str | None = None
    methods: list[str] = field(default_factory=list)  # as the engine names them
    n_max: int | None = None
    mean_draft: float = 0.0  # tokens a draft, before any was cut to fit an answer's end
    synthetic: bool = False
    drafting_failed: bool = False  # the server went on without it
    failure: str | None = None  # the fatal line, after those that led to it
    sign: str = ""  # the words in that line which are surely the engine's own


class _Reader:
    """Follows one server's lines. A request's figures come on consecutive ones."""

    def __init__(self) -> None:
        self.runs = [Run()]
        self._prompt = (0, 0.0)
        self._drafts_so_far: dict[str, int] = {}
        self._counts_rounds = False
        self._has_slept = False
        self._recent: deque[str] = deque(maxlen=_LINES_BEFORE_FAILURE)

    def read(self, line: str) -> None:
        model = _MODEL.search(line)
        if self._starts_again(line, model):
            self.runs.append(Run())
            self._drafts_so_far.clear()
            self._recent.clear()
            self._has_slept = False
        self._recent.append(line[-500:])
        run = self.runs[-1]
        if model:
            run.model = run.model or model[1] or model[2]
        elif "server is exiting sleeping state" in line:
            self._has_slept = True
            self._drafts_so_far.clear()
        elif "failed to initialize speculative decoding" in line:
            run.methods, run.n_max, run.drafting_failed = [], None, True
        elif found := _TIMING.search(line):
            self._read_timing(found, run)
        elif found := _IMPLEMENTATION.search(line):
            run.methods.append(found[1])
        elif found := _N_MAX.search(line):
            run.n_max = int(found[1])
        elif found := _FATAL.search(line):
            if not run.failure:
                run.failure, run.sign = "\n".join(self._recent), found[0]
        elif re.search(r"synthetic (speculative )?accept", line):
            run.synthetic = True
        elif run.requests:
            self._read_drafting(line, run, run.requests[-1])

    def _starts_again(self, line: str, model: re.Match[str] | None) -> bool:
        """A server that wakes loads its model again, and the loader names the drafter too. Neither is a start."""
        run = self.runs[-1]
        if _START.search(line):
            return bool(run.requests or run.failure or run.model)
        if not model or (self._has_slept and not run.failure):
            return False
        return bool(run.requests or run.failure or (run.model and model[1]))

    def _read_timing(self, found: re.Match[str], run: Run) -> None:
        count, seconds = int(found["count"]), _number(found["ms"]) / 1000
        if found["prompt"]:
            self._prompt = (count, seconds)
            return
        # Newer builds leave the first token, which comes with the prompt, out of their speed.
        stated = _number(found["speed"]) * seconds if found["speed"] else count
        timed = count - 1 if count and stated < count - 0.5 else count
        tokens, prompt_seconds = self._prompt
        run.requests.append(
            Measurement(
                prompt_tokens=tokens, prompt_seconds=prompt_seconds, tokens=count, timed_tokens=timed, seconds=seconds
            )
        )
        self._prompt, self._counts_rounds = (0, 0.0), False

    def _read_drafting(self, line: str, run: Run, request: Measurement) -> None:
        # Counts that can't be are from a line that was cut or mixed with another.
        if (found := _ACCEPTANCE.search(line)) and int(found[1]) <= int(found[2]):
            request.accepted, request.drafted = int(found[1]), int(found[2])
            if found[3] and _number(found[3]) >= 1:
                request.rounds, self._counts_rounds = _rounds(request, _number(found[3])), True
            request.accepted_at = []
        elif found := _POSITIONS.search(line):
            request.accepted_at = [round(float(rate) * request.rounds) for rate in _SHARE.findall(found[1])]
        elif found := _STATISTICS.search(line):  # these count from the server's start
            method, drafts = found[1], int(found[2])
            run.methods += [] if method in run.methods else [method]
            run.mean_draft = int(found[3]) / drafts if drafts else run.mean_draft
            new_drafts, self._drafts_so_far[method] = drafts - self._drafts_so_far.get(method, 0), drafts
            if not self._counts_rounds and 0 <= new_drafts <= min(request.drafted, request.tokens - request.accepted):
                request.rounds += new_drafts


def read_log(path: Path) -> list[Run]:
    """The starts that served a request or failed."""
    runs = parse_log(read_lines(path))
    if not runs:
        raise InputError(
            f"{path} is neither a sweep's result nor a log with timings",
            detail="No line in it has `eval time =`, which a server prints after each answer, or tells of a crash.",
            fix="Save both of the server's streams, as in: llama-server ... > server.log 2>&1",
        )
    return runs


def parse_log(lines: Iterable[str]) -> list[Run]:
    readers: dict[str, _Reader] = {}
    for raw in lines:
        line = _QUOTED_CHAT.sub("", COLOUR.sub("", raw)).replace("\xa0", " ").rstrip()
        port = _PORT.search(line, 0, 120)
        if (key := port[1] if port else "") not in readers:
            readers[key] = _Reader()
        readers[key].read(line)
    return [run for reader in readers.values() for run in reader.runs if run.requests or run.failure]


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _rounds(request: Measurement, mean_length: float) -> int:
    """The log rounds the mean length. Of the counts that give it, take the nearest to one round a sampled token."""
    most = max(min(request.tokens - 1 - request.accepted, request.drafted), 1)
    low, high = (request.accepted / max(mean_length - 1 + slack, 1e-9) for slack in (0.005, -0.005))
    return max(min(most, int(high + 1e-6)), int(low - 1e-6) + 1) if request.accepted else most
