"""Know an MTP head, a Gemma assistant or an EAGLE-3 drafter by its header. A file's name proves nothing."""

import re

from specdec.formats.description import SidecarKind
from specdec.formats.gguf_header import GgufHeader

ASSISTANT_ARCHITECTURE, GEMMA_ARCHITECTURE = "gemma4-assistant", "gemma4"
FORKS_ASSISTANTS = ("gemma4_assistant", "gemma4_mtp")
# The architectures for which llama.cpp runs a head from a file of its own. A test holds this to its source.
SEPARATE_HEADS = frozenset(
    (
        *("bailingmoe3", "cohere2moe", "deepseek2", "deepseek32", "deepseek4", "glm-dsa", "glm4moe", "glm5-next"),
        *("hy_v3", "mellum", "mimo2", "nemotron_h_moe", "qwen35", "qwen35moe", "qwen3next", "qwen4exp", "step35"),
        "xing4_0",
    )
)


def sidecar_kind(header: GgufHeader) -> SidecarKind | None:
    architecture = header.require("general.architecture", str)
    if architecture in (ASSISTANT_ARCHITECTURE, *FORKS_ASSISTANTS):
        return SidecarKind.ASSISTANT
    if architecture == "eagle3":
        return SidecarKind.EAGLE3
    return SidecarKind.HEAD if holds_head(header) and 0 not in map(layer_of, header.tensors) else None


def holds_head(header: GgufHeader) -> bool:
    return any(name.endswith(".nextn.eh_proj.weight") for name in header.tensors)


def layer_of(tensor: str) -> int | None:
    found = re.match(r"blk\.([0-9]{1,9})\.", tensor)
    return int(found[1]) if found else None


def shared_caches(header: GgufHeader) -> dict[str, tuple[int, int | None]]:
    """The heads and head size of Gemma 4's last layer of each kind, whose caches an assistant reads."""
    architecture = header.require("general.architecture", str)
    if architecture not in (GEMMA_ARCHITECTURE, ASSISTANT_ARCHITECTURE):
        return {}
    own = f"{architecture}.attention."
    sliding = header.flags(f"{own}sliding_window_pattern")
    stated = header.values.get(f"{own}head_count_kv")
    heads = stated.decode() if stated else []
    return {
        "sliding" if slides else "full": (count, header.get(f"{own}key_length{'_swa' * slides}", int))
        for slides, count in zip(sliding, heads if isinstance(heads, list) else [heads] * len(sliding), strict=False)
    }
