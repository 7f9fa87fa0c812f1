"""Keep a user's text as text, in a shell and in Markdown."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence

# Markup, mathematics, mentions, and what would become a link. An underscore inside a word is none of them.
_SPECIAL = re.compile(r"[\\`*\[\]|~$^#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)(?=[.)](\s|$))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def shell_line(command: Sequence[str]) -> str:
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)


def shell_words(line: str) -> list[str]:
    """On Windows a backslash is part of a path, and only double quotes quote."""
    if os.name == "nt":
        return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"|[^\s"])+', line)]
    return shlex.split(line)


def markdown_text(text: str) -> str:
    """`text` as one line that every Markdown reader shows as it is."""
    line = "".join(character if character.isprintable() else " " for character in text).strip()
    return _LIST_NUMBER.sub(r"\1\\", _SPECIAL.sub(r"\\\g<0>", line)).translate(_ENTITIES)
