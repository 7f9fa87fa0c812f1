"""A damaged file in the cache is made again, and a sound one is not."""

from pathlib import Path

import pytest

import specdec
from specdec.conversion.gguf.target import runnable_target
from specdec.formats.reader import read_target
from specdec.sources.resolve import open_source
from specdec.toolchain.llamacpp import tools
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import save_weights

DAMAGES = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[:-2000],
    "weights overwritten": lambda data: data[:-2000] + bytes(2000),
}


@pytest.fixture
def drafter(tmp_path):
    pair = lettered_drafter(tmp_path / "drafter"), lettered_target(tmp_path / "target.gguf")
    return lambda: Path(specdec.convert(*pair).output)


@pytest.fixture
def target(tiny_target, monkeypatch):
    monkeypatch.setattr(tools, "convert_target", lambda _, path, __: lettered_target(path))
    save_weights(tiny_target / "model.safetensors", {"model.norm.weight": [1.0] * 64})
    model = read_target(open_source(tiny_target))
    return lambda: runnable_target(model)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("kind", ["drafter", "target"])
def test_a_damaged_file_is_made_again(request, kind, damage):
    make = request.getfixturevalue(kind)
    file = make()
    sound, made_at = file.read_bytes(), file.stat().st_mtime_ns
    assert make().stat().st_mtime_ns == made_at
    file.write_bytes(DAMAGES[damage](sound))
    assert file.read_bytes() != sound
    assert make().read_bytes() == sound
