"""The architectures whose hidden states llama.cpp can hand to a drafter. A test holds this to its source."""

from specdec.formats.description import Target

# Those that also hand out the last layer's output.
LAST_EXPOSED = frozenset(("deepseek4", "mimo2", "minimax-m3", "mistral-large4", "nemotron_h", "nemotron_h_moe"))
EXPOSED = LAST_EXPOSED | {
    *("bailingmoe3", "clover_moe", "deepseek41", "flint", "gemma4", "gpt-oss", "granite", "granite_swa"),
    *("granitehybrid", "granitemoe", "graniteswitch", "hunyuan-dense", "hunyuan_vl", "k2-horizon", "lfm2", "lfm2moe"),
    *("lfm3", "llama", "llama-embed", "maion-coder", "minicpm", "minimax-01", "minimax-m2", "muse-glimmer"),
    *("muse-spark", "nanbeige", "qwen3", "qwen35", "qwen35moe", "qwen3moe", "qwen3next", "qwen3tts", "qwen3vl"),
    *("qwen4exp", "ricursive", "sensenova_u1", "zaya1"),
}
# A config's architecture up to "For": the GGUF's.
_CONVERTED = {
    "Llama": "llama",
    "Qwen2": "qwen2",
    "Qwen3": "qwen3",
    "Qwen3Moe": "qwen3moe",
    "Qwen3Next": "qwen3next",
    "Qwen3VL": "qwen3vl",
    "Qwen3VLMoe": "qwen3vlmoe",
    "Qwen3_5": "qwen35",
    "Qwen3_5Moe": "qwen35moe",
    "Gemma3": "gemma3",
    "Gemma4": "gemma4",
    "Gemma4Unified": "gemma4",
    "MuseGlimmer": "muse-glimmer",
    "GptOss": "gpt-oss",
    "DeepseekV3": "deepseek2",
    "DeepseekV4": "deepseek4",
    "KimiK25": "deepseek2",
}


def gguf_architecture(target: Target) -> str | None:
    return target.architecture if target.format == "gguf" else _CONVERTED.get(target.architecture.partition("For")[0])
