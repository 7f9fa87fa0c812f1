"""Run specdec as a user does."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress


def command(*arguments):
    return [sys.executable, "-m", "specdec", *map(str, arguments)]


def specdec(*arguments, env=None, cwd=None):
    done = subprocess.run(
        command(*arguments),
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | (env or {}),
        cwd=cwd,
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def specdec_json(verb, *arguments, status=0, **options):
    done = specdec(verb, "--json", *arguments, **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def on_terminal(*arguments, columns=80):
    """The lines of its standard output, without their colours."""
    ours, theirs = pty.openpty()
    env, printed = os.environ | {"COLUMNS": str(columns), "TERM": "xterm"}, b""
    with subprocess.Popen(command(*arguments), stdin=subprocess.DEVNULL, stdout=theirs, env=env):
        os.close(theirs)
        with suppress(OSError):  # which is how Linux ends it
            while chunk := os.read(ours, 4096):
                printed += chunk
    os.close(ours)
    return [line.rstrip() for line in re.sub(r"\x1b\[[0-9;]*m", "", printed.decode()).splitlines()]
