"""What went wrong in one start of a server, and how much of it may be quoted."""

import re
from collections import deque
from dataclasses import dataclass

from specdec.toolchain.llamacpp import symptoms
from specdec.toolchain.llamacpp.diagnosis import diagnose
from specdec.toolchain.llamacpp.symptoms import Symptom

_FATAL = (
    *("GGML_ASSERT", "GGML_ABORT", "CUDA error", "ROCm error", "terminate called", "terminating due to"),
    *("Segmentation fault", "Illegal instruction", "Bus error", "Aborted (core dumped)", "Abort trap"),
    # Windows says nothing of a crash. Whatever started the server prints its status, in one of three ways.
    *("0xc0000005", "0xC0000005", "3221225477", "-1073741819", "0xc0000409", "0xC0000409", "3221226505", "-1073740791"),
    *("error: invalid argument: ", "error: unknown argument: ", "error while handling argument", "exiting due to"),
    *("error loading model", "failed to load model", "failed to load draft model", "unable to load model"),
    symptoms.ROUTER_FAILED,
)
_FATAL_WORDS = re.compile("|".join(rf"(?<!\w){re.escape(words)}(?!\d)" for words in _FATAL))
_SOURCE_ENDINGS = (".cpp:", ".c:", ".cu:", ".cuh:", ".h:", ".m:")
# An abort prints its file and line, then any text. The names keep out a compiler's messages in a prompt.
_ABORT = re.compile(
    r"(?:(?:ggml|llama|server-)[\w-]{0,40}|(?:ggml-\w{1,12}|src[/\\]models|common|mtmd)[/\\][\w-]{1,40})"
    r"\.(?:cpp|c|cu|cuh|h|m):\d{1,6}: (?!error|warning|note).+"
)
_REFUSED = "send_error: task id"
_THROWN = "what(): "
_MAY_QUOTE_A_REQUEST = (_REFUSED, _THROWN, "got exception: ", "() failed: ")
_SETUP = tuple(dict.fromkeys(words for symptom in symptoms.SYMPTOMS for words in symptom.given))
_SIGNS = tuple(dict.fromkeys(sign for symptom in symptoms.SYMPTOMS for sign in symptom.signs))
_TROUBLE = ("invalid", "failed", "returned", "non-finite", "NaN", "out of range", "mismatch")
# What the drafting code says of a round that went wrong. It stops at a quotation mark, where a token's text may start.
_DRAFTER_ERROR = re.compile(
    r"(?<![^\s\]])(?:spec +\w+|(?i:(?:common_)?(?:speculative|draft|dflash|dspark|eagle|mtp))\w*): "
    rf"[\w =/,:()\[\]-]{{0,60}}?\b(?:{'|'.join(_TROUBLE)})\b[\w =/,.()-]{{0,100}}"
)
WORDS = frozenset((*_FATAL, *_SOURCE_ENDINGS, *_SETUP, *_SIGNS, *_TROUBLE, _REFUSED, _THROWN, symptoms.DRAFTING_FAILED))
# Messages that are written with no request at hand, so that all their text is the engine's own.
_OWN_MESSAGE = re.compile(
    rf"(?:error loading model|CUDA error|ROCm error|{symptoms.DRAFTING_FAILED} context): .+|GGML_ASSERT\(.+\) failed"
)
# Phrases that are safe in any line.
_OWN_PHRASE = re.compile(
    r"exiting due to [\w -]{1,20} error|error: \w+ argument: --?[a-z][a-z-]*(?!\S)|handling argument \"-[\w-]+\""
    r"(?:: (?:the argument has been removed[\w .*-]*|unknown speculative type: [\w-]+))?"
    r"|allocating [\d.]+ MiB on device \d+: \w+ failed: out of memory|failed to allocate \w+ buffer of size \d+"
    r"|option '[\w-]+' not recognized in preset|tensor '[\w.]+' (?:has|of type) [\w .,()\[]+"
    r"|request \(\d+ tokens\) exceeds the available context size \(\d+ tokens\)|throwing an instance of '[\w:]+'"
)
# From where a path starts to the line's last separator, since folders' names may hold anything.
_FOLDERS = re.compile(r"(?:(?<=from )|(?<= ['\"])(?=[^'\"]*[/\\])|(?<!\S)(?=[^\s'\"]*[/\\])).*[/\\]")
_LINES_KEPT = 20
_CHARACTERS_KEPT = 600


