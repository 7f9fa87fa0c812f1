"""specdec replaces or deletes only what it wrote and nobody has changed since."""

import os
import shutil

import pytest

import specdec
from specdec import own_files
from specdec.errors import InputError
from specdec.own_files import State


@pytest.fixture
def file(tmp_path):
    own_files.write_text(tmp_path / "file", "ours")
    return tmp_path / "file"


def test_each_state_is_told_after_the_cache_is_cleared(file, tmp_path):
    specdec.cache(clear="all")
    (link := tmp_path / "link").symlink_to(file)
    copy = shutil.copy(file, tmp_path / "copy")
    states = [own_files.state(path) for path in (file, link, copy, tmp_path / "none")]
    assert states == [State.UNCHANGED, State.UNCHANGED, State.UNKNOWN, State.ABSENT]
    file.write_text("mine")
    assert own_files.state(file) is State.CHANGED


def test_only_an_unchanged_file_is_replaced_or_deleted(file):
    own_files.write_text(file, "newer")
    file.write_text("mine")
    own_files.remove(file)
    with pytest.raises(InputError, match="was changed after"):
        own_files.write_text(file, "newest")
    assert file.read_text() == "mine"
    own_files.write_text(file, "newest", force=True)
    own_files.remove(file)
    assert list(file.parent.iterdir()) == []


def test_a_file_that_comes_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError, match="no record"), own_files.writing(tmp_path / "file") as partial:
        partial.write_text("ours")
        (tmp_path / "file").write_text("mine")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("content", ["", "ours"])
def test_a_file_that_holds_nothing_to_lose_becomes_specdecs(tmp_path, content):
    (file := tmp_path / "file").write_text(content)
    own_files.write_text(file, "ours")
    assert own_files.state(file) is State.UNCHANGED


def test_a_link_is_not_written_through(file, tmp_path):
    (link := tmp_path / "link").symlink_to(file)
    own_files.write_text(link, "newer")
    assert (file.read_text(), link.read_text(), own_files.state(link)) == ("ours", "newer", State.UNCHANGED)


def test_a_large_file_is_read_again_only_once_it_is_touched(tmp_path):
    own_files.write_text(file := tmp_path / "large", "x" * 10**7)
    events = []
    with specdec.listening(events.append):
        assert (own_files.state(file), events) == (State.UNCHANGED, [])
        os.utime(file, (1, 1))
        assert (own_files.state(file), events[0].message) == (State.UNCHANGED, "Hashing large")
    file.write_text("y" * 10**7)
    assert own_files.state(file) is State.CHANGED
