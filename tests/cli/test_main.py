"""The program in a shell."""

import os
import shlex
import signal
import subprocess

from tests.support import cli
from tests.support.models import DEMO
from tests.support.results import make_result, saved
from tests.support.servers import wait_for


def test_shell_completion():
    env = {"_SPECDEC_COMPLETE": "complete_bash", "COMP_WORDS": "specdec sweep --n-", "COMP_CWORD": "2"}
    assert cli.specdec(env=env).stdout.split() == ["--n-max"]


def test_a_terminal_without_unicode_gets_the_answer(smol_folder, tmp_path):
    (tmp_path / "日本語").symlink_to(DEMO)
    done = cli.specdec("fetch", tmp_path / "日本語", "--target", smol_folder, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "config.json" in done.stdout) == (0, True)


def test_bad_usage_still_gives_one_json_object():
    assert "--nope" in cli.specdec_json("verify", "--nope", status=2)["error"]["message"]


def test_a_closed_output_is_no_crash(tmp_path):
    command = shlex.join(cli.command("report", saved(make_result(), tmp_path / "result.json")))
    done = subprocess.run(f"{command} >&-", shell=True, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_reader_that_has_gone_is_not_taken_for_a_no(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = cli.command("report", saved(make_result(), tmp_path / "result.json"))
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_hang_up_leaves_no_log_or_key_behind(build, gguf_target, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = cli.command("sweep", "-t", gguf_target, "--server", build.path, "--passes", 50)
    env, listen = os.environ | {"TMPDIR": str(scratch)}, lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL, preexec_fn=listen) as sweep:
        wait_for(build.starts)
        sweep.send_signal(signal.SIGHUP)
    assert (sweep.returncode, list(scratch.iterdir())) == (130, [])
