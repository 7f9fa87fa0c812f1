"""Start an entry without touching what the user's own server owns: its address, its keys and its files."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from specdec.errors import InputError
from specdec.exports.launch import Launch
from specdec.toolchain.llamacpp.flags import Flag, flag_name

_SECRET_FLAG = re.compile(r"--(.*-)?(key|token|secret|password|code)|-hft")
# How it is reached, what it logs, and what it offers besides the model. None changes how fast that answers.
_SERVING_FLAG = re.compile(
    r"(--no|-)-(host|port|reuse-port|path|alias|tags|timeout|sleep-idle-seconds|slot-save-path|agent|verbos.*"
    r"|(api|ssl|cors|connect|log|ui|webui|tools|mcp|media|models|allow)(-.*)?)|-(v|lv|to|ag|no-ag)"
)
_HUB_TOKEN_FLAGS = ("--hf-token", "-hft")
_PLACEMENT_FLAG = "--no-host"  # it is about buffers, and no opposite of --host
_WRITTEN_FILE_FLAGS = ("--lookup-cache-dynamic", "-lcd")
_SECRET_VALUE = re.compile(r"\bhf_[A-Za-z0-9]{30}|\bsk-[\w-]{20}|://[^/\s]*@|://\S*\?")
_UNKNOWN_VALUE = re.compile(r"\$\{[^}]*\}?|\$\(")


@contextmanager
def isolated(launch: Launch) -> Iterator[Launch]:
    """Without secrets and serving flags, and with copies of the files that it would write."""
    kept, left_out = _parted(launch)
    environment = dict(launch.environment)
    for flag in left_out:
        if flag.name in _HUB_TOKEN_FLAGS:
            environment["HF_TOKEN"] = "".join(flag.values)
    for flag in kept:
        _require_known(flag.spelling, " ".join(flag.words))
        if _SECRET_VALUE.search(" ".join(flag.words)):
            raise InputError(
                f"the entry's {flag_name(flag.spelling)} holds what looks like a key, which a result would keep",
                fix="Name a file on this machine there, or work on a copy of the entry without that flag.",
            )
    _require_known("program", " ".join(launch.program or ()))
    for name, value in list(environment.items()):
        if _SECRET_FLAG.fullmatch(flag_name(f"--{name.lower()}")) and _UNKNOWN_VALUE.search(value):
            del environment[name]  # the server's own user has it, and a measurement does without
        else:
            _require_known(name, value)
    names = ", ".join(dict.fromkeys(flag_name(flag.spelling) for flag in left_out if flag.name != "--port"))
    notes = [f"Left out, since specdec's server is private to it: {names}."] if names else []
    with tempfile.TemporaryDirectory() as folder:
        flags = [_with_copy(flag, Path(folder)) for flag in kept]
        yield replace(launch, flags=flags, environment=environment, notes=[*launch.notes, *notes])


def _parted(launch: Launch) -> tuple[list[Flag], list[Flag]]:
    kept, left_out = [], []
    flags = iter(launch.flags)
    for flag in flags:
        name = flag_name(flag.spelling)
        if flag.name in ("--api-key", *_HUB_TOKEN_FLAGS) and not flag.values:
            next(flags, None)  # a key that starts with a dash
        if _SECRET_FLAG.fullmatch(name) or (_SERVING_FLAG.fullmatch(name) and name != _PLACEMENT_FLAG):
            left_out.append(flag)
        else:
            kept.append(flag)
    return kept, left_out


def _require_known(what: str, value: str) -> None:
    if not (found := _UNKNOWN_VALUE.search(value)):
        return
    if found[0] == "$(":
        raise InputError(f"the entry's {what} comes from a command, and specdec runs none", fix="Write out its value.")
    raise InputError(f"the entry's {what} needs {found[0]}, which is not set", fix="Set it, or write out its value.")


def _with_copy(flag: Flag, folder: Path) -> Flag:
    if flag.name not in _WRITTEN_FILE_FLAGS or not flag.values:
        return flag
    original = Path(flag.values[0])
    copy = folder / original.name
    if original.is_file():
        shutil.copyfile(original, copy)
    return Flag(flag.spelling, (str(copy),))
