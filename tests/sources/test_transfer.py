"""Kills, full disks, bad networks and crowded caches: no half-made download looks whole, and a rerun succeeds."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import specdec
from tests.support import cli
from tests.support.models import SWA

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


def test_two_commands_share_one_cache(converting, hub):
    command = cli.command(*converting[:4])
    options = {"env": os.environ | hub.env, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    both = [subprocess.Popen(command, **options) for _ in range(2)]
    first, second = (process.communicate()[0] for process in both)
    assert ([process.returncode for process in both], first) == ([0, 0], second)
    assert hub.bytes_sent(WEIGHTS) < 1.1 * (SWA / WEIGHTS).stat().st_size
