"""A model's section in the preset file of llama-server's router."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from specdec.publish.servers.deployment import Deployment, cannot_express
from specdec.publish.servers.entries import (
    appended,
    loads_same_file,
    newline_of,
    report_context,
    report_kept,
    require_same_model,
)
from specdec.publish.servers.llamacpp import llama_server
from specdec.publish.servers.settings import ServerSettings
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, is_about_drafting, parse_flags, usual_name

_SERVER = "the router's INI"
_HEADER = re.compile(r"\ufeff?\[[ \t]*([^]]+)\]")
_PAIR = re.compile(r"\ufeff?([A-Za-z_][\w.-]*)[ \t]*=[ \t]*([^#;\r\n]*?)[ \t]*(?:[#;\r\n]|$)")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
# The engine joins their repeats with commas.
_LISTS = ("--override-tensor", "--spec-draft-override-tensor", "--override-kv", "--lora")
# The variables that are not named after their flag.
_VARIABLES = {"n_parallel": "parallel", "batch": "batch-size", "ubatch": "ubatch-size"}


@dataclass(frozen=True)
class _Pair:
    line: int
    name: str  # its flag's usual name
    value: str


@dataclass(frozen=True)
class _Section:
    line: int
    pairs: list[_Pair]

    @property
    def values(self) -> dict[str, str]:
        return {pair.name: pair.value for pair in self.pairs}


def section(deployment: Deployment) -> ServerSettings:
    settings = llama_server(deployment)
    return replace(settings, text=_section_text(deployment.name, _values(settings)), command=[])


def fault_in(text: str) -> str | None:
    for number, line in enumerate(_LINE.findall(text), 1):
        if not (line.lstrip("\ufeff").strip()[:1] in "#;" or _HEADER.match(line) or _PAIR.match(line)):
            return f"Line {number} is neither a [section], a comment nor an unindented key = value."
    return None


def entries_of(text: str, deployment: Deployment) -> list[str]:
    """The sections that load the measured target."""
    sections = _sections(_LINE.findall(text))
    names = [name for name, found in sections.items() if name != "*" and _loads_target(name, found, deployment)]
    if not names and deployment.name in sections:
        require_same_model(sections[deployment.name].values, deployment)
    return names


def merge(text: str, deployment: Deployment) -> str:
    """Change only the lines of this model's keys that must change."""
    values, newline = _values(llama_server(deployment)), newline_of(text)
    lines: list[str] = _LINE.findall(text)
    sections = _sections(lines)
    shared = sections["*"].values if "*" in sections else {}
    if "--spec-type" in shared:
        values.setdefault("--spec-type", "none")
    same = (name for name in (deployment.name, *sections) if _as_listed(name) == _as_listed(deployment.name))
    entry = next((sections[name] for name in same if name in sections), None)
    if entry is None:
        report_kept(name for name in shared if name not in values)
        report_context(shared, values)
        return appended(text, _section_text(deployment.name, values))

    if _loads_target(deployment.name, entry, deployment):
        del values["--model"]
    missing, kept = dict(values), [name for name in shared if name not in values]
    for pair in entry.pairs:
        line = lines[pair.line]
        if pair.name in missing:
            found = _PAIR.match(line)
            assert found
            lines[pair.line] = line[: found.start(2)] + missing.pop(pair.name) + line[found.end(2) :]
        elif _is_superseded(pair.name, values):
            lines[pair.line] = f"; {line}"
        else:
            kept.append(pair.name)
    report_kept(kept)
    report_context(shared | entry.values, values)
    last = entry.pairs[-1].line if entry.pairs else entry.line
    if missing:
        lines[last] += "" if lines[last].endswith(("\n", "\r")) else newline
        lines[last] += _pairs_text(missing).replace("\n", newline)
    return "".join(lines)


def _is_superseded(name: str, values: Mapping[str, str]) -> bool:
    opposite = name.replace("--no-", "--", 1) if name.startswith("--no-") else f"--no-{name[2:]}"
    names_other_model = name in MODEL_FLAGS and "--model" in values
    return name in values or opposite in values or names_other_model or is_about_drafting(name)


def _loads_target(name: str, entry: _Section, deployment: Deployment) -> bool:
    """A section without a model of its own is named after a downloaded one."""
    names_model = any(flag in entry.values for flag in MODEL_FLAGS)
    return loads_same_file(entry.values if names_model or ":" not in name else {"--hf-repo": name}, deployment)


def _as_listed(name: str) -> str:
    """To the router, repo:UD-Q4_K_XL and repo:q4_k_xl are both repo:Q4_K_XL."""
    repo, colon, tag = name.rpartition(":")
    return repo + colon + re.split(r"[-.](?=\w+$)", tag)[-1].upper() if colon else name


def _sections(lines: list[str]) -> dict[str, _Section]:
    """As for the router, a repeated section erases the earlier one."""
    sections: dict[str, _Section] = {}
    current = _Section(0, [])
    for number, line in enumerate(lines):
        if header := _HEADER.match(line):
            current = sections[header[1]] = _Section(number, [])
        elif pair := _PAIR.match(line):
            current.pairs.append(_Pair(number, _flag_of_key(pair[1]), pair[2]))
    return sections


def _flag_of_key(key: str) -> str:
    """A key is a long flag, a short one or an environment variable."""
    if key.startswith("LLAMA_ARG_"):
        key = key.removeprefix("LLAMA_ARG_").lower()
        key = _VARIABLES.get(key, key)
    short = usual_name(f"-{key}")
    return short if short.startswith("--") else usual_name(f"--{key}")


def _values(settings: ServerSettings) -> dict[str, str]:
    values: dict[str, str] = {}
    for flag in parse_flags(settings.command[1:]):
        value = _value(flag)
        values[flag.name] = f"{values[flag.name]},{value}" if flag.name in values and flag.name in _LISTS else value
    return values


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
