"""The servers that settings are written for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from specdec.catalog import IK, LLAMA_CPP, LLAMA_SERVER, EngineName
from specdec.entries.settings_file import COMMAND, INI, SWAP, Format
from specdec.errors import InputError
from specdec.exports import llamacpp, ollama, python_servers, tabbyapi
from specdec.exports.deployment import Deployment, ServerSettings


@dataclass(frozen=True)
class Server:
    write: Callable[[Deployment], ServerSettings]
    file_name: str  # in a recipe's output folder
    dialect_of: EngineName | None = None  # whose drafter GGUFs it loads, if only one engine's
    format: Format | None = None  # of the file that holds its command, if --into can update that
    has_p_min: bool = True

    def settings(self, deployment: Deployment) -> ServerSettings:
        settings = self.write(deployment)
        if not (self.format and self.format.add) or self.format is COMMAND:
            return settings
        return replace(settings, text=self.format.add("", deployment.name, settings.command), command=[])


SERVERS = {
    LLAMA_SERVER: Server(llamacpp.llama_server, "llama-server.sh", LLAMA_CPP, COMMAND),
    "router-ini": Server(llamacpp.llama_server, "router.ini", LLAMA_CPP, INI),
    "llama-swap": Server(llamacpp.engines_own, "llama-swap.yaml", format=SWAP),
    "ik": Server(llamacpp.ik_server, "ik.sh", IK, COMMAND),
    "tabbyapi": Server(tabbyapi.config, "tabbyapi.yml", has_p_min=False),
    "ollama": Server(ollama.modelfile, "Modelfile", LLAMA_CPP, has_p_min=False),
    "vllm": Server(python_servers.vllm, "vllm.sh", has_p_min=False),
    "sglang": Server(python_servers.sglang, "sglang.sh", has_p_min=False),
}


def choose_server(name: str, into: Path | None) -> str:
    """Where no other server is named, the suffix of the file to update says what is meant."""
    name = name.strip().lower()
    if name not in SERVERS:
        raise InputError(f"{name!r} is not a server that specdec knows", fix=f"Choose one of: {', '.join(SERVERS)}.")
    formats = {other: server.format for other, server in SERVERS.items() if server.format}
    by_name = [other for other, kind in formats.items() if kind is not COMMAND]
    if into is None or name in by_name:
        return name
    for other, kind in formats.items():
        if name == LLAMA_SERVER and into.suffix.lower() in kind.suffixes:
            return other
    raise InputError(
        f"--into can't update this file for {name}",
        fix=f"It works on a .sh file, and with --for {' or '.join(by_name)}.",
    )


def server_of_command(deployment: Deployment) -> str:
    """A saved command keeps its program, so it gets the flags of the engine that was measured."""
    return "ik" if deployment.engine == IK else LLAMA_SERVER
