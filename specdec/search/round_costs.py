"""What a round costs at each draft length, in plain steps of the target.

An engine that accepts every draft can be asked for exactly one round of any length up to its n-max, or for one plain
step. Taken in turns within one start, these are free of the noise between starts.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from specdec.results.result import Sample

PLAIN = 0  # the length of a plain step
# A drafter may work through all of n-max however short the round. In plain steps a token, before any is measured:
_WASTE, _WASTE_SPREAD = 0.01, 0.08
_LEAST_NOISE, _LEAST_COST = 0.01, 0.5
_ITERATIONS, _LONGEST_STEP = 5, 0.5


class _Probe:
    """One start's mean log time at each length, and the standard error of these."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        by_length = defaultdict(list)
        for sample in samples:
            by_length[sample.drafted].append(math.log(sample.seconds))
        turns = min(map(len, by_length.values()))
        table = np.array([times[:turns] for times in by_length.values()])
        self.means = dict(zip(by_length, table.mean(axis=1).tolist(), strict=True))
        residuals = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
        noise = math.sqrt(float((residuals**2).sum()) / max((len(table) - 1) * (turns - 1), 1))
        self.error = max(noise, _LEAST_NOISE) / math.sqrt(turns)
        self.n_max = max(by_length)


class RoundCosts:
    """A Gauss-Newton fit of a round's time = its start's plain step x (its cost + waste x the tokens cut off)."""

    def __init__(self, starts: Sequence[Sequence[Sample]]) -> None:
        probes = [_Probe(samples) for samples in starts]
        self.lengths = sorted({n for probe in probes for n in probe.means} - {PLAIN})
        self.plain_seconds = math.exp(fmean(probe.means[PLAIN] for probe in probes))
        # The unknowns: each length's log cost, the waste, each start's log plain step.
        seen = {n: mean - probe.means[PLAIN] for probe in probes for n, mean in probe.means.items()}
        self._fitted = np.array([*(seen[n] for n in self.lengths), 0, *(probe.means[PLAIN] for probe in probes)])
        for _ in range(_ITERATIONS):
            slopes, misses = map(np.array, zip(*self._linearised(probes), strict=True))
            self._covariance = np.linalg.inv(slopes.T @ slopes)
            self._fitted += np.clip(self._covariance @ slopes.T @ misses, -_LONGEST_STEP, _LONGEST_STEP)

    @property
    def _waste(self) -> float:
        return max(float(self._fitted[len(self.lengths)]), 0)

    def _linearised(self, probes: Sequence[_Probe]) -> Iterator[tuple[np.ndarray, float]]:
        """For each mean: how its prediction moves with the unknowns, and by how much it misses, in standard errors."""
        unit, waste = np.eye(len(self._fitted)), len(self.lengths)
        yield unit[waste] / _WASTE_SPREAD, (_WASTE - self._fitted[waste]) / _WASTE_SPREAD
        for start, probe in enumerate(probes, waste + 1):
            for n, mean in probe.means.items():
                slope, predicted = unit[start], self._fitted[start]
                if n != PLAIN:
                    cut = probe.n_max - n
                    whole = max(self.cost(n) + self._fitted[waste] * cut, _LEAST_COST)
                    slope = slope + (self.cost(n) * unit[self.lengths.index(n)] + cut * unit[waste]) / whole
                    predicted += math.log(whole)
                yield slope / probe.error, (mean - predicted) / probe.error

    def cost(self, n: int) -> float:
        """On an engine that was started with n-max n."""
        return math.exp(self._fitted[self.lengths.index(n)])

    def cost_cut_short(self, drafted: float, n_max: int) -> float:
        """Of a step whose draft is cut to `drafted` tokens on average, perhaps to none."""
        costs = [self.cost(n) + self._waste * (n_max - n) for n in self.lengths]
        each_token = (costs[-1] - costs[0]) / max(self.lengths[-1] - self.lengths[0], 1)
        return float(np.interp(drafted, [0, *self.lengths], [max(costs[0] - each_token, 1), *costs]))

    def covariance(self, n: int, other: int) -> float:
        """Of the logarithms of two costs."""
        return float(self._covariance[self.lengths.index(n), self.lengths.index(other)])
