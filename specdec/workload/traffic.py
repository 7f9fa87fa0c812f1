"""The load that a server's own requests show, and how to collect those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import Literal
from urllib.parse import quote

from specdec.quoting import shell_line
from specdec.workload.prompt_layouts import Prompt

_FEWEST_TOKENS, _MOST_TOKENS = 16, 2048
_COVERED = 0.75  # the share of the answers that are not to be cut short
_FEWEST_TIMED = 4


@dataclass(frozen=True)
class TrafficLoad:
    """None is what the prompts don't tell."""

    max_tokens: int | None = None
    concurrency: int | None = None

    def account(self) -> Iterator[str]:
        if self.max_tokens:
            yield f"By what was kept, --max-tokens {self.max_tokens} suits their answers."
        if self.concurrency:
            yield f"They mostly ran {self.concurrency} at a time."


def load_of(prompts: Sequence[Prompt]) -> TrafficLoad:
    """The length that most answers stay within, and how many requests a typical one ran among."""
    lengths = sorted(prompt.answer_tokens for prompt in prompts if prompt.answer_tokens)
    company = [prompt.at_once for prompt in prompts if prompt.at_once]
    tokens = None
    if lengths and 2 * len(lengths) >= len(prompts):
        tokens = min(max(lengths[int(_COVERED * len(lengths))], _FEWEST_TOKENS), _MOST_TOKENS)
    return TrafficLoad(tokens, median_high(company) if len(company) >= _FEWEST_TIMED else None)


def how_to_collect(kind: Literal["server", "router", "proxy"], name: str = "") -> str:
    """One line for llama-server, for its router, or for llama-swap. `name` is the entry's."""
    if kind == "proxy":
        address = shell_line([f"http://HOST:PORT#{quote(name)}"])
        return f"Your proxy keeps your real requests. To measure with them, add --prompts {address}"
    # A router's own flag would put the text of all its models' templates into one folder.
    step = "start the server with --log-prompts-dir DIR"
    step = "add log-prompts-dir = DIR to the model's section" if kind == "router" else step
    return f"To collect your real prompts, {step}, use it for a while, and then add --prompts DIR"
