"""The servers that settings are written for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from specdec.catalog import IK, LLAMA_CPP, LLAMA_SERVER, EngineName
from specdec.entries.settings_file import FORMATS, Format, SettingsFile, open_settings
from specdec.errors import InputError
from specdec.exports import llamacpp, lmstudio, ollama, python_servers, tabbyapi
from specdec.exports.deployment import Deployment, ServerSettings


@dataclass(frozen=True)
class Server:
    write: Callable[[Deployment], ServerSettings]
    file_name: str  # in a recipe's output folder
    dialect_of: EngineName | None = None  # whose drafter GGUFs it loads, if only one engine's
    format: Format | None = None  # of the file that holds its command in an entry
    has_p_min: bool = True
    has_comments: bool = True

    def settings(self, deployment: Deployment) -> ServerSettings:
        settings = self.write(deployment)
        if not (self.format and self.format.add):
            return settings
        return replace(settings, text=self.format.add("", deployment.name, settings.command), command=[])


SERVERS = {
    LLAMA_SERVER: Server(llamacpp.llama_server, "llama-server.sh", LLAMA_CPP),
    "router-ini": Server(llamacpp.llama_server, "router.ini", LLAMA_CPP, FORMATS["ini"]),
    "llama-swap": Server(llamacpp.engines_own, "llama-swap.yaml", format=FORMATS["llama-swap"]),
    "ik": Server(llamacpp.ik_server, "ik.sh", IK),
    "tabbyapi": Server(tabbyapi.config, "tabbyapi.yml", has_p_min=False),
    "ollama": Server(ollama.modelfile, "Modelfile", LLAMA_CPP, has_p_min=False),
    "lmstudio": Server(lmstudio.model_defaults, "lmstudio.json", LLAMA_CPP, has_comments=False),
    "vllm": Server(python_servers.vllm, "vllm.sh", has_p_min=False),
    "sglang": Server(python_servers.sglang, "sglang.sh", has_p_min=False),
}


def known_server(name: str) -> str:
    if (key := name.strip().lower()) not in SERVERS:
        raise InputError(f"{key!r} is not a server that specdec knows", fix=f"Choose one of: {', '.join(SERVERS)}.")
    return key


def open_for(name: str, file: Path, deployment: Deployment) -> tuple[str, SettingsFile]:
    """The file that --into names, and its server. Where no other is named, the file's kind says which is meant."""
    with_entries = {other: server.format for other, server in SERVERS.items() if server.format}
    if name != LLAMA_SERVER and name not in with_entries:
        raise InputError(
            f"--into can't update a file for {name}",
            fix=f"Leave out --for, or choose {' or '.join(with_entries)}.",
        )
    settings = open_settings(file, SERVERS[name].format, may_be_new=True)
    # A saved command keeps its program, so it gets the flags of the engine that was measured.
    measured = "ik" if deployment.engine == IK else LLAMA_SERVER
    return next((other for other, kind in with_entries.items() if kind is settings.format), measured), settings
