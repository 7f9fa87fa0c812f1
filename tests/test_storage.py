"""Writing into the cache and the user's folders."""

import errno
import hashlib
import os
import random
import shutil
import struct
from pathlib import Path

import pytest

import specdec
from specdec import storage
from specdec.errors import ExternalError, InputError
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


ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
# As after `chmod 600; setfacl -m u:1234:r`: a tag, the rights and an id each.
RULES = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
ONE_READER = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in RULES)


def access_of(file):
    status = file.stat()
    return status.st_uid, status.st_gid, status.st_mode, {name: os.getxattr(file, name) for name in os.listxattr(file)}


def guard(file):
    os.setxattr(file, ACL, ONE_READER)
    os.setxattr(file, "user.note", b"mine")
    if os.geteuid() == 0:
        os.chown(file, 4321, 4321)
    return access_of(file)


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "settings").write_bytes(b"old text")
    return tmp_path / "settings"


def test_a_rewritten_file_and_its_backup_have_its_access(settings):
    before, backup = guard(settings), storage.backup_path(settings)
    storage.rewrite(backup, b"old text", like=settings)
    storage.rewrite(settings, b"new")
    assert (settings.read_bytes(), access_of(settings), access_of(backup)) == (b"new", before, before)


def test_nobody_else_can_read_the_new_text_meanwhile_or_by_the_folders_acl(settings):
    settings.chmod(0o640)
    before = access_of(settings)
    os.setxattr(settings.parent, DEFAULT_ACL, ONE_READER)
    with storage.replacing_file(settings) as partial:
        partial.write_bytes(b"new")
        assert partial.stat().st_mode & 0o077 == 0
    assert access_of(settings) == before


@pytest.mark.parametrize("text", [b"new", b"a longer new text"])
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_every_name_of_a_rewritten_file_has_the_new_text(settings, tmp_path, link, text):
    link(tmp_path / "link", settings)
    storage.rewrite(tmp_path / "link", text)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [text, text]


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize(("call", "error"), [("os.chown", errno.EPERM), ("pathlib.Path.replace", errno.EBUSY)])
def test_another_users_file_and_a_mounted_one_are_written_in_place(settings, monkeypatch, call, error):
    before = guard(settings), settings.stat().st_ino
    monkeypatch.setattr(call, failing(error))
    storage.rewrite(settings, b"new")
    assert (settings.read_bytes(), (access_of(settings), settings.stat().st_ino)) == (b"new", before)


def test_a_full_disk_leaves_a_linked_file_whole(settings, tmp_path, monkeypatch):
    (tmp_path / "link").hardlink_to(settings)
    monkeypatch.setattr(shutil, "copyfileobj", lambda new, file: failing(errno.ENOSPC)(file.write(new.read(3))))
    with pytest.raises(OSError, match="No space"):
        storage.rewrite(settings, b"a longer new text")
    assert settings.read_bytes() == b"old text"


def test_a_read_only_file_is_refused_even_to_root(settings):
    settings.chmod(0o444)
    with pytest.raises(InputError, match="is read-only"):
        storage.rewrite(settings, b"new")
    assert settings.read_bytes() == b"old text"
