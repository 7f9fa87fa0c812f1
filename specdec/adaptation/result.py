"""What adapting a drafter gave."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from specdec.errors import ExternalError, RefusedError

_RESAMPLES = 2000

Count = tuple[int, int]  # a chat's rounds, and the tokens accepted in them


class Acceptance(BaseModel):
    mean_accepted_length: float  # on the held-out prompts
    general_mean_accepted_length: float  # on the built-in ones


class Change(BaseModel):
    before: float
    after: float
    ratio: float
    interval: tuple[float, float]  # 95%, over the choice of prompts
    prompts: int
    verdict: Literal["gain", "loss", "unclear"]

    @property
    def in_percent(self) -> str:
        low, high = self.interval
        return f"{self.ratio - 1:+.1%} ({low - 1:+.1%} to {high - 1:+.1%})"


class TrainingRecord(BaseModel):
    device: str
    low_rank: bool
    answers: int  # to the user's prompts
    general_answers: int
    answer_tokens: int
    steps: int
    seconds: float  # of the budget


class Adapted(BaseModel):
    output: str
    drafter: str
    target: str
    n_max: int
    before: Acceptance
    after: Acceptance
    held_out: Change
    general: Change
    training: TrainingRecord

    @property
    def is_worse(self) -> bool:
        """A few held-out prompts seldom prove a loss, and there is no reason to hand over a drafter that seems one."""
        return self.held_out.ratio < 1


class WorseDrafterError(RefusedError):
    def __init__(self, result: Adapted) -> None:
        figures = [
            f"{each.prompts} {name} prompts: {each.before:.2f} before, {each.after:.2f} after, {each.in_percent}"
            for name, each in (("held-out", result.held_out), ("general", result.general))
        ]
        super().__init__(
            "the adapted drafter is worse than its original, so it was not written",
            detail="\n".join([f"Accepted length at n-max {result.n_max}, with the change's 95% interval:", *figures]),
            fix="Keep the original, or try more prompts and a larger --budget.",
        )
        self.facts = result.model_dump(mode="json") | {"output": None}


def mean_length(counts: Sequence[Count]) -> float:
    rounds, accepted = map(sum, zip(*counts, strict=True))
    return 1 + accepted / max(rounds, 1)


def compare(original: Sequence[Count | None], adapted: Sequence[Count | None]) -> Change:
    """On the prompts that both answered. The interval is a paired bootstrap's."""
    pairs = [(one, other) for one, other in zip(original, adapted, strict=True) if one and other]
    if len(pairs) < 2:
        raise ExternalError("too few prompts were answered to judge the drafter", fix="See the warnings above.")
    before, after = zip(*pairs, strict=True)
    picks = np.random.default_rng(0).integers(len(before), size=(_RESAMPLES, len(before)))
    old, new = (np.array(counts)[picks].sum(axis=1) for counts in (before, after))
    ratios = (1 + new[:, 1] / np.maximum(new[:, 0], 1)) / (1 + old[:, 1] / np.maximum(old[:, 0], 1))
    low, high = np.quantile(ratios, [0.025, 0.975]).tolist()
    return Change(
        before=mean_length(before),
        after=mean_length(after),
        ratio=mean_length(after) / mean_length(before),
        interval=(low, high),
        prompts=len(before),
        verdict="gain" if low > 1 else "loss" if high < 1 else "unclear",
    )
