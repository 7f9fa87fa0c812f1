"""Writing into the cache and the user's folders."""

import hashlib
import random
import shutil

import pytest

import specdec
from specdec import storage
from specdec.errors import ExternalError
from tests.support import cli
from tests.support.models import DEMO, make_drafter
from tests.support.results import make_result, saved


def test_free_space_is_checked_before_writing(smol_folder, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(ExternalError, match=r"1\.0 MB is free"):
        specdec.convert(DEMO, smol_folder, output=tmp_path / "drafter.gguf")


@pytest.fixture
def read_only_cache(tmp_path):
    """A file in the way, since permissions don't stop root."""
    (tmp_path / "file").touch()
    return {"SPECDEC_HOME": str(tmp_path / "file" / "cache")}


def test_a_cache_that_cant_be_written_stops_no_command_that_needs_none(read_only_cache, gguf_target, tmp_path):
    drafter, result = make_drafter(tmp_path / "drafter", vocab_size=32), saved(make_result(), tmp_path / "result.json")
    cli.specdec_json("convert", drafter, "-t", gguf_target, "-o", tmp_path / "drafter.gguf", env=read_only_cache)
    cli.specdec_json("report", result, "-o", tmp_path / "report.md", env=read_only_cache)
    assert (tmp_path / "drafter.gguf").is_file() and (tmp_path / "report.md").is_file()
    error = cli.specdec_json("convert", drafter, "-t", gguf_target, env=read_only_cache, status=2)["error"]
    assert "SPECDEC_HOME" in error["fix"]


def test_a_converted_drafter_is_used_from_a_cache_without_locks(gguf_target, home, tmp_path):
    drafter = make_drafter(tmp_path / "drafter", vocab_size=32)
    converted = specdec.convert(drafter, gguf_target).output
    shutil.rmtree(home / "v1" / "locks")
    (home / "v1" / "locks").touch()
    assert specdec.convert(drafter, gguf_target).output == converted


@pytest.mark.parametrize("size", [0, 1, 8 * 2**20, 8 * 2**20 + 1])
def test_a_file_is_hashed_whole(tmp_path, size):
    content = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(content)
    assert storage.file_sha256(tmp_path / "file") == hashlib.sha256(content).hexdigest()
