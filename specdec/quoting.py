"""Keep a user's text as text, in a shell and in Markdown."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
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
_PLAIN_ON_WINDOWS = re.compile(r"[\w.:/\\=+-]+")
_CMD, _POWERSHELL_5, _POWERSHELL_7 = "cmd.exe", "powershell.exe", "pwsh.exe"


def shell_line(command: Sequence[str]) -> str:
    """On Windows, as a program reads its command line. `typed_line` also minds the shell."""
    return " ".join(map(_windows_word, command)) if os.name == "nt" else shlex.join(command)


def typed_line(command: Sequence[str]) -> str:
    """To paste into the shell that specdec was started from."""
    if os.name != "nt":
        return shell_line(command)
    shell = _windows_shell()
    if len(command) > 2 and command[0] == "env" and re.fullmatch(r"\w+=\d+", command[1]):  # Windows has no env
        return (f'set "{command[1]}" && ' if shell == _CMD else f"$env:{command[1]}; ") + typed_line(command[2:])
    if shell == _CMD:  # it takes an escaped quote for the end of the quotes
        return re.sub(r'("[^"]*"?)|[&|<>^]', lambda found: found[1] or f"^{found[0]}", shell_line(command))
    line = " ".join(_powershell_word(word, shell) for word in command)
    return f"& {line}" if line.startswith("'") else line


def _windows_shell() -> str:
    import psutil

    with suppress(psutil.Error, OSError):
        for parent in psutil.Process().parents():
            if (name := parent.name().lower()) in (_CMD, _POWERSHELL_5, _POWERSHELL_7):
                return name
    return _CMD


def _windows_word(word: str) -> str:
    last_backslashes = word.removeprefix(word.rstrip("\\"))  # twice, since the closing quote follows them
    return word if _PLAIN_ON_WINDOWS.fullmatch(word) else f'"{_escaped(word)}{last_backslashes}"'


def _powershell_word(word: str, shell: str) -> str:
    if shell == _POWERSHELL_5:  # it hands quotes to a program unescaped
        word = _escaped(word)
    return word if _PLAIN_ON_WINDOWS.fullmatch(word) else "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def _escaped(word: str) -> str:
    """On Windows, backslashes are special only before a quote."""
    return re.sub(r'(\\*)"', r'\1\1\\"', word)


def shell_lines(command: Sequence[str], width: int) -> list[str]:
    """One command, broken before its flags. Windows' shells don't agree on how to break one."""
    if os.name == "nt":
        return [typed_line(command)] * bool(command)
    starts = [at for at, word in enumerate(command) if not at or word.startswith("-")]
    lines: list[str] = []
    for part in (shell_line(command[start:end]) for start, end in pairwise([*starts, len(command)])):
        if lines and len(f"{lines[-1]} {part} \\") <= width:
            lines[-1] += f" {part}"
        else:
            lines.append("  " * bool(lines) + part)
    return [*(f"{line} \\" for line in lines[:-1]), *lines[-1:]]


def visible(text: str) -> str:
    """`text` with a mark for each character that steers a terminal, or makes what follows read otherwise."""
    return _STEERING.sub("\N{REPLACEMENT CHARACTER}", text)


def markdown_text(text: str) -> str:
    """`text` as one line that every Markdown reader shows as it is."""
    line = "".join(character if character.isprintable() else " " for character in text).strip()
    return _LIST_NUMBER.sub(r"\1\\", _SPECIAL.sub(r"\\\g<0>", line)).translate(_ENTITIES)


def file_name(path: str) -> str:
    return PureWindowsPath(path).name  # it knows both separators
