"""Settings outlast the caches that their files lay in."""

import errno
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import specdec
from specdec import storage
from specdec.errors import InputError
from tests.support import servers
from tests.support.models import DEMO, write_json
from tests.support.results import COMMIT, make_result


def made(path, text="weights"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def in_hub_cache(hub, name):
    """As the Hub's client leaves a file that was asked for at a commit."""
    repo = hub / "models--lab--X"
    link, blob = repo / "snapshots" / COMMIT / name, made(repo / "blobs" / storage.short_digest(name), name)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.relpath(blob, link.parent))
    return link


@pytest.fixture
def cached(tmp_path):
    target, _ = (in_hub_cache(tmp_path / "hub", f"X-0000{part}-of-00002.gguf") for part in (1, 2))
    in_hub_cache(tmp_path / "hub", "X-Q8_0.gguf")
    program = made(storage.cache_path("engines", "llama.cpp-b1", "bin", "llama-server"))
    made(storage.cache_path("engines", "llama.cpp-b1", "lib", "libllama.so"))
    return make_result(target, made(storage.cache_path("drafters", "1", "d.gguf")), program=program)


def kept_names(home):
    return sorted(file.name for file in (home / "kept").rglob("*") if file.is_file())


def test_a_command_gets_links_to_all_that_it_needs(cached, home, tmp_path):
    assert specdec.export(cached, dry_run=True).kept and specdec.export(cached, "vllm").kept == {}
    assert kept_names(home) == []
    events = []
    with specdec.listening(events.append):
        command = specdec.export(cached).command
    assert str(home / "kept") in events[0].message
    assert kept_names(home) == [
        "X-00001-of-00002.gguf",
        "X-00002-of-00002.gguf",
        "d.gguf",
        "libllama.so",
        "llama-server",
    ]
    assert Path(command[2]).samefile(cached.inputs["target"].file)
    assert specdec.cache(clear="all").freed_bytes == 0
    shutil.rmtree(tmp_path / "hub")
    assert Path(command[2]).read_text() == "X-00001-of-00002.gguf"
    again = specdec.export(cached)
    assert (again.command, again.notes) == (command, [])


def test_a_target_is_copied_only_with_consent(cached, home, monkeypatch):
    def another_disk(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", another_disk)
    events, target = [], cached.inputs["target"].file
    with specdec.listening(events.append):
        assert specdec.export(cached).command[2] == target
    assert kept_names(home) == ["d.gguf", "libllama.so", "llama-server"]
    assert any(event.kind == "warning" and "--yes" in event.message for event in events)
    copy = Path(specdec.export(cached, yes=True).command[2])
    assert copy.read_text() == Path(target).read_text() and not copy.samefile(target)
    assert specdec.export(cached).command[2] == str(copy)


@pytest.mark.parametrize("has_branch", [True, False])
def test_an_entrys_own_model_moves_only_if_pruning_would_take_it(cached, tmp_path, has_branch):
    target = cached.inputs["target"].file
    if has_branch:
        made(tmp_path / "hub" / "models--lab--X" / "refs" / "main", COMMIT)
    file = made(tmp_path / "models.ini", f"[a]\nmodel = {target}\n")
    kept = specdec.export(cached, into=file).kept
    assert (target in file.read_text(), target not in kept) == (has_branch, has_branch)
    again = specdec.export(cached, into=file)
    assert (again.name, again.diff) == ("a", "")


def test_an_entry_is_not_given_a_drafter_that_was_cleared_away(cached, tmp_path):
    specdec.cache(clear="drafters")
    with pytest.raises(InputError, match="no longer in the cache"):
        specdec.export(cached, into=tmp_path / "models.ini")
    assert not (tmp_path / "models.ini").exists()


def test_edited_entries_start_after_both_caches_were_cleared(llama_server, smol_gguf, tmp_path, monkeypatch):
    hub = tmp_path / "hub"
    target = in_hub_cache(hub, "smol.gguf")
    shutil.copyfile(smol_gguf, target)
    built = storage.cache_path("engines", "llama.cpp-test-cpu", "llama-server")
    built.parent.mkdir(parents=True)
    shutil.copy(llama_server, built)
    prompts = tmp_path / "prompts.json"
    write_json(prompts, ["Count from 1 to 20."])
    result = specdec.sweep(
        DEMO, target, n_max=[3], prompts=prompts, max_tokens=8, passes=2, server=built, engine_flags=servers.ONE_THREAD
    )
    ini = made(
        tmp_path / "models.ini", f"[*]\nt = 1\n\n[smol]\nm = {target}\nc = 1024\nnp = 2\nspec-type = ngram-mod\n"
    )
    line = shlex.join(map(str, [built, "-m", target, "-t", 1, "-c", 1024, "-np", 2, "--spec-type", "ngram-mod"]))
    swap = made(tmp_path / "config.yaml", f"models:\n  smol:\n    cmd: |\n      {line}\n")
    for file in (ini, swap):
        specdec.export(result, trial="dflash-3", into=file)

    specdec.cache(clear="all")
    hf = Path(sys.executable).with_name("hf")
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    subprocess.run([hf, "cache", "prune", "--yes", "--cache-dir", hub], check=True, env=environment)
    assert not any(Path(file).exists() for file in (target, built, result.trial("dflash-3").drafter))

    command = shlex.split(yaml.safe_load(swap.read_text())["models"]["smol"]["cmd"])
    assert re.search(r"spec-type = ngram-mod,draft-dflash\n", ini.read_text())
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "none"))
    for start in (command, [command[0], "--models-preset", ini, "--host", "127.0.0.1"]):
        with servers.serving(start) as client:
            assert servers.chat(client, model="smol")["timings"]["draft_n"] > 0
            settings = client.get("/props", params={"model": "smol"}).json()
            assert (settings["total_slots"], settings["default_generation_settings"]["n_ctx"]) == (2, 512)
