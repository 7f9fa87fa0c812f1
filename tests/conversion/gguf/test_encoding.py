"""How weights are rounded."""

import numpy as np
from gguf import GGMLQuantizationType, quants

from specdec.conversion.gguf.tensors import encode


def test_q8_0_rounds_as_the_gguf_package_does():
    rng = np.random.default_rng(0)
    halves = np.tile(np.arange(-127, 127, 8.5, dtype=np.float32)[:30], (3, 1))
    ties = np.hstack([np.nextafter(halves, halves + np.float32([[-1], [0], [1]])), np.float32([[127, 0.49999997]] * 3)])
    values = np.vstack([ties, np.zeros((1, 32)), rng.normal(0, 1, (4000, 32)) * 10 ** rng.uniform(-30, 4, (4000, 1))])
    values = values.astype(np.float32).ravel()
    assert quants.quantize(values, GGMLQuantizationType.Q8_0).tobytes() == encode(values, GGMLQuantizationType.Q8_0)
