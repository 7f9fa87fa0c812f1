import os
import shutil
from pathlib import Path

import pytest

from tests.windows.relay import relayed
from tests.windows.wine import Wine, windows_path


@pytest.fixture(scope="session")
def prepared():
    if not (folder := os.environ.get("SPECDEC_TEST_WINDOWS")):
        pytest.skip("run these with `make test-windows`")
    # Wine's services hold the first program's pipes, and end with the last program.
    with Wine(Path(folder).absolute()).start("cmd") as first:
        first.stdout.readline()
        yield Path(folder).absolute()


@pytest.fixture
def place(tmp_path):
    """Its name has a space, a letter that Windows' Western code page has, and two that it lacks."""
    folder = tmp_path / "Zoë 模型"
    folder.mkdir()
    return folder


@pytest.fixture
def wine(prepared, place):
    """All that specdec writes goes into `place`."""
    wine = Wine(prepared)
    folders = {"SPECDEC_HOME": "home", "HF_HOME": "hub", "HF_HUB_CACHE": "hub/cache"}
    wine.variables = {name: windows_path(place / folder) for name, folder in folders.items()}
    return wine


@pytest.fixture
def server_exe(wine, llama_server, place):
    with relayed(wine, llama_server, exe := place / "llama-server.exe"):
        yield exe


@pytest.fixture
def target(wine, smol_gguf, place):
    return Path(shutil.copy(smol_gguf, place / "smol 135M.gguf"))
