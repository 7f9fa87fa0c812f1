"""A Gaussian posterior over every setting's log speed, the untried ones too. It steers sampling and breaks ties."""

import math
from statistics import NormalDist

import numpy as np

from specdec.measure.measurements import Measurements
from specdec.results.result import Estimate
from specdec.results.statistics import Comparison

# Standard deviations, in log speed, of what is believed before measuring.
_ANY_SPEED = 3.0
_TREND = 0.1  # of a round's time with each further token
_BEND = 0.3  # of its rise with the logarithm of the length: a fixed cost a token matters most at first
_STEP = 0.07  # of that rise from one length to the next: engines switch kernels at certain batch sizes
_ESTIMATED_LENGTH = 0.015
_LEAST_NOISE = 1e-3


class Posterior:
    def __init__(self, measurements: Measurements, comparison: Comparison) -> None:
        lengths = {s.id: length for s in measurements.working() if (length := measurements.tokens_per_step(s.id))}
        self.names = list(lengths)
        self._index = index = {name: i for i, name in enumerate(lengths)}
        expected = np.log(list(lengths.values()))
        prior = np.eye(len(index)) * _ANY_SPEED**2
        for ladder in measurements.plan.ladders:
            rungs = [setting for setting in ladder if setting.id in index]
            n, at = np.array([setting.n_max for setting in rungs]), [index[setting.id] for setting in rungs]
            smooth = _TREND**2 * np.outer(n, n) + _BEND**2 * np.outer(np.log(n), np.log(n))
            prior[np.ix_(at, at)] = _ANY_SPEED**2 + smooth + _STEP**2 * np.minimum.outer(n, n)

        seen = [index[name] for name in comparison.index]
        information, fitted = np.zeros_like(prior), expected.copy()
        information[np.ix_(seen, seen)] = comparison.information / max(comparison.variance, _LEAST_NOISE**2)
        fitted[seen] = comparison.means
        self._covariance = np.linalg.inv(np.linalg.inv(prior) + information)
        self._means = expected + self._covariance @ information @ (fitted - expected)
        self._covariance += np.diag(
            [0 if measurements.records[name].complete else _ESTIMATED_LENGTH**2 for name in index]
        )

    def log_speed(self, name: str) -> float:
        return float(self._means[self._index[name]])

    def ratio(self, name: str, other: str) -> float:
        return math.exp(self.log_speed(name) - self.log_speed(other))

    def z_score(self, name: str, leader: str, margin: float) -> float:
        """By how many standard deviations `name` should beat `leader` by more than `margin`; negative if not."""
        gap = self._gap(name, leader, margin)
        return gap.mean / gap.stdev

    def expected_improvement(self, name: str, leader: str, margin: float) -> float:
        """The gain beyond `margin` to be expected from knowing the truth about `name`."""
        gap = self._gap(name, leader, margin)
        return gap.mean * (1 - gap.cdf(0)) + gap.variance * gap.pdf(0)

    def _gap(self, name: str, leader: str, margin: float) -> NormalDist:
        a, b = self._index[name], self._index[leader]
        variance = self._covariance[a, a] + self._covariance[b, b] - 2 * self._covariance[a, b]
        mean = self.log_speed(name) - self.log_speed(leader) - math.log(margin)
        return NormalDist(mean, math.sqrt(max(variance, 1e-12)))


def estimates(measurements: Measurements, comparison: Comparison, baseline: str | None) -> list[Estimate]:
    if not (measurements.plan.ladders and baseline):
        return []
    posterior = Posterior(measurements, comparison)
    return [
        Estimate(
            id=setting.id,
            method=setting.method,
            n_max=setting.n_max,
            stack=list(setting.stack),
            series=setting.series,
            estimated_speedup=math.exp(posterior.log_speed(setting.id) - posterior.log_speed(baseline)),
            estimated_accepted_length=measurements.estimated_lengths[setting.id],
            samples=measurements.records[setting.id].samples,
        )
        for setting in measurements.working()
        if not measurements.records[setting.id].complete and setting.id in measurements.estimated_lengths
    ]
