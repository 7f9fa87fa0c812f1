"""A service of a compose file, as the `docker run` line that would start the same container."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from specdec.entries.formats import yaml_text
from specdec.entries.formats.command import LogicError, substituted
from specdec.entries.formats.shell import words_of_script
from specdec.entries.formats.shell_text import nested
from specdec.entries.formats.swap_file import loaded
from specdec.entries.formats.words import script_in
from specdec.textfiles import read_text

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


class Project:
    def __init__(self, text: str, path: Path) -> None:
        self.folder, config = path.absolute().parent, config_of(text)
        self.services: dict[str, Any] = config["services"]
        self.volumes = config.get("volumes") or {}
        self.variables = {**_in_file(self.folder / ".env", {}, is_required=False), **os.environ}
        given = self.variables.get("COMPOSE_PROJECT_NAME") or config.get("name") or self.folder.name
        self.name = re.sub(r"[^a-z\d_-]", "", str(given).lower())
        overrides = self.folder.glob(f"{path.stem}.override.y*ml") if path.stem in ("compose", "docker-compose") else []
        self.overrides = [config_of(read_text(file))["services"] for file in overrides]

    def service(self, name: str) -> _Service:
        """With what it extends, what the override file says, and its variables' values."""
        layers = [self.services[name], *(services.get(name) or {} for services in self.overrides)]
        while base := layers[0].get("extends"):
            if (isinstance(base, dict) and "file" in base) or len(layers) > 10:
                raise LogicError(f"{name} extends a service of another file")
            layers.insert(0, self.services[base["service"] if isinstance(base, dict) else base])
        service: _Service = {"environment": {}}
        for key, value in (pair for layer in layers for pair in interpolated(layer, self.variables).items()):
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
        for name_of_limit, limit in (service.get("ulimits") or {}).items():
            value = f"{limit['soft']}:{limit['hard']}" if isinstance(limit, dict) else limit
            options.append(("--ulimit", f"{name_of_limit}={value}"))
        options += [("-v", volume) for volume in dict(map(self._volume, service.get("volumes", []))).values()]
        options += [("-e", f"{key}={value}") for key, value in self._environment(service).items()]
        options += _resources(service)
        if service.get("entrypoint") or script_in(listed(service.get("command"))):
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
            source, target = volume.get("source", ""), volume["target"]
            mode = ":ro" if volume.get("read_only") == "true" else ""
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
    words = listed(service.get("entrypoint")) + listed(service.get("command"))
    return words_of_script(script, service["environment"]) if (script := script_in(words)) else words


def command_words(service: _Service) -> list[str]:
    """What follows the image."""
    has_program = service.get("entrypoint") or script_in(listed(service.get("command")))
    return _unwrapped(service)[bool(has_program) :]


def listed(command: Any) -> list[str]:
    return yaml_text.split_command(command) if isinstance(command, str) else [*(command or [])]


def config_of(text: str) -> dict[str, Any]:
    config = loaded(text, _Loader)
    if not (isinstance(config, dict) and isinstance(config.get("services"), dict)):
        raise ValueError("It has no table of services")
    return config


def interpolated(value: Any, variables: Mapping[str, str]) -> Any:
    """A variable that is not set stays as ${NAME}, since it may be of no account."""
    if isinstance(value, dict):
        return {key: interpolated(inner, variables) for key, inner in value.items()}
    if isinstance(value, list):
        return [interpolated(inner, variables) for inner in value]

    def meaning(found: re.Match[str]) -> str:
        name, colon, operator, other = re.findall(r"(?s)^\$\{?(\$|\w*)(:?)([-+?]?)(.*?)\}?\Z", found[0])[0]
        is_set = bool(variables.get(name)) if colon else name in variables
        if operator == "+" and not is_set:
            return ""
        if operator == "+" or (operator == "-" and not is_set):
            return str(interpolated(other, variables))
        return "$" if name == "$" else variables.get(name, f"${{{name}}}")

    return value if value is None else substituted(_VARIABLE, meaning, str(value))


def _in_file(path: Path, known: Mapping[str, str], *, is_required: bool) -> dict[str, str]:
    variables: dict[str, str] = {}
    for name, literal, quoted, bare in _IN_FILE.findall(read_text(path) if is_required or path.is_file() else ""):
        quoted = re.sub(r'\\([n"\\$])', lambda found: {"n": "\n", "$": "$$"}.get(found[1], found[1]), quoted)
        value = quoted or re.sub(r" #.*", "", bare).rstrip()
        variables[name] = literal or interpolated(value, {**variables, **known, **os.environ})
    return variables
