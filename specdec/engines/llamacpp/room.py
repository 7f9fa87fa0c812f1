"""Room on the GPU for a drafter, and what it costs.

llama.cpp's --fit fills the GPU with the target, up to a margin. It counts a drafter only if it can load it alone, so
one that borrows the target's embeddings or head gets no room unless the margin grows by its size.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from specdec.catalog import NO_DRAFTING
from specdec.formats.gguf_header import read_gguf
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD
from specdec.progress import format_size
from specdec.sources.source import LocalSource
from specdec.toolchain.llamacpp.flags import last_value
from specdec.tuning.result import Trial

FIT_TARGET = "--fit-target"
_MIB = 2**20
_USUAL_MARGIN_MIB, _USUAL_UBATCH = 1024, 512
_OFF = ("off", "0", "false", "disabled")


def room_flags(drafter: Path, words: Sequence[str]) -> list[str]:
    """What follows `words`, the rest of the command, so that the margin is left beside the drafter too."""
    if last_value(words, "--fit") in _OFF or not (needed := _unseen_bytes(drafter, words)):
        return []
    margins = re.findall(r"\d+", last_value(words, FIT_TARGET) or "") or [_USUAL_MARGIN_MIB]
    # Any of the GPUs may get the drafter.
    return [FIT_TARGET, ",".join(str(int(margin) + -(-needed // _MIB)) for margin in margins)]


def _unseen_bytes(drafter: Path, words: Sequence[str]) -> int:
    """Its weights, its cache at 16 bits, and two copies of a batch's logits, which are its working memory."""
    header = read_gguf(LocalSource(drafter))
    architecture = header.require("general.architecture", str)
    if architecture not in ("dflash", "eagle3") or {EMBEDDINGS, HEAD} <= header.tensors.keys():
        return 0
    context, batch = _number(words, "--ctx-size") or 0, _number(words, "--ubatch-size") or _USUAL_UBATCH
    cached = sum(tensor.shape[0] for name, tensor in header.tensors.items() if re.search(r"attn_[kv]\.weight", name))
    vocabulary = header.vocabulary()
    logits = 2 * 4 * batch * len(vocabulary.tokens if vocabulary else ())
    return sum(tensor.size for tensor in header.tensors.values()) + 2 * cached * context + logits


def _number(words: Sequence[str], flag: str) -> int | None:
    value = last_value(words, flag) or ""
    return int(value) if value.isdecimal() else None


def cost_of_drafting(trials: Sequence[Trial]) -> list[str]:
    """For the fastest trial that drafts on a GPU, against the trial without drafting that has its other settings."""
    drafting = (trial for trial in trials if trial.method != NO_DRAFTING and trial.peak_vram_bytes and not trial.error)
    best = max(drafting, key=lambda trial: trial.tokens_per_second or 0, default=None)
    plain = [trial for trial in trials if trial.method == NO_DRAFTING and trial.peak_vram_bytes and not trial.error]
    if best is None or not plain:
        return []
    base = max(plain, key=lambda trial: len(trial.settings.items() & best.settings.items()))
    more = (best.peak_vram_bytes or 0) - (base.peak_vram_bytes or 0)
    if best.placements != base.placements:
        before, after = ("; ".join(trial.placements) for trial in (base, best))
        return [f"To make room for {best.id}, part of the target leaves the GPU: from {before} to {after}."]
    return [
        f"{best.id} takes {format_size(max(more, 0))} more GPU memory than {base.id}. "
        "On a full GPU, that comes out of the context or of the target's layers."
    ]
