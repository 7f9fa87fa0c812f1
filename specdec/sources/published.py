"""Published drafters and the targets they were trained for. Of a target's drafters, the first is the one suggested."""

_QWEN = (
    "Qwen3.5-4B",
    "Qwen3.5-9B",
    "Qwen3.5-27B",
    "Qwen3.5-35B-A3B",
    "Qwen3.5-122B-A10B",
    "Qwen3.5-397B-A17B",
    "Qwen3.6-27B",
    "Qwen3.6-35B-A3B",
    "Qwen3-Coder-Next",
)
_DEEPSPEC = {
    "qwen3_4b": "Qwen/Qwen3-4B",
    "qwen3_8b": "Qwen/Qwen3-8B",
    "qwen3_14b": "Qwen/Qwen3-14B",
    "gemma4_12b": "google/gemma-4-12B-it",
}
_LIQUID = ("LFM2.5-1.2B-Instruct", "LFM2.5-2.6B", "LFM2.5-8B-A1B", "LFM2.5-VL-3B")

PUBLISHED_TARGETS = {
    **{f"z-lab/{name}-DFlash": f"Qwen/{name}" for name in _QWEN},
    "z-lab/Qwen3.8-27B-DFlash2": "Qwen/Qwen3.8-27B",
    "z-lab/Qwen3-4B-DFlash-b16": "Qwen/Qwen3-4B",
    "z-lab/Qwen3-8B-DFlash-b16": "Qwen/Qwen3-8B",
    "z-lab/Qwen3-Coder-30B-A3B-DFlash": "Qwen/Qwen3-Coder-30B-A3B-Instruct",
    "z-lab/LLaMA3.1-8B-Instruct-DFlash-UltraChat": "meta-llama/Llama-3.1-8B-Instruct",
    "z-lab/Muse-Glimmer-30B-DFlash2": "meta-models/Muse-Glimmer-30B",
    "z-lab/gemma4-12B-it-DFlash": "google/gemma-4-12B-it",
    "z-lab/gemma-4-26B-A4B-it-DFlash": "google/gemma-4-26B-A4B-it",
    "z-lab/gemma-4-31B-it-DFlash": "google/gemma-4-31B-it",
    "z-lab/gpt-oss-20b-DFlash": "openai/gpt-oss-20b",
    "z-lab/gpt-oss-120b-DFlash": "openai/gpt-oss-120b",
    "z-lab/Kimi-K2.5-DFlash": "moonshotai/Kimi-K2.5",
    "z-lab/Kimi-K2.6-DFlash": "moonshotai/Kimi-K2.6",
    "z-lab/MiniMax-M2.5-DFlash": "MiniMaxAI/MiniMax-M2.5",
    "z-lab/MiniMax-M2.7-DFlash": "MiniMaxAI/MiniMax-M2.7",
    "z-lab/GLM-5.1-FP8-DFlash": "zai-org/GLM-5.1-FP8",
    "incoai/Qwen3.8-27B-DFlash2": "Qwen/Qwen3.8-27B",
    "incoai/GLM-5.3-DFlash2": "zai-org/GLM-5.3",
    "incoai/GLM-5.3-Flash-DFlash2": "zai-org/GLM-5.3-Flash",
    **{
        f"deepseek-ai/{method}_{name}_block7": target
        for method in ("dspark", "dflash")
        for name, target in _DEEPSPEC.items()
    },
    "RedHatAI/Qwen3-8B-speculator.dflash": "Qwen/Qwen3-8B",
    "RedHatAI/Qwen3-30B-A3B-speculator.dflash": "Qwen/Qwen3-30B-A3B",
    "RedHatAI/Qwen3-30B-A3B-Instruct-2507-speculator.dflash": "Qwen/Qwen3-30B-A3B-Instruct-2507",
    "RedHatAI/gemma-4-31B-it-speculator.dflash": "google/gemma-4-31B-it",
    "RedHatAI/gemma-4-31B-it-speculator.dspark": "google/gemma-4-31B-it",
    "RedHatAI/Qwen3.6-35B-A3B-speculator.dspark": "Qwen/Qwen3.6-35B-A3B",
    "RedHatAI/Qwen3.8-27B-speculator.dspark": "Qwen/Qwen3.8-27B",
    "RedHatAI/GLM-5.2-speculator.dspark": "zai-org/GLM-5.2-FP8",
    "RadixArk/Qwen3.8-27B-DSpark": "Qwen/Qwen3.8-27B",
    **{f"LiquidAI/{name}-DSpark": f"LiquidAI/{name}" for name in _LIQUID},
    "meta-models/Muse-Glimmer-30B-assistant": "meta-models/Muse-Glimmer-30B",
}
# The smallest of a family, which may draft for the others.
SMALL_MODELS = (
    "Qwen/Qwen2.5-0.5B-Instruct",
    "Qwen/Qwen3-0.6B",
    "Qwen/Qwen3.5-0.8B",
    "meta-llama/Llama-3.2-1B-Instruct",
    "google/gemma-3-270m-it",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
# Their authors advise against running the target in thinking mode.
TRAINED_WITHOUT_THINKING = frozenset({"z-lab/Qwen3-4B-DFlash-b16", "z-lab/Qwen3-8B-DFlash-b16"})


def published_target(drafter_repo: str) -> str | None:
    return next((target for name, target in PUBLISHED_TARGETS.items() if name.lower() == drafter_repo.lower()), None)
