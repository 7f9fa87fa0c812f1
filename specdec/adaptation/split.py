"""Divide the prompts into those to learn from and those to be judged on."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specdec import progress, storage
from specdec.engines.options import SweepOptions
from specdec.errors import InputError
from specdec.workload.prompt_layouts import Prompt
from specdec.workload.prompts import Reading, each_prompt
from specdec.workload.requests import Request
from specdec.workload.workload import Workload

_GENERAL = Path(__file__).with_name("general_prompts.txt")
_MOST_PROMPTS, _MOST_HELD_OUT, _HELD_OUT_EVERY = 10_000, 24, 5
_LEAST_TO_LEARN, _ENOUGH_TO_LEARN = 12, 150
_GENERAL_EVERY = 5
_MOST_TURNS, _VARIED_TEMPERATURE = 12, 0.7
_PIECE_LENGTH, _COMPARED_LENGTH, _ALIKE = 5, 4000, 0.7
_SAMPLE = 200


@dataclass(frozen=True)
class Split:
    training: list[tuple[Request, bool]]  # in the order of answering, each with whether it is a general one
    held_out: list[Request]  # of the user's
    general: list[Request]  # held out too
    reading: list[tuple[Request, bool]]  # for a move, which needs text of every kind

    @property
    def judged(self) -> list[Request]:
        return [*self.held_out, *self.general]

    @property
    def requests(self) -> list[Request]:
        return [*(request for request, _ in (*self.training, *self.reading)), *self.judged]

    def with_max_tokens(self, tokens: int) -> "Split":
        return Split(
            [(replace(request, max_tokens=tokens), is_general) for request, is_general in self.training],
            [replace(request, max_tokens=tokens) for request in self.held_out],
            [replace(request, max_tokens=tokens) for request in self.general],
            [(replace(request, max_tokens=tokens), is_general) for request, is_general in self.reading],
        )


def split_prompts(options: SweepOptions) -> Split:
    """Without the user's prompts, the general ones are those to learn from."""
    general, judged = _requests(list(each_prompt(_GENERAL)), options), _requests(list(each_prompt(None)), options)
    # Sampled, a prompt gives new text each time.
    varied = [
        (replace(request, temperature=_VARIED_TEMPERATURE, seed=request.seed + turn), True)
        for turn in range(_MOST_TURNS)
        for request in general
    ]
    if options.prompts is None:
        return Split([(request, False) for request in general], [], judged, varied)
    own, held_out = (_requests(prompts, options) for prompts in _own_prompts(options))
    training, reading = [(request, False) for request in own], list(varied)
    for number, request in enumerate(general):
        if (place := number * _GENERAL_EVERY + 1) < len(training):
            training.insert(place, (request, True))
    for number, request in enumerate(own[: len(varied)]):
        reading.insert(2 * number, (request, False))
    return Split(training, held_out, judged, reading)


def _own_prompts(options: SweepOptions) -> tuple[list[Prompt], list[Prompt]]:
    reading = Reading(options.prompts)
    prompts = heapq.nsmallest(_MOST_PROMPTS, reading.each(), key=lambda prompt: storage.short_digest(prompt.messages))
    for warning in reading.warnings():
        progress.warn(warning)
    distinct = list({repr(prompt.messages): prompt for prompt in prompts}.values())
    own, held_out = hold_out(distinct)
    counts = (
        f"Of {len(distinct):,} different prompts{' drawn at random' * (len(prompts) == _MOST_PROMPTS)}, "
        f"{len(held_out)} are held out with {len(distinct) - len(own) - len(held_out):,} near-duplicates, "
        f"which leaves {len(own):,} to learn from."
    )
    advice = f"A gain usually takes {_ENOUGH_TO_LEARN} or more. Those that your server logs will do."
    if len(own) < _LEAST_TO_LEARN:
        raise InputError(f"{reading.name} has too few prompts to adapt a drafter", detail=counts, fix=advice)
    if len(own) < _ENOUGH_TO_LEARN:
        progress.warn(f"{counts} That is few. {advice}")
    else:
        progress.note(counts)
    return own, held_out


def hold_out(prompts: Sequence[Prompt]) -> tuple[list[Prompt], list[Prompt]]:
    """Those to learn from, and the held-out ones. What is nearly a held-out one is in neither list."""
    pieces_of = _telling_pieces(prompts[:_SAMPLE])
    wanted = min(_MOST_HELD_OUT, len(prompts) // _HELD_OUT_EVERY)
    own: list[Prompt] = []
    held_out: list[tuple[Prompt, set[str]]] = []
    for prompt in prompts:
        pieces = pieces_of(prompt)
        if any(len(pieces & other) >= _ALIKE * len(pieces | other) for _, other in held_out):
            continue
        if len(held_out) < wanted:
            held_out.append((prompt, pieces))
        else:
            own.append(prompt)
    return own, [prompt for prompt, _ in held_out]


def _telling_pieces(sample: Sequence[Prompt]) -> Callable[[Prompt], set[str]]:
    """What most prompts share is a template, and makes no two of them alike."""
    counts = Counter(piece for prompt in sample for piece in _pieces(prompt))
    template = {piece for piece, count in counts.items() if 2 * count > len(sample)}
    return lambda prompt: _pieces(prompt) - template


def _pieces(prompt: Prompt) -> set[str]:
    """Runs of characters, since not every language has spaces."""
    said = " ".join(str(message.get("content") or "") for message in prompt.messages if message["role"] != "system")
    text = " ".join(said.casefold().split())[-_COMPARED_LENGTH:]
    return {text[start : start + _PIECE_LENGTH] for start in range(max(1, len(text) - _PIECE_LENGTH + 1))}


def _requests(prompts: list[Prompt], options: SweepOptions) -> list[Request]:
    """As a sweep would send them."""
    workload = Workload(options.model_copy(update={"prompts": None}))
    workload.prompts = prompts
    return workload.requests
