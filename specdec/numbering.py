"""Tell equal names apart."""

from collections import Counter
from collections.abc import Iterator, Sequence


def numbered_apart(names: Sequence[str], separator: str) -> Iterator[str]:
    """Each name, with its number among its equals if it has any."""
    total, seen = Counter(names), Counter[str]()
    for name in names:
        seen[name] += 1
        yield f"{name}{separator}{seen[name]}" if total[name] > 1 else name


def numbered(name: str, index: int) -> str:
    """drafter, drafter-2, drafter-3."""
    return f"{name}-{index + 1}" if index else name
