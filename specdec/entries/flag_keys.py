"""The flags that a router's keys and the engine's variables stand for."""

from specdec.toolchain.llamacpp.flags import Flag, opposite_of, usual_name

VARIABLE_PREFIXES = ("LLAMA_ARG_", "LLAMA_API_KEY")
# The variables that are not named after their flag.
_VARIABLES = {
    "llama_api_key": "api-key",
    "n_parallel": "parallel",
    "batch": "batch-size",
    "ubatch": "ubatch-size",
    "checkpoint_min_spacing_nt": "checkpoint-min-step",
    "rope_scaling_type": "rope-scaling",
    "static_path": "path",
    "shard": "ple",
    "endpoint_metrics": "metrics",
    "endpoint_props": "props",
    "endpoint_slots": "slots",
    "think": "reasoning-format",
    "think_budget": "reasoning-budget",
    "think_budget_message": "reasoning-budget-message",
    "spec_draft_hf_repo": "spec-draft-hf",
    "spec_draft_cache_type_k": "spec-draft-type-k",
    "spec_draft_cache_type_v": "spec-draft-type-v",
}
# Short flags that nothing else needs a second name for.
_SHORT = ("e", "j", "jf", "l", "r", "v", "lv", "to", "sp", "sps", "ag", "no-ag", "hft", "lcs", "lcd", "mmu", "mmdev")
_ON, _OFF = ("true", "on", "enabled", "1"), ("false", "off", "disabled", "0")
# Flags without a value. Those of the first kind have an opposite, with --no-.
_TWO_WAY = """
    --mmap --direct-io --perf --escape --kv-offload --repack --op-offload --kv-unified --cache-idle-slots --warmup
    --context-shift --cont-batching --mmproj-auto --mmproj-offload --cache-prompt --slots --jinja --reasoning-preserve
    --skip-chat-parsing --prefill-assistant --spec-draft-backend-sampling
"""
_ONE_WAY = """
    --mlock --swa-full --no-host --no-mmproj --cpu-moe --check-tensors --offline --ignore-eos --backend-sampling
    --special -sp --spm-infill --embedding --embeddings --rerank --reranking --metrics --props --lora-init-without-apply
    --spec-draft-cpu-moe --spec-default
"""
_TAKE_TRUTH = ("--flash-attn", "--fit", "--reasoning")  # as their value


def flag_of_key(key: str) -> str:
    """A key is a long flag, a short one or a variable."""
    if key.startswith(VARIABLE_PREFIXES):
        key = key.removeprefix("LLAMA_ARG_").lower()
        key = _VARIABLES.get(key, key)
    short = usual_name(f"-{key}")
    return short if short.startswith("--") or key in _SHORT else usual_name(f"--{key}")


def on_command_line(name: str, value: str) -> list[Flag]:
    """`mlock = true` is a bare flag, `mlock = false` none, and `jinja = false` the opposite."""
    has_opposite = not {name, opposite_of(name)}.isdisjoint(_TWO_WAY.split())
    is_switch = has_opposite or name in _ONE_WAY.split() or (value in ("true", "false") and name not in _TAKE_TRUTH)
    if not is_switch or value not in (*_ON, *_OFF):
        return [Flag(name, (value,) if value or not is_switch else ())]
    return [Flag(name)] if value in _ON else [Flag(opposite_of(name))] * has_opposite
