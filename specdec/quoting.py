"""A command as the user's shell reads it."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence


def shell_line(command: Sequence[str]) -> str:
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)


def shell_words(line: str) -> list[str]:
    """On Windows a backslash is part of a path, and only double quotes quote."""
    if os.name == "nt":
        return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"|[^\s"])+', line)]
    return shlex.split(line)
