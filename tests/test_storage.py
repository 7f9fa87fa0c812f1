"""Writing into the cache and the user's folders."""

import shutil

import pytest

import specdec
from specdec.errors import ExternalError
from tests.support.models import DEMO


def test_free_space_is_checked_before_writing(smol_folder, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(ExternalError, match=r"1\.0 MB is free"):
        specdec.convert(DEMO, smol_folder, output=tmp_path / "drafter.gguf")
