"""Keep to the user's own server what is its own: its address, its secrets and the files that it writes."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from specdec import storage
from specdec.entries.entry import Entry
from specdec.entries.flag_keys import VARIABLE_PREFIXES, flag_of_key
from specdec.entries.launch import ENGINE_VARIABLE, Image, on_host, server_of
from specdec.errors import InputError
from specdec.quoting import HIDDEN
from specdec.toolchain.hardware import describe_hardware
from specdec.toolchain.llamacpp.flags import Flag, flag_name, words_of

_SECRET_FLAG = re.compile(r"--(.*-)?(key|token|secret|password|code)|-hft")
# How it is reached, what it logs, and what it offers besides the model. None changes how fast that answers.
_SERVING_FLAG = re.compile(
    r"(--no|-)-(host|port|reuse-port|path|alias|tags|timeout|sleep-idle-seconds|slot-save-path|agent|verbos.*"
    r"|(api|ssl|cors|connect|log|ui|webui|tools|mcp|media|models|allow)(-.*)?)|-(v|lv|to|ag|no-ag)"
)
_MAY_HOLD_SECRETS = re.compile(r"--(connect|ui|webui|mcp)(-.*)?")
_HUB_TOKEN_FLAGS = ("--hf-token", "-hft")
_PLACEMENT_FLAG = "--no-host"  # it is about buffers, and no opposite of --host
_WRITTEN_FILE_FLAGS = ("--lookup-cache-dynamic", "-lcd")
_SECRET_VALUE = re.compile(r"\bhf_[A-Za-z0-9]{30}|\bsk-[\w-]{20}|://[^/\s]*@|://\S*\?")
_KEY_OF_LINE = re.compile(r"[;\s]*[A-Za-z][\w.-]*(?:\s*=\s*(?=[^\s=\\])|:(?:\s|$))|")
_VARIABLE = re.compile(r"\$\{[\w.-]+\}|\$\w+")
_GRAMMAR = "true false on off env exec nohup export set e"
_UNKNOWN_VALUE = re.compile(r"\$\{[^}]*\}?|\$\(")


@contextmanager
def isolated(entry: Entry) -> Iterator[Entry]:
    """Without secrets and serving flags, with this machine's paths, and with copies of what it would write."""
    _require_known("program", " ".join(_start(entry)))
    entry = on_host(entry)
    kept, left_out = _parted(entry)
    environment = dict(entry.environment)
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
    for name, value in list(environment.items()):
        if _is_secret_variable(name) and _UNKNOWN_VALUE.search(value):
            del environment[name]  # the server's own user has it, and a measurement does without
        else:
            _require_known(name, value)
    names = ", ".join(dict.fromkeys(flag_name(flag.spelling) for flag in left_out if flag.name != "--port"))
    notes = [f"Left out, since specdec's server is private to it: {names}."] if names else []
    with tempfile.TemporaryDirectory() as folder:
        flags = [_with_copy(flag, Path(folder)) for flag in kept]
        yield replace(entry, flags=flags, environment=environment, notes=[*entry.notes, *notes])


def without_secrets(line: str, entries: Iterable[Entry]) -> str:
    """Of a line of these entries. A secret can have any shape, so only words that a result may hold are shown."""
    public, secrets = [_GRAMMAR], set[str]()
    for entry in entries:
        kept, left_out = _parted(entry)
        public += [word for word in (*_start(entry), *words_of(kept)) if not _SECRET_VALUE.search(word)]
        public += [flag.spelling.partition("=")[0] for flag in left_out]
        public += [f"{name} {value}" for name, value in _public_variables(entry).items()]
        secrets |= {
            word for flag in left_out if _SECRET_FLAG.fullmatch(flag_name(flag.spelling)) for word in flag.values
        }
        secrets |= {value for name, value in entry.environment.items() if _is_secret_variable(name)}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):  # one may be made of public words
        line = re.sub(rf"(?<![\w.-]){re.escape(secret)}(?![\w.-])", HIDDEN, line)
    known = {*re.findall(r"\w+", " ".join(public))}

    def shown(word: re.Match[str]) -> str:
        return word[0] if known.issuperset(re.findall(r"\w+", _VARIABLE.sub("", word[0]))) else HIDDEN

    key: str = _KEY_OF_LINE.findall(line)[0]
    return key + re.sub(r"\S+", shown, line[len(key) :])


