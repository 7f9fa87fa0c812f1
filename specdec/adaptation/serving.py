"""What the real engine is asked for: the target's answers as tokens, and a drafter's accepted length."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from specdec.adaptation.result import Count
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.llamacpp.session import ServerSession
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError
from specdec.results.result import Measurement
from specdec.toolchain.llamacpp.binary import Binary
from specdec.toolchain.llamacpp.flags import last_value
from specdec.workload.requests import Request
from specdec.workload.workload import size_of

_TEMPLATE_TOKENS = 256
_MOST_SLOTS, _SHARED_CONTEXT = 16, 32768


@dataclass(frozen=True)
class Chat:
    tokens: list[int]
    prompt_length: int
    is_general: bool = False

    @property
    def answer_length(self) -> int:
        return len(self.tokens) - self.prompt_length


class ChatSession(ServerSession):
    def chat(self, request: Request, is_general: bool = False) -> Chat:
        """The very tokens that the target read and wrote: its text might be cut into others."""
        path, body = request.path_and_body()
        answer = self.call("POST", path, body | {"verbose": True, "return_tokens": True}, request.timeout).json()
        text = request.templated_text or self.call("POST", "/apply-template", body).json()["prompt"]
        prompt = self.call("POST", "/tokenize", {"content": text, "add_special": True}).json()["tokens"]
        written = answer.get("__verbose", {}).get("tokens")
        if not written or len(prompt) != answer["usage"]["prompt_tokens"]:
            raise ExternalError("llama-server did not tell a chat's tokens", fix="Name a newer one with --server.")
        return Chat(prompt + written, len(prompt), is_general)

    def counted_chat(self, request: Request) -> tuple[Chat, Count]:
        """No other request may be running."""
        counts = Measurement(prompt_tokens=0, prompt_seconds=0, tokens=0, timed_tokens=0, seconds=0)
        before = self._counters()
        chat = self.chat(request)
        self._counters().give_rounds(before, counts)
        return chat, (counts.rounds, sum(counts.accepted_at))

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None


class _ChatServer(LlamaServer):
    session_type = ChatSession


@dataclass(frozen=True)
class Serving:
    binary: Binary
    target: Path
    flags: Sequence[str]
    context: int  # tokens a request

    @property
    def slots(self) -> int:
        """The user's own number is a cap, since slots multiply the memory of a recurrent model's states."""
        given = last_value(self.flags, "--parallel") or ""
        return max(1, min(int(given) if given.isdecimal() else _MOST_SLOTS, _SHARED_CONTEXT // self.context))

    @contextmanager
    def start(self, setting: Setting) -> Iterator[ChatSession]:
        """A drafter is measured one request at a time, as a batch's other requests would change the text."""
        slots = 1 if setting.n_max else self.slots
        flags = [*self.flags, "-c", str(self.context * slots), "-np", str(slots)]  # the last counts
        server = _ChatServer(self.binary, self.target, flags, self.context, slots)
        with server.start(setting) as session:
            assert isinstance(session, ChatSession)
            yield session


def context_for(requests: Sequence[Request], most: int | None) -> int:
    """No tokenizer makes more than one token from a byte."""
    needed = max(size_of(request) + request.max_tokens for request in requests) + _TEMPLATE_TOKENS
    return min(needed, most or needed)
