"""A server's settings file: find an entry in it, and work out its text with that entry changed."""

import difflib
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


# The first that fits a file is taken, and any text fits the last.
FORMATS = {
    "llama-swap": Format(
        "llama-swap's YAML", (".yaml", ".yml"), r"^\ufeff?models:", llama_swap.read, llama_swap.edit, llama_swap.add
    ),
    "ini": Format(
        "a router's INI",
        (".ini",),
        r"^\ufeff?\[\S.*\]",
        router_ini.read,
        router_ini.edit,
        router_ini.add,
        router_ini.as_listed,
    ),
    "command": Format(
        "a saved command line",
        (".sh",),
        "",
        command_file.read,
        command_file.edit,
        command_file.add,
        command_file.only_name,
    ),
}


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
        entry = self._as_written(name)
        return entry and anchored(entry, self.path)

    def _as_written(self, name: str) -> Entry | None:
        return self.entries.get(name) or self.entries.get(self.format.key_of(name))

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
        if entry.other_program:
            raise InputError(
                f"{entry.name} in {self.path} starts {entry.other_program}, not a llama-server",
                detail="Behind a wrapper, the paths, the program and the speed may not be this machine's.",
                fix="Use specdec tune MODEL -- ENGINE FLAGS, or specdec sweep --url on the running server.",
            )
        return entry

    def reread(self) -> "SettingsFile":
        return replace(self, text=_read(self.path))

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

    def diff_to(self, new: "SettingsFile", name: str) -> str:
        """The changed lines of that entry alone, since those around them may hold secrets of any shape."""
        before, after = (each.text.removeprefix("\ufeff").splitlines() for each in (self, new))
        lines = [*difflib.unified_diff(before, after, str(self.path), str(self.path), n=0, lineterm="")]
        entries = [entry for each in (self, new) if (entry := each._as_written(name))]
        changes = (
            line if line.startswith("@@") else line[0] + without_secrets(line[1:], entries) for line in lines[2:]
        )
        return encodable("".join(f"{line}\n" for line in (*lines[:2], *changes)))

    def save_as(self, new: "SettingsFile") -> Path | None:
        """Gives the backup, if there was a file to change."""
        path = self.path.resolve()  # a link stays a link
        with storage.locked(path):
            if (_read(path) if path.exists() else "") != self.text:
                raise InputError(f"{path} changed while specdec worked on it", fix="Run the command again.")
            backup = storage.backup_path(path) if self.text else None
            if backup:
                storage.rewrite(backup, self.text.encode(errors="surrogateescape"), like=path)
            storage.rewrite(path, new.text.encode(errors="surrogateescape"))
        return backup


def open_settings(path: Path, known: Format | None = None, *, may_be_new: bool = False) -> SettingsFile:
    """Unless its kind is `known`, its suffix tells it, or else its content."""
    text = "" if may_be_new and not path.exists() else _read(path)
    kind = known or next((each for each in FORMATS.values() if path.suffix.lower() in each.suffixes), None)
    if may_be_new and not (kind or text.strip()):
        suffixes = ", ".join(each.suffixes[0] for each in FORMATS.values() if each.add)
        raise InputError(f"nothing tells what kind of file {path} is to be", fix=f"End its name in one of: {suffixes}.")
    kind = kind or next(each for each in FORMATS.values() if re.search(each.sign, text, re.MULTILINE))
    return SettingsFile(path, kind, text)


def _read(path: Path) -> str:
    """From bytes: line ends, a byte-order mark and comments in any encoding must survive."""
    return read_bytes(path, _MOST_BYTES).decode(errors="surrogateescape")
