"""A systemd service, with its drop-ins and its environment files."""

import getpass
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from specdec.entries.formats.command import Command, LogicError, passed_on, started_in, substituted
from specdec.entries.formats.shell import entry_behind_shell
from specdec.entries.formats.words import Syntax, Word, script_in, values_in
from specdec.textfiles import read_text

_COMMENT = r"^[ \t]*[#;][^\n]*"
_BREAK = rf"\\\r?\n(?:{_COMMENT}\n)*+"
_LINE = re.compile(
    rf"{_COMMENT}|^\ufeff?[ \t]*(?:\[(?P<section>.*)\]|(?P<key>\w+)[ \t]*=[ \t]*(?P<value>(?:{_BREAK}|\\.|[^\r\n])*+))",
    re.MULTILINE,
)
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|[0-7]{3}|u[0-9a-fA-F]{4}|[^\r\n])"
_QUOTED = rf""""(?:{_BREAK}|\\.|[^"])*+"|'(?:{_BREAK}|\\.|[^'])*+'"""
_PIECE = re.compile(rf"""{_BREAK}|(?P<word>(?:{_QUOTED}|{_ESCAPE}|[^\s\\'"])++)|(?P<other>\S)""", re.MULTILINE)
_IN_FILE = re.compile(
    r"""^[ \t]*(\w+)[ \t]*=[ \t]*((?:(?:'[^']*+'|"(?:\\.|[^"\\])*+")[ \t]*)*+)((?:\\.|[^\n])*)""",
    re.MULTILINE | re.DOTALL,
)
_VARIABLE = re.compile(r"\$\$|\$\{(\w+)\}")
# In the order in which their drop-ins overrule each other.
_SYSTEM_FOLDERS = ("/usr/lib/systemd/system", "/lib/systemd/system", "/run/systemd/system", "/etc/systemd/system")
_USER_FOLDERS = ("/usr/lib/systemd/user", "/etc/systemd/user", "~/.local/share/systemd/user", "~/.config/systemd/user")
# What %h and its like stand for. Any other stays as it is written.
_SYSTEMS_PLACES = {"h": "/root", "u": "root", "S": "/var/lib", "C": "/var/cache", "E": "/etc"}
_USERS_PLACES = {"h": "", "S": ".local/state", "C": ".cache", "E": ".config"}
_LIMITS = re.compile(
    r"CPU(Quota|Weight|Scheduling\w+)|Allowed\w+|NUMA\w+|Memory(Max|High)|Root(Directory|Image)|Bind\w+|Nice"
)


@dataclass(frozen=True)
class _Setting:
    file: Path
    found: re.Match[str]

    @property
    def value(self) -> str:
        return re.sub(_BREAK, " ", self.found["value"], flags=re.MULTILINE).strip()

    def pieces(self) -> Iterator[re.Match[str]]:
        for piece in _PIECE.finditer(self.found.string, *self.found.span("value")):
            if piece["other"]:
                raise ValueError(f"Its {self.found['key']} has a stray {piece['other']}")
            if piece["word"]:
                yield piece


def holder(text: str, path: Path) -> Path:
    """The unit or the drop-in whose ExecStart counts."""
    starts = _settings(text, path).get("ExecStart")
    return starts[-1].file if starts else path


def find(text: str, path: Path) -> Command:
    settings = _settings(text, path)
    last = {key: found[-1].value for key, found in settings.items() if found}
    if len(starts := settings.get("ExecStart", [])) != 1:
        raise ValueError(f"It has {len(starts)} ExecStart lines. A drop-in must clear the old one with ExecStart=")
    unit = _unit_of(path)
    is_systems = unit.parent.name == "system"
    user = last.get("User") or ("root" if is_systems else getpass.getuser())
    home = os.path.expanduser(f"~{user}" if is_systems or "User" in last else "~")  # noqa: PTH111
    prefix, _, instance = unit.stem.partition("@")
    specifiers = {"%": "%", "n": unit.name, "N": unit.stem, "p": prefix, "i": instance}
    own = {letter: str(Path.home() / place) for letter, place in _USERS_PLACES.items()} | {"u": getpass.getuser()}
    specifiers |= _SYSTEMS_PLACES if is_systems else own

    def specified(value: str) -> str:
        if not instance and re.search(r"%[iI]", value.replace("%%", "")):
            raise LogicError("It is a template, whose command depends on the instance's name")
        return re.sub(r"%(.)", lambda found: specifiers.get(found[1], found[0]), value)

    pairs = (specified(_unquoted(piece[0])) for each in settings.get("Environment", []) for piece in each.pieces())
    variables = {name: value for name, equals, value in (pair.partition("=") for pair in pairs) if equals}
    for each in settings.get("EnvironmentFile", []):
        variables |= _in_file(specified(each.value))
    for name in " ".join(each.value for each in settings.get("UnsetEnvironment", [])).split():
        variables.pop(name, None)

    words = _words(starts[0], specified, {"HOME": home, "USER": user} | variables)
    used = re.findall(r"\$\{?(\w+)", starts[0].value)
    pinned = ["taskset", "-c", ",".join(last["CPUAffinity"].replace(",", " ").split())] if "CPUAffinity" in last else []
    entry = entry_behind_shell(
        [*pinned, *values_in(words)], variables if script_in(values_in(words)) else passed_on(variables, used), path
    )
    if (folder := specified(last.get("WorkingDirectory", "")).lstrip("-")) and not entry.folder:
        entry = started_in(home if folder == "~" else folder, entry)
    limits = ", ".join(filter(_LIMITS.fullmatch, last))
    notes = [f"It is measured without the unit's {limits}."] if limits else []
    entry = replace(entry, user=last.get("User"), notes=[*entry.notes, *notes])
    return Command(words, entry, variables, starts[0].found.start())


