import numpy as np
import pytest

from specdec.adaptation import regression


@pytest.fixture
def random(monkeypatch):
    monkeypatch.setattr(regression, "_BLOCK", 16)  # so that 40 columns are two blocks and a part
    return np.random.default_rng(0)


def noise(random, *shape):
    return random.normal(size=shape).astype(np.float32)


def fitted(inputs, wanted, held_out):
    sums = regression.Sums(regression.column_scales(inputs), wanted.shape[1])
    for rows in np.array_split(np.arange(len(inputs) - held_out), 3):
        sums.add(inputs[rows], wanted[rows])
    return sums.fit(lambda: [(inputs[-held_out:], wanted[-held_out:])])


def test_the_sums_give_the_ridge_regression_of_all_the_text(random):
    inputs = noise(random, 500, 40) * np.geomspace(1, 20, 40, dtype=np.float32)
    wanted = inputs @ noise(random, 40, 8)
    projection, ridge, agreement = fitted(inputs, wanted, 100)

    scales = regression.column_scales(inputs)
    x, y = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (inputs[:400] * scales, wanted[:400]))
    expected = np.linalg.solve(x.T @ x + ridge * np.eye(40), x.T @ y) * scales[:, None]
    np.testing.assert_allclose(projection, expected.T, atol=1e-4)
    assert agreement > 0.98


def test_little_and_noisy_text_gets_a_larger_ridge(random):
    inputs, truth = noise(random, 440, 40), noise(random, 40, 8)
    ridges = [fitted(inputs, inputs @ truth + spread * noise(random, 440, 8), 380)[1] for spread in (0, 8)]
    assert ridges[0] < ridges[1]


def test_the_layers_that_hold_the_answer_are_found(random):
    layers = np.cumsum(noise(random, 10, 400, 12), axis=0)  # each adds to the one before, as in a model
    wanted = np.concatenate([layers[2], layers[7]], axis=1) @ noise(random, 24, 24)
    assert regression.choose_layers([4, 5], range(10), layers.__getitem__, wanted, 100) == [2, 7]
