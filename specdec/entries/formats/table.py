"""The kinds of file that start a server."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specdec.entries.change import Change
from specdec.entries.entry import SUDO, Entry
from specdec.entries.formats import (
    batch,
    compose,
    config_ini,
    launchd,
    llama_swap,
    lm_studio,
    powershell,
    router_ini,
    shell,
    systemd,
)
from specdec.entries.formats.command import NAME, Command
from specdec.entries.formats.words import edited, values_in, with_line_at, with_run_option
from specdec.quoting import file_name
from specdec.toolchain.llamacpp.flags import Flag


@dataclass(frozen=True)
class Format:
    """Its functions take a file's text and its path, and raise ValueError with the reason."""

    kind: str
    suffixes: tuple[str, ...]
    fits: Callable[[str, Path], bool]  # tells it by its content
    read: Callable[[str, Path], dict[str, Entry]]
    edit: Callable[[str, Path, str, Change], str]
    lines: Callable[[str, Path, str, Sequence[Flag]], list[str]]  # those flags in its syntax, for a change by hand
    add: Callable[[str, str, Sequence[str]], str] | None = None
    key_of: Callable[[str], str] = str  # what `read` may call an entry that the user calls so
    holder: Callable[[str, Path], Path] | None = None  # the file that has the command, where several make up one
    with_variable: Callable[[str, Path, str, str, str], str] | None = None  # for an entry: a name and a value


def _has(pattern: str) -> Callable[[str, Path], bool]:
    return lambda text, path: re.search(pattern, text, re.MULTILINE) is not None


def _only_name(name: str) -> str:
    return NAME


def _one_command(
    kind: str, suffixes: tuple[str, ...], sign: str, find: Callable[[str, Path], Command], assignment: str = ""
) -> Format:
    """A script or a service: its reader finds the command's words, and the rest is the same for all.

    `assignment` is the line that sets a variable.
    """

    def read(text: str, path: Path) -> dict[str, Entry]:
        return {NAME: replace(find(text, path).entry, name=NAME)} if text.strip() else {}

    def edit(text: str, path: Path, name: str, change: Change) -> str:
        return edited(text, find(text, path).words, change)

    def lines(text: str, path: Path, name: str, flags: Sequence[Flag]) -> list[str]:
        return [line for last in find(text, path).words[-1:] for line in last.syntax.by_hand(flags)]

    def with_variable(text: str, path: Path, name: str, variable: str, value: str) -> str:
        command = find(text, path)
        if command.entry.container:
            return with_run_option(text, command.words, Flag("-e", (f"{variable}={value}",)))
        if any(file_name(word) in SUDO for word in values_in(command.words)):
            raise ValueError("It changes the user, which drops the variables")
        return with_line_at(text, command.start, assignment.format(variable, value))

    setter = with_variable if assignment else None
    return Format(kind, suffixes, _has(sign), read, edit, lines, key_of=_only_name, with_variable=setter)


_YAML = (".yaml", ".yml")
# Of the kinds that a suffix allows, the first that fits is taken, or else the last.
FORMATS = {
    "compose": Format(
        "a compose file",
        _YAML,
        _has(r"""^["']?services["']? *:"""),
        compose.read,
        compose.edit,
        compose.lines,
        with_variable=compose.with_variable,
    ),
    "llama-swap": Format(
        "llama-swap's YAML",
        _YAML,
        _has(r"^models:"),
        llama_swap.read,
        llama_swap.edit,
        llama_swap.lines,
        llama_swap.add,
        with_variable=llama_swap.with_variable,
    ),
    "systemd": replace(
        _one_command("a systemd service", (".service",), r"^\[Service\]", systemd.find, "Environment={}={}"),
        holder=systemd.holder,
    ),
    "launchd": _one_command("a launchd job", (".plist",), r"<plist\b", launchd.find),
    "lm-studio": Format(
        "LM Studio's settings for a model",
        (".json",),
        _has(r'"key": *"llm\.'),
        lm_studio.read,
        lm_studio.edit,
        lm_studio.lines,
        key_of=_only_name,
    ),
    "config": Format(
        "llama.cpp's config.ini",
        (".ini",),
        config_ini.is_one,
        config_ini.read,
        config_ini.edit,
        router_ini.key_lines,
        key_of=_only_name,
    ),
    "batch": _one_command("a batch file", (".bat", ".cmd"), r"(?i)^@echo off|\s\^\r?$", batch.find, 'set "{}={}"'),
    "powershell": _one_command(
        "a PowerShell script", (".ps1",), r"^\$[\w:]+ *=|\s`\r?$", powershell.find, "$env:{} = '{}'"
    ),
    "ini": Format(
        "a router's INI",
        (".ini",),
        _has(r"^\[[^\s[].*\]"),
        router_ini.read,
        router_ini.edit,
        router_ini.key_lines,
        router_ini.add,
        router_ini.as_listed,
    ),
    "command": replace(
        _one_command("a saved command line", (".sh", ".command"), "", shell.find, "export {}={}"), add=shell.add
    ),
}
