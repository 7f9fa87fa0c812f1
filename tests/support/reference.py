"""Write the second half of docs/commands.md from the program's --help: python -m tests.support.reference"""

import re
import textwrap
from collections import Counter

import typer
from typer.testing import CliRunner

from specdec.cli.main import app
from tests.support.models import ROOT

PAGE = ROOT / "docs" / "commands.md"
_START = "## Shared options\n"
_WIDTH, _COLUMN = 116, 30
_ROW = re.compile(r"^  (\S.*?)(?:  +(.*))?$", re.MULTILINE)


def _helps(command, words):
    """Of each command that does something: its name, what stands above its options, and those with their help."""
    if children := getattr(command, "commands", None):
        for name, child in children.items():
            yield from _helps(child, [*words, name])
        return
    text = CliRunner().invoke(app, [*words, "--help"], prog_name="specdec", terminal_width=1000).output
    head, _, options = text.partition("Options:\n")
    yield " ".join(words), head, [row for row in _ROW.findall(options) if row[0] != "-h, --help"]


def _wrapped(line, indent):
    return textwrap.fill(line, _WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)


def _rows(options):
    return [_wrapped(f"  {flag:{_COLUMN - 4}}  {text}", _COLUMN) for flag, text in options]


def _block(lines):
    return "```\n" + "\n".join(lines).strip("\n") + "\n```\n"


def render():
    helps = [*_helps(typer.main.get_command(app), [])]
    # A flag may mean different things to different commands. Only its commonest meaning is listed as shared.
    shared = {}
    for (flag, text), count in Counter(row for _, _, options in helps for row in options).most_common():
        if count > 1:
            shared.setdefault(_long_name(flag), (flag, text))
    sections = [f"{_START}\n{_block(_rows(shared[name] for name in sorted(shared)))}"]
    for name, head, options in helps:
        lines = [*(_wrapped(line, 2) for line in head.splitlines()), "Options:"]
        lines += _rows(row for row in options if row not in shared.values())
        if names := [_long_name(flag) for flag, text in options if (flag, text) in shared.values()]:
            lines.append(_wrapped(f"  Shared: {', '.join(names)}", 4))
        sections.append(f"## {name}\n\n{_block(lines)}")
    return PAGE.read_text().partition(_START)[0] + "\n".join(sections)


def _long_name(flag):
    return re.search(r"--[\w-]+", flag)[0]


if __name__ == "__main__":
    PAGE.write_text(render())
