"""The real Hub client against a Hub that is busy, silent or not the Hub, and the cache that it leaves."""

import json
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

from specdec import progress, storage
from specdec.errors import ExternalError
from specdec.sources import hub_listing, hub_requests
from specdec.sources.resolve import open_source
from tests.support import cli

REPO, GGUF, CONFIG = "org/model", "model.gguf", "config.json"
FILES = {GGUF: b"GGUF" + random.Random(0).randbytes(50_000), CONFIG: b'{"rope_theta": 100000}'}
PAGE = b"<html>Please sign in</html>".ljust(3000)
REQUESTS = ["/revision/", "/tree/", GGUF, CONFIG]


@pytest.fixture
def commit(hub, waits):
    return hub.publish(REPO, **FILES)


def assert_all_arrives(name=REPO):
    source = open_source(name)
    assert source.head(GGUF, 1000) == FILES[GGUF][:1000]
    assert {file: source.path(file).read_bytes() for file in FILES} == FILES
    return source


def answer(hub, part, *replies):
    """The next requests whose paths hold `part` get these replies."""
    left = list(replies)
    hub.intercept = lambda method, path: left.pop(0) if left and part in path else None


def prune(hub):
    command = [sys.executable, "-m", "huggingface_hub.cli.hf", "cache", "prune", "--yes"]
    subprocess.run(command, env=os.environ | hub.env | {"HF_HUB_OFFLINE": "1"}, check=True, capture_output=True)


@pytest.mark.parametrize("part", REQUESTS)
def test_a_busy_hub_is_asked_again_when_it_says(hub, commit, waits, part):
    answer(hub, part, (503,), (429, {"RateLimit": '"api";r=0;t=55'}))
    assert_all_arrives()
    assert waits == [1, 56]


def test_a_size_is_asked_for_again(hub, commit, waits):
    hub.gives_sizes = False
    answer(hub, GGUF, (503,))
    assert (open_source(REPO).size(GGUF), waits) == (len(FILES[GGUF]), [1])


@pytest.mark.parametrize("part", REQUESTS)
def test_a_limit_that_lasts_is_named(hub, commit, part):
    answer(hub, part, *[(429,)] * 6)
    with pytest.raises(ExternalError, match="limiting your requests"):
        assert_all_arrives()
    assert_all_arrives()


def test_a_cached_repository_does_not_wait_for_a_busy_hub(hub, commit, waits):
    assert_all_arrives()
    hub.status = 503
    assert_all_arrives()
    assert not waits


@pytest.mark.parametrize("part", [*REQUESTS, "HEAD", "search"])
def test_every_request_has_a_time_limit(hub, commit, monkeypatch, part):
    hub.gives_sizes = part != "HEAD"
    over = threading.Event()
    hub.intercept = lambda method, path: (
        part in (method + path + "search" * (path == "/api/models")) and over.wait() and (500,)
    )
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.1)
    try:
        with pytest.raises(ExternalError, match="could not be reached"):
            hub_listing.search("model", 5) if part == "search" else assert_all_arrives()
    finally:
        over.set()


@pytest.mark.parametrize(
    ("part", "reply"),
    [
        *((part, (200, {}, PAGE)) for part in REQUESTS),
        ("/revision/", (200, {}, b"[]")),
        ("/tree/", (200, {}, b'{"error": "sign in"}')),
        (GGUF, (206, {}, PAGE)),
        (GGUF, (206, {"Content-Range": "bytes 0-999/3000"}, PAGE[:1000])),
        (GGUF, (206, {"Content-Range": "bytes 5-1004/50004"}, FILES[GGUF][5:1005])),
    ],
)
def test_a_reply_that_is_not_the_hubs_is_refused_and_not_kept(hub, commit, part, reply):
    answer(hub, part, reply)
    with pytest.raises(ExternalError, match="is not the Hub's"):
        assert_all_arrives()
    assert_all_arrives()


@pytest.mark.parametrize("reply", [(200, {}), (206, {"Content-Range": "bytes 0-50003/50004"})])
def test_a_reply_from_the_files_start_is_cut_to_the_range(hub, commit, reply):
    answer(hub, GGUF, (*reply, FILES[GGUF]))
    assert open_source(REPO).read(GGUF, 700, 50) == FILES[GGUF][700:750]


def test_a_start_that_is_no_header_is_not_kept(hub, commit):
    answer(hub, GGUF, (206, {"Content-Range": "bytes 0-999/50004"}, PAGE[:1000]))
    assert open_source(REPO).head(GGUF, 1000) == PAGE[:1000]
    assert_all_arrives()


@pytest.mark.parametrize("name", FILES)
def test_wrong_bytes_of_the_right_length_are_refused(hub, commit, name):
    answer(hub, name, (200, {}, FILES[name].replace(b"1", b"9")))
    with pytest.raises(ExternalError, match="arrived damaged"):
        open_source(REPO).path(name)
    assert_all_arrives()


def test_a_header_that_was_kept_unchecked_serves_only_offline(hub, commit):
    old = b"GGUF" + PAGE
    memory = storage.cache_path("headers", storage.short_digest(REPO, commit, GGUF))
    memory.parent.mkdir(parents=True)
    memory.write_bytes(old)
    source = open_source(REPO)
    hub.status = 503
    assert source.head(GGUF, 1000) == old[:1000]
    hub.status = None
    assert_all_arrives()


