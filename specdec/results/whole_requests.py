"""The gain for whole requests: drafting can slow down the reading of a prompt."""

import math
from collections import defaultdict
from collections.abc import Iterator

from pydantic import BaseModel

from specdec.results.result import Sample, SweepResult, Trial
from specdec.results.statistics import WORTHWHILE_SPEEDUP, Comparison, Observation


class RequestGain(BaseModel):
    speedup: float
    interval: tuple[float, float] | None

    @property
    def holds(self) -> bool:
        """Whether it is worth changing a server for."""
        return self.interval is not None and self.interval[0] > 1 and self.speedup >= WORTHWHILE_SPEEDUP


def request_gain(result: SweepResult) -> RequestGain:
    """The recommended trial's, against the baseline."""
    chosen = result.trial(result.recommendation.trial)
    baseline = result.trial(result.recommendation.baseline or chosen.id)
    prompt_share = sum(s.prompt_tokens for s in baseline.samples) / sum(s.timed_tokens for s in baseline.samples)
    comparison = Comparison([*_starts(baseline, prompt_share), *_starts(chosen, prompt_share)])
    pair = chosen.id, baseline.id
    return RequestGain(speedup=comparison.ratio(*pair), interval=comparison.interval(*pair))


def _starts(trial: Trial, prompt_share: float) -> Iterator[Observation]:
    """Answer tokens a second, where each also pays for `prompt_share` tokens of a prompt."""
    by_start: dict[int, list[Sample]] = defaultdict(list)
    for sample in trial.samples:
        by_start[sample.start].append(sample)
    for (start, samples), speed in zip(by_start.items(), trial.speed_by_start, strict=True):
        reading = sum(s.prompt_seconds for s in samples) / max(sum(s.prompt_tokens for s in samples), 1)
        yield Observation(trial.id, start, -math.log(1 / speed + prompt_share * reading))
