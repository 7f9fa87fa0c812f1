"""The commands that findings offer."""

import re

from specdec.checks.findings import Finding, Pair
from specdec.checks.value_ranges import impossible_settings
from specdec.formats import dialects, loader_keys
from specdec.formats import gguf_keys as keys
from specdec.formats.description import Drafter
from specdec.quoting import shell_line

MEASURE = "Measure the pair with specdec sweep."
GET_AGAIN = "Download or convert the drafter again."
CONVERT_ANEW = "Make the file anew from the original drafter, with specdec convert."
OTHER_ENGINE = "Run this drafter in the engine that its model card names."
PUBLISHED_CONFIG = "Use the config.json that was published with the drafter."
NAME_SOURCE = "Add --source with the safetensors drafter that the file was made from."
_LUCEBOX_ROPE_BASE = 1e6


class RepairFix(str):
    """A fix that `repair` carries out."""


def repair_fix(pair: Pair, *options: str, needs_source: bool = False) -> str:
    words = [pair.drafter.source.reference, "--target", pair.target.source.reference, *options]
    if pair.original:
        words += ["--source", pair.original.source.reference]
    elif needs_source or only_in_original(pair.drafter):
        words += ["--source", "ORIGINAL"]
    if pair.engine == "ik_llama.cpp":
        words += ["--for", "ik"]
    stem = re.sub(r"(?i)(-\d{5}-of-\d{5})?\.gguf$", "", pair.drafter.label.rpartition("/")[2])
    command = f"Run: specdec repair {shell_line([*words, '-o', f'./{stem}-repaired.gguf'])}"
    hint = "  # ORIGINAL: the safetensors drafter that it was made from" if "ORIGINAL" in words else ""
    return RepairFix(command + hint)


def only_in_original(drafter: Drafter) -> list[str]:
    """What a GGUF lacks, and no target can give."""
    needs = {
        "the target layers that it reads": not drafter.target_layer_ids,
        "its mask token": drafter.mask_token_id is None,
        "which of its layers slide": not drafter.has_window_pattern,
        "a rope base that can be trusted": has_doubtful_rope_base(drafter),
        "a number of rotated dimensions that fits its heads": not drafter.rope_fits_heads,
        "its block size": lacks_block_size(drafter),
    }
    needs |= {f"a setting to replace {setting}": True for _, setting in impossible_settings(drafter)}
    needs |= {f"a valid {key}": key in keys.UNUSUAL for key in loader_keys.refused_keys(drafter)}
    return [need for need, is_missing in needs.items() if is_missing]


def has_doubtful_rope_base(drafter: Drafter) -> bool:
    return drafter.dialect == dialects.LUCEBOX_QWEN.name and drafter.rope.base == _LUCEBOX_ROPE_BASE


def lacks_block_size(drafter: Drafter) -> bool:
    """Other drafters get llama.cpp's default."""
    return drafter.format == "gguf" and bool(drafter.selector) and "dflash.block_size" not in drafter.gguf_values


def is_repairable(finding: Finding) -> bool:
    return isinstance(finding.fix, RepairFix)