def test_a_wrong_small_file_in_the_cache_is_replaced_and_kept(hub, commit):
    wrong = FILES[CONFIG].replace(b"1", b"9")
    Path(huggingface_hub.hf_hub_download(REPO, CONFIG, revision=commit)).write_bytes(wrong)
    without_checksums = {
        "format": 1,
        "repo": REPO,
        "commit": commit,
        "sizes": {name: len(FILES[name]) for name in FILES},
    }
    listing = storage.cache_path("listings", f"{storage.short_digest(REPO, commit)}.json")
    storage.write_text(listing, json.dumps(without_checksums))
    events = []
    with progress.listening(events.append):
        assert_all_arrives(f"{REPO}@{commit}")
    (kept,) = Path(constants.HF_HUB_CACHE).rglob("*.replaced")
    assert kept.read_bytes() == wrong
    assert any(str(kept) in event.message for event in events)


def test_a_wrong_start_of_a_download_is_fetched_again(hub, commit):
    source = open_source(REPO)
    hub.allowance = 1000
    with pytest.raises(ExternalError):
        source.path(GGUF)
    (partial,) = Path(constants.HF_HUB_CACHE).rglob("*.incomplete")
    partial.write_bytes(PAGE)
    hub.allowance = None
    assert source.path(GGUF).read_bytes() == FILES[GGUF]


def test_hf_finds_the_files_and_its_prune_keeps_them(hub, commit):
    source = assert_all_arrives()
    prune(hub)
    for name in FILES:
        assert Path(huggingface_hub.hf_hub_download(REPO, name, local_files_only=True)) == source.path(name)
    assert not huggingface_hub.scan_cache_dir().warnings


def test_a_ref_is_written_once_there_is_a_snapshot(hub, commit):
    open_source(REPO).head(GGUF, 1000)
    assert not list(Path(constants.HF_HUB_CACHE).rglob("main"))
    assert_all_arrives(f"{REPO}@{commit}")
    open_source(REPO)
    (repo,) = huggingface_hub.scan_cache_dir().repos
    assert repo.refs["main"].commit_hash == commit


def test_a_remembered_listing_leaves_a_newer_ref_alone(hub, commit):
    assert_all_arrives()
    newer = hub.publish(REPO, **{CONFIG: b"{}"})
    huggingface_hub.hf_hub_download(REPO, CONFIG)
    hub.status = 503
    assert open_source(REPO).commit == commit
    assert next(Path(constants.HF_HUB_CACHE).rglob("main")).read_text() == newer


def test_without_symlinks_a_file_is_stored_once(hub, commit, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_SYMLINKS", True)
    assert_all_arrives()
    stored = [file for file in Path(constants.HF_HUB_CACHE).rglob("*") if file.is_file()]
    assert sorted(file.name for file in stored) == [CONFIG, "main", GGUF]
    assert not any(file.is_symlink() for file in stored)


def test_a_new_commit_reuses_a_file_that_did_not_change(hub, commit):
    open_source(REPO).path(GGUF)
    hub.publish(REPO, **FILES, other=b"")
    assert_all_arrives()
    assert [count for name, _, count in hub.sent if name == GGUF] == [50_004, 1000]


def test_a_large_file_comes_in_bounded_ranges(hub, commit, monkeypatch, waits):
    monkeypatch.setattr(hub_requests, "_RANGE_BYTES", 20_000)
    assert open_source(REPO).path(GGUF).read_bytes() == FILES[GGUF]
    assert (hub.sent, waits) == ([(GGUF, 0, 20_000), (GGUF, 20_000, 20_000), (GGUF, 40_000, 10_004)], [])


def test_a_mirror_with_other_etags_and_short_pages(hub, commit):
    hub.etag, hub.page_size = "e" * 64, 1
    assert_all_arrives()


@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [("ALL_PROXY", "socks://me:secret@127.0.0.1:{port}", "can't be used"), ("HF_TOKEN", "hf_secret\u200b", "token")],
)
def test_a_setting_that_the_client_cannot_use(hub, variable, value, named):
    value = value.format(port=hub.env["HF_ENDPOINT"].rpartition(":")[2])
    done = cli.specdec("inspect", REPO, env=hub.env | {variable: value})
    assert named in done.stderr
    assert "secret" not in done.stderr


def test_a_socks_proxy_without_its_package(hub, commit, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", hub.env["HF_ENDPOINT"].replace("http", "socks5"))
    monkeypatch.setitem(sys.modules, "socksio", None)
    huggingface_hub.close_session()
    with pytest.raises(ExternalError, match="pip install socksio"):
        open_source(REPO)


def test_a_mirror_that_names_a_commit_which_it_does_not_list(hub, commit):
    stale = json.dumps({"id": REPO, "sha": "1" * 40}).encode()
    hub.intercept = lambda method, path: (200, {}, stale) if path.endswith("/revision/main") else None
    listing = hub_listing.pin(REPO, "main")
    assert (listing.commit, listing.sizes.keys()) == (commit, FILES.keys())
