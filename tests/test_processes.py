"""No child outlives specdec, and nothing that a killed one half made looks whole."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from specdec import processes, storage
from tests.support import cli, servers
from tests.support.models import DEMO, SMOL

SIGNALS = [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]


def kill_during(arguments, program, sent, env=None):
    """Signal specdec once `program` runs under it. Gives its status, after all its children have ended."""

    def running():
        children = psutil.Process(process.pid).children(recursive=True)
        return children if any(program in " ".join(child.cmdline()) for child in children) else None

    def look():
        try:
            return running()
        except psutil.NoSuchProcess:
            return None

    with subprocess.Popen(cli.command(*arguments), stderr=subprocess.DEVNULL, env=os.environ | (env or {})) as process:
        children = servers.wait_for(look)
        process.send_signal(sent)
    assert servers.wait_for(lambda: all(map(servers.has_ended, children)), 15)
    return process.returncode


@pytest.mark.parametrize(("sent", "status"), SIGNALS)
def test_a_kill_while_converting_the_target(llama_server, with_converter, smol_gguf, home, sent, status):
    arguments = ["sweep", DEMO, "--target", SMOL, "--server", llama_server]
    assert kill_during(arguments, "convert_hf_to_gguf", sent) == status
    assert not list(home.glob("*/targets/*/*.gguf"))


@pytest.mark.parametrize(("sent", "status"), SIGNALS)
def test_a_kill_while_building(llama_server, real_home, home, tmp_path, sent, status):
    tools = next(real_home.glob("*/engines/tools"), None)
    if not tools:
        pytest.skip("the server is the user's own, so cmake and ninja were never downloaded")
    (home / tools.relative_to(real_home)).parent.mkdir(parents=True)
    (home / tools.relative_to(real_home)).symlink_to(tools)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(slow NONE)\n"
        "add_custom_target(llama-server COMMAND sleep 617)\nadd_custom_target(llama-quantize)\n"
    )
    assert kill_during(["engine", "install", "--source", tmp_path], "sleep 617", sent) == status
    assert not list(home.glob("*/engines/llama.cpp-*"))


def test_a_grandchild_in_a_process_group_of_its_own_ends_too():
    script = "import subprocess as s; print(s.Popen(['sleep', '617'], process_group=0).pid, flush=True)"
    with processes.spawned([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        grandchild = psutil.Process(int(child.stdout.readline()))
    assert servers.wait_for(lambda: servers.has_ended(grandchild), 15)


def test_a_grandchild_in_a_group_of_its_own_ends_when_specdec_is_killed(gguf_target, tmp_path):
    program, pid_file = tmp_path / "llama-server", tmp_path / "pid"
    script = (
        "import pathlib, subprocess, sys\n"
        "child = subprocess.Popen(['sleep', '60'], process_group=0)\n"  # as ninja starts a compiler
        "pathlib.Path(sys.argv[1]).write_text(str(child.pid))\n"
        "child.wait()\n"
    )
    program.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, '-c', script, str(pid_file)])}\n")
    program.chmod(0o755)
    pid_file.touch()
    with subprocess.Popen(cli.command("sweep", "--target", gguf_target, "--server", program)) as sweep:
        try:
            grandchild = psutil.Process(int(servers.wait_for(pid_file.read_text, 30)))
        finally:
            sweep.kill()
    try:
        servers.wait_for(lambda: servers.has_ended(grandchild), 6)
    finally:
        with suppress(psutil.NoSuchProcess):
            grandchild.kill()


def test_only_its_own_old_logs_are_pruned(monkeypatch):
    monkeypatch.setattr(processes, "_MOST_LOGS", 2)
    logs, theirs = [], storage.cache_path("logs", "1-notes.log")
    theirs.parent.mkdir(parents=True, exist_ok=True)
    theirs.touch()
    for _ in range(3):
        with processes.kept_log("trial") as log:
            logs.append(log)
    assert sorted(theirs.parent.iterdir()) == [theirs, *logs[1:]]
