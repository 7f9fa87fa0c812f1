"""A server's settings file: find an entry in it, and work out its text with that entry changed."""

import codecs
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from specdec import storage
from specdec.entries.change import UNKNOWN_LAYOUT, Change
from specdec.entries.entry import Entry, anchored
from specdec.entries.flag_keys import flag_of_key
from specdec.entries.formats import config_ini
from specdec.entries.formats.command import USE_THE_PROCESS, LogicError, Unusable, names_model
from specdec.entries.formats.table import FORMATS, Format
from specdec.entries.isolation import without_secrets
from specdec.errors import InputError, RefusedError
from specdec.textfiles import encodable, read_bytes

__all__ = ["FORMATS", "Format", "SettingsFile", "open_settings"]

_MOST_BYTES = 2 * 10**6  # 5,000 entries come to about half of that
_MOST_LISTED = 30
_SCRIPT = re.compile(r".*\.(sh|bash|bat|cmd|ps1)", re.IGNORECASE)
_PACKAGED = ("/usr/lib/systemd/", "/lib/systemd/")


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    format: Format
    text: str
    encoding: str = "utf-8"

    @cached_property
    def entries(self) -> dict[str, Entry]:
        try:
            return self.format.read(self.text, self.path)
        except ValueError as error:
            raise InputError(
                f"{self.path} can't be read as {self.format.kind}", detail=f"{error}.", fix="Check the file."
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
            fix = "Name a file that starts llama-server, or start the server and run `specdec tune`."
            raise InputError(f"{self.path} has no entry", fix=fix)
        choice = f"Choose with --name: {', '.join(names[:_MOST_LISTED])}{', ...' * (len(names) > _MOST_LISTED)}"
        if name is None and len(names) > 1:
            raise InputError(f"{self.path} has {len(names)} entries", fix=choice)
        if (entry := self.find(name or names[0])) is None:
            raise InputError(f"{self.path} has no entry {name}", fix=choice)
        if isinstance(entry, Unusable) and entry.error:
            raise entry.error
        script = next(filter(_SCRIPT.fullmatch, entry.program or ()), None)
        if script and (entry.other_program or not names_model(entry)):
            raise InputError(
                f"{entry.name} in {self.path} starts the script {script}",
                detail=f"If that sets all that the server needs, use: specdec tune --from {script}",
                fix=USE_THE_PROCESS,
            )
        if entry.other_program:
            raise InputError(
                f"{entry.name} in {self.path} starts {entry.other_program}, not a llama-server",
                detail="If that starts a llama-server in turn, specdec can ask the process.",
                fix=f"{USE_THE_PROCESS} To time another engine: specdec sweep --url ADDRESS",
            )
        notes = [*entry.notes, *config_ini.notes(self.path, entry)]
        return replace(entry, notes=notes, takes_variables=bool(self.format.with_variable))

    def reread(self) -> "SettingsFile":
        text, encoding = _read(self.path)
        return replace(self, text=text, encoding=encoding)

    def with_change(self, name: str, change: Change) -> "SettingsFile":
        """The new text has been read back, and says just what was wanted. Nothing is written."""
        try:
            if self.path.resolve().as_posix().startswith(_PACKAGED):
                raise ValueError("An update of its package would undo it. Make a copy with: systemctl edit --full")
            changed = replace(self, text=self.format.edit(self.text, self.path, name, change))
            old, new = self.entries[name], self.format.read(changed.text, self.path).get(name)
            if new is None or (new.wrapper, new.container) != (old.wrapper, old.container):
                raise ValueError(UNKNOWN_LAYOUT)
            change.require_made(old.flags, new.flags)
            for variable, value in change.variables.items():
                changed = changed._with_variable(name, variable, value)
        except (ValueError, LogicError) as error:
            reason = error if isinstance(error, ValueError) else UNKNOWN_LAYOUT
            raise RefusedError(
                f"{name} in {self.path} can't be changed", detail=f"{reason}.", fix=self._by_hand(name, change)
            ) from error
        return changed

    def _with_variable(self, name: str, variable: str, value: str) -> "SettingsFile":
        if not self.format.with_variable:
            raise ValueError(f"specdec sets no variable in {self.format.kind}")
        text = self.format.with_variable(self.text, self.path, name, variable, value)

        def as_wanted(entry: Entry) -> Entry:
            return replace(entry, environment={**entry.environment, variable: value}) if entry.name == name else entry

        if self.format.read(text, self.path) != {key: as_wanted(entry) for key, entry in self.entries.items()}:
            raise ValueError(f"Its layout has no place where {variable} would reach this server alone")
        return replace(self, text=text)

    def _by_hand(self, name: str, change: Change) -> str:
        steps = [f"Set the server's variable {variable}={value}." for variable, value in change.variables.items()]
        if change.names or not steps:
            steps.append(self._flags_by_hand(name, change))
        return " ".join(steps)

    def _flags_by_hand(self, name: str, change: Change) -> str:
        try:
            lines = self.format.lines(self.text, self.path, name, change.wanted)
        except ValueError:
            return change.by_hand
        entry = self.entries[name]
        variables = [variable for variable in entry.flag_variables if flag_of_key(variable) in change.names]
        spellings = (flag.spelling for flag in entry.arguments if flag.name in change.names)
        old = ", ".join(dict.fromkeys([*variables, *spellings]))
        steps = [f"take out {old}"] * bool(old) + ["put in:"] * bool(lines)
        return "\n".join([f"By hand, {', and '.join(steps)}{'' if lines else '.'}", *(f"  {line}" for line in lines)])

    def with_new_entry(self, name: str, command: Sequence[str]) -> "SettingsFile":
        try:
            if self.format.add is None:
                raise ValueError(f"specdec adds no entry to {self.format.kind}")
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
            if (_read(path)[0] if path.exists() else "") != self.text:
                raise InputError(f"{path} changed while specdec worked on it", fix="Run the command again.")
            backup = storage.backup_path(path) if self.text else None
            if backup:
                storage.rewrite(backup, self.text.encode(self.encoding, "surrogateescape"), like=path)
            storage.rewrite(path, new.text.encode(self.encoding, "surrogateescape"))
        return backup


def open_settings(path: Path, known: Format | None = None, *, may_be_new: bool = False) -> SettingsFile:
    """Unless its kind is `known`, its suffix and its content tell it."""
    text, encoding = ("", "utf-8") if may_be_new and not path.exists() else _read(path)
    by_suffix = [each for each in FORMATS.values() if path.suffix.lower() in each.suffixes]
    if may_be_new and not (known or text.strip() or any(each.add for each in by_suffix)):
        suffixes = ", ".join(each.suffixes[0] for each in FORMATS.values() if each.add)
        raise InputError(f"nothing tells what kind of file {path} is to be", fix=f"End its name in one of: {suffixes}.")
    kinds = by_suffix or [*FORMATS.values()]
    kind = known or next((each for each in kinds if each.fits(text.removeprefix("\ufeff"), path)), kinds[-1])
    holder = kind.holder(text, path) if kind.holder else path
    return SettingsFile(path, kind, text, encoding) if holder == path else SettingsFile(holder, kind, *_read(holder))


def _read(path: Path) -> tuple[str, str]:
    """Its text and its encoding. Line ends, a byte-order mark and comments in any encoding must survive."""
    data = read_bytes(path, _MOST_BYTES)
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")
    try:
        return data.decode(encoding, "surrogateescape"), encoding
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text", fix="Save it as UTF-8.") from error
