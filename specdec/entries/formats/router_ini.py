"""A model's section in the preset file of llama-server's router."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from specdec.catalog import NO_DRAFTING
from specdec.entries.change import Change, appended, cannot_express, newline_at, require_no_variables
from specdec.entries.entry import Entry, sets_drafting
from specdec.entries.flag_keys import flag_of_key, on_command_line
from specdec.toolchain.llamacpp.drafting import SPEC_TYPE
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, split_command, usual_name, values_of, variables_in

DEFAULT = "default"  # the section of the keys that come before any header
_SERVER = "the router's INI"
_HEADER = re.compile(r"\ufeff?\[[ \t]*+([^]]+)\]")
_PAIR = re.compile(r"\ufeff?([A-Za-z_][\w.-]*)[ \t]*=[ \t]*+((?:[^#;\r\n]*[^#; \t\r\n])?)")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_ROUTERS_OWN = ("--version", "--load-on-startup", "--stop-timeout", "--dedup-cache-models")


@dataclass(frozen=True)
class _Pair:
    line: int
    name: str  # its flag's usual name
    key: str
    value: str


@dataclass(frozen=True)
class _Section:
    line: int
    pairs: list[_Pair]

    @property
    def values(self) -> dict[str, str]:
        return {pair.name: pair.value for pair in self.pairs}


def read(text: str, path: Path) -> dict[str, Entry]:
    lines = _LINE.findall(text)
    for number, line in enumerate(lines, 1):
        if not (line.lstrip("\ufeff").strip()[:1] in "#;" or _HEADER.match(line) or _PAIR.match(line)):
            raise ValueError(f"Line {number} is neither a [section], a comment nor an unindented key = value")
    sections = _sections(lines)
    pairs = (pair for section in sections.values() for pair in section.pairs)
    spellings = {pair.name: f"--{pair.key}" for pair in pairs if usual_name(f"--{pair.key}") == pair.name}
    entries = {}
    for name in (name for name in sections if name != "*"):
        flags = _flags(_shared(sections) | _with_model(name, sections[name]))
        entries[name] = Entry(None, [Flag(spellings.get(f.name, f.name), f.values) for f in flags], name=name)
    return {as_listed(name): entry for name, entry in entries.items()} | entries


def add(text: str, name: str, command: Sequence[str]) -> str:
    """What the file sets for all its models holds for this one too, except for its drafting."""
    require_no_variables(_SERVER, variables_in(command))
    shared, flags = _shared(_sections(_LINE.findall(text))), split_command(command)[1]
    own = [flag for flag in flags if flag.name not in shared or flag.name == "--model" or sets_drafting(flag.name)]
    unwanted = Change(dropped={*filter(sets_drafting, shared)} - {flag.name for flag in own})
    return appended(text, _section_text(name, _values(own) | _turned_off(unwanted, shared)))


def edit(text: str, path: Path, name: str, change: Change) -> str:
    """Only the lines of the changed keys are touched."""
    lines: list[str] = _LINE.findall(text)
    sections = _sections(lines)
    if (entry := sections.get(name)) is None:
        raise ValueError(f"It has no section [{name}]")
    newline = newline_at(text, len("".join(lines[: entry.line + 1])))
    missing = _values(change.wanted) | _turned_off(change, {} if name == "*" else _shared(sections))
    for pair in entry.pairs:
        line = lines[pair.line]
        if pair.name in missing:
            found = _PAIR.match(line)
            assert found
            lines[pair.line] = line[: found.start(2)] + missing.pop(pair.name) + line[found.end(2) :]
        elif not change.names.isdisjoint((pair.name, *(flag.name for flag in _flags({pair.name: pair.value})))):
            lines[pair.line] = f"; {line}"
    last = entry.pairs[-1].line if entry.pairs else entry.line
    if missing:
        lines[last] += "" if lines[last].endswith(("\n", "\r")) else newline
        lines[last] += _pairs_text(missing).replace("\n", newline)
    return "".join(lines)


def section_names(text: str) -> list[str]:
    return [*_sections(_LINE.findall(text))]


def key_lines(text: str, path: Path, name: str, flags: Sequence[Flag]) -> list[str]:
    return _pairs_text(_values(flags)).splitlines()


def _turned_off(change: Change, shared: Mapping[str, str]) -> dict[str, str]:
    """A section can't drop what it inherits, but it can overrule a type or a switch."""
    inherited = {flag.name: flag for flag in _flags(shared) if flag.name in change.dropped}
    switches = {name: "false" for name, flag in inherited.items() if not flag.values}
    return switches | ({SPEC_TYPE: NO_DRAFTING} if SPEC_TYPE in inherited else {})


def _shared(sections: Mapping[str, _Section]) -> dict[str, str]:
    return sections["*"].values if "*" in sections else {}


def _with_model(name: str, entry: _Section) -> dict[str, str]:
    """A section without a model of its own is named after a downloaded one."""
    names_model = any(flag in entry.values for flag in MODEL_FLAGS)
    return entry.values if names_model or ":" not in name else entry.values | {"--hf-repo": name}


def as_listed(name: str) -> str:
    """To the router, repo:UD-Q4_K_XL and repo:q4_k_xl are both repo:Q4_K_XL."""
    repo, colon, tag = name.rpartition(":")
    return repo + colon + re.split(r"[-.](?=\w+$)", tag)[-1].upper() if colon else name


def _sections(lines: list[str]) -> dict[str, _Section]:
    """As for the router, a repeated section erases the earlier one."""
    sections: dict[str, _Section] = {}
    current = first = _Section(0, [])
    for number, line in enumerate(lines):
        if header := _HEADER.match(line):
            current = sections[header[1]] = _Section(number, [])
        elif pair := _PAIR.match(line):
            current.pairs.append(_Pair(number, flag_of_key(pair[1]), pair[1], pair[2]))
    return ({DEFAULT: first} if _flags(first.values) else {}) | sections


def _flags(values: Mapping[str, str]) -> list[Flag]:
    return [flag for name, value in values.items() if name not in _ROUTERS_OWN for flag in on_command_line(name, value)]


def _values(flags: Iterable[Flag]) -> dict[str, str]:
    return values_of(Flag(flag.name, (_value(flag),)) for flag in flags)


def _value(flag: Flag) -> str:
    if len(flag.values) > 1 or not re.fullmatch(r"--?[A-Za-z][\w.-]*", flag.spelling, re.ASCII):
        raise cannot_express(_SERVER, repr(" ".join(flag.words)), "A key takes one value.")
    value = flag.values[0] if flag.values else "true"
    if re.search(r"[#;\r\n\0]|^[ \t]|[ \t]$", value):
        raise cannot_express(
            _SERVER, repr(value), "A value ends at #, ; or a line break, loses its outer spaces, and can't be quoted."
        )
    return value


def _section_text(name: str, values: Mapping[str, str]) -> str:
    if "]" in name or name == "*" or name != name.strip() or not name.isprintable():
        raise cannot_express(_SERVER, f"the name {name!r}", "A section's name is not *, and holds no ].")
    return f"[{name}]\n{_pairs_text(values)}"


def _pairs_text(values: Mapping[str, str]) -> str:
    return "".join(f"{name.lstrip('-')} = {value}\n" for name, value in values.items())
