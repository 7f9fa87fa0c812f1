"""What adapting a drafter gave."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from specdec.checks.findings import Pair
from specdec.errors import ExternalError, RefusedError

_RESAMPLES = 2000
_USELESS = 1.05  # tokens a round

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
    kept: float  # the share of the change
    seconds: float  # of the budget


class FitRecord(BaseModel):
    layers: list[int]  # of the new model, that the drafter reads
    ridge: float
    tokens: int
    agreement: float  # on held-out text: the mean cosine between what it reads now and what it read on its own model
    seconds: float  # of the budget


@dataclass(frozen=True)
class Outcome:
    """A new drafter among the working files, and what it and its original did on each held-out prompt."""

    folder: Path
    before: Sequence[Count | None]
    after: Sequence[Count | None] = ()
    fit: FitRecord | None = None
    training: TrainingRecord | None = None


class Adapted(BaseModel):
    output: str
    drafter: str
    target: str
    trained_for: str | None = None  # the model that it was moved from. `before` is then measured on that
    own_prompts: bool = True  # if not, `held_out` repeats `general`
    n_max: int
    before: Acceptance
    after: Acceptance
    held_out: Change
    general: Change
    fit: FitRecord | None = None
    training: TrainingRecord | None  # None: it was only moved

    @property
    def has_failed(self) -> bool:
        """A few held-out prompts seldom prove a loss, and there is no reason to hand over a drafter that seems one."""
        return self.held_out.after < _USELESS if self.fit else self.held_out.ratio < 1


class WorseDrafterError(RefusedError):
    def __init__(self, result: Adapted) -> None:
        figures = [
            f"{each.prompts} {name} prompts: {each.before:.2f} before, {each.after:.2f} after, {each.in_percent}"
            for name, each in (("held-out", result.held_out), ("general", result.general))
        ]
        moved = "moved drafter gets almost nothing right"
        super().__init__(
            f"the {moved if result.fit else 'adapted drafter is worse than its original'}, so it was not written",
            detail="\n".join([f"Accepted length at n-max {result.n_max}, with the change's 95% interval:", *figures]),
            fix="Check that --trained-for is the drafter's own model, or try a larger --budget."
            if result.fit
            else "Keep the original, or try more prompts and a larger --budget.",
        )
        self.facts = result.model_dump(mode="json") | {"output": None}


def adapted(outcome: Outcome, pair: Pair, own: Pair | None, own_prompts: int, n_max: int, folder: Path) -> Adapted:
    """The user's held-out prompts were answered first. Without any, the general ones stand for them."""
    general = compare(outcome.before[own_prompts:], outcome.after[own_prompts:])
    held_out = compare(outcome.before[:own_prompts], outcome.after[:own_prompts]) if own_prompts else general
    return Adapted(
        output=str(folder),
        drafter=pair.drafter.label,
        target=pair.target.label,
        trained_for=own.target.label if own else None,
        own_prompts=bool(own_prompts),
        n_max=n_max,
        before=Acceptance(mean_accepted_length=held_out.before, general_mean_accepted_length=general.before),
        after=Acceptance(mean_accepted_length=held_out.after, general_mean_accepted_length=general.after),
        held_out=held_out,
        general=general,
        fit=outcome.fit,
        training=outcome.training,
    )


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
