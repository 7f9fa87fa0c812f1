"""Time left, on a terminal and in a pipe."""

from types import SimpleNamespace

import pytest

from specdec import progress
from specdec.cli import terminal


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
