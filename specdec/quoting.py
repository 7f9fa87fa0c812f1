"""Keep a user's text as text, in a shell and in Markdown."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PureWindowsPath

HIDDEN = "[hidden]"  # in place of a secret
# Markup, mathematics, mentions, and what would become a link. An underscore inside a word is none of them.
_SPECIAL = re.compile(r"[\\`*\[\]|~$^#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+](?=\s|[-\s]*$)|^=")
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)](\s|$))")
# Control characters but tabs and line ends, those that set a direction, and halves of a character.
_STEERING = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def shell_line(command: Sequence[str]) -> str:
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)


def shell_lines(command: Sequence[str], width: int) -> list[str]:
    """One command, broken before its flags. Windows' shells don't agree on how to break one."""
    if os.name == "nt":
        return [shell_line(command)] * bool(command)
    starts = [at for at, word in enumerate(command) if not at or word.startswith("-")]
    lines: list[str] = []
    for part in (shell_line(command[start:end]) for start, end in pairwise([*starts, len(command)])):
        if lines and len(f"{lines[-1]} {part} \\") <= width:
            lines[-1] += f" {part}"
        else:
            lines.append("  " * bool(lines) + part)
    return [*(f"{line} \\" for line in lines[:-1]), *lines[-1:]]


def shell_words(line: str) -> list[str]:
    """On Windows a backslash is part of a path, and only double quotes quote."""
    if os.name == "nt":
        return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"|[^\s"])+', line)]
    return shlex.split(line)


def visible(text: str) -> str:
    """`text` with a mark for each character that steers a terminal, or makes what follows read otherwise."""
    return _STEERING.sub("\N{REPLACEMENT CHARACTER}", text)


def markdown_text(text: str) -> str:
    """`text` as one line that every Markdown reader shows as it is."""
    line = "".join(character if character.isprintable() else " " for character in text).strip()
    return _LIST_NUMBER.sub(r"\1\\", _SPECIAL.sub(r"\\\g<0>", line)).translate(_ENTITIES)


def file_name(path: str) -> str:
    return PureWindowsPath(path).name  # it knows both separators
