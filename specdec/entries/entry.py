"""How an entry starts its server, whatever kind of file holds it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from specdec.entries.container import ENGINES, Container, assigned, read_run
from specdec.entries.flag_keys import VARIABLE_PREFIXES, flag_of_key, on_command_line
from specdec.errors import InputError
from specdec.quoting import file_name
from specdec.textfiles import read_text
from specdec.toolchain.llamacpp.flags import (
    Flag,
    is_about_drafting,
    is_flag,
    parse_flags,
    starts_server,
    values_of,
    words_of,
)
from specdec.workload.requests import Filters

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_PREFIXES = ("env", "exec", "nohup", "setsid", "time")  # they change nothing about the program that follows
# They set where or how the program runs, and so are kept.
_WRAPPERS = (
    "taskset", "numactl", "nice", "ionice", "chrt", "prlimit", "stdbuf", "caffeinate", "taskpolicy", "gamemoderun",
    "prime-run",
)  # fmt: skip
SUDO = ("sudo", "doas")  # specdec itself never takes other rights
_SERVER_VERBS = ("--server", "-s")  # of the script that llama.cpp's full image starts
_SERVER_SIGN = re.compile(r"llama[._-]?(cpp|server)(?!-python)|\.gguf\b|LLAMA_ARG_| -hf ", re.IGNORECASE)
_LOOKUP_FILE_FLAG = re.compile(r"--lookup-cache-.*|-lc[sd]")
_FILE_FLAG = re.compile(
    r"--(model|spec-draft-model|mmproj|ple|lora.*|control-vector.*|lookup-cache-.*|.*-file)|-lc[sd]"
)


@dataclass(frozen=True)
class Entry:
    """From a settings file, a process, or a model with the server's defaults."""

    program: Sequence[str] | None  # None: the router's own, the image's, or any
    flags: Sequence[Flag]  # with those that its variables stand for. A container's have the container's paths
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # it may hold secrets
    filters: Filters = field(default_factory=Filters)  # of the proxy in front of it
    name: str | None = None  # in its file
    folder: Path | None = None  # where it starts, if the file says
    notes: Sequence[str] = ()
    flag_variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # LLAMA_ARG_*
    wrapper: tuple[str, ...] = ()  # such as taskset, with its options
    container: Container | None = None
    user: str | None = None  # whose rights it has, if the file says
    pid: int | None = None  # of the process that it was read from
    has_ended: bool = False  # that process
    takes_variables: bool = True  # or else its kind of file has no place for one

    @property
    def drafting(self) -> list[str]:
        return words_of(flag for flag in self.flags if sets_drafting(flag.name))

    @property
    def sets_slots(self) -> bool:
        return values_of(self.flags).get("--parallel", "").isdecimal()

    @property
    def arguments(self) -> list[Flag]:
        """Its flags without those that its variables stand for."""
        flags = [*self.flags]
        for preset in _flags_of(self.flag_variables):
            if same := [flag for flag in flags if flag.name == preset.name]:
                flags.remove(same[0])
        return flags

    @property
    def other_program(self) -> str | None:
        """What it starts, if that is not a llama-server."""
        if self.container:
            return _other_in(self.container, [*self.flag_variables, *words_of(self.flags)])
        if self.program is None or is_server(self.program):
            return None
        return next(iter(self.program), "nothing")

    def with_paths(self, moved: Callable[[str], str | None]) -> "Entry":
        """With another path for each file that its flags name, where `moved` has one."""
        return replace(self, flags=moved_files(self.flags, moved))

    def with_variables(self, variables: Mapping[str, str]) -> "Entry":
        """Its own overrule them."""
        every = {**variables, **self.environment, **self.flag_variables}
        settings = {name: every.pop(name) for name in list(every) if name.startswith(VARIABLE_PREFIXES)}
        return replace(self, flags=[*_flags_of(settings), *self.arguments], environment=every, flag_variables=settings)


def sets_drafting(name: str) -> bool:
    return is_about_drafting(name) or bool(_LOOKUP_FILE_FLAG.fullmatch(name))


def is_server(program: Sequence[str]) -> bool:
    """A build may have a name such as llama-server-cuda."""
    return starts_server(program) or (len(program) == 1 and "server" in file_name(program[0]))


def moved_files(flags: Sequence[Flag], moved: Callable[[str], str | None]) -> list[Flag]:
    return [
        Flag(flag.spelling, tuple((name and moved(name)) or name for name in flag.values))
        if _FILE_FLAG.fullmatch(flag.name)
        else flag
        for flag in flags
    ]


