"""Hold the prompts against the target's context, from its header alone."""

import re
from collections.abc import Sequence

from specdec.engines.options import SweepOptions
from specdec.errors import InputError
from specdec.formats.description import Target
from specdec.toolchain.llamacpp.flags import flag_name, last_value
from specdec.workload.workload import CONTEXT_STEP, Workload, messages_for

_SIZE_FLAGS = ("--ctx-size", "--n-ctx")
_STRETCHING = re.compile(r"--(ctx-size|n-ctx|rope-.*|yarn-.*|override-kv|grp-attn-.*)")
_PADDING = 256  # engines round a context up to this
_WORD_START = re.compile(r"(?<![^\s▁ĠĊĉ])[A-Za-z]")  # tokenizers spell spaces in these ways


def context_on(target: Target, workload: Workload, options: SweepOptions) -> int:
    """The tokens that one request gets. Only a prompt that surely can't fit is refused."""
    needed = workload.context
    if own := _own_size(options):
        _require_room(target, workload, _rounded_up(own, _PADDING), f"the context of {own:,}", "give a larger context")
    elif target.context_length and not any(map(_STRETCHING.fullmatch, _flags(options))):
        room = f"{target.label}'s context of {target.context_length:,}"
        _require_room(target, workload, target.context_length, room, "give --context with the engine's rope scaling")
        return min(needed, _rounded_up(target.context_length, CONTEXT_STEP))
    return needed


def _flags(options: SweepOptions) -> list[str]:
    return [flag_name(word).replace("_", "-") for word in (*options.engine_flags, *(f"--{k}" for k in options.vary))]


def _own_size(options: SweepOptions) -> int | None:
    if any(f"--{key}" in _SIZE_FLAGS for key in options.vary):
        return None
    given = (last_value(options.engine_flags, flag) or "" for flag in _SIZE_FLAGS)
    return next((int(size) for size in given if re.fullmatch(r"\d{1,9}", size)), options.context)


def _require_room(target: Target, workload: Workload, tokens: int, room: str, other_way: str) -> None:
    options = workload.options
    for prompt in workload.prompts:
        # Templates drop the reasoning of earlier answers, and some drop tools.
        messages = messages_for(prompt, options.system)
        text = "\n".join((message["content"] or "").rpartition("</think>")[2] for message in messages)
        if len(text) + options.depth <= tokens or not target.vocabulary or not target.vocabulary.tokens:
            continue
        if (fewest := _fewest_tokens(text, options.depth, target.vocabulary.tokens)) > tokens:
            raise InputError(
                f"{prompt.place} of {workload.reading.name} does not fit {room} tokens",
                detail=f"It has at least {fewest:,}{' with --depth' * bool(options.depth)}.",
                fix=f"{'Lower --depth' if options.depth else 'Shorten it'}, or {other_way}.",
            )


def _fewest_tokens(text: str, filler: int, vocabulary: Sequence[str]) -> int:
    """No token holds more words, or more characters, than the vocabulary's longest."""
    most_words = max((len(_WORD_START.findall(token)) for token in vocabulary if token[:1] != "<"), default=1) or 1
    by_words = (_WORD_START.subn("", text)[1] + filler) // most_words
    return max(by_words, len(text.replace(" ", "")) // (max(map(len, vocabulary)) or 1))


def _rounded_up(tokens: int, step: int) -> int:
    return -(-tokens // step) * step
