"""A server's settings file: find an entry in it, and work out its text with that entry changed."""

import difflib
import itertools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from specdec import storage
from specdec.entries.change import Change
from specdec.entries.entry import Entry, anchored
from specdec.entries.formats import command_file, llama_swap, router_ini
from specdec.entries.isolation import without_secrets
from specdec.errors import InputError, RefusedError
from specdec.textfiles import encodable, read_bytes

_MOST_BYTES = 2 * 10**6  # 5,000 entries come to about half of that
_MOST_LISTED = 30


@dataclass(frozen=True)
class Format:
    """Its functions raise ValueError with the reason. A kind that is only read has no `edit` and no `add`."""

    kind: str
    suffixes: tuple[str, ...]
    sign: str  # a pattern that tells it by its content
    read: Callable[[str], dict[str, Entry]]
    edit: Callable[[str, str, Change], str] | None = None
    add: Callable[[str, str, Sequence[str]], str] | None = None
    key_of: Callable[[str], str] = str  # what `read` may call an entry that the user calls so


SWAP = Format(
    "llama-swap's YAML", (".yaml", ".yml"), r"^\ufeff?models:", llama_swap.read, llama_swap.edit, llama_swap.add
)
INI = Format(
    "a router's INI",
    (".ini",),
    r"^\ufeff?\[\S.*\]",
    router_ini.read,
    router_ini.edit,
    router_ini.add,
    router_ini.as_listed,
)
COMMAND = Format(
    "a saved command line",
    (".sh",),
    "",
    command_file.read,
    command_file.edit,
    command_file.add,
    lambda name: command_file.NAME,
)
FORMATS = (SWAP, INI, COMMAND)


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    format: Format
    text: str

    @cached_property
    def entries(self) -> dict[str, Entry]:
        try:
            return self.format.read(self.text)
        except ValueError as error:
            raise InputError(
                f"{self.path} is not {self.format.kind}", detail=f"{error}.", fix="Check the file."
            ) from error

    @property
    def names(self) -> list[str]:
        """Without aliases."""
        return [name for name, entry in self.entries.items() if entry.name == name]

    def find(self, name: str) -> Entry | None:
        """With absolute paths."""
        entry = self.entries.get(name) or self.entries.get(self.format.key_of(name))
        return entry and anchored(entry, self.path)

    def entry(self, name: str | None) -> Entry:
        """The named one, or the only one. It starts a llama-server."""
        if not (names := self.names):
            fix = "Name a llama-swap file, a router's INI or a saved command line."
            raise InputError(f"{self.path} has no entry", fix=fix)
        choice = f"Choose with --name: {', '.join(names[:_MOST_LISTED])}{', ...' * (len(names) > _MOST_LISTED)}"
        if name is None and len(names) > 1:
            raise InputError(f"{self.path} has {len(names)} entries", fix=choice)
        if (entry := self.find(name or names[0])) is None:
            raise InputError(f"{self.path} has no entry {name}", fix=choice)
        if entry.wrapper:
            raise InputError(
                f"{entry.name} in {self.path} starts {entry.wrapper}, not a llama-server",
                detail="Behind a wrapper, the paths, the program and the speed may not be this machine's.",
                fix="Use specdec tune MODEL -- ENGINE FLAGS, or specdec sweep --url on the running server.",
            )
        return entry

    def reread(self) -> "SettingsFile":
        return open_settings(self.path, self.format)

    def with_change(self, name: str, change: Change) -> "SettingsFile":
        """The new text has been read back, and says just what was wanted. Nothing is written."""
        try:
            if self.format.edit is None:
                raise ValueError(f"specdec does not write {self.format.kind}")
            changed = replace(self, text=self.format.edit(self.text, name, change))
            change.require_made(self.entries[name].flags, self.format.read(changed.text)[name].flags)
        except ValueError as error:
            raise RefusedError(
                f"{name} in {self.path} can't be changed", detail=f"{error}.", fix=change.by_hand
            ) from error
        return changed

    def with_new_entry(self, name: str, command: Sequence[str]) -> "SettingsFile":
        try:
            if self.format.add is None:
                raise ValueError(f"specdec does not write {self.format.kind}")
            return replace(self, text=self.format.add(self.text, name, command))
        except ValueError as error:
            fix = "Leave out --into, and paste the settings."
            raise RefusedError(f"{name} can't be added to {self.path}", detail=f"{error}.", fix=fix) from error

    def diff_to(self, new: "SettingsFile") -> str:
        """The changed lines alone, since those around them may hold secrets of any shape."""
        before, after = (each.text.removeprefix("\ufeff").splitlines() for each in (self, new))
        lines = [*difflib.unified_diff(before, after, str(self.path), str(self.path), n=0, lineterm="")]
        changes = without_secrets("".join(f"{line}\n" for line in lines[2:]), self.entries.values())
        return encodable("".join(f"{line}\n" for line in lines[:2]) + changes)

    def save_as(self, new: "SettingsFile") -> Path | None:
        """Gives the backup, if there was a file to change."""
        path = self.path.resolve()  # a link stays a link
        with storage.locked(path):
            if _read(path, may_be_new=True) != self.text:
                raise InputError(f"{path} changed while specdec worked on it", fix="Run the command again.")
            names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
            backup = next(name for name in names if not os.path.lexists(name)) if self.text else None
            if backup:
                storage.rewrite(backup, self.text.encode(errors="surrogateescape"), like=path)
            storage.rewrite(path, new.text.encode(errors="surrogateescape"))
        return backup


def open_settings(path: Path, known: Format | None = None) -> SettingsFile:
    """Its kind is told by its suffix, or else by its content. A file whose kind is `known` need not exist yet."""
    text = _read(path, may_be_new=known is not None)
    by_suffix = (each for each in FORMATS if path.suffix.lower() in each.suffixes)
    by_content = (each for each in FORMATS if re.search(each.sign, text, re.MULTILINE))
    return SettingsFile(path, known or next(itertools.chain(by_suffix, by_content)), text)


def _read(path: Path, *, may_be_new: bool) -> str:
    """From bytes: line ends, a byte-order mark and comments in any encoding must survive."""
    if may_be_new and not path.exists():
        return ""
    return read_bytes(path, _MOST_BYTES).decode(errors="surrogateescape")
