"""A service of a compose file, as the `docker run` line that would start the same container."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from specdec.entries.change import Change, newline_at
from specdec.entries.entry import Entry, entry_of
from specdec.entries.formats import yaml_text
from specdec.entries.formats.command import LogicError, substituted, unusable
from specdec.entries.formats.shell import words_of_script
from specdec.entries.formats.shell_text import nested
from specdec.entries.formats.swap_file import loaded
from specdec.entries.formats.words import Syntax, Word, edited, script_in
from specdec.errors import InputError
from specdec.textfiles import read_text
from specdec.toolchain.llamacpp.flags import Flag, words_of

_VARIABLE = re.compile(rf"\$(?:\$|[A-Za-z_]\w*|{nested('{', '}')})")
_IN_FILE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*[=:][ \t]*(?:'([^']*)'|"((?:\\.|[^"\\])*)"|([^\n]*))""", re.MULTILINE
)
# Keys of a service that are options of `docker run`.
_OPTIONS = {
    "devices": "--device", "group_add": "--group-add", "cap_add": "--cap-add", "security_opt": "--security-opt",
    "user": "--user", "ipc": "--ipc", "shm_size": "--shm-size", "runtime": "--runtime", "working_dir": "--workdir",
    "cpuset": "--cpuset-cpus", "cpus": "--cpus", "mem_limit": "--memory", "network_mode": "--network",
    "platform": "--platform", "userns_mode": "--userns", "volumes_from": "--volumes-from",
}  # fmt: skip
_Service = dict[str, Any]


class _Loader(yaml.CSafeLoader):
    """Compose has YAML 1.2, in which `on` and `80:80` are text."""

    yaml_implicit_resolvers = {
        first: yaml.SafeLoader.yaml_implicit_resolvers[first][-1:] for first in ("<", "~", "n", "")
    }


def read(text: str, path: Path) -> dict[str, Entry]:
    """Only the services that start a llama-server, if any does."""
    project, entries = _Project(text, path), {}
    for name in project.services:
        try:
            service = project.service(name)
            entry = entry_of([*project.run_words(name, service), *_command(service)], {})
        except InputError as error:
            entry = unusable(error)
        except (AttributeError, KeyError, TypeError, ValueError):
            entry = unusable(
                InputError(f"the service {name} is not as compose wants it", fix="Run: docker compose config")
            )
        entries[name] = replace(entry, name=name, folder=project.folder)
    return {name: entry for name, entry in entries.items() if not entry.other_program} or entries


def edit(text: str, path: Path, name: str, change: Change) -> str:
    project = _Project(text, path)
    service = project.service(name)
    before = _listed(service.get("entrypoint")) or project.run_words(name, service)
    node = yaml_text.item(yaml_text.item(yaml_text.nodes(text), "services")[1], name)[1]
    command = yaml_text.item(node, "command")[1]
    if isinstance(command, yaml.ScalarNode) and command.value:

        def meaning(piece: str) -> list[str]:
            return yaml_text.split_command(_interpolated(piece, project.variables))

        new = yaml_text.with_command(text, command, change, meaning, _in_line, before)
    elif isinstance(command, yaml.SequenceNode) and command.value:
        has_lines = command.start_mark.line != command.value[-1].start_mark.line
        syntax = Syntax(_in_list, ", ", "," if has_lines else None) if command.flow_style else _BLOCK_LIST
        words = [
            Word(each.start_mark.index, each.end_mark.index, (_interpolated(each.value, project.variables),), syntax)
            for each in command.value
        ]
        new = edited(text, words, change, before)
    elif isinstance(command, yaml.SequenceNode):
        new = text[: command.start_mark.index] + _flow_list(change.wanted) + text[command.end_mark.index :]
    elif isinstance(node, yaml.MappingNode) and not (_command(service) or node.flow_style or command):
        first = node.value[0][0].start_mark
        line = f"command: {_flow_list(change.wanted)}{newline_at(text, first.index)}{' ' * first.column}"
        new = text[: first.index] + line * bool(change.wanted) + text[first.index :]
    else:
        raise ValueError(yaml_text.BEYOND_EDITING)
    old, changed = (_config(each)["services"] for each in (text, new))
    if old | {name: old[name] | {"command": None}} != changed | {name: changed[name] | {"command": None}}:
        raise ValueError(yaml_text.BEYOND_EDITING)
    return new


