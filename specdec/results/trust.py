"""People share results, so one that was not measured on this machine is judged by its content."""

import os
import re
from collections.abc import Iterator, Set
from pathlib import PureWindowsPath

from specdec.catalog import TAP_SHIFT
from specdec.quoting import file_name, shell_line
from specdec.results.permissions import (
    NeededPermission,
    flag_permission,
    is_remote,
    is_unknown_flag,
    program_permission,
)
from specdec.results.result import SweepResult, Trial
from specdec.results.result_file import has_its_models_here, was_measured_here
from specdec.toolchain.llamacpp.drafting import IK_STAGE_KEYS
from specdec.toolchain.llamacpp.flags import Flag, flags_of_key, parse_flags, split_command, starts_server

# A sweep sets these itself, so only a result has them.
_DRAFTING_FLAG = re.compile(r"--spec-type|--spec-draft-n-max|--spec-ngram-[a-z0-9-]+|--multi-token-prediction")
# Methods, and the numbers that ik_llama.cpp packs after them. Its other keys name files.
_DRAFTING_VALUE = re.compile(r"[\w.,-]+(:\w+=[\d.e-]+(,\w+=[\d.e-]+)*)?")
_MODEL_FLAGS = ("--model", "--spec-draft-model")
_MODEL_FILE = re.compile(r"(?i)(\.gguf|sha256-[0-9a-f]{64})$")  # the second is how Ollama names one
# Flags that only read files, with the suffixes that such files have.
_READING_FLAGS = {
    **dict.fromkeys(("--mmproj", "--lora", "--lora-scaled", "--control-vector", "--control-vector-scaled"), (".gguf",)),
    "--chat-template-file": (".jinja", ".jinja2", ".j2"),
    "--grammar-file": (".gbnf",),
    **dict.fromkeys(("--json-schema-file", "-jf"), (".json",)),
    **dict.fromkeys(("--lookup-cache-static", "-lcs"), (".bin",)),
}
_NO_FLAG_KEYS = ("engine", "url", "model", TAP_SHIFT, *IK_STAGE_KEYS)


def needed_permissions(
    result: SweepResult, trial: Trial, permitted: Set[str], *, with_command: bool = True
) -> list[NeededPermission]:
    """What the trial would bring along that needs another permission. `with_command`: its command will be used."""
    if was_measured_here(result):
        return []
    models = {name for model in result.inputs.values() for name in (model.reference, model.file) if name}
    models |= {trial.drafter} if trial.drafter else set()
    has_command = with_command and bool(trial.command)
    program, flags = split_command(trial.command) if has_command else ([], parse_flags(result.engine.flags))
    # A key counts even if its flag is absent: an export would take that flag out of the user's entry.
    varied = [Flag(name) for key in trial.settings if key not in _NO_FLAG_KEYS for name in flags_of_key(key)]
    flags += [flag for flag in varied if flag.name not in {other.name for other in flags}]
    if has_its_models_here(result):
        flags = [flag for flag in flags if not _only_reads_a_local_file(flag)]
    steps = [
        *([program_permission(program or trial.command[:1])] if has_command and not _is_engine(program) else []),
        *(step for flag in flags for step in _judged(flag, models)),
        *(step for name in sorted(models) for step in _judged_name(name)),
        *(flag_permission(word) for word in map(str, trial.settings.values()) if is_unknown_flag(word)),
    ]
    return [step for step in dict.fromkeys(steps) if step.permission not in permitted]


def _is_engine(program: list[str]) -> bool:
    """A relative path could name a program that came with the result."""
    if not starts_server(program) or is_remote(program[0]):
        return False
    path = PureWindowsPath(program[0])
    return bool(path.root) or path.name == program[0]


def _only_reads_a_local_file(flag: Flag) -> bool:
    if flag.name not in _READING_FLAGS or len(flag.values) != 1:
        return False
    files = [re.sub(r":[\d.-]+$", "", item) for item in flag.values[0].split(",")]  # a scale follows a colon
    suffixes = _READING_FLAGS[flag.name]
    if not all(file.lower().endswith(suffixes) and not is_remote(file) for file in files):
        return False
    return all(map(os.path.isfile, files))


def _judged(flag: Flag, models: Set[str]) -> Iterator[NeededPermission]:
    if flag.name in _MODEL_FLAGS:
        for name in flag.values:
            yield from _judged_name(name)
            # A kept file has another folder.
            if file_name(name) not in map(file_name, models) or not _MODEL_FILE.search(name):
                yield NeededPermission("paths", f"load {name}, which is not one of its GGUF models")
    elif _DRAFTING_FLAG.fullmatch(flag.name):
        if not all(_DRAFTING_VALUE.fullmatch(value) and not is_unknown_flag(value) for value in flag.values):
            yield flag_permission(shell_line(flag.words))
    elif not flag.name.startswith("-") or any(map(is_unknown_flag, flag.words)):
        yield flag_permission(shell_line(flag.words))


def _judged_name(name: str) -> Iterator[NeededPermission]:
    if name.lstrip().startswith("-"):
        yield flag_permission(name)
    elif is_remote(name) or ("://" in name and not name.startswith("https://huggingface.co/")):
        yield NeededPermission("urls", f"load a model from {name}")
