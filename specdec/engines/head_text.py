"""The text that a cut head's rows are chosen from."""

import heapq
from collections.abc import Iterable
from itertools import accumulate

from specdec import progress, storage
from specdec.tuning.prompts import Prompt

_MOST_ENTRIES = 2000
_MOST_CHARACTERS, _MOST_OF_AN_ENTRY = 10**6, 50_000


def head_texts(prompts: Iterable[Prompt]) -> tuple[str, ...]:
    """Each prompt with its answers. Of a long file, a sample that is the same every time."""
    texts = heapq.nsmallest(_MOST_ENTRIES, filter(None, map(_text, prompts)), key=storage.short_digest)
    ends = accumulate(map(len, texts))
    kept = tuple(text for text, end in zip(texts, ends, strict=True) if end <= _MOST_CHARACTERS)
    if len(kept) < len(texts) or len(kept) == _MOST_ENTRIES:
        progress.note(f"The head's rows are chosen from a sample of {len(kept):,} of the prompts.")
    return kept


def _text(prompt: Prompt) -> str:
    asked = (message.get("content") for message in prompt.messages if message["role"] != "assistant")
    return "\n".join((*(text for text in asked if isinstance(text, str)), *prompt.answers))[-_MOST_OF_AN_ENTRY:]
