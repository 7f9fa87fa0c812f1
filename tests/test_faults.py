"""Kills, full disks, bad networks and crowded caches: nothing half-made looks whole, and a rerun succeeds."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import specdec
from specdec import processes
from specdec.errors import ExternalError
from tests.support import cli, servers
from tests.support.models import DEMO, SMOL, SWA

WEIGHTS = "model.safetensors"
SIGNALS = [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
# specdec itself, which sends itself a signal once a step has made some progress.
_SIGNALLED = """
import os, sys
from specdec import progress
from specdec.cli.main import main
step, number = sys.argv.pop(1), int(sys.argv.pop(1))
def listen(self, done, total=None):
    if self._state.message.startswith(step):
        os.kill(os.getpid(), number)
progress.Task.reach = listen
main()
"""


@pytest.fixture
def converting(hub, smol_folder, tmp_path):
    """The arguments that download the drafter and write it into an empty folder."""
    hub.publish("org/drafter", SWA)
    return ["convert", "org/drafter", "--target", smol_folder, "-o", tmp_path / "out" / "drafter.gguf"]


def assert_a_rerun_succeeds(converting, hub):
    output = converting[-1]
    assert not output.exists()
    fetched = cli.specdec_json("fetch", *converting[1:4], env=hub.env)["drafter"]["files"]
    assert Path(fetched[-1]).read_bytes() == (SWA / WEIGHTS).read_bytes()
    cli.specdec_json(*converting, env=hub.env)
    assert not [path for path in output.parent.iterdir() if path.name.startswith(".")]
    assert specdec.verify(output, converting[3]).compatible


@pytest.mark.parametrize(("sent", "status"), SIGNALS)
@pytest.mark.parametrize("step", ["Downloading", "Writing"])
def test_a_kill_while_downloading_or_writing(converting, hub, step, sent, status):
    command = [sys.executable, "-c", _SIGNALLED, step, str(int(sent)), *map(str, converting)]
    assert subprocess.run(command, env=os.environ | hub.env, capture_output=True).returncode == status
    assert_a_rerun_succeeds(converting, hub)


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


@pytest.mark.parametrize("downloaded", [False, True])
def test_a_disk_that_fills_up(converting, hub, downloaded):
    if downloaded:
        cli.specdec_json("fetch", *converting[1:4], env=hub.env)
    done = subprocess.run(
        cli.command(*converting),
        env=os.environ | hub.env,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000)),
    )
    assert done.returncode == 3
    assert "Free some space" in done.stderr
    assert_a_rerun_succeeds(converting, hub)


def test_free_space_is_checked_before_writing(smol_folder, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(ExternalError, match=r"1\.0 MB is free"):
        specdec.convert(DEMO, smol_folder, output=tmp_path / "drafter.gguf")


@pytest.mark.parametrize(("fault", "named"), [("stall", "could not be reached"), ("limit", "limiting your requests")])
def test_a_download_that_stalls_or_is_limited(converting, hub, monkeypatch, fault, named):
    cli.specdec_json("verify", *converting[1:4], env=hub.env)
    handler = hub._server.RequestHandlerClass
    send = handler._send_file

    def misbehave(self, *arguments):
        if self.command == "HEAD":
            return send(self, *arguments)
        return time.sleep(3) if fault == "stall" else self._reply(429)

    with monkeypatch.context() as patch:
        patch.setattr(handler, "_send_file", misbehave)
        error = cli.specdec_json(*converting, env=hub.env | {"HF_HUB_DOWNLOAD_TIMEOUT": "1"}, status=3)["error"]
    assert named in error["message"]
    assert_a_rerun_succeeds(converting, hub)


def test_two_commands_share_one_cache(converting, hub):
    command = cli.command(*converting[:4])
    options = {"env": os.environ | hub.env, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    both = [subprocess.Popen(command, **options) for _ in range(2)]
    first, second = (process.communicate()[0] for process in both)
    assert ([process.returncode for process in both], first) == ([0, 0], second)
    assert hub.bytes_sent(WEIGHTS) < 1.1 * (SWA / WEIGHTS).stat().st_size


@pytest.mark.engine
def test_a_token_reaches_no_log_result_or_lock(hub, llama_server, smol_gguf, home, tmp_path):
    token, folder = "hf_" + "s3cret" * 6, tmp_path / "recipe"
    hub.publish("org/drafter", SWA)
    folder.mkdir()
    (folder / "prompts.txt").write_text("Count from 1 to 20.")
    options = ["--server", llama_server, "--prompts", folder / "prompts.txt", "--max-tokens", 8, "--passes", 2]
    saving = ["--n-max", 2, "-o", folder / "result.json", "--save-recipe", folder / "r.toml", "--", "-t", 1]
    env = hub.env | {"HF_TOKEN": token}
    runs = [
        cli.specdec("sweep", "org/drafter", "--target", smol_gguf, *options, *saving, env=env),
        cli.specdec("run", folder / "r.toml", "--server", llama_server, "--allow", "paths", env=env),
        cli.specdec("fetch", "org/absent", env=env),
    ]
    assert [done.returncode for done in runs] == [0, 0, 2], [done.stderr for done in runs]
    assert (folder / "r.lock").is_file()
    files = [path for place in (folder, home) for path in place.rglob("*") if path.is_file()]
    assert not [path for path in files if token.encode() in path.read_bytes()]
    assert not [done.args for done in runs if token in done.stdout + done.stderr]


def test_a_grandchild_in_a_process_group_of_its_own_ends_too():
    script = "import subprocess as s; print(s.Popen(['sleep', '617'], process_group=0).pid, flush=True)"
    with processes.spawned([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        grandchild = psutil.Process(int(child.stdout.readline()))
    assert servers.wait_for(lambda: servers.has_ended(grandchild), 15)
