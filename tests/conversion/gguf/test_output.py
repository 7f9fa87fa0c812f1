"""A cached file that was damaged is made again."""

import os
from pathlib import Path

import pytest

import specdec
from tests.support import sidecars
from tests.support.lettered import lettered_drafter, lettered_target


@pytest.mark.parametrize("is_head", [False, True])
@pytest.mark.parametrize("keeps_its_size", [False, True])
def test_a_cached_drafter_that_lost_its_end(tmp_path, is_head, keeps_its_size):
    pair = [lettered_drafter(tmp_path / "original"), lettered_target(tmp_path / "target.gguf")]
    models = [sidecars.with_head(tmp_path / "whole.gguf")] if is_head else pair
    cached = Path(specdec.convert(*models).output)
    sound = cached.read_bytes()
    os.truncate(cached, len(sound) // 2)
    if keeps_its_size:
        os.truncate(cached, len(sound))
    os.utime(cached, (0, cached.stat().st_mtime + 1))  # the clock may not have moved since it was made
    assert Path(specdec.convert(*models).output) == cached
    assert cached.read_bytes() == sound
