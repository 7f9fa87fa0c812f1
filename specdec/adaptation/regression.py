"""The ridge regression from a new model's hidden states to what a drafter read from its own model's.

A norm follows the projection, so only directions count: each token's input and output are scaled to length 1.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Example = tuple[Matrix, Matrix]  # inputs and wanted outputs, a row for each token

_BLOCK = 1024  # columns that are worked on at once
_RIDGES = (0.1, 0.3, 1.0, 3.0, 10.0)  # 32 bits can't factor the sums with less
_FIRST_RIDGE = 1
_TINY = np.float32(1e-12)


def unit_rows(values: Matrix) -> Matrix:
    scaled: Matrix = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), _TINY)
    return scaled


def column_scales(states: Matrix) -> Matrix:
    """What gives every column of a layer the same weight. A few are far larger than the rest, as is a first token."""
    squares = np.square(unit_rows(states)).mean(axis=0) * np.median(np.square(states).sum(axis=1))
    scales: Matrix = 1 / np.sqrt(np.maximum(squares, squares.mean() / 1000 + _TINY))
    return scales


def agreement(predicted: Matrix, wanted: Matrix) -> Matrix:
    """The cosine for each token."""
    cosines: Matrix = (unit_rows(predicted) * unit_rows(wanted)).sum(axis=1)
    return cosines


def choose_layers(
    start: Sequence[int], among: Sequence[int], states_of: Callable[[int], Matrix], wanted: Matrix, held_out: int
) -> list[int]:
    """Move one layer at a time to a neighbour, while that predicts the last `held_out` tokens better.

    In the regression's dual form a try costs the same at any width, so it suits a few thousand tokens.
    """
    known, wanted = len(wanted) - held_out, unit_rows(wanted)

    @cache
    def kernel(layer: int) -> Matrix:
        states = states_of(layer)
        states = states * column_scales(states)
        return states @ states.T

    @cache
    def score(places: tuple[int, ...]) -> float:
        products = np.sum([kernel(among[place]) for place in places], axis=0)
        lengths = np.maximum(np.sqrt(products.diagonal()), _TINY)
        products /= np.outer(lengths, lengths)
        weights = _solve(products[:known, :known], wanted[:known], _RIDGES[_FIRST_RIDGE])
        return float(agreement(products[known:, :known] @ weights, wanted[known:]).mean())

    return [among[place] for place in _climb(tuple(map(among.index, start)), len(among), score)]


class Sums:
    """All that the regression keeps of the text. Of the inputs' products, only the lower half is filled."""

    def __init__(self, scales: Matrix, outputs: int) -> None:
        self._scales = scales
        self._products = np.zeros((len(scales), len(scales)), np.float32)
        self._cross = np.zeros((len(scales), outputs), np.float32)

    def add(self, inputs: Matrix, wanted: Matrix) -> None:
        inputs, wanted = unit_rows(inputs * self._scales), unit_rows(wanted)
        for block in _blocks(len(self._scales)):
            self._products[block, : block.stop] += inputs[:, block].T @ inputs[:, : block.stop]
            self._cross[block] += inputs[:, block].T @ wanted

    def fit(self, held_out: Callable[[], Iterable[Example]]) -> tuple[Matrix, float, float]:
        """The projection as outputs x inputs, its ridge, and its mean cosine on the held-out examples."""
        fits: dict[tuple[int, ...], Matrix] = {}

        @cache
        def score(place: tuple[int, ...]) -> float:
            fits[place] = _solve(self._products, self._cross, _RIDGES[place[0]]) * self._scales[:, None]
            cosines = [agreement(inputs @ fits[place], wanted) for inputs, wanted in held_out()]
            return float(np.concatenate(cosines).mean())

        best = _climb((_FIRST_RIDGE,), len(_RIDGES), score)
        return fits[best].T, _RIDGES[best[0]], score(best)


def bytes_to_fit(inputs: int, outputs: int) -> int:
    """The sums, their factor, and a projection for each ridge."""
    return 4 * inputs * (2 * inputs + (len(_RIDGES) + 2) * outputs + 8 * _BLOCK)


def operations_to_fit(inputs: int, outputs: int, tokens: int) -> int:
    return tokens * inputs * (inputs + 2 * outputs) + 3 * inputs**2 * (inputs // 3 + 2 * outputs)


def _climb(start: tuple[int, ...], count: int, score: Callable[[tuple[int, ...]], float]) -> tuple[int, ...]:
    """Among rising tuples of numbers below `count`: go on in each direction while the score rises."""
    best = start
    for index in range(len(start)):
        for step in (1, -1):
            while True:
                moved = (*best[:index], best[index] + step, *best[index + 1 :])
                is_valid = 0 <= moved[index] < count and len(set(moved)) == len(moved)
                if not is_valid or score(moved) <= score(best):
                    break
                best = moved
    score(best)
    return best


def _blocks(size: int) -> list[slice]:
    return [slice(start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK)]


def _solve(products: Matrix, cross: Matrix, ridge: float) -> Matrix:
    """By Cholesky's method, a block at a time: numpy's own solvers would make several copies in 64 bits."""
    factor, solution, blocks = products.copy(), cross.copy(), _blocks(len(products))
    factor[np.diag_indices_from(factor)] += ridge
    inverses = []  # of the factor's diagonal blocks
    for block in blocks:
        before, onwards = slice(block.start), slice(block.start, None)
        column = factor[onwards, block] - factor[onwards, before] @ factor[block, before].T
        inverses.append(np.linalg.inv(np.linalg.cholesky(column[: block.stop - block.start])))
        factor[onwards, block] = column @ inverses[-1].T
        solution[block] = inverses[-1] @ (solution[block] - factor[block, before] @ solution[before])
    for block, inverse in zip(reversed(blocks), reversed(inverses), strict=True):
        after = slice(block.stop, None)
        solution[block] = inverse.T @ (solution[block] - factor[after, block].T @ solution[after])
    return solution
