"""The servers that settings are written for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from specdec.catalog import IK, LLAMA_CPP, LLAMA_SERVER, EngineName
from specdec.errors import InputError
from specdec.publish.servers import llama_swap, llamacpp, ollama, python_servers, router_ini, tabbyapi
from specdec.publish.servers.deployment import Deployment
from specdec.publish.servers.editing import Editor
from specdec.publish.servers.settings import ServerSettings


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
    router_ini.flags_of,
    router_ini.measured_flags,
    router_ini.with_new_entry,
    router_ini.with_change,
)
_YAML = Editor(
    "llama-swap's YAML",
    (".yaml", ".yml"),
    llama_swap.fault_in,
    llama_swap.entries_of,
    llama_swap.flags_of,
    llama_swap.measured_flags,
    llama_swap.with_new_entry,
    llama_swap.with_change,
)
SERVERS = {
    LLAMA_SERVER: Server(llamacpp.llama_server, "llama-server.sh", LLAMA_CPP),
    "router-ini": Server(router_ini.section, "router.ini", LLAMA_CPP, _INI),
    "llama-swap": Server(llama_swap.entry, "llama-swap.yaml", editor=_YAML),
    "ik": Server(llamacpp.ik_server, "ik.sh", IK),
    "tabbyapi": Server(tabbyapi.config, "tabbyapi.yml"),
    "ollama": Server(ollama.modelfile, "Modelfile", LLAMA_CPP),
    "vllm": Server(python_servers.vllm, "vllm.sh"),
    "sglang": Server(python_servers.sglang, "sglang.sh"),
}


def choose_server(name: str, into: Path | None) -> str:
    """A bare command has no file to update, so there the file's suffix says what is meant."""
    name = name.strip().lower()
    if name not in SERVERS:
        raise InputError(f"{name!r} is not a server that specdec knows", fix=f"Choose one of: {', '.join(SERVERS)}.")
    editors = {other: server.editor for other, server in SERVERS.items() if server.editor}
    if into is None or name in editors:
        return name
    for other, editor in editors.items():
        if name == LLAMA_SERVER and into.suffix.lower() in editor.suffixes:
            return other
    raise InputError(f"--into can't update a file for {name}", fix=f"It works with --for {' or '.join(editors)}.")