def _unit_of(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.with_suffix("") if folder.name.endswith(".service.d") else path.absolute()


def _files(path: Path) -> list[Path]:
    """The unit, and then its drop-ins by their names."""
    unit, folders = _unit_of(path), []
    for known in (_SYSTEM_FOLDERS, _USER_FOLDERS):
        if unit.parent in (places := [Path(place).expanduser() for place in known]):
            folders = places
    folders = folders or [unit.parent]
    template = re.sub(r"@.*", "@.service", unit.name)
    families = [f"{unit.name[: dash.end()]}.service" for dash in re.finditer("-", unit.name)]
    names = ("service", *families, template, unit.name)
    drop_ins = {file.name: file for place in folders for name in names for file in place.glob(f"{name}.d/*.conf")}
    units = [place / name for name in (template, unit.name) for place in folders if (place / name).is_file()]
    return [*units[-1:], *(drop_ins[name] for name in sorted(drop_ins))] or [path]


def _settings(text: str, path: Path) -> dict[str, list[_Setting]]:
    """Of [Service], with `text` in place of that file's. An empty value clears those before it."""
    settings: dict[str, list[_Setting]] = {}
    for file in _files(path):
        is_given, section = file.absolute() == path.absolute(), None
        for found in _LINE.finditer(text if is_given else read_text(file)):
            section = found["section"] or section
            if found["key"] and section == "Service":
                setting = _Setting(path if is_given else file, found)
                settings[found["key"]] = [*settings.get(found["key"], []), setting] if setting.value else []
    return settings


def _words(start: _Setting, specified: Callable[[str], str], variables: Mapping[str, str]) -> list[Word]:
    """Only a whole word $NAME is split, and only ${NAME} counts inside a word."""
    pieces = list(start.pieces())
    marks = re.findall(r"^[-@:+!]*", _unquoted(pieces[0][0]))[0]
    syntax = Syntax(_spell, mark=" \\" if "\n" in start.found["value"] else None)
    words: list[Word] = []
    for piece in pieces:
        if piece[0] == ";":
            raise LogicError("Its ExecStart has several commands")
        value = specified(_unquoted(piece[0])).removeprefix("" if words else marks)
        if ":" in marks:
            values = [value]
        elif re.fullmatch(r"\$\w+", value):
            parts = re.findall(rf"(?:{_QUOTED}|\\.|\S)+", variables.get(value[1:], ""))
            values = [re.sub(r"\\(.)", r"\1", _without_quotes(part)) for part in parts]
        else:
            values = [substituted(_VARIABLE, lambda found: variables.get(found[1], "") if found[1] else "$", value)]
        words.append(Word(*piece.span(), (*values,), syntax))
    return [words[0], *words[2:]] if "@" in marks else words  # with @, the second word is only the process's name


def _without_quotes(piece: str) -> str:
    return re.sub(rf"\\.|({_QUOTED})", lambda found: found[0][1:-1] if found[1] else found[0], piece)


def _unquoted(piece: str) -> str:
    def meaning(found: re.Match[str]) -> str:
        if len(found[0]) > 2 or found[0][1] in "abfnrtv\\\"'":
            return found[0].encode().decode("unicode_escape")
        return {"\\s": " ", "\\;": ";"}.get(found[0], found[0])

    return re.sub(_ESCAPE, meaning, _without_quotes(re.sub(_BREAK, " ", piece, flags=re.MULTILINE)))


def _spell(word: str) -> str:
    word = word.replace("%", "%%").replace("$", "$$")
    escaped = re.sub(r'["\\]', r"\\\g<0>", word).replace("\n", "\\n")
    return word if re.fullmatch(r"""[^\s"'\\;]+""", word) else f'"{escaped}"'


def _in_file(name: str) -> dict[str, str]:
    """An environment file is no script: it has no variables, and no comment after a value."""
    file = Path(name.removeprefix("-"))
    files = sorted(file.parent.glob(file.name)) if "*" in file.name else [file]
    variables = {}
    for each in files:
        if name.startswith("-") and not os.path.lexists(each):
            continue
        for key, quoted, rest in _IN_FILE.findall(read_text(each)):
            parts = re.findall(r"""'([^']*)'|"((?:\\.|[^"\\])*)\"""", quoted, re.DOTALL)
            inside = "".join(plain + re.sub(r'\\(?:\n|(["\\`$]))', r"\1", escaped) for plain, escaped in parts)
            variables[key] = inside + re.sub(r"\\(?:\n|(.))", r"\1", rest.rstrip())
    return variables
