"""A model's entry in llama-swap's configuration."""

import json
import os
import textwrap
from contextlib import suppress
from dataclasses import replace
from typing import Any

import yaml

from specdec.catalog import IK
from specdec.errors import RefusedError
from specdec.publish.servers import swap_command
from specdec.publish.servers.deployment import Deployment, cannot_express
from specdec.publish.servers.entries import appended, loads_same_file, newline_of, require_same_model
from specdec.publish.servers.llamacpp import ik_server, llama_server
from specdec.publish.servers.settings import ServerSettings
from specdec.quoting import shell_line
from specdec.toolchain.llamacpp.flags import parse_flags

_NEW_ENTRY = "Choose a new entry with --name, or leave out --into and paste the settings."


def entry(deployment: Deployment) -> ServerSettings:
    settings = _command(deployment)
    return replace(settings, text="models:\n" + _entry_text(deployment.name, settings.command, "  "), command=[])


def fault_in(text: str) -> str | None:
    try:
        config = yaml.safe_load(text) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        return f"Line {mark.line + 1} is not valid YAML." if mark else "It is not YAML in UTF-8."
    is_ours = isinstance(config, dict) and (not config or "models" in config or "macros" in config)
    return None if is_ours and isinstance(config.get("models") or {}, dict) else "It has no table of models."


def entries_of(text: str, deployment: Deployment) -> list[str]:
    """The entries that load the measured target."""
    config = yaml.safe_load(text) or {}
    values = {}
    for name, model in _models(config).items():
        with suppress(ValueError, TypeError, KeyError):  # another entry's odd command is not ours to judge
            words = swap_command.expanded_words(model["cmd"], _macros(config, name))
            values[name] = swap_command.values_of(parse_flags(words))
    found = [name for name in values if loads_same_file(values[name], deployment)]
    if not found:
        require_same_model(values.get(deployment.name, {}), deployment)
    return found


def merge(text: str, deployment: Deployment) -> str:
    """Edit the text in place, since no YAML writer keeps every byte. Then prove that nothing else has changed."""
    name, command = deployment.name, _command(deployment).command
    config = yaml.safe_load(text) or {}
    models = _models(config)
    if name in models:
        merged = _with_updated_entry(text, deployment, command, _macros(config, name))
    else:
        merged = _with_new_entry(text, name, command)
    with suppress(yaml.YAMLError, KeyError, TypeError):
        after = yaml.safe_load(merged)
        changed = (models.get(name) or {}) | {"cmd": _models(after)[name]["cmd"]}
        if after | {"models": _models(after)} == config | {"models": models | {name: changed}}:
            return merged
    raise _beyond_editing(name)


def _command(deployment: Deployment) -> ServerSettings:
    settings = (ik_server if deployment.engine == IK else llama_server)(deployment)
    for word in (*settings.command, deployment.name):
        if "${" in word or not word.isprintable():
            raise cannot_express("llama-swap", repr(word), "It reads ${...} as a macro, and a command line by line.")
    return settings


def _entry_text(name: str, command: list[str], indent: str) -> str:
    lines = [f"{shell_line(command[:1])} --port ${{PORT}}", *(shell_line(f.words) for f in parse_flags(command[1:]))]
    body = textwrap.indent("\n".join(lines), "    ")
    return textwrap.indent(f"{_quoted(name)}:\n  cmd: |\n{body}\n", indent)


def _with_new_entry(text: str, name: str, command: list[str]) -> str:
    key, models = _item(yaml.compose(text), "models")
    if key is None or models is None:
        return appended(text, "models:\n" + _entry_text(name, command, "  "))
    indent = models.value[0][0].start_mark.column if isinstance(models, yaml.MappingNode) and models.value else 2
    # First in the list: a comment after the last entry may belong to it or to what follows.
    line_end = text.find("\n", key.end_mark.index) + 1
    head, tail = (text[:line_end], text[line_end:]) if line_end else (text + newline_of(text), "")
    return head + _entry_text(name, command, " " * indent).replace("\n", newline_of(text)) + tail


def _with_updated_entry(text: str, deployment: Deployment, command: list[str], macros: dict[str, str]) -> str:
    _, models = _item(yaml.compose(text), "models")
    _, cmd = _item(_item(models, deployment.name)[1], "cmd")
    if not isinstance(cmd, yaml.ScalarNode):
        raise _beyond_editing(deployment.name)
    start, end = cmd.start_mark.index, cmd.end_mark.index
    try:
        if cmd.style in ("|", ">"):
            start = text.index("\n", start) + 1
            edited = swap_command.updated(text[start:end], command, deployment, macros, newline_of(text))
        else:
            value = swap_command.updated(cmd.value, command, deployment, macros, None)
            edited = text[start:end] if value == cmd.value else _quoted(value)
    except ValueError as error:
        message = f"the command of {deployment.name} can't be updated"
        raise RefusedError(message, detail=f"{error}.", fix=_NEW_ENTRY) from error
    return text[:start] + edited + text[end:]


def _item(node: yaml.Node | None, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    items = node.value if isinstance(node, yaml.MappingNode) else []
    return next(((key, value) for key, value in reversed(items) if key.value == name), (None, None))


def _models(config: dict[str, Any]) -> dict[str, Any]:
    return {str(name): model for name, model in (config.get("models") or {}).items()}


def _macros(config: dict[str, Any], model: str) -> dict[str, str]:
    """All that a model's command can use. This environment stands in for llama-swap's."""
    tables = (holder.get("macros") for holder in (config, _models(config)[model]) if isinstance(holder, dict))
    written = {str(name): str(value) for table in tables if isinstance(table, dict) for name, value in table.items()}
    return written | {f"env.{name}": value for name, value in os.environ.items()} | {"MODEL_ID": model}


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is a YAML one


def _beyond_editing(name: str) -> RefusedError:
    return RefusedError(
        f"{name} can't be written without changing more of the file",
        detail="Its place in the file uses an anchor, a merge key or {...}.",
        fix=_NEW_ENTRY,
    )