def lines(text: str, path: Path, name: str, flags: Sequence[Flag]) -> list[str]:
    command = _Project(text, path).service(name).get("command")
    if flags and not command:
        return [f"command: {_flow_list(flags)}"]
    if isinstance(command, str):
        return Syntax(_in_line).by_hand(flags)
    is_in_brackets = re.search(r"command:\s*\[", text)
    return (Syntax(_in_list, ", ", ",") if is_in_brackets else _BLOCK_LIST).by_hand(flags)


def _flow_list(flags: Sequence[Flag]) -> str:
    return f"[{', '.join(map(_in_list, words_of(flags)))}]"


def _in_line(word: str) -> str:
    return shlex.quote(word).replace("$", "$$")


def _in_list(word: str) -> str:
    return yaml_text.quoted(word.replace("$", "$$"))


_BLOCK_LIST = Syntax(_in_list, gap=None, mark="", bullet="- ")


class _Project:
    def __init__(self, text: str, path: Path) -> None:
        self.folder, config = path.absolute().parent, _config(text)
        self.services: dict[str, Any] = config["services"]
        self.volumes = config.get("volumes") or {}
        self.variables = {**_in_file(self.folder / ".env", {}, is_required=False), **os.environ}
        given = self.variables.get("COMPOSE_PROJECT_NAME") or config.get("name") or self.folder.name
        self.name = re.sub(r"[^a-z\d_-]", "", str(given).lower())
        overrides = self.folder.glob(f"{path.stem}.override.y*ml") if path.stem in ("compose", "docker-compose") else []
        self.overrides = [_config(read_text(file))["services"] for file in overrides]

    def service(self, name: str) -> _Service:
        """With what it extends, what the override file says, and its variables' values."""
        layers = [self.services[name], *(services.get(name) or {} for services in self.overrides)]
        while base := layers[0].get("extends"):
            if (isinstance(base, dict) and "file" in base) or len(layers) > 10:
                raise LogicError(f"{name} extends a service of another file")
            layers.insert(0, self.services[base["service"] if isinstance(base, dict) else base])
        service: _Service = {"environment": {}}
        for key, value in (pair for layer in layers for pair in _interpolated(layer, self.variables).items()):
            if key == "environment":
                service[key] |= value if isinstance(value, dict) else dict(map(_variable, value or []))
            elif key in ("volumes", "env_file") or (key in _OPTIONS and isinstance(value, list)):
                service[key] = service.get(key, []) + (value if isinstance(value, list) else [value])
            else:
                service[key] = value
        return service

    def run_words(self, name: str, service: _Service) -> list[str]:
        """Up to the image."""
        options = [
            (option, str(value))
            for key, option in _OPTIONS.items()
            for value in (service[key] if isinstance(service.get(key), list) else [service.get(key)])
            if value
        ]
        for limit, value in (service.get("ulimits") or {}).items():
            options.append(
                (
                    "--ulimit",
                    f"{limit}={value['soft']}:{value['hard']}" if isinstance(value, dict) else f"{limit}={value}",
                )
            )
        options += [("-v", volume) for volume in dict(map(self._volume, service.get("volumes", []))).values()]
        options += [("-e", f"{key}={value}") for key, value in self._environment(service).items()]
        options += _resources(service)
        if service.get("entrypoint") or script_in(_listed(service.get("command"))):
            options += [("--entrypoint", program) for program in _unwrapped(service)[:1]]
        switches = ["--privileged"] if service.get("privileged") == "true" else []
        image = service.get("image") or f"{self.name}-{name}"
        return ["docker", "run", *switches, *(word for option in options for word in option), image]

    def _environment(self, service: _Service) -> dict[str, str]:
        variables: dict[str, str] = {}
        for file in service.get("env_file", []):
            file = file if isinstance(file, dict) else {"path": file}
            path = self.folder / Path(file["path"]).expanduser()
            variables |= _in_file(path, self.variables | variables, is_required=file.get("required") != "false")
        own = {
            name: self.variables.get(name) if value is None else value for name, value in service["environment"].items()
        }
        return {name: value for name, value in (variables | own).items() if value is not None}

    def _volume(self, volume: Any) -> tuple[str, str]:
        """Its place in the container, and the value for -v."""
        if isinstance(volume, dict):
            source, target, mode = (
                volume.get("source", ""),
                volume["target"],
                ":ro" * (volume.get("read_only") == "true"),
            )
        else:
            source, target, mode = re.findall(r"^(?:(.*):(?=/))?([^:]*)(.*)", volume)[0]
        if source.startswith((".", "~")):
            source = os.path.normpath(self.folder / Path(source).expanduser())
        elif source in self.volumes:
            declared = self.volumes[source] or {}
            source = declared.get("name") or (source if declared.get("external") else f"{self.name}_{source}")
        return target, f"{source}:{target}{mode}" if source else target


