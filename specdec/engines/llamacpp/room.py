"""Room on the GPU for a drafter, and what it costs.

llama.cpp's --fit fills the GPU with the target, up to a margin: first it cuts a context that nobody has set, then it
moves layers to the CPU. It counts a drafter only if it can load it alone, so one that borrows from the target gets no
room unless the margin grows by its size.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from specdec.catalog import (
    DRAFT_MODEL,
    EXPERT_CACHE,
    FIT,
    FIT_MARGIN,
    LOADING,
    MTP,
    NO_DRAFTING,
    PINNED_LOADING,
    PLACED_BY_HAND,
    is_lookup,
    moves_weights,
)
from specdec.engines.protocol import Setting
from specdec.formats.gguf_header import read_gguf
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD
from specdec.progress import format_size
from specdec.results.result import Trial
from specdec.sources.source import LocalSource
from specdec.toolchain.llamacpp.binary import Binary
from specdec.toolchain.llamacpp.diagnosis import HOST, Memory
from specdec.toolchain.llamacpp.flags import Flag, is_about_drafting, parse_flags, values_of, words_of

FIT_TARGET, _CACHE = f"--{FIT_MARGIN}", f"--{EXPERT_CACHE}"
DRAFT_BATCH, DRAFT_DEVICE = "--spec-draft-n-ubatch", "--spec-draft-device"
_MIB = 2**20
_USUAL_MARGIN_MIB, _USUAL_BATCH, _USUAL_UBATCH = 1024, 2048, 512
_USUAL_HEADS = 32
_SMALL_BATCH = 64
_CACHE_PADDING = 256
_GRAPHS_MIB = 32  # what a second context takes beside its buffers
_SLACK_MIB = 1024  # for what is not counted, such as the target's logits for a long draft
_ALWAYS_TRIED = 4  # tokens a round. On a full GPU no length fits, yet a short one may pay for the layers that it moves
_OFF = ("off", "0", "false", "disabled")
_PLACING = [f"--{key}" for key in PLACED_BY_HAND if key != "n-gpu-layers"]
_PLACING_DEVICES = {"device", "split-mode", "main-gpu"}  # where one is varied, the devices are not that start's
_CACHED = re.compile(r"\.attn_(k|v|kv_a_mqa)\.weight")
_Values = Mapping[str, str]


@dataclass(frozen=True)
class _Shape:
    """What a drafter's header says about its memory."""

    weights: int  # bytes
    full_width: int  # numbers cached a token, over the layers that see the whole context
    sliding_width: int
    window: int
    heads: int
    vocabulary: int
    features: int  # numbers a token that the target keeps on the GPU for it
    has_block: bool
    borrows: bool


