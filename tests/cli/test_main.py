"""The program in a shell."""

from tests.support import cli
from tests.support.models import DEMO


def test_shell_completion():
    env = {"_SPECDEC_COMPLETE": "complete_bash", "COMP_WORDS": "specdec sweep --n-", "COMP_CWORD": "2"}
    assert cli.specdec(env=env).stdout.split() == ["--n-max"]


def test_a_terminal_without_unicode_gets_the_answer(smol_folder, tmp_path):
    (tmp_path / "日本語").symlink_to(DEMO)
    done = cli.specdec("fetch", tmp_path / "日本語", "--target", smol_folder, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "config.json" in done.stdout) == (0, True)


def test_bad_usage_still_gives_one_json_object():
    assert "--nope" in cli.specdec_json("verify", "--nope", status=2)["error"]["message"]
