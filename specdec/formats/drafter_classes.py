"""What a drafter's class name tells that its tensors and settings don't. An unlisted name refuses nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class DrafterClass:
    method: str = "dflash"  # for a folder without tensors, or one that lacks those of its head
    defaults: Mapping[str, object] = field(default_factory=dict)  # what its code does unless the config says otherwise
    other_network: str | None = None
    needs_converter_for: str | None = None  # what only llama.cpp's converter can write


_DFLASH, _DSPARK = DrafterClass(), DrafterClass("dspark")
_ASSISTANT = DrafterClass(needs_converter_for="layers, which share the target's cache")
_EAGLE3 = DrafterClass(needs_converter_for="EAGLE-3 layer")
CLASSES = {
    **dict.fromkeys(("DFlashDraftModel", "DFlashSpeculator", "QwenDFlashDraftModel"), _DFLASH),
    "DFlash2DraftModel": DrafterClass("dflash2"),
    **dict.fromkeys(("DSparkDraftModel", "DSparkSpeculator", "Qwen3DSparkModel"), _DSPARK),
    **dict.fromkeys(("Lfm2DSparkDraftModel", "LingDSparkModel"), _DSPARK),
    "MuseGlimmerAssistantModel": DrafterClass(defaults={"use_sliding_window": True, "causal": False}),
    "DFlashLagunaForCausalLM": DrafterClass(
        defaults={"use_sliding_window": True, "sliding_window": 2048, "causal": True}, other_network="Laguna"
    ),
    "Gemma4DSparkModel": DrafterClass(needs_converter_for="Gemma's layers and rope"),
    "DSparkMiniMaxDraftModel": DrafterClass(needs_converter_for="norms that are stored less 1"),
    "LiLiCorrDraftModel": DrafterClass(needs_converter_for="LiLiCorr head"),
    "DeepseekV4DSparkModel": DrafterClass(needs_converter_for="DeepSeek-V4 layers"),
    **dict.fromkeys(("Gemma4AssistantForCausalLM", "Gemma4UnifiedAssistantForCausalLM"), _ASSISTANT),
    **dict.fromkeys(("LlamaForCausalLMEagle3", "Eagle3LlamaForCausalLM", "Eagle3Speculator"), _EAGLE3),
    "Eagle3DraftModel": _EAGLE3,
}
