"""Read a cut head back."""

import numpy as np

from tests.support.models import header_of, tensor_bytes


def ids_in(drafter):
    return np.frombuffer(tensor_bytes(drafter, header_of(drafter).tensors["d2t"]), "<i8").tolist()


def rows_of(file, name):
    """A GGUF's matrix, as the bytes of each row."""
    tensor = header_of(file).tensors[name]
    return np.frombuffer(tensor_bytes(file, tensor), np.uint8).reshape(tensor.shape[0], -1)