@dataclass(frozen=True)
class Failure:
    symptom: Symptom | None
    line: str
    shareable: str  # the part of the line that can hold no prompt and no folder


class Failures:
    """Follows the lines of one start."""

    def __init__(self) -> None:
        self.of_drafting: Failure | None = None  # the server went on without it
        self.of_requests: dict[Symptom | None, tuple[Failure, int]] = {}  # the first of each kind, and their number
        self.of_rounds: Failure | None = None  # the drafter's first error
        self.failed_rounds = 0
        self._setup: dict[str, None] = {}
        self._recent: deque[str] = deque(maxlen=_LINES_KEPT)  # since the last answer
        self._fatal: list[str] = []  # the fatal line, and some after it
        self._before_fatal: list[str] = []
        self._sign = ""

    def __bool__(self) -> bool:
        return bool(self.has_stopped or self.of_requests or self.of_drafting or self.of_rounds)

    @property
    def has_stopped(self) -> bool:
        return bool(self._fatal)

    def stop(self) -> Failure | None:
        if not self._fatal:
            return None
        thrown = next((line for line in self._fatal if _THROWN in line), None)
        found = self._failure([*self._before_fatal, *self._fatal], self._fatal[0], self._sign)
        return Failure(None, thrown, found.shareable) if thrown and not found.symptom else found

    def answered(self) -> None:
        """What the server survived is not the cause of what comes later."""
        self._recent.clear()

    def read(self, line: str) -> None:
        line = line[:_CHARACTERS_KEPT]
        self._setup.update((words, None) for words in _SETUP if words in line)
        if _REFUSED in line or symptoms.FAILED_BATCH in line:
            failure = self._failure([*self._recent, line], line, _REFUSED.partition(":")[0])
            first, count = self.of_requests.get(failure.symptom, (failure, 0))
            self.of_requests[failure.symptom] = first, count + (_REFUSED in line)
        elif self._fatal:
            self._fatal += [line] if len(self._fatal) < _LINES_KEPT else []
        elif symptoms.DRAFTING_FAILED in line or (
            symptoms.CANNOT_ROLL_BACK in line and symptoms.DRAFTER_LOADED in self._setup
        ):
            self.of_drafting = self._failure([line], line, symptoms.DRAFTING_FAILED)
        elif found := _fatal_words(line):
            self._before_fatal, self._fatal, self._sign = list(self._recent), [line], found[0]
        elif symptoms.CANNOT_ROLL_BACK not in line and any(sign in line for sign in _SIGNS):
            self._recent.append(line)
        elif found := _drafter_error(line):
            self.of_rounds = self.of_rounds or Failure(symptoms.DRAFTER_ERRS, line.strip(), found[0].strip())
            self.failed_rounds += 1

    def _failure(self, lines: list[str], line: str, sign: str) -> Failure:
        """`line` and `sign` serve where no symptom is known."""
        found = diagnose([*self._setup, *lines])
        line, sign = (found.line, found.sign) if found else (line, sign)
        own = None if _may_quote_a_request(line) else _ABORT.search(line) or _OWN_MESSAGE.search(line)
        own = own or _OWN_PHRASE.search(line)
        shareable = _FOLDERS.sub("", own[0] if own else sign).strip()
        return Failure(found.symptom if found else None, line.strip(), shareable)


def _may_quote_a_request(line: str) -> bool:
    return any(words in line for words in _MAY_QUOTE_A_REQUEST)


def _drafter_error(line: str) -> re.Match[str] | None:
    is_suspect = any(words in line for words in _TROUBLE) and not any(words in line for words in symptoms.HARMLESS)
    return _DRAFTER_ERROR.search(line) if is_suspect and not _may_quote_a_request(line) else None


def _fatal_words(line: str) -> re.Match[str] | None:
    is_suspect = any(words in line for words in (*_FATAL, *_SOURCE_ENDINGS))  # much quicker than the patterns
    return (_ABORT.search(line) or _FATAL_WORDS.search(line)) if is_suspect and not _may_quote_a_request(line) else None
