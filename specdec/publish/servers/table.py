"""The servers that settings are written for."""

from collections.abc import Callable
from dataclasses import dataclass

from specdec.catalog import IK, LLAMA_CPP, LLAMA_SERVER, EngineName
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


_INI = Editor("a router's INI", router_ini.fault_in, router_ini.entries_of, router_ini.merge)
_YAML = Editor("llama-swap's YAML", llama_swap.fault_in, llama_swap.entries_of, llama_swap.merge)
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
