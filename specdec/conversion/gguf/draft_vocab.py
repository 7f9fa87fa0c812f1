"""How many of the target's tokens a drafter's own head holds."""

from typing import Final, Literal

from specdec.catalog import AUTO
from specdec.errors import InputError

FULL: Final = "full"
DraftVocab = int | Literal["full", "auto"]


def parse_draft_vocab(given: object) -> DraftVocab:
    text = str(given).strip().lower()
    if text.isascii() and text.isdecimal() and len(text) < 10 and int(text):
        return int(text)
    if text in (FULL, AUTO):
        return FULL if text == FULL else AUTO
    raise InputError(f"{given!r} is not a number of rows", fix="Write --draft-vocab 32768, auto or full.")
