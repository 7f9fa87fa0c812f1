"""Read the timings in the logs of llama-server and ik_llama.cpp, old and new."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from specdec.errors import InputError
from specdec.reports import log_failures
from specdec.reports.log_failures import Failures
from specdec.reports.log_lines import SPLIT_IT, lines_with, log_bytes
from specdec.toolchain.llamacpp.symptoms import DRAFTER_LOADED

MOST_REQUESTS, MOST_STARTS = 1_000_000, 20_000
_NUMBER = r"\d{1,12}(?:[.,]\d{1,9})?"  # old builds print in the user's locale
_COUNT = r"\d{1,12}"
# A router marks each line with the port of the server that wrote it.
_PORT = re.compile(r'(?:^|[\s"])\[\s*(\d{4,5})\] ')
_SPAWNS = "spawning server instance with name="
_ENTRY = re.compile(rf"{_SPAWNS}(.{{1,200}}) on port (\d{{4,5}})")
_RELEASES = "stop processing: n_tokens ="
_HELD = re.compile(rf"{_RELEASES}\s*({_COUNT})")
_TIMING = re.compile(
    rf"eval time\s*=\s*(?P<ms>{_NUMBER}) ms /\s*(?P<count>{_COUNT}) (?:tokens|runs)"
    rf"(?:\s*\(\s*{_NUMBER} ms per token,\s*(?P<speed>{_NUMBER}|inf|-?nan) tokens per second)?"
)
_ACCEPTANCE = re.compile(
    rf"draft acceptance(?: rate)? =\s*{_NUMBER} \(\s*({_COUNT}) accepted /\s*({_COUNT}) generated\)"
    rf"(?:, mean (?:len|acceptance length) =\s*({_NUMBER}))?"
)
_POSITIONS = re.compile(r"(?:acc per pos|acceptance rate per position) = \(([\d., ]+)\)")
_SHARE = re.compile(r"(?<![\d.])(?:0\.\d+|1\.0+)(?![\d.])")
_STATISTICS = re.compile(
    rf"statistics +([\w-]{{1,40}}): #calls[^#]{{0,80}}#gen drafts =\s*({_COUNT}),(?: #acc drafts[^#]{{0,30}})?"
    rf" ?#gen tokens =\s*({_COUNT})"
)
_IMPLEMENTATION = re.compile(r"adding speculative implementation '([\w-]{1,40})'")
_N_MAX = re.compile(rf"(?:- (?:n_match=\d+, )?n_max=|clamping to )({_COUNT})")
_MODEL = re.compile(
    r"load_model: loading model '(.{1,500})'|loaded meta data with [\w -]{1,60}? from (.{1,500}) \(version"
)
_START = re.compile(r"llama_server: initializing|\] build info \||\bbuild: \d+ \(|\bbuild = \d+")
_ANSWER_TIMED = b"  eval time ="  # a prompt's line has one space there
_WAKES = "server is exiting sleeping state"
_SYNTHETIC = ("synthetic accept", "synthetic speculative accept")
_OTHER_SERVERS = {
    "SpecDecoding metrics": "vLLM",
    "Avg generation throughput": "vLLM",
    "gen throughput (token/s)": "SGLang",
}
# A line that holds none of these is never looked at.
_WORDS = log_failures.WORDS | {
    *("eval time", "draft acceptance", "acc per pos", ": #calls", "adding speculative", "n_max=", "clamping to "),
    *("loading model '", "loaded meta data", "llama_server: initializing", "build info |", "build: ", "build = "),
    *(_WAKES, _SPAWNS, _RELEASES, *_SYNTHETIC, *_OTHER_SERVERS),
}


@dataclass(slots=True)
class LoggedRequest:
    """A sweep's Measurement in a fraction of its memory, since a log can hold a million."""

    prompt_tokens: int
    prompt_seconds: float
    tokens: int
    timed_tokens: int
    seconds: float
    drafted: int = 0
    accepted: int = 0
    rounds: int = 0
    accepted_at: tuple[int, ...] = ()
    cached_tokens: int = 0  # the start of the prompt, which was not read again


