"""Choose the rows of a cut head, and judge them on text that they were not chosen from."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from specdec import progress
from specdec.catalog import AUTO, EngineName
from specdec.checks.findings import Pair
from specdec.checks.support import lacking
from specdec.conversion.gguf.draft_vocab import FULL, ChosenFrom, CutHead, DraftVocab, read_list, save_list
from specdec.conversion.gguf.tables import borrowed_tables
from specdec.conversion.gguf.tensors import token_ids
from specdec.conversion.token_ranking import Tokens
from specdec.errors import InputError, RefusedError
from specdec.formats.description import Drafter, Tensor
from specdec.formats.tensor_layout import HEAD

_HELD_OUT_EVERY = 5
_LEAST_HELD_OUT_TOKENS = 200
_GOOD_COVERAGE, _POOR_COVERAGE = 0.98, 0.9
_ROW_STEP = 1024
_AUTO_ROWS_UNJUDGED = 65536  # or half the vocabulary


@dataclass(frozen=True)
class Head:
    ids: tuple[int, ...]  # ascending
    chosen_from: ChosenFrom = "list"
    coverage: float | None = None  # of the tokens of held-out text

    def saved(self) -> CutHead:
        return CutHead(
            rows=len(self.ids), chosen_from=self.chosen_from, coverage=self.coverage, list_file=str(save_list(self.ids))
        )


def choose_head(pair: Pair, wanted: DraftVocab, texts: Sequence[str] = ()) -> Head | None:
    """None: the drafter's head stays as it is. Each text is a prompt with its answers."""
    if wanted == FULL:
        return None
    available = token_ids(pair.drafter)
    if isinstance(wanted, Path):
        return _from_list(pair.drafter, wanted, available)
    vocabulary = pair.target.vocabulary or pair.drafter.vocabulary
    if vocabulary is None:
        raise InputError(f"{pair.target.label} has no tokenizer to choose rows by", fix="Name a GGUF of the model.")
    tokens = Tokens(vocabulary)
    available = [token for token in available if token < len(vocabulary.tokens)]
    least = len(tokens.essential.intersection(available))
    with progress.Task("Choosing the head's rows"):
        covered = _held_out_coverage(tokens, texts, available)
        ranked = tokens.ranked(tokens.count(texts), available)
    rows = wanted if isinstance(wanted, int) else max(least, _fewest_rows(covered, len(available)))
    if wanted == AUTO and rows >= len(available):
        progress.note("This text needs nearly all of the head's rows, so the head stays whole.")
        return None
    if not least <= rows < len(available):
        detail = f"It has {len(available)}, of which {least} are special or byte tokens that must stay."
        raise _out_of_range(pair.drafter, rows, detail)
    head = Head(tuple(sorted(ranked[:rows])), "prompts" if texts else "nothing", covered[rows - 1] if covered else None)
    _tell(head)
    return head


def require_cuttable(pair: Pair, wanted: DraftVocab, engine: EngineName) -> None:
    """What headers alone can tell."""
    drafter = pair.drafter
    if wanted == FULL:
        return
    if set(lacking(as_cut(drafter), engine)) - set(lacking(drafter, engine)):
        raise RefusedError(f"{engine} can't run a drafter with a cut head", fix="Leave out --draft-vocab.")
    borrowed_tables(drafter, pair.target, head_only=True)
    available = token_ids(drafter)
    if isinstance(wanted, Path):
        _from_list(drafter, wanted, available)
    elif isinstance(wanted, int) and wanted >= len(available):
        raise _out_of_range(drafter, wanted, f"It has only {len(available)}.")


def as_cut(drafter: Drafter) -> Drafter:
    """Enough of a description to ask whether an engine could run it with a cut head."""
    unwritten = Tensor((1,), "I64", "", 0, 0)
    return replace(drafter, tensors={"d2t": unwritten, HEAD: replace(unwritten, dtype="F32"), **drafter.tensors})


def _out_of_range(drafter: Drafter, rows: int, detail: str) -> InputError:
    fix = "Give --draft-vocab another number, or auto, or full."
    return InputError(f"the head of {drafter.label} can't be cut to {rows} rows", detail=detail, fix=fix)


def _from_list(drafter: Drafter, path: Path, available: Sequence[int]) -> Head:
    ids = read_list(path)
    if foreign := set(ids).difference(available):
        raise InputError(
            f"{path} names the token {min(foreign)}, which {drafter.label} can't draft",
            fix="A list suits only the vocabulary that it was made for. Give --draft-vocab a number.",
        )
    return Head(tuple(ids))


def _held_out_coverage(tokens: Tokens, texts: Sequence[str], available: Sequence[int]) -> list[float]:
    """[n]: what n + 1 rows cover of every fifth text, if they are chosen from the others. Empty: too little text."""
    distinct = list(dict.fromkeys(texts))
    held_out: Counter[int] = tokens.count(distinct[1::_HELD_OUT_EVERY])
    total = held_out.total()
    if total < _LEAST_HELD_OUT_TOKENS:
        return []
    del distinct[1::_HELD_OUT_EVERY]
    ranked = tokens.ranked(tokens.count(distinct), available)
    return [count / total for count in accumulate(held_out[token] for token in ranked)]


def rows_without_text(available: int) -> int:
    return min(_AUTO_ROWS_UNJUDGED, available // 2)


def _fewest_rows(covered: Sequence[float], available: int) -> int:
    if not covered:
        return rows_without_text(available)
    return (bisect_left(covered, _GOOD_COVERAGE) // _ROW_STEP + 1) * _ROW_STEP


def _tell(head: Head) -> None:
    rows = f"The head's {len(head.ids):,} rows"
    if head.chosen_from == "nothing":
        progress.note(
            f"{rows} were chosen without any text of yours, and are shared among all major scripts. "
            "They suit you better if --prompts has your prompts with their answers."
        )
    elif head.coverage is None:
        progress.note(f"{rows} were chosen from your text, which is too short to tell how well they cover other text.")
    elif head.coverage < _POOR_COVERAGE:
        progress.warn(
            f"{rows} cover only {head.coverage:.1%} of held-out text, and the rest can't be drafted. "
            "Use more rows, or more text."
        )
    else:
        progress.note(f"{rows} cover {head.coverage:.1%} of held-out text.")
