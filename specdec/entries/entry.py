"""How an entry starts its server, whatever kind of file holds it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from specdec.entries.flag_keys import VARIABLE_PREFIXES, flag_of_key, on_command_line
from specdec.quoting import file_name
from specdec.toolchain.llamacpp.flags import Flag, is_about_drafting, split_command, starts_server, values_of, words_of
from specdec.workload.requests import Filters

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_PREFIXES = ("env", "exec", "nohup")  # they change nothing about the program that follows
_LOOKUP_FILE_FLAG = re.compile(r"--lookup-cache-.*|-lc[sd]")
_FILE_FLAG = re.compile(
    r"--(model|spec-draft-model|mmproj|ple|lora.*|control-vector.*|lookup-cache-.*|.*-file)|-lc[sd]"
)


@dataclass(frozen=True)
class Entry:
    """From a settings file, or a model with the server's defaults."""

    program: Sequence[str] | None  # None: the router's own, or any
    flags: Sequence[Flag]  # with those that its variables stand for
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # it may hold secrets
    filters: Filters = field(default_factory=Filters)  # of the proxy in front of it
    name: str | None = None  # in its file
    folder: Path | None = None  # where it starts, if the file says
    notes: Sequence[str] = ()

    @property
    def drafting(self) -> list[str]:
        return words_of(flag for flag in self.flags if sets_drafting(flag.name))

    @property
    def sets_slots(self) -> bool:
        return values_of(self.flags).get("--parallel", "").isdecimal()

    @property
    def wrapper(self) -> str | None:
        """What it starts, if that is not a llama-server. A build may have a name such as llama-server-cuda."""
        if self.program is None or starts_server(self.program):
            return None
        name, *verb = self.program or ["nothing"]
        return None if "server" in file_name(name) and not verb else name


def sets_drafting(name: str) -> bool:
    return is_about_drafting(name) or bool(_LOOKUP_FILE_FLAG.fullmatch(name))


def entry_of(words: Sequence[str], environment: Mapping[str, str]) -> Entry:
    program, flags = split_command(words)
    variables = dict(environment)
    while len(program) > 1 and (file_name(program[0]) in _PREFIXES or ASSIGNMENT.fullmatch(program[0])):
        if assignment := ASSIGNMENT.fullmatch(program.pop(0)):
            variables[assignment[1]] = assignment[2]
    settings = {name: variables.pop(name) for name in list(variables) if name.startswith(VARIABLE_PREFIXES)}
    preset = [flag for name, value in settings.items() for flag in on_command_line(flag_of_key(name), value)]
    return Entry(program, [*preset, *flags], variables)


def anchored(entry: Entry, file: Path) -> Entry:
    """With absolute paths. A relative one starts here if the model is found from here, and else beside the file."""
    model = values_of(entry.flags).get("--model", "")
    is_found_here = not Path(model).is_absolute() and os.path.lexists(model)
    places = [Path.cwd(), file.absolute().parent][:: 1 if is_found_here else -1]
    places = [place / entry.folder for place in places] if entry.folder else places

    def absolute(name: str) -> str:
        return next((str(place / name) for place in places if name and os.path.lexists(place / name)), name)

    flags = [
        Flag(flag.spelling, tuple(map(absolute, flag.values))) if _FILE_FLAG.fullmatch(flag.name) else flag
        for flag in entry.flags
    ]
    program = entry.program
    if program and file_name(program[0]) != program[0]:  # a bare name is looked up on PATH
        program = [absolute(program[0]), *program[1:]]
    return replace(entry, program=program, flags=flags)