@dataclass
class Run:
    """One start of a server."""

    entry: str | None = None  # its name in a router
    requests: list[LoggedRequest] = field(default_factory=list)
    model: str | None = None
    has_drafter: bool = False
    methods: dict[str, None] = field(default_factory=dict)  # as the engine names them, in order
    n_max: int | None = None
    mean_draft: float = 0.0  # tokens a draft, before any was cut to fit an answer's end
    synthetic: bool = False
    cut_lines: int = 0  # lines of figures that lack their end
    failures: Failures = field(default_factory=Failures)
    other_server: str | None = None  # whose figures are not read


class _Reader:
    """Follows one server's lines. A request's figures come on consecutive ones."""

    def __init__(self) -> None:
        self.runs = [Run()]
        self._prompt = (0, 0.0)
        self._drafts_so_far: dict[str, int] = {}
        self._counts_rounds = False
        self._has_slept = False
        self._announces_loading = False
        self._unreleased: LoggedRequest | None = None

    def start(self, entry: str | None) -> None:
        if not (self.runs[-1].requests or self.runs[-1].failures):
            self.runs.pop()
        self.runs.append(Run(entry))
        self._drafts_so_far.clear()
        self._has_slept = False

    def read(self, line: str) -> None:
        run = self.runs[-1]
        if "eval time" in line:
            self._read_timing(line, run)
        elif "draft acceptance" in line or "acc per pos" in line or ": #calls" in line:
            if run.requests:
                self._read_drafting(line, run, run.requests[-1])
        elif _RELEASES in line:
            self._read_release(line)
        else:
            self._read_event(line)

    def _read_release(self, line: str) -> None:
        """A slot ends with the whole prompt, and all of the answer but its last token."""
        if (request := self._unreleased) and (held := _HELD.search(line)):
            request.cached_tokens = max(int(held[1]) + 1 - request.tokens - request.prompt_tokens, 0)
        self._unreleased = None

    def _read_event(self, line: str) -> None:
        model = _MODEL.search(line)
        if self._starts_again(line, model):
            self.start(self.runs[-1].entry)
        run = self.runs[-1]
        if model:
            run.model = run.model or model[1] or model[2]
            self._announces_loading |= bool(model[1])
        elif _WAKES in line:
            self._has_slept = True
            self._drafts_so_far.clear()
        elif found := _IMPLEMENTATION.search(line):
            run.methods[found[1]] = None
        elif found := _N_MAX.search(line):
            run.n_max = int(found[1])
        else:
            run.failures.read(line)
            run.has_drafter |= DRAFTER_LOADED in line
            run.synthetic |= any(words in line for words in _SYNTHETIC)
            run.other_server = next((name for sign, name in _OTHER_SERVERS.items() if sign in line), run.other_server)
        if run.failures.of_drafting:
            run.methods, run.n_max = {}, None

    def _starts_again(self, line: str, model: re.Match[str] | None) -> bool:
        """A server that wakes loads its model again, and the loader names the drafter too. Neither is a start."""
        run = self.runs[-1]
        has_run = bool(run.requests or run.failures.has_stopped)
        if _START.search(line):
            return has_run or bool(run.model)
        if not model or (self._has_slept and not run.failures.has_stopped):
            return False
        if model[1]:
            return has_run or bool(run.model)
        return has_run and not self._announces_loading

    def _read_timing(self, line: str, run: Run) -> None:
        found = _TIMING.search(line)
        run.cut_lines += not (found and found["speed"])
        if not found:
            return
        count, seconds = int(found["count"]), _number(found["ms"]) / 1000
        if line.endswith("prompt ", 0, found.start()):
            self._prompt = (count, seconds)
            return
        # Newer builds leave the first token, which comes with the prompt, out of their speed.
        stated = _number(found["speed"]) * seconds if found["speed"] else count
        timed = count - 1 if count and stated < count - 0.5 else count
        run.requests.append(LoggedRequest(*self._prompt, tokens=count, timed_tokens=timed, seconds=seconds))
        run.failures.answered()
        self._unreleased = run.requests[-1]
        self._prompt, self._counts_rounds = (0, 0.0), False

    def _read_drafting(self, line: str, run: Run, request: LoggedRequest) -> None:
        # Counts that can't be are from a line that was cut or mixed with another.
        if (found := _ACCEPTANCE.search(line)) and int(found[1]) <= int(found[2]):
            request.accepted, request.drafted = int(found[1]), int(found[2])
            if found[3] and _number(found[3]) >= 1:
                request.rounds, self._counts_rounds = _rounds(request, _number(found[3])), True
            request.accepted_at = ()
        elif "draft acceptance" in line:
            run.cut_lines += "=" in line
            return
        if "per pos" in line and (found := _POSITIONS.search(line)):
            request.accepted_at = tuple(round(float(rate) * request.rounds) for rate in _SHARE.findall(found[1]))
        elif found := _STATISTICS.search(line):  # these count from the server's start
            method, drafts = found[1], int(found[2])
            run.methods[method] = None
            run.mean_draft = int(found[3]) / drafts if drafts else run.mean_draft
            new_drafts, self._drafts_so_far[method] = drafts - self._drafts_so_far.get(method, 0), drafts
            if not self._counts_rounds and 0 <= new_drafts <= min(request.drafted, request.tokens - request.accepted):
                request.rounds += new_drafts


