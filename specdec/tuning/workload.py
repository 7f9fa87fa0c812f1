"""Turn prompts into the requests of a sweep."""

import itertools
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from specdec import progress, storage
from specdec.textfiles import encodable
from specdec.tuning.options import SweepOptions
from specdec.tuning.prompts import Prompt, each_prompt, load_prompts
from specdec.tuning.protocol import Message, Request
from specdec.tuning.result import WorkloadRecord

_MOST_PROMPTS = 24
_CONTEXT_STEP = 4096
_TEMPLATE_ALLOWANCE = 512
# Common words, which every tokenizer holds whole: the filler has as many tokens as words and full stops.
_FILLER_WORDS = (
    ("The", "A", "One", "That", "Our", "Their", "Each", "This"),
    ("old", "young", "new", "small", "quiet", "busy", "local", "other"),
    ("teacher", "driver", "doctor", "writer", "student", "worker", "friend", "family"),
    ("found", "moved", "bought", "opened", "left", "made", "sold", "kept"),
    ("the", "a", "some", "another"),
    ("book", "table", "letter", "box", "map", "door", "picture", "key"),
    ("near", "behind", "inside", "outside"),
    ("the", "that", "our", "their"),
    ("river", "school", "market", "station", "garden", "office", "church", "bridge"),
)


class Workload:
    """The prompts of a sweep as requests."""

    def __init__(self, options: SweepOptions) -> None:
        self.options = options
        read = load_prompts(options.prompts)
        prompts = sample_prompts(read)
        if len(prompts) < len(read):
            progress.note(f"Measuring with {len(prompts)} of the {len(read)} prompts, spread over their categories.")
        self.categories = [prompt.category for prompt in prompts]
        sampling = options.model_dump(
            include={"max_tokens", "temperature", "top_p", "top_k", "min_p", "thinking"}, exclude_none=True
        )
        self.requests = [
            Request(messages_for(prompt, options.system, options.depth), seed=1000 * index, **sampling)
            for index, prompt in enumerate(prompts)
        ]

    @property
    def context(self) -> int:
        """The tokens that one request gets."""
        return self.options.context or context_size(self.requests, self.options.depth)

    @property
    def is_repeatable(self) -> bool:
        """Whether a prompt gets the same answer each time."""
        return self.options.concurrency == 1 and not any(request.temperature for request in self.requests)

    def record(self) -> WorkloadRecord:
        return WorkloadRecord(
            prompts=len(self.requests),
            prompts_digest=storage.short_digest(*(request.messages for request in self.requests)),
            categories=self.categories,
            **self.options.model_dump(include=WorkloadRecord.model_fields.keys() - {"prompts"}, exclude_none=True),
        )


def unmeasured_prompts(given: Path | list[object] | None) -> Iterator[Prompt]:
    """Those that no sweep of this file sends, not even as a copy."""
    measured = [prompt.messages for prompt in sample_prompts(load_prompts(given))]
    return (prompt for prompt in each_prompt(given) if prompt.messages not in measured)


def sample_prompts(prompts: Sequence[Prompt]) -> list[Prompt]:
    """A seeded sample of a long file, across its categories."""
    if len(prompts) <= _MOST_PROMPTS:
        return list(prompts)
    groups: dict[str, list[Prompt]] = {}
    for prompt in random.Random(0).sample(prompts, len(prompts)):
        groups.setdefault(prompt.category, []).append(prompt)
    in_turn = (prompt for row in itertools.zip_longest(*groups.values()) for prompt in row if prompt)
    return list(itertools.islice(in_turn, _MOST_PROMPTS))


def messages_for(prompt: Prompt, system: str | None, depth: int) -> tuple[Message, ...]:
    messages = [message for message in prompt.messages if system is None or message["role"] != "system"]
    if depth:
        question = messages.pop()["content"]
        messages.append({"role": "user", "content": f"Notes:\n{_filler(depth)}\n\nNow a new task.\n{question}"})
    return ({"role": "system", "content": encodable(system)}, *messages) if system else tuple(messages)


def context_size(requests: Sequence[Request], depth: int) -> int:
    """No tokenizer makes more than one token from a byte; the filler's length is known."""
    longest = max(sum(len(m["content"].encode()) for m in r.messages) + r.max_tokens for r in requests)
    needed = longest - len(_filler(depth)) + round(depth * 1.02) + _TEMPLATE_ALLOWANCE
    return -(-needed // _CONTEXT_STEP) * _CONTEXT_STEP


def _filler(tokens: int) -> str:
    choose = random.Random(0).choice
    count = -(-tokens // (len(_FILLER_WORDS) + 1))
    return " ".join(" ".join(map(choose, _FILLER_WORDS)) + "." for _ in range(count))
