"""Published drafters and the targets they were trained for, from the list in the z-lab/dflash repository."""

_QWEN = (
    "Qwen3.5-4B",
    "Qwen3.5-9B",
    "Qwen3.5-27B",
    "Qwen3.5-35B-A3B",
    "Qwen3.5-122B-A10B",
    "Qwen3.6-27B",
    "Qwen3.6-35B-A3B",
    "Qwen3-Coder-Next",
)

PUBLISHED_TARGETS = {
    **{f"z-lab/{name}-DFlash": f"Qwen/{name}" for name in _QWEN},
    "z-lab/Qwen3-4B-DFlash-b16": "Qwen/Qwen3-4B",
    "z-lab/Qwen3-8B-DFlash-b16": "Qwen/Qwen3-8B",
    "z-lab/Qwen3-Coder-30B-A3B-DFlash": "Qwen/Qwen3-Coder-30B-A3B-Instruct",
    "z-lab/LLaMA3.1-8B-Instruct-DFlash-UltraChat": "meta-llama/Llama-3.1-8B-Instruct",
    "z-lab/gemma-4-26B-A4B-it-DFlash": "google/gemma-4-26B-A4B-it",
    "z-lab/gemma-4-31B-it-DFlash": "google/gemma-4-31B-it",
    "z-lab/gpt-oss-20b-DFlash": "openai/gpt-oss-20b",
    "z-lab/gpt-oss-120b-DFlash": "openai/gpt-oss-120b",
    "z-lab/Kimi-K2.5-DFlash": "moonshotai/Kimi-K2.5",
}
# Their authors advise against running the target in thinking mode.
TRAINED_WITHOUT_THINKING = frozenset({"z-lab/Qwen3-4B-DFlash-b16", "z-lab/Qwen3-8B-DFlash-b16"})


def published_target(drafter_repo: str) -> str | None:
    return next((target for name, target in PUBLISHED_TARGETS.items() if name.lower() == drafter_repo.lower()), None)
