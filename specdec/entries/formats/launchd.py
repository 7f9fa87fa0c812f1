"""A launchd job's property list."""

import plistlib
import re
from dataclasses import replace
from html import escape, unescape
from pathlib import Path
from xml.parsers.expat import ExpatError

from specdec.entries.formats.command import Command, started_in
from specdec.entries.formats.shell import entry_behind_shell
from specdec.entries.formats.words import Syntax, Word

_ARRAY = re.compile(r"<!--.*?-->|<key>ProgramArguments</key>\s*<array>(?P<items>(?:<!--.*?-->|.)*?)</array>", re.DOTALL)
_STRING = re.compile(r"<!--.*?-->|<string>(?P<value>[^<]*)</string>", re.DOTALL)


def find(text: str, path: Path) -> Command:
    try:
        job = plistlib.loads(re.sub(r"\A\ufeff?\s*(<\?xml.*?\?>)?", "<?xml version='1.0'?>", text).encode())
    except (ExpatError, ValueError, IndexError):
        raise ValueError("It is not well-formed XML. A binary one needs: plutil -convert xml1 FILE") from None
    arguments = job.get("ProgramArguments") if isinstance(job, dict) else None
    if not (arguments and isinstance(arguments, list) and isinstance(job.get("EnvironmentVariables", {}), dict)):
        raise ValueError("It has no list of ProgramArguments")
    variables = {name: str(value) for name, value in job.get("EnvironmentVariables", {}).items()}
    entry = entry_behind_shell([*map(str, (job.get("Program", arguments[0]), *arguments[1:]))], variables, path)
    if "WorkingDirectory" in job and not entry.folder:
        entry = started_in(str(job["WorkingDirectory"]), entry)
    return Command(_words(text), replace(entry, user=job.get("UserName")), variables)


def _words(text: str) -> list[Word]:
    array = next((found for found in _ARRAY.finditer(text) if found["items"]), None)
    if array is None:
        return []
    syntax = Syntax(_spell, gap=None, mark="") if "\n" in array["items"] else Syntax(_spell, gap="")
    strings = (found for found in _STRING.finditer(text, *array.span("items")) if found["value"] is not None)
    return [Word(*found.span(), (unescape(found["value"]),), syntax) for found in strings]


def _spell(word: str) -> str:
    return f"<string>{escape(word, quote=False)}</string>"