def _variable(line: str) -> tuple[str, str | None]:
    name, equals, value = line.partition("=")
    return name, value if equals else None


def _resources(service: _Service) -> list[tuple[str, str]]:
    resources = (service.get("deploy") or {}).get("resources") or {}
    options = [
        (f"--{key}", value) for key, value in (resources.get("limits") or {}).items() if key in ("cpus", "memory")
    ]
    gpus = service.get("gpus") or (resources.get("reservations") or {}).get("devices") or []
    for gpu in [{}] if gpus == "all" else gpus:
        named = gpu.get("device_ids") or []
        if gpu.get("driver") == "cdi":
            options += [("--device", device) for device in named]
        else:
            options.append(("--gpus", f'"device={",".join(named)}"' if named else gpu.get("count", "all")))
    return options


def _unwrapped(service: _Service) -> list[str]:
    """Its entry point and its command, without a shell that only starts them."""
    words = _listed(service.get("entrypoint")) + _listed(service.get("command"))
    return words_of_script(script, service["environment"]) if (script := script_in(words)) else words


def _command(service: _Service) -> list[str]:
    """What follows the image."""
    has_program = service.get("entrypoint") or script_in(_listed(service.get("command")))
    return _unwrapped(service)[bool(has_program) :]


def _listed(command: Any) -> list[str]:
    return yaml_text.split_command(command) if isinstance(command, str) else [*(command or [])]


def _config(text: str) -> dict[str, Any]:
    config = loaded(text, _Loader)
    if not (isinstance(config, dict) and isinstance(config.get("services"), dict)):
        raise ValueError("It has no table of services")
    return config


def _interpolated(value: Any, variables: Mapping[str, str]) -> Any:
    """A variable that is not set stays as ${NAME}, since it may be of no account."""
    if isinstance(value, dict):
        return {key: _interpolated(inner, variables) for key, inner in value.items()}
    if isinstance(value, list):
        return [_interpolated(inner, variables) for inner in value]

    def meaning(found: re.Match[str]) -> str:
        name, colon, operator, other = re.findall(r"(?s)^\$\{?(\$|\w*)(:?)([-+?]?)(.*?)\}?\Z", found[0])[0]
        is_set = bool(variables.get(name)) if colon else name in variables
        if operator == "+" and not is_set:
            return ""
        if operator == "+" or (operator == "-" and not is_set):
            return str(_interpolated(other, variables))
        return "$" if name == "$" else variables.get(name, f"${{{name}}}")

    return value if value is None else substituted(_VARIABLE, meaning, str(value))


def _in_file(path: Path, known: Mapping[str, str], *, is_required: bool) -> dict[str, str]:
    variables: dict[str, str] = {}
    for name, literal, quoted, bare in _IN_FILE.findall(read_text(path) if is_required or path.is_file() else ""):
        quoted = re.sub(r'\\([n"\\$])', lambda found: {"n": "\n", "$": "$$"}.get(found[1], found[1]), quoted)
        value = quoted or re.sub(r" #.*", "", bare).rstrip()
        variables[name] = literal or _interpolated(value, {**variables, **known, **os.environ})
    return variables
