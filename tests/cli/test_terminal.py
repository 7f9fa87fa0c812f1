"""Time left, and what fits into a terminal's width."""

from types import SimpleNamespace

import pytest

from specdec import progress
from specdec.cli import terminal
from tests.support import cli
from tests.support.lettered import lettered_target
from tests.support.models import DEMO


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(terminal, "time", clock)
    return clock


def logged(clock, capsys, seconds_a_step, first=1):
    with terminal.Terminal(False) as shown, progress.listening(shown.on_event), progress.Task("Building") as task:
        for step in range(first, 101):
            clock.now += seconds_a_step
            task.reach(step, 100)
    return capsys.readouterr().err.splitlines()


def test_a_pipe_gets_the_time_left_at_each_tenth(clock, capsys):
    lines = logged(clock, capsys, 6)
    assert (len(lines), lines[1], lines[-1]) == (10, "  10%, about 9 min left", "  90%, about 60 s left")


def test_a_quick_task_is_one_line(clock, capsys):
    assert logged(clock, capsys, 0.1) == ["Building"]


def test_what_was_done_before_a_resumption_is_not_taken_for_speed(clock, capsys):
    assert logged(clock, capsys, 30, first=79)[1] == "  80%, about 10 min left"


def test_the_bar_shows_the_time_left(clock, capsys, monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"}.items():
        monkeypatch.setenv(name, value)
    with terminal.Terminal(False) as shown, progress.listening(shown.on_event), progress.Task("Building", 11) as task:
        task.advance()
        clock.now += 60
        task.advance()
        shown._bars.refresh()
    assert "about 9 min left" in capsys.readouterr().err


@pytest.mark.parametrize("group", [(), ("engine",)])
def test_help_cuts_no_description_off(group):
    commands = "\n".join(cli.on_terminal(*group, "--help")).partition("Commands:")[2]
    assert commands
    assert "..." not in commands


@pytest.mark.parametrize("verb", ["verify", "doctor", "inspect"])
def test_only_a_path_or_a_command_is_wider_than_the_terminal(verb, tmp_path):
    lettered_target(target := tmp_path / "model.gguf")
    arguments = {"verify": [DEMO, "--target", target], "doctor": [], "inspect": [DEMO]}[verb]
    lines = cli.on_terminal(verb, *arguments, columns=40)
    assert len(lines) > 3
    assert [line for line in lines if len(line) > 40 and " " in line.strip() and "`" not in line] == []


def test_a_command_in_a_sentence_is_not_broken(capsys):
    commands = ["`python -m pip install 'exllamav3>=1.1'`", "specdec repair drafter.gguf --target model.gguf"]
    terminal.Terminal(False).prose(f"{'word ' * 12}run {commands[0]}, {'word ' * 8}or: {commands[1]}")
    printed = capsys.readouterr().out
    assert [command in printed for command in commands] == [True, True]


def test_a_long_step_wraps_inside_its_table(smol_folder, tmp_path):
    recipe = tmp_path / "r.toml"
    recipe.write_text(f'drafter = "{DEMO}"\ntarget = "{smol_folder}"\n[convert]\ndraft_vocab = 16384\n')
    header, *rows = cli.on_terminal("run", recipe, "--dry-run")
    assert header.split()[:3] == ["step", "state", "download"]
    assert max(map(len, rows)) <= 80
    assert "16384" in " ".join(rows)


def test_a_table_too_wide_to_wrap_shows_no_empty_cell(capsys):
    terminal.Terminal(False).table(["step", "state", "size"], [["x" * 300, "", "1 GB"]], numeric=True)
    assert capsys.readouterr().out.splitlines() == ["x" * 300, "  size: 1 GB"]
