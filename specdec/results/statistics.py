"""Speed ratios with intervals that cover the noise between engine starts."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

WORTHWHILE_SPEEDUP = 1.03
# Sampling where the winner is in doubt costs coverage: a nominal 97% is what keeps the promised 95%.
CONFIDENCE = 0.97
# Ties the passes' own speeds loosely to zero, so that settings which never met in a pass still have an estimate.
_RIDGE = 1e-4


class Observation(NamedTuple):
    """One engine start."""

    name: str
    pass_number: int
    log_speed: float


class Comparison:
    """A least-squares fit of log speed = the setting's + the pass's + noise.

    A pass's own speed (a warm or busy machine) cancels, even where passes hold different settings.
    """

    def __init__(self, observations: Sequence[Observation]) -> None:
        names, passes, logs = zip(*observations, strict=True)
        self.index = {name: i for i, name in enumerate(dict.fromkeys(names))}
        rows = np.array([self.index[name] for name in names])
        columns = np.unique(passes, return_inverse=True)[1]
        self._level = float(np.mean(logs))
        y = np.array(logs) - self._level

        met = np.zeros((len(self.index), columns.max() + 1))
        np.add.at(met, (rows, columns), 1)
        weights, pass_sums = 1 / (met.sum(axis=0) + _RIDGE), np.bincount(columns, y)
        # In units of one start's variance.
        information = np.diag(met.sum(axis=1)) - (met * weights) @ met.T
        self._covariance = np.linalg.inv(information)
        self.means = self._covariance @ (np.bincount(rows, y) - met @ (pass_sums * weights))
        self.pass_effects = (pass_sums - met.T @ self.means) * weights

        self.freedom = max(0, len(y) - sum(met.shape) + 1)
        residuals = y - self.means[rows] - self.pass_effects[columns]
        self.variance = float(residuals @ residuals) / max(self.freedom, 1)

    def speed(self, name: str) -> float:
        return math.exp(self._level + self.means[self.index[name]])

    def ratio(self, name: str, other: str) -> float:
        return self.speed(name) / self.speed(other)

    def interval(self, name: str, other: str, confidence: float = CONFIDENCE) -> tuple[float, float] | None:
        """None where the starts so far say nothing about the noise, or the two never met."""
        if name == other:
            return 1.0, 1.0
        a, b = self.index[name], self.index[other]
        spread = self._covariance[a, a] + self._covariance[b, b] - 2 * self._covariance[a, b]
        if not self.freedom or spread > 0.01 / _RIDGE:
            return None
        factor = math.exp(t_critical(self.freedom, confidence) * math.sqrt(self.variance * spread))
        return self.ratio(name, other) / factor, self.ratio(name, other) * factor

    def tie(self, name: str, other: str) -> bool:
        low, high = self.interval(name, other) or (1, 1)
        return low <= 1 <= high


@cache
def t_critical(freedom: int, confidence: float = CONFIDENCE) -> float:
    """The t for which Student's distribution has `confidence` between -t and t."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        angle = (low + high) / 2
        low, high = (angle, high) if _t_coverage(angle, freedom) < confidence else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _t_coverage(angle: float, freedom: int) -> float:
    """The exact finite series for whole degrees of freedom, at t = sqrt(freedom) * tan(angle)."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
