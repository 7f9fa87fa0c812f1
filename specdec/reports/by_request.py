"""What a total hides: requests that fare much worse than the others, by their prompts' length or by their order."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from specdec.catalog import NGRAM, NO_DRAFTING, UNKNOWN_METHOD
from specdec.reports.logs import LoggedRequest
from specdec.reports.summary import Breakdown, RequestGroup
from specdec.toolchain.acceptance import is_near_zero

_FEWEST_TOKENS = 20  # that a request drafted, for its acceptance to count
_COLLAPSE = 0.4  # of the others' acceptance. Prose against code stays above it.
_WORKING = 0.1  # acceptance below it can't be said to collapse
_LONG_PROMPT = 256  # below it, length explains nothing
_CLEAR_LOSS = 0.95
_MOST_ROWS = 20


@dataclass(frozen=True, slots=True)
class _Score:
    """One request's accepted tokens of those drafted, or its seconds without drafting against those with it."""

    number: int
    length: int
    part: float
    whole: float


@dataclass(frozen=True)
class _Drop:
    strength: float
    before: list[_Score]
    after: list[_Score]
    is_by_length: bool

    def __str__(self) -> str:
        first = self.after[0]
        if not self.is_by_length:
            return f"from request {first.number} on"
        return f"on long prompts ({first.length:,} tokens or more)"

    @property
    def others(self) -> str:
        return f"on those of up to {self.before[-1].length:,}" if self.is_by_length else "before it"


def acceptance_collapse(name: str, method: str, requests: Sequence[LoggedRequest]) -> str | None:
    """A sentence that says where, if some requests accept far less than the others. N-grams always do."""
    if method == NO_DRAFTING or NGRAM in method:
        return None
    scores = []
    for number, request in enumerate(requests, 1):
        # A drafter that stopped drafting has collapsed too.
        tried = request.drafted or (0 if method == UNKNOWN_METHOD else request.tokens)
        if tried >= _FEWEST_TOKENS:
            scores.append(_Score(number, _length(request), request.accepted, tried))

    def is_dead(score: _Score) -> bool:
        return is_near_zero(method, int(score.part), int(score.whole), requests[score.number - 1].rounds)

    if (drop := _sharpest_drop(scores)) and _is_collapse(drop):
        told = (
            f"The total of {name} hides a collapse: {_ratio(drop.after):.0%} was accepted {drop}, "
            f"against {_ratio(drop.before):.0%} {drop.others}."
        )
        if not any(map(is_dead, drop.after)):
            return f"{told} Check that drafting still pays for such requests."
        way_out = "serve long prompts without drafting" if drop.is_by_length else "try -np 1 and --no-cache-prompt"
        return f"{told} That points to a fault. Update the engine; if it stays, {way_out}."
    dead, others = [s for s in scores if is_dead(s)], [s for s in scores if not is_dead(s)]
    if dead and others and _ratio(others) >= max(_WORKING, _ratio(dead) / _COLLAPSE):
        return (
            f"The total of {name} hides a collapse: almost nothing was accepted in {len(dead)} of {len(scores)} "
            f"requests, against {_ratio(others):.0%} in the others. Unless their text is of another kind, that "
            "points to a fault. Update the engine; if it stays, try -np 1."
        )
    return None


def hidden_loss(name: str, requests: Sequence[LoggedRequest], baseline: Sequence[LoggedRequest]) -> str | None:
    """A sentence that says where, if drafting gains on some requests and loses on others. The prompts are the same."""
    numbered = sorted(enumerate(requests, 1), key=lambda item: item[1].prompt_tokens)
    scores = []
    for (number, own), plain in zip(numbered, sorted(baseline, key=lambda each: each.prompt_tokens), strict=True):
        if own.timed_tokens and own.seconds and plain.timed_tokens:
            seconds = own.prompt_seconds + plain.timed_tokens * own.seconds / own.timed_tokens
            scores.append(_Score(number, _length(own), plain.prompt_seconds + plain.seconds, seconds))
    drop = _sharpest_drop(scores)
    if not drop or _ratio(drop.after) > _CLEAR_LOSS or _ratio(drop.before) < 1:
        return None
    return (
        f"The total of {name} hides a loss: whole requests run at {_ratio(drop.after):.2f}× {drop}, "
        f"against {_ratio(drop.before):.2f}× {drop.others}."
    )


