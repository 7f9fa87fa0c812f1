"""What a listener gets."""

import specdec
from specdec import progress


def test_events_print_as_plain_lines(capsys):
    with specdec.listening(print):
        progress.warn("The GPU is busy.")
        with progress.Task("Converting", 8) as task:
            task.advance(2)
    lines = ["warning: The GPU is busy.", "start: Converting", "advance: Converting (25%)", "finish: Converting"]
    assert capsys.readouterr().out.splitlines() == lines
