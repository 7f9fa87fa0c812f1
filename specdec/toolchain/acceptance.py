"""Tell a broken drafter from a poor one, in a sweep and in a log alike."""

from collections.abc import Iterable

from specdec.catalog import NGRAM

_FEWEST_DRAFTED = 40
_SHARE = 0.05
_TOKENS_A_ROUND = 0.3  # a sound drafter's share falls below the other limit too, if its drafts are long


def is_near_zero(method: str, accepted: int, drafted: int, rounds: int = 0) -> bool:
    """`rounds` is 0 where it is not known. N-grams have nothing that could be broken."""
    if NGRAM in method or drafted < _FEWEST_DRAFTED:
        return False
    return accepted < _SHARE * drafted and (not rounds or accepted < _TOKENS_A_ROUND * rounds)


def near_zero_warning(names: Iterable[str]) -> str:
    return (
        f"Almost nothing was accepted in {', '.join(names)}. That points to a fault, and says nothing of what "
        "drafting can gain. Check the drafter's file with specdec verify DRAFTER --target TARGET --source ORIGINAL. "
        "If it passes, try an unquantised cache for the drafter, and one request at a time."
    )