def fingerprint(entry: Entry, program: Sequence[str]) -> str:
    """Changes with all that its speed depends on: its settings, the files that they name, the engine, the machine.

    `program` runs an entry that names none.
    """
    entry = on_host(entry)
    server = server_of(entry, next(iter(entry.program or program), None))
    words = [*entry.wrapper, *words_of(_parted(entry)[0])]
    words += [*server.container.words, server.identity] if isinstance(server, Image) else []
    variables = sorted(item for item in entry.environment.items() if not _is_secret_variable(item[0]))
    written = {value for flag in entry.flags if flag.name in _WRITTEN_FILE_FLAGS for value in flag.values}
    named = [Path(word) for word in words if word not in written and os.path.isfile(word)]  # noqa: PTH113
    devices = describe_hardware().identity
    return storage.short_digest(
        words, variables, entry.filters, [*map(storage.stamp, (*named, *(server.files if server else ())))], devices
    )


def without_keys(entry: Entry) -> Entry:
    """What may be kept on disk, and still be measured."""
    flags = [flag for flag in _parted(entry)[0] if not _SECRET_VALUE.search(" ".join(flag.words))]
    return replace(entry, flags=flags, environment=_public_variables(entry), flag_variables={})


def _public_variables(entry: Entry) -> dict[str, str]:
    return {name: value for name, value in entry.environment.items() if shown_variable(name, value) == value}


def shown_words(flags: Sequence[Flag]) -> list[str]:
    words = []
    for flag in _with_their_keys(flags):
        name, equals, _ = flag.spelling.partition("=")
        if _SECRET_FLAG.fullmatch(flag_name(name)) or _MAY_HOLD_SECRETS.fullmatch(flag_name(name)):
            words += [f"{name}={HIDDEN}" if equals else name, *[HIDDEN] * len(flag.values)]
        else:
            words += [HIDDEN if _SECRET_VALUE.search(word) else word for word in flag.words]
    return words


def shown_variable(name: str, value: str) -> str:
    """A secret can have any name, so only the values of the engine's own variables are shown."""
    if _is_secret_variable(name) or not ENGINE_VARIABLE.fullmatch(name):
        return HIDDEN
    return shown_words([Flag(flag_of_key(name) if name.startswith(VARIABLE_PREFIXES) else name, (value,))])[-1]


def _start(entry: Entry) -> list[str]:
    """The words before its flags."""
    container = [*entry.container.engine, "run", *entry.container.words] if entry.container else []
    return [*entry.wrapper, *container, *(entry.program or ())]


def _is_secret_variable(name: str) -> bool:
    return bool(_SECRET_FLAG.fullmatch(flag_name(f"--{name.lower()}")))


def _parted(entry: Entry) -> tuple[list[Flag], list[Flag]]:
    kept, left_out = [], []
    for flag in _with_their_keys(entry.flags):
        name = flag_name(flag.spelling)
        if _SECRET_FLAG.fullmatch(name) or (_SERVING_FLAG.fullmatch(name) and name != _PLACEMENT_FLAG):
            left_out.append(flag)
        else:
            kept.append(flag)
    return kept, left_out


def _with_their_keys(flags: Sequence[Flag]) -> Iterator[Flag]:
    """A key that starts with a dash looks like the next flag."""
    rest = iter(flags)
    for flag in rest:
        lacks_key = flag.name in ("--api-key", *_HUB_TOKEN_FLAGS) and not flag.values
        yield Flag(flag.spelling, tuple(words_of(islice(rest, 1)))) if lacks_key else flag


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
