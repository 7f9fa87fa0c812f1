"""What the readers of scripts and services share: the command that a file starts, and where reading must stop."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath

from specdec.entries.entry import Entry, entry_of
from specdec.entries.formats.words import Word, values_in
from specdec.errors import InputError
from specdec.quoting import file_name
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, is_flag

NAME = "the command"  # of such a file's one entry
USE_THE_PROCESS = (
    "Start the server as you always do, then run `specdec tune`, which finds the running process, "
    "or `specdec tune --from PID`."
)
COMPUTED = "$("  # stands in a word for what only running the file would tell
_LONGEST_WORD = 100_000
_READ_BY_ENGINE = re.compile(r"(LLAMA_ARG|GGML|CUDA|HIP|HSA|ROCR|OMP|HF)_.*|LLAMA_(CACHE|API_KEY)|.*PATH")
_NOT_MEASURED = re.compile(r"--(.*-key|hf-token|log-file)|-hft|.*(KEY|TOKEN)")


class LogicError(InputError):
    """Only running the file would tell what it starts."""

    def __init__(self, reason: str) -> None:
        super().__init__("the file has logic, which specdec does not follow", detail=f"{reason}.", fix=USE_THE_PROCESS)


@dataclass(frozen=True)
class Command:
    words: Sequence[Word]  # where it stands in the file
    entry: Entry
    environment: Mapping[str, str]
    start: int = 0  # of its statement, or of the chain that it ends. A line can be put there


def command_of(words: Sequence[Word], environment: Mapping[str, str], folder: str | None = None) -> Command:
    return Command(words, started_in(folder, entry_of(values_in(words), environment)), environment)


def started_in(folder: str | None, entry: Entry) -> Entry:
    if folder is None:
        return entry
    program = entry.program
    if program and program[0].startswith(("./", ".\\")) and _pure(folder).is_absolute():
        program = [joined(folder, program[0][2:]), *program[1:]]
    return replace(entry, program=program, folder=Path(folder))


def joined(folder: str | None, path: str) -> str:
    """By the rules of the system that the paths are from."""
    return path if folder is None or _pure(path).is_absolute() else str(_pure(folder) / path)


def _pure(path: str) -> PurePath:
    return PureWindowsPath(path) if PureWindowsPath(path).drive else PurePosixPath(path)


@dataclass(frozen=True)
class Unusable(Entry):
    """One of a file's entries whose fault must not keep the others from being read."""

    error: InputError | None = None


def unusable(error: InputError) -> Entry:
    return Unusable(None, [], error=error)


def names_model(entry: Entry) -> bool:
    return any(flag.name in MODEL_FLAGS for flag in entry.flags)


def the_server(script: Iterator[Command]) -> Command:
    """Of a script's commands. Logic that comes after the server has started can't change it."""
    commands: list[Command] = []
    try:
        commands.extend(script)
    except LogicError:
        if not any(names_model(each.entry) and not each.entry.other_program for each in commands):
            raise
    if not commands:
        raise ValueError("It starts no program")
    with_model = [each for each in commands if names_model(each.entry)]
    servers = [each for each in with_model if not each.entry.other_program]
    if len(servers) > 1:
        raise InputError("the file starts several servers", fix=USE_THE_PROCESS)
    chosen = (servers or [each for each in commands if not each.entry.other_program] or with_model or commands)[0]
    _require_known(chosen)
    others = dict.fromkeys(file_name(values_in(each.words)[0]) for each in commands if each is not chosen)
    notes = [f"The file's other commands are not run: {', '.join(others)}."] if others else []
    return replace(chosen, entry=replace(chosen.entry, notes=[*chosen.entry.notes, *notes]))


def _require_known(command: Command) -> None:
    values = values_in(command.words)
    for name, value in (*zip(["", *values], values, strict=False), *command.environment.items()):
        if COMPUTED in value and not _NOT_MEASURED.fullmatch(name):
            what = name.partition("=")[0] if is_flag(name) or name in command.environment else "A word of the command"
            raise LogicError(f"{what} comes from a command, or is worked out")
    if COMPUTED in str(command.entry.folder):
        raise LogicError("The folder that it starts in comes from a command")


def passed_on(variables: Mapping[str, str], used: Collection[str]) -> dict[str, str]:
    """Where every variable reaches the server, those that only spell out its command are left out."""
    return {name: value for name, value in variables.items() if name not in used or _READ_BY_ENGINE.fullmatch(name)}


def short(text: str, size_before: int = 0) -> str:
    """A few variables that name each other can stand for gigabytes."""
    if size_before + len(text) > _LONGEST_WORD:
        raise ValueError(f"Its variables expand to more than {_LONGEST_WORD:,} characters")
    return text


def substituted(pattern: re.Pattern[str], meaning: Callable[[re.Match[str]], str], text: str) -> str:
    size = 0

    def counted(found: re.Match[str]) -> str:
        nonlocal size
        value = short(meaning(found), size)
        size += len(value)
        return value

    return pattern.sub(counted, text)


def line_at(text: str, place: int) -> str:
    return "Line " + str(text.count("\n", 0, place) + 1)