@dataclass(frozen=True)
class Room:
    """Fits a way of drafting beside the target, given a first start of the server without that change."""

    target: Path
    binary: Binary
    memory: Memory = field(default_factory=Memory)
    present: Setting | None = None  # the drafting of that start
    present_flags: Sequence[str] = ()  # those about that drafting

    def is_fitted(self, words: Sequence[str]) -> bool:
        """Whether --fit acts on a command with these words."""
        values = values_of(parse_flags(words))
        is_on = values.get("--fit") not in _OFF and values.get("--split-mode") != "tensor"
        return is_on and FIT_TARGET in self.binary.help

    def with_room(self, setting: Setting, words: Sequence[str]) -> list[str]:
        """`words`, the rest of the setting's command, changed so that drafting fits and the context stays."""
        if not self.is_fitted(words):
            return [*words]
        if self.present and FIT_MARGIN in setting.options:  # that margin holds nothing for the present drafter
            return replace(self, present=None, present_flags=()).with_room(setting, words)
        flags = parse_flags(words)
        values = values_of(flags)
        is_tight = setting.method != NO_DRAFTING and not self._is_plentiful(setting, values)
        added = self._kept_context(values) if is_tight or any(map(moves_weights, setting.options)) else {}
        added |= self._drafter_flags(setting, values) if is_tight else {}
        if is_tight and _has_fitted_cache(setting.options):  # --fit can't shrink it, so that is done here
            flags = [flag for flag in flags if flag.name != _CACHE]
            added[_CACHE] = str(max(int(values[_CACHE]) - self._needed_mib(setting, values | added), 0))
        if is_tight and setting.drafter and _moves_layers(values):
            margins = self._margins_for(setting, values, added)
        else:
            margins = self._margins_without_drafter(values)
        if margins != self._margins(values):
            flags = [flag for flag in flags if flag.name != FIT_TARGET]
            if set(margins) != {_USUAL_MARGIN_MIB}:
                added[FIT_TARGET] = ",".join(map(str, margins))
        return words_of([*flags, *(Flag(name, (value,)) for name, value in added.items())])

    def longest_draft(self, setting: Setting, words: Sequence[str]) -> int:
        """At most the setting's n-max: a hybrid target keeps a copy of its recurrent state for each drafted token."""
        if not (self._state_mib(setting) and self.memory.spare_mib):
            return setting.n_max
        values = values_of(parse_flags(words))
        drafter = self.drafter_mib(setting, values | self._drafter_flags(setting, values))
        left = sum(self.memory.spare_mib.values()) + sum(self._held(values)) - drafter
        fitting = self.memory.snapshots + math.floor(left / self._state_mib(setting))
        return min(setting.n_max, max(fitting, self.memory.snapshots, _ALWAYS_TRIED))

    def drafter_mib(self, setting: Setting, values: _Values, *, only_unseen: bool = False) -> int:
        """Its weights, cache and working memory on the GPU; or the part of those that --fit does not count."""
        if not (shape := self._shape(setting)):
            return 0
        context = _number(values, "--ctx-size") or self.memory.context
        batch = _number(values, DRAFT_BATCH) or _number(values, "--ubatch-size") or _USUAL_UBATCH
        logits = 4 * shape.vocabulary * batch
        features = 4 * shape.features * (_number(values, "--batch-size") or _USUAL_BATCH)
        if _is_kept_off(values):  # what it borrows stays on the GPU, and so does the work on that
            size = 2 * logits + _GRAPHS_MIB * _MIB if shape.borrows else 0
            return math.ceil((size + features) / _MIB)
        # The engine sets these up after it has fitted: a block's second copy of its logits, and the target's features.
        size = logits + features if shape.has_block else 0
        if shape.borrows or not only_unseen:
            bytes_a_score = 4 * shape.heads if values.get("--flash-attn") in _OFF else 2  # else only the mask is held
            size += shape.weights + logits + bytes_a_score * context * batch + _GRAPHS_MIB * _MIB
            size += self._cache_bytes(shape, context, batch, values)
        return math.ceil(size / _MIB)

    def _cache_bytes(self, shape: _Shape, context: int, batch: int, values: _Values) -> int:
        """At 16 bits. Sliding layers keep a window a slot, and a batch for each cache that the slots have."""
        if "--no-kv-offload" in values:
            return 0
        slots = self._slots(values)
        caches = 1 if self.memory.is_unified else slots
        cells = math.ceil((shape.window * slots // caches + batch) / _CACHE_PADDING) * _CACHE_PADDING * caches
        sliding_cells = context if "--swa-full" in values else min(cells, context)
        return 2 * (shape.full_width * context + shape.sliding_width * sliding_cells)

    def _needed_mib(self, setting: Setting, values: _Values) -> int:
        """By a way of drafting, on a server that does not draft."""
        return self.drafter_mib(setting, values) + math.ceil(self._state_mib(setting) * setting.n_max)

    def _is_plentiful(self, setting: Setting, values: _Values) -> bool:
        if not self.memory.spare_mib or any(map(moves_weights, setting.options)):
            return False  # that start says nothing about this one
        states = self._state_mib(setting) * max(setting.n_max - self.memory.snapshots, 0)
        return min(self.memory.spare_mib.values()) >= self.drafter_mib(setting, values) + states + _SLACK_MIB

    def _kept_context(self, values: _Values) -> dict[str, str]:
        """With it, --fit makes room by moving layers, and the measurement shows what that costs."""
        return {"--ctx-size": str(self.memory.context)} if self.memory.context and "--ctx-size" not in values else {}

    def _drafter_flags(self, setting: Setting, values: _Values) -> dict[str, str]:
        shape, flags = self._shape(setting), {}
        if not (shape and self._has_gpu):
            return {}
        batch = max(_SMALL_BATCH, self._slots(values) * (setting.n_max + 1))  # all slots' blocks must fit in one
        is_smaller = batch < (_number(values, "--ubatch-size") or _USUAL_UBATCH)
        if shape.has_block and is_smaller and DRAFT_BATCH in self.binary.help:
            flags[DRAFT_BATCH] = str(batch)
        is_placed = _is_kept_off(values) or _PLACING_DEVICES & setting.options.keys()
        if shape.borrows and len(self.memory.spare_mib) > 1 and not is_placed:
            flags[DRAFT_DEVICE] = [*self.memory.spare_mib][-1]  # the last one holds the target's head
        return {name: value for name, value in flags.items() if name not in values}

    def _margins(self, values: _Values) -> list[int]:
        """One for each device. A lone figure stands for all of them."""
        given = [int(margin) for margin in re.findall(r"\d+", values.get(FIT_TARGET, ""))] or [_USUAL_MARGIN_MIB]
        missing = len(self.memory.spare_mib) - len(given)
        return given + [given[0] if len(given) == 1 else _USUAL_MARGIN_MIB] * missing

    def _margins_for(self, setting: Setting, values: _Values, added: _Values) -> list[int]:
        """They leave as much free beside this drafter as is free now beside the present one."""
        least = 0 if FIT_TARGET in values else _USUAL_MARGIN_MIB
        devices = zip(
            self._margins(values), self._held(values), self._shares(setting, {**values, **added}), strict=True
        )
        return [max((margin - held if held < margin else margin) + share, least) for margin, held, share in devices]

    def _margins_without_drafter(self, values: _Values) -> list[int]:
        """Only the usual margin plus the present drafter's share is known to have been raised for that drafter."""
        margins = self._margins(values)
        left = [margin - held for margin, held in zip(margins, self._held(values), strict=True)]
        return left if set(left) == {_USUAL_MARGIN_MIB} else margins

    def _shares(self, setting: Setting, values: _Values) -> list[int]:
        """What each device's margin must hold. A drafter that is not tied to a device may go to any."""
        share = self.drafter_mib(setting, values, only_unseen=True) if self._has_gpu else 0
        shares = [share] * len(self._margins(values))
        for place, device in enumerate(self.memory.spare_mib):
            if not _is_kept_off(values) and device not in values.get(DRAFT_DEVICE, device).split(","):
                shares[place] = 0
        return shares

    def _held(self, values: _Values) -> list[int]:
        """What the present drafter takes of each margin."""
        present = self.present or Setting(NO_DRAFTING, NO_DRAFTING, 0)
        shared = {name: value for name, value in values.items() if not is_about_drafting(name)}
        return self._shares(present, shared | values_of(parse_flags(self.present_flags)))

    @property
    def _has_gpu(self) -> bool:
        return self.binary.uses_gpu and HOST not in self.memory.spare_mib

    def _slots(self, values: _Values) -> int:
        return _number(values, "--parallel") or self.memory.slots

    def _state_mib(self, setting: Setting) -> float:
        """For each drafted token. The other ways of drafting roll back from checkpoints, which are not on the GPU."""
        return 0 if setting.method == DRAFT_MODEL or is_lookup(setting.method) else self.memory.state_mib

    def _shape(self, setting: Setting) -> _Shape | None:
        file = setting.drafter or (self.target if setting.method == MTP else None)
        return _read_shape(file, file.stat().st_mtime_ns, is_target=not setting.drafter) if file else None


def _is_kept_off(values: _Values) -> bool:
    return values.get("--spec-draft-ngl") == "0" or values.get(DRAFT_DEVICE) == "none"


def _moves_layers(values: _Values) -> bool:
    """--fit leaves a placement of the user's alone, so with a set context the margin then changes nothing."""
    return values.get("--n-gpu-layers", "auto") in ("auto", "-1") and values.keys().isdisjoint(_PLACING)


@cache  # every setting asks, and a header holds a whole vocabulary
def _read_shape(file: Path, modified: int, *, is_target: bool) -> _Shape:
    """Of a target, only the layers of its MTP head count."""
    header = read_gguf(LocalSource(file))
    architecture, tensors = header.require("general.architecture", str), dict(header.tensors)
    # Gemma's assistant reads the target's cache. Any other MTP head loads alone, as a draft model does.
    has_tables = {EMBEDDINGS, HEAD} <= tensors.keys()
    borrows = architecture == "gemma4-assistant" or (architecture in ("dflash", "eagle3") and not has_tables)
    if has_tables:
        del tensors[EMBEDDINGS]  # they stay on the CPU
    if is_target:
        layers = tuple(name.partition("nextn.")[0] for name in tensors if ".nextn." in name)
        tensors = {name: tensor for name, tensor in tensors.items() if name.startswith(layers)}

    has_block = architecture == "dflash"
    window = header.get("dflash.attention.sliding_window", int) or 0
    pattern = header.flags("dflash.attention.sliding_window_pattern") if window else ()
    sliding = tuple(f"blk.{layer}." for layer, slides in enumerate(pattern) if slides)
    widths = {name: tensor.shape[0] for name, tensor in tensors.items() if _CACHED.search(name)}
    sliding_width = sum(width for name, width in widths.items() if name.startswith(sliding))
    return _Shape(
        weights=sum(tensor.size for tensor in tensors.values()),
        full_width=sum(widths.values()) - sliding_width,
        sliding_width=sliding_width,
        window=window,
        heads=header.get("dflash.attention.head_count", int) or _USUAL_HEADS,
        vocabulary=len(header.items("tokenizer.ggml.tokens", str)),
        features=tensors["fc.weight"].shape[-1] if has_block and "fc.weight" in tensors else 0,
        has_block=has_block,
        borrows=borrows,
    )


def _number(values: _Values, flag: str) -> int | None:
    value = values.get(flag, "")
    return int(value) if value.isdecimal() else None


def costs_of_placement(trials: Sequence[Trial]) -> Iterator[str]:
    settings = [trial.settings for trial in trials if not trial.error]
    if any(each.get(LOADING) == PINNED_LOADING for each in settings):
        yield f"With {LOADING} {PINNED_LOADING} the server starts more slowly, and its weights in RAM stay there."
    if any(map(_has_fitted_cache, settings)):
        yield f"{EXPERT_CACHE} fills the GPU memory that is free now. Lower it if other programs will need more."


def _has_fitted_cache(options: Mapping[str, object]) -> bool:
    return {FIT, EXPERT_CACHE} <= options.keys()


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
        note += " On a full GPU, the difference comes out of the margin or of the target's layers."
    return [note]
