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
from specdec.results.result_file import remember_as_measured_here
from tests.support import servers
from tests.support.entries import entry_file
from tests.support.models import DEMO
from tests.support.paced_build import paced_build
from tests.support.results import COMMIT, make_result
from tests.support.serving_build import hollow_gguf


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
    result = make_result(target, hollow_gguf(made(storage.cache_path("drafters", "1", "d.gguf"))), program=program)
    remember_as_measured_here(result)
    return result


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
    assert again.command == command and "not on this machine" not in " ".join(again.notes)


def test_a_target_is_copied_only_with_consent(cached, home, monkeypatch):
    def another_disk(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", another_disk)
    target = cached.inputs["target"].file
    with pytest.raises(InputError, match=r"(?s)lies in a cache.*--yes"):
        specdec.export(cached)
    assert not any(name.startswith("X-") for name in kept_names(home))
    copy = Path(specdec.export(cached, yes=True).command[2])
    assert copy.read_text() == Path(target).read_text() and not copy.samefile(target)
    assert specdec.export(cached).command[2] == str(copy)


@pytest.mark.parametrize("has_branch", [True, False])
def test_an_entrys_own_model_moves_only_if_pruning_would_take_it(cached, tmp_path, has_branch):
    target = cached.inputs["target"].file
    if has_branch:
        made(tmp_path / "hub" / "models--lab--X" / "refs" / "main", COMMIT)
    file = made(tmp_path / "models.ini", f"[a]\nmodel = {target}\n")
    shown = specdec.export(cached, into=file, dry_run=True)
    assert (f"-model = {target}" in shown.diff, target in shown.kept) == (not has_branch, not has_branch)


def test_an_applied_entry_names_nothing_in_a_cache_and_is_found_again(model, tmp_path, home):
    shutil.copyfile(model, target := in_hub_cache(tmp_path / "hub", "Tiny-1B.gguf"))
    storage.cache_path("engines").mkdir(parents=True)
    build = paced_build(storage.cache_path("engines", "llama.cpp-b1"))
    file = entry_file(tmp_path / "start.sh", f"-m {target} -c 400", build.path)
    tuned = specdec.tune(from_file=file, drafter=model.with_name("drafter"), apply=True, prompts=["Hi."], budget="1h")
    paths = re.findall(r"(?<![!\w])/\S+", file.read_text())
    assert len(paths) == 3 and all(Path(path).is_file() and home / "kept" in Path(path).parents for path in paths)
    assert specdec.export(tuned, into=file).diff == ""


def test_an_entry_is_not_given_a_drafter_that_was_cleared_away(cached, tmp_path):
    specdec.cache(clear="drafters")
    with pytest.raises(InputError, match="no longer in the cache"):
        specdec.export(cached, into=tmp_path / "models.ini")
    assert not (tmp_path / "models.ini").exists()


def test_new_entries_start_after_both_caches_were_cleared(llama_server, smol_gguf, tmp_path, monkeypatch):
    hub = tmp_path / "hub"
    target = in_hub_cache(hub, "smol.gguf")
    shutil.copyfile(smol_gguf, target)
    built = storage.cache_path("engines", "llama.cpp-test-cpu", "llama-server")
    built.parent.mkdir(parents=True)
    shutil.copy(llama_server, built)
    drafter = specdec.convert(DEMO, target).output
    result = make_result(target, drafter, ["-t", "1", "-c", "1024", "-np", "2"], built)
    remember_as_measured_here(result)
    ini, swap = tmp_path / "models.ini", tmp_path / "config.yaml"
    for file in (ini, swap):
        specdec.export(result, name="smol", into=file)

    specdec.cache(clear="all")
    hf = Path(sys.executable).with_name("hf")
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    subprocess.run([hf, "cache", "prune", "--yes", "--cache-dir", hub], check=True, env=environment)
    assert not any(Path(file).exists() for file in (target, built, drafter))

    command = shlex.split(yaml.safe_load(swap.read_text())["models"]["smol"]["cmd"].replace("--port ${PORT}", ""))
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "none"))
    for start in (command, [command[0], "--models-preset", ini, "--host", "127.0.0.1"]):
        with servers.serving(start) as client:
            assert servers.chat(client, model="smol")["timings"]["draft_n"] > 0
            settings = client.get("/props", params={"model": "smol"}).json()
            assert (settings["total_slots"], settings["default_generation_settings"]["n_ctx"]) == (2, 512)
