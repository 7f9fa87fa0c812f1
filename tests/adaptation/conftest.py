import pytest

from tests.support.tiny_models import mixture_of_experts


@pytest.fixture(scope="session")
def tiny_gguf(smol_gguf, tmp_path_factory):
    return mixture_of_experts(tmp_path_factory.mktemp("tiny") / "tiny.gguf", smol_gguf)