def entry_of(words: Sequence[str], environment: Mapping[str, str]) -> Entry:
    """From a whole command, with its wrappers or its `docker run`."""
    entry, variables, at = _start_of(words, environment)
    return replace(entry, flags=parse_flags(words[at:])).with_variables(variables)


def flags_start(words: Sequence[str]) -> int:
    """How many words of a whole command come before the server's own flags."""
    return _start_of(words, {})[2]


def _start_of(words: Sequence[str], environment: Mapping[str, str]) -> tuple[Entry, dict[str, str], int]:
    """An entry without flags, its variables, and where its flags begin."""
    entry, variables, at = Entry(None, []), dict(environment), 0
    while at + 1 < len(words):
        name, end = _name(words[at]), at + 1
        if name in (*_WRAPPERS, *SUDO):
            end = next((later for later in range(end, len(words)) if _begins_command(words[later:][:2])), 0)
        if not end or is_flag(words[end]):
            break
        if assignment := ASSIGNMENT.fullmatch(words[at]):
            variables[assignment[1]] = assignment[2]
        elif name in _WRAPPERS:
            entry = replace(entry, wrapper=(*entry.wrapper, *words[at:end]))
        elif name in SUDO:
            entry = replace(entry, user=values_of(parse_flags(words[at + 1 : end])).get("-u"))
        elif name not in _PREFIXES:
            break
        at = end
    if not (words and _name(words[at]) in ENGINES and (run := read_run(words[at:], variables))):
        program = _before_flags(words[at:])
        return replace(entry, program=program), variables, at + len(program)
    container, variables, count = run
    rest = words[at + count :]
    has_verb = bool(rest) and rest[0] in _SERVER_VERBS and all(map(is_flag, rest[1:2]))  # -s 7 is a seed
    command = rest[:1] if has_verb else _before_flags(rest)
    container = replace(container, command=tuple(command))
    return replace(entry, container=container), variables, at + count + len(command)


def _name(program: str) -> str:
    return file_name(program).lower().removesuffix(".exe")


def _before_flags(words: Sequence[str]) -> list[str]:
    return list(takewhile(lambda word: not is_flag(word), words))


def _begins_command(words: Sequence[str]) -> bool:
    if is_flag(words[0]):
        return False
    is_known = _name(words[0]) in (*_PREFIXES, *_WRAPPERS, *SUDO, *ENGINES) or ASSIGNMENT.fullmatch(words[0])
    return bool(is_known) or is_server(_before_flags(words))


def _other_in(container: Container, words: Sequence[str]) -> str | None:
    """Only a start shows what an image runs by itself, so its name and its settings must tell."""
    named = [word for word in (container.option("--entrypoint"), *container.command) if word]
    if named and named[-1] not in _SERVER_VERBS:
        return None if is_server(named) else named[0]
    is_ours = _SERVER_SIGN.search(" ".join((container.image, *words))) and "vllm" not in container.image
    return None if is_ours else container.image


def _flags_of(variables: Mapping[str, str]) -> list[Flag]:
    return [flag for name, value in variables.items() for flag in on_command_line(flag_of_key(name), value)]


def anchored(entry: Entry, file: Path) -> Entry:
    """With absolute paths. A relative one starts here if the model is found from here, and else beside the file."""
    model = values_of(entry.flags).get("--model", "")
    is_found_here = not Path(model).is_absolute() and os.path.lexists(model) and not entry.container
    places = [Path.cwd(), file.absolute().parent][:: 1 if is_found_here else -1]
    return started_in(entry, [place / entry.folder for place in places] if entry.folder else places)


def started_in(entry: Entry, places: Sequence[Path]) -> Entry:
    """With absolute paths, each from the first of these folders that has the file."""

    def absolute(name: str) -> str:
        return next((str(place / name) for place in places if os.path.lexists(place / name)), name)

    if container := entry.container:
        mounts = [replace(each, source=absolute(each.source)) if each.is_path else each for each in container.mounts]
        container = replace(container, mounts=tuple(mounts), env_files=tuple(map(absolute, container.env_files)))
        return _with_env_files(entry, container)
    program = entry.program
    if program and file_name(program[0]) != program[0]:  # a bare name is looked up on PATH
        program = [absolute(program[0]), *program[1:]]
    return replace(entry, program=program).with_paths(absolute)


def _with_env_files(entry: Entry, container: Container) -> Entry:
    try:
        lines = [line for name in container.env_files for line in read_text(Path(name)).splitlines()]
    except InputError as error:
        return replace(entry, container=container, notes=[*entry.notes, f"Variables are missing: {error.message}."])
    return replace(entry, container=replace(container, env_files=())).with_variables(assigned(lines, {}))
