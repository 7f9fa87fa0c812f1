"""The servers that settings are written for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from specdec.catalog import IK, LLAMA_CPP, LLAMA_SERVER, EngineName
from specdec.errors import InputError
from specdec.exports import command_file, llama_swap, llamacpp, ollama, python_servers, router_ini, tabbyapi
from specdec.exports.deployment import Deployment
from specdec.exports.editing import Editor
from specdec.exports.settings import ServerSettings


@dataclass(frozen=True)
class Server:
    write: Callable[[Deployment], ServerSettings]
    file_name: str  # in a recipe's output folder
    dialect_of: EngineName | None = None  # whose drafter GGUFs it loads, if only one engine's
    editor: Editor | None = None


_INI = Editor(
    "a router's INI",
    (".ini",),
    router_ini.fault_in,
    router_ini.entries_of,
    router_ini.names_in,
    router_ini.launch_in,
    router_ini.measured_flags,
    router_ini.with_new_entry,
    router_ini.with_change,
)
_YAML = Editor(
    "llama-swap's YAML",
    (".yaml", ".yml"),
    llama_swap.fault_in,
    llama_swap.entries_of,
    llama_swap.names_in,
    llama_swap.launch_in,
    llama_swap.measured_flags,
    llama_swap.with_new_entry,
    llama_swap.with_change,
)
_COMMAND = Editor(
    "a saved command line",
    (".sh",),
    command_file.fault_in,
    command_file.entries_of,
    command_file.names_in,
    command_file.launch_in,
    command_file.measured_flags,
    command_file.with_new_entry,
    command_file.with_change,
)
_SIGNS = ((_YAML, re.compile(r"^\ufeff?models:", re.MULTILINE)), (_INI, re.compile(r"^\ufeff?\[\S.*\]", re.MULTILINE)))
SERVERS = {
    LLAMA_SERVER: Server(llamacpp.llama_server, "llama-server.sh", LLAMA_CPP, _COMMAND),
    "router-ini": Server(router_ini.section, "router.ini", LLAMA_CPP, _INI),
    "llama-swap": Server(llama_swap.entry, "llama-swap.yaml", editor=_YAML),
    "ik": Server(llamacpp.ik_server, "ik.sh", IK, _COMMAND),
    "tabbyapi": Server(tabbyapi.config, "tabbyapi.yml"),
    "ollama": Server(ollama.modelfile, "Modelfile", LLAMA_CPP),
    "vllm": Server(python_servers.vllm, "vllm.sh"),
    "sglang": Server(python_servers.sglang, "sglang.sh"),
}


def choose_server(name: str, into: Path | None) -> str:
    """Where no other server is named, the suffix of the file to update says what is meant."""
    name = name.strip().lower()
    if name not in SERVERS:
        raise InputError(f"{name!r} is not a server that specdec knows", fix=f"Choose one of: {', '.join(SERVERS)}.")
    editors = {other: server.editor for other, server in SERVERS.items() if server.editor}
    by_name = [other for other, editor in editors.items() if editor is not _COMMAND]
    if into is None or name in by_name:
        return name
    for other, editor in editors.items():
        if name == LLAMA_SERVER and into.suffix.lower() in editor.suffixes:
            return other
    raise InputError(
        f"--into can't update this file for {name}",
        fix=f"It works on a .sh file, and with --for {' or '.join(by_name)}.",
    )


def server_of_command(deployment: Deployment) -> str:
    """A saved command keeps its program, so it gets the flags of the engine that was measured."""
    return "ik" if deployment.engine == IK else LLAMA_SERVER


def editor_for(file: Path, text: str) -> Editor:
    """By its suffix, or else by its content."""
    by_suffix = [editor for editor in (_INI, _YAML, _COMMAND) if file.suffix.lower() in editor.suffixes]
    return [*by_suffix, *(editor for editor, sign in _SIGNS if sign.search(text)), _COMMAND][0]
