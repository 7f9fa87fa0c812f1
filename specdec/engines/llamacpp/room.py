"""Room on the GPU for a drafter, and what it costs.

llama.cpp's --fit fills the GPU with the target, up to a margin. It counts a drafter only if it can load it alone, so
one that borrows from the target gets no room unless the margin grows by its size.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from specdec.catalog import NO_DRAFTING
from specdec.formats.gguf_header import GgufHeader, read_gguf
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD
from specdec.progress import format_size
from specdec.results.result import Trial
from specdec.sources.source import LocalSource
from specdec.toolchain.llamacpp.flags import last_value

FIT_TARGET = "--fit-target"
_MIB = 2**20
_USUAL_MARGIN_MIB, _USUAL_UBATCH = 1024, 512
# With any of these, --fit does nothing or the drafter is not on a GPU.
_NO_ROOM_NEEDED = {
    "--fit": ("off", "0", "false", "disabled"),
    "--spec-draft-ngl": ("0",),
    "--spec-draft-device": ("none",),
}


@dataclass(frozen=True)
class _Footprint:
    """In bytes."""

    weights: int
    cache_a_token: int  # at 16 bits
    logits_a_token: int  # two copies of a batch's logits are its working memory


def room_flags(drafter: Path, words: Sequence[str]) -> list[str]:
    """What follows `words`, the rest of the command, so that the margin is left beside the drafter too."""
    if any(last_value(words, flag) in values for flag, values in _NO_ROOM_NEEDED.items()):
        return []
    if not (unseen := _unseen_by_fit(drafter, drafter.stat().st_mtime_ns)):
        return []
    context = _number(words, "--ctx-size") or 0
    batch = _number(words, "--spec-draft-n-ubatch") or _number(words, "--ubatch-size") or _USUAL_UBATCH
    needed_mib = math.ceil((unseen.weights + context * unseen.cache_a_token + batch * unseen.logits_a_token) / _MIB)
    margins = re.findall(r"\d+", last_value(words, FIT_TARGET) or "") or [_USUAL_MARGIN_MIB]
    # Any of the GPUs may get the drafter.
    return [FIT_TARGET, ",".join(str(int(margin) + needed_mib) for margin in margins)]


@cache  # every setting asks, and a header holds a whole vocabulary
def _unseen_by_fit(drafter: Path, modified: int) -> _Footprint | None:
    header = read_gguf(LocalSource(drafter))
    if not _needs_the_target(header):
        return None
    cached = sum(tensor.shape[0] for name, tensor in header.tensors.items() if re.search(r"attn_[kv]\.weight", name))
    tokens = len(header.items("tokenizer.ggml.tokens", str))
    return _Footprint(sum(tensor.size for tensor in header.tensors.values()), 2 * cached, 2 * 4 * tokens)


def _needs_the_target(header: GgufHeader) -> bool:
    """Gemma's assistant reads the target's cache. Any other MTP head loads alone, as a draft model does."""
    architecture = header.require("general.architecture", str)
    has_tables = {EMBEDDINGS, HEAD} <= header.tensors.keys()
    return architecture == "gemma4-assistant" or (architecture in ("dflash", "eagle3") and not has_tables)


def _number(words: Sequence[str], flag: str) -> int | None:
    value = last_value(words, flag) or ""
    return int(value) if value.isdecimal() else None


def cost_of_drafting(trials: Sequence[Trial]) -> list[str]:
    """For the fastest trial that drafts on a GPU, against the trial without drafting that is most like it."""
    on_gpu = [trial for trial in trials if not trial.error and (trial.peak_vram_bytes or trial.placements)]
    drafting = [trial for trial in on_gpu if trial.method != NO_DRAFTING]
    plain = [trial for trial in on_gpu if trial.method == NO_DRAFTING]
    if not (drafting and plain):
        return []
    best = max(drafting, key=lambda trial: trial.tokens_per_second or 0)
    base = max(plain, key=lambda trial: len(trial.settings.items() & best.settings.items()))
    changes = [
        f"{key} goes from {value} to {best.settings[key]}"
        for key, value in base.settings.items()
        if best.settings.get(key, value) != value
    ]
    if best.placements != base.placements:
        before, after = (" or ".join(trial.placements) or "unknown" for trial in (base, best))
        changes.append(f"the target goes from {before} to {after}")
    is_like_for_like = not changes
    if best.peak_vram_bytes and base.peak_vram_bytes:
        before, after = format_size(base.peak_vram_bytes), format_size(best.peak_vram_bytes)
        changes.append(f"GPU memory goes from {before} to {after}" if before != after else f"GPU memory stays {after}")
    if not changes:
        return []
    note = f"What drafting costs, from {base.id} to {best.id}: {'; '.join(changes)}."
    if is_like_for_like and (best.peak_vram_bytes or 0) > (base.peak_vram_bytes or 0):
        note += " On a full GPU, the difference comes out of the context or of the target's layers."
    return [note]
