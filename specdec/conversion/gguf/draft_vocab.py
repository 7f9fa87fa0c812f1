"""Which of the target's tokens a drafter's own head holds: so many, or those of a saved list."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Final, Literal

from pydantic import BaseModel

from specdec import storage
from specdec.catalog import AUTO
from specdec.errors import InputError
from specdec.textfiles import parse_json, read_text

FULL: Final = "full"
DraftVocab = int | Literal["full", "auto"] | Path
# A number of rows that is chosen from "nothing" is shared among all major scripts.
ChosenFrom = Literal["nothing", "prompts", "generated answers", "list"]

_MOST_LIST_BYTES = 16 * 10**6


class CutHead(BaseModel):
    rows: int
    chosen_from: ChosenFrom
    coverage: float | None  # of the tokens of held-out text
    list_file: str  # the token ids, as --draft-vocab takes them


def parse_draft_vocab(given: object) -> DraftVocab:
    text = str(given).strip().lower()
    if text.isascii() and text.isdecimal() and len(text) < 10 and int(text):
        return int(text)
    if text in (FULL, AUTO):
        return FULL if text == FULL else AUTO
    if is_list_name(given):
        return storage.user_path(str(given).strip())
    raise InputError(
        f"{given!r} is not a number of rows", fix="Write --draft-vocab 32768, auto, full or a saved list: rows.json."
    )


def is_list_name(given: object) -> bool:
    return str(given).strip().lower().endswith(".json")


def is_chosen_by_text(wanted: DraftVocab) -> bool:
    return wanted != FULL and not isinstance(wanted, Path)


def require_use_for_text(wanted: Sequence[DraftVocab]) -> None:
    if not any(map(is_chosen_by_text, wanted)):
        raise InputError(
            "a conversion's prompts only choose the rows of a cut head",
            fix="Add --draft-vocab 32768 or auto, or leave out the prompts.",
        )


def read_list(path: Path) -> list[int]:
    ids = parse_json(read_text(path, _MOST_LIST_BYTES), path)
    if not (isinstance(ids, list) and ids and all(type(item) is int for item in ids)):
        raise InputError(
            f"{path} is not a list of token ids", fix="To choose rows from a text, name it with --prompts."
        )
    return sorted(set(ids))


def save_list(ids: Sequence[int]) -> Path:
    """In the cache, under a name that only these ids have."""
    text = json.dumps(ids, separators=(",", ":")) + "\n"
    path = storage.cache_path("drafters", storage.short_digest(text), "rows.json")
    if not path.is_file() or path.read_bytes() != text.encode():
        storage.write_text(path, text)
    return path