def read_log(path: Path) -> list[Run]:
    """The starts that served a request or failed."""
    _count_requests_first(path)
    runs = parse_log(lines_with(_WORDS, path), path)
    if not any(run.requests for run in runs) and (name := next(filter(None, (r.other_server for r in runs)), None)):
        raise InputError(
            f"{path} is a log of {name}, which does not time single requests",
            fix="Measure the running server, with its acceptance: specdec sweep --url http://HOST:PORT",
        )
    if told := [run for run in runs if run.requests or run.failures]:
        return told
    if any(run.cut_lines for run in runs):
        raise InputError(
            f"the timings in {path} are cut off, as in a copy from a narrow terminal",
            fix="Let the server write the log itself: llama-server ... --log-file server.log",
        )
    raise InputError(
        f"{path} is neither a sweep's result nor a log with timings",
        detail="No line in it has `eval time =`, which a server prints after each answer, or tells of a failure.",
        fix="Save both of the server's streams, as in: llama-server ... > server.log 2>&1",
    )


def parse_log(lines: Iterable[str], name: object = "the log") -> list[Run]:
    readers: defaultdict[str, _Reader] = defaultdict(_Reader)
    for number, line in enumerate(lines):
        if _SPAWNS in line and (entry := _ENTRY.search(line)):
            readers[entry[2]].start(entry[1])
        else:
            port = _PORT.search(line, 0, 120) if "] " in line else None
            readers[port[1] if port else ""].read(line)
        if number % 10_000 == 0:
            _require_few(_runs(readers.values()), name)
    return _require_few(_runs(readers.values()), name)


def _count_requests_first(path: Path) -> None:
    """Counting is many times as fast as reading, so a log with too many is refused at once."""
    requests, edge = 0, b""
    for data in log_bytes(path):
        requests += (edge + data).count(_ANSWER_TIMED)
        edge = data[1 - len(_ANSWER_TIMED) :]
        if requests > MOST_REQUESTS:
            raise _too_much(path)


def _runs(readers: Iterable[_Reader]) -> list[Run]:
    return [run for reader in readers for run in reader.runs]


def _require_few(runs: list[Run], name: object) -> list[Run]:
    if len(runs) > MOST_STARTS or sum(len(run.requests) for run in runs) > MOST_REQUESTS:
        raise _too_much(name)
    return runs


def _too_much(name: object) -> InputError:
    detail = f"specdec reads at most {MOST_REQUESTS:,} requests and {MOST_STARTS:,} starts of a server in one log."
    return InputError(f"{name} holds too much", detail=detail, fix=SPLIT_IT)


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _rounds(request: LoggedRequest, mean_length: float) -> int:
    """The log rounds the mean length. Of the counts that give it, take the nearest to one round a sampled token."""
    most = max(min(request.tokens - 1 - request.accepted, request.drafted), 1)
    low, high = (request.accepted / max(mean_length - 1 + slack, 1e-9) for slack in (0.005, -0.005))
    return max(min(most, int(high + 1e-6)), int(low - 1e-6) + 1) if request.accepted else most