def breakdowns(name: str, requests: Sequence[LoggedRequest]) -> Iterator[Breakdown]:
    """Lengths are grouped by doubling, and many requests in runs of equal size."""
    by_length = defaultdict(list)
    for request in sorted(requests, key=_length):
        by_length[(max(_length(request), _LONG_PROMPT) - 1).bit_length()].append(request)
    if len(by_length) > 1:
        groups = [_group(_span(_length(each[0]), _length(each[-1])), each) for each in by_length.values()]
        yield Breakdown(trial=name, by="prompt length", groups=groups)
    edges = [*range(0, len(requests), math.ceil(len(requests) / _MOST_ROWS)), len(requests)]
    groups = [_group(_span(start + 1, end), requests[start:end]) for start, end in pairwise(edges)]
    yield Breakdown(trial=name, by="request", groups=groups)


def _length(request: LoggedRequest) -> int:
    return request.cached_tokens + request.prompt_tokens


def _ratio(scores: Sequence[_Score]) -> float:
    return sum(score.part for score in scores) / sum(score.whole for score in scores)


def _sharpest_drop(scores: list[_Score]) -> _Drop | None:
    """In a chat that grows, length and order explain a drop equally well. Length is then named."""
    by_length = _best_cut(scores, lambda score: score.length if score.length >= _LONG_PROMPT else 0, is_by_length=True)
    by_order = _best_cut(scores, lambda score: score.number, is_by_length=False)
    if by_length and by_order:
        return by_order if by_order.strength > 1.001 * by_length.strength else by_length
    return by_length or by_order


def _best_cut(scores: list[_Score], key: Callable[[_Score], int], *, is_by_length: bool) -> _Drop | None:
    """The cut with the most variance between its two sides, of those after which the ratio is lower."""
    ordered = sorted(scores, key=lambda score: (key(score), score.length))
    parts, wholes = sum(score.part for score in scores), sum(score.whole for score in scores)
    part = whole = most = 0.0
    best = 0
    for cut, (last, following) in enumerate(pairwise(ordered), 1):
        part, whole = part + last.part, whole + last.whole
        if key(last) < key(following) and whole < wholes:
            fall = max(part / whole - (parts - part) / (wholes - whole), 0)
            if (strength := whole * (wholes - whole) * fall**2) > most:
                most, best = strength, cut
    return _Drop(most, ordered[:best], ordered[best:], is_by_length) if best else None


def _is_collapse(drop: _Drop) -> bool:
    """Far below the others together, and below nearly each of them, so that one poor answer is no trend."""
    others, rates = _ratio(drop.before), sorted(score.part / score.whole for score in drop.before)
    return others >= _WORKING and _ratio(drop.after) < min(_COLLAPSE * others, rates[len(rates) // 10])


def _span(first: int, last: int) -> str:
    return f"{first:,}" if first == last else f"{first:,}–{last:,}"


def _group(label: str, requests: Sequence[LoggedRequest]) -> RequestGroup:
    answers = [request for request in requests if request.tokens > 1]
    seconds = sum(request.seconds for request in answers)
    return RequestGroup(
        label=label,
        requests=len(requests),
        prompt_tokens=round(sum(map(_length, requests)) / len(requests)),
        accepted=sum(request.accepted for request in requests),
        drafted=sum(request.drafted for request in requests),
        tokens_per_second=sum(request.timed_tokens for request in answers) / seconds if seconds else None,
    )
