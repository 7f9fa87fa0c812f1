"""What scouting runs promise for each setting. A forecast chooses what to measure, and is never a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from specdec.catalog import P_MIN
from specdec.engines.plan import Plan
from specdec.engines.protocol import Setting
from specdec.measure.measurements import Measurements, Run
from specdec.results.result import Estimate, Sample
from specdec.search.round_costs import RoundCosts


@dataclass(frozen=True)
class Forecast:
    setting: Setting
    tokens_per_step: float
    step_cost: float  # in plain steps
    samples: Sequence[Sample] = ()  # its own answers, if it gave any

    @property
    def n_max(self) -> int:
        return self.setting.n_max

    @property
    def speedup(self) -> float:
        return self.tokens_per_step / self.step_cost

    def as_estimate(self, excess: float, *, corrects_cost: bool) -> Estimate:
        """`excess` is how many times too high its speed-up is."""
        setting, cost = self.setting, self.step_cost * (excess if corrects_cost else 1)
        return Estimate(
            id=setting.id,
            method=setting.method,
            n_max=setting.n_max,
            stack=list(setting.stack),
            series=setting.series,
            estimated_speedup=self.speedup / excess,
            estimated_accepted_length=self.tokens_per_step,
            estimated_round_cost=None if setting.looks_up or setting.options.get(P_MIN) else cost,
            samples=list(self.samples),
        )


class Series:
    """One drafter at each of its lengths: what its rounds cost, and what they yield."""

    def __init__(self, ladder: Sequence[Setting], prompt_count: int) -> None:
        self.rungs = {setting.n_max: setting for setting in ladder}
        self.answers = Measurements(Plan(ladder, [ladder]), prompt_count)
        self.probed_at: set[int] = set()  # the n-max of each probe
        self.correction = 1.0  # what real rounds cost, over what single ones do
        self._probes: list[Sequence[Sample]] = []

    def add_probe(self, visit: Run) -> None:
        self._probes.append(visit.samples)
        self.probed_at.add(max(sample.drafted for sample in visit.samples))
        self.costs = RoundCosts(self._probes)

    def cost(self, n: int) -> float:
        return self.costs.cost(n) * self.correction

    def real_over_single(self, plain_seconds: float) -> float:
        """What the longest rounds cost in its answers, over what they did alone."""
        record = self.answers.records[self.rungs[max(self.rungs)].id]
        return record.sum_of("seconds") / record.steps / plain_seconds / self.costs.cost(max(self.rungs))

    def has_answered(self, n: int) -> bool:
        return self.answers.records[self.rungs[n].id].complete

    def forecasts(self) -> list[Forecast]:
        """For each length whose cost and yield are both known."""
        settings = (self.rungs[n] for n in self.costs.lengths)
        return [
            Forecast(setting, tokens, self.cost(setting.n_max), self.answers.records[setting.id].samples)
            for setting in settings
            if (tokens := self.answers.tokens_per_step(setting.id))
        ]

    def at(self, n: int) -> Forecast:
        return next(forecast for forecast in self.forecasts() if forecast.n_max == n)


def error_of_ratio(series: Series, n: int, other_series: Series, other_n: int) -> float:
    """The standard error of the logarithm of two costs' ratio."""
    shared = series.costs.covariance(n, other_n) if series is other_series else 0
    variance = series.costs.covariance(n, n) + other_series.costs.covariance(other_n, other_n) - 2 * shared
    return math.sqrt(max(variance, 0))
