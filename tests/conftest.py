import os
import shlex
import signal
import sys
from pathlib import Path

import huggingface_hub.constants
import psutil
import pytest

import specdec
from specdec import storage
from specdec.conversion.gguf.target import runnable_target
from specdec.entries import running
from specdec.formats.reader import read_target
from specdec.sources.resolve import open_source
from specdec.toolchain.llamacpp import binary, source_tree
from tests.support.exllama import StandIn, wide_target
from tests.support.hub import Hub
from tests.support.models import SLIDING, SMOL, TINY_TARGET, copy_metadata, make_drafter
from tests.support.serving_build import ServingBuild, hollow_gguf

# A shell starts background jobs with SIGINT ignored, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Or each of the many programs that the tests start compiles specdec anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# No test is marked by hand: it gets a marker by using the fixture, directly or through another one.
MARKER_OF_FIXTURE = {"llama_server": "engine", "llama_tree": "peer", "internet": "network"}


def pytest_itemcollected(item):
    for fixture, marker in MARKER_OF_FIXTURE.items():
        if fixture in item.fixturenames:
            item.add_marker(marker)


@pytest.fixture(scope="session")
def internet():
    """For whatever downloads from the real Hub or through pip, even if only the first time."""


@pytest.fixture(autouse=True)
def offline_by_default(request, home, monkeypatch):
    """A test that forgets `internet` fails here too, and not only on a fresh clone without a network."""
    if "internet" in request.fixturenames:
        return
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    for name, value in {"HF_HUB_OFFLINE": True, "HF_HUB_CACHE": str(home / "no-hub")}.items():
        monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(huggingface_hub.constants, name, value)


@pytest.fixture(autouse=True)
def idle_cpu(monkeypatch):
    """What tune tries must not depend on the tests that run beside it."""
    monkeypatch.setattr("specdec.measure.telemetry.psutil.cpu_percent", lambda seconds: 0)


@pytest.fixture(scope="session")
def real_home():
    """The user's own cache, for the few things that take minutes to make: the engine and the target's GGUF."""
    return storage.cache_path().parent


@pytest.fixture(autouse=True)
def home(real_home, tmp_path_factory, monkeypatch):
    """Every test has an empty cache, and an engine only if it asks for one."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SPECDEC_HOME", str(folder))
    monkeypatch.delenv(binary.SERVER_VARIABLE, raising=False)
    return folder


@pytest.fixture(scope="session")
def llama_server(real_home):
    """The real server. `make test` builds it; without it the tests fail, they don't skip."""
    return binary.find_server(os.environ.get(binary.SERVER_VARIABLE), False).path


@pytest.fixture(scope="session")
def llama_tree(real_home, internet):
    return source_tree.pinned_tree()


@pytest.fixture
def with_converter(llama_tree, home):
    """Lend the test's cache the unpacked llama.cpp source."""
    place = storage.cache_path("engines", llama_tree.name)
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(llama_tree)


@pytest.fixture(scope="session")
def smol_folder(real_home, internet) -> Path:
    """SmolLM2-135M-Instruct's metadata, from the real Hub."""
    source = open_source(SMOL)
    read_target(source)
    return source.path("config.json").parent


@pytest.fixture(scope="session")
def smol_gguf(smol_folder, llama_tree) -> Path:
    """The same model at f16, from llama.cpp's converter."""
    return runnable_target(read_target(open_source(SMOL)))


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hf-home") as server:
        yield server


@pytest.fixture
def tiny_target(smol_folder, tmp_path):
    """The metadata that `make_drafter`'s drafters fit."""
    return copy_metadata(smol_folder, tmp_path / "tiny-target", **TINY_TARGET)


@pytest.fixture
def original(tmp_path):
    """A tiny drafter in safetensors, with one sliding layer."""
    return make_drafter(tmp_path / "original", **SLIDING)


@pytest.fixture
def sound(original, tiny_target):
    """Its faultless GGUF."""
    return specdec.convert(original, tiny_target).output


@pytest.fixture
def build(tmp_path):
    """A stand-in for llama-server that records how it was run."""
    return ServingBuild(tmp_path / "build")


@pytest.fixture
def gguf_target(tmp_path):
    return hollow_gguf(tmp_path / "target.gguf")


@pytest.fixture
def exllama(tmp_path, monkeypatch):
    """A stand-in for ExLlamaV3 and a GPU."""
    return StandIn(tmp_path / "site", monkeypatch)


@pytest.fixture
def exllama_target(exllama, smol_folder, tmp_path):
    return wide_target(smol_folder, tmp_path / "target")


@pytest.fixture
def environment(tmp_path):
    """A folder whose bin/python is this one, and leaves the file `used` there."""
    folder = tmp_path / "venv"
    python = folder / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/sh\ntouch {shlex.quote(str(folder / "used"))}\nexec {shlex.quote(sys.executable)} "$@"\n'
    )
    python.chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def only_own_processes(monkeypatch):
    """No test finds a llama-server that it has not started itself."""
    monkeypatch.setattr(running, "visible_processes", lambda: iter(psutil.Process().children(recursive=True)))
