"""Make a visit that times single rounds, on an engine that can be told to accept every draft."""

import time
from collections.abc import Sequence
from dataclasses import replace

from specdec import progress
from specdec.engines.protocol import Engine, Session, SingleRounds
from specdec.errors import ExternalError
from specdec.measure.measurements import Run, RunSpec
from specdec.results.result import Sample
from specdec.workload.requests import Request
from specdec.workload.workload import size_of

FEWEST_TURNS, MOST_TURNS = 3, 60
_LONG_ANSWER = {"role": "user", "content": "Write a long story about a journey across the sea."}


def time_rounds(engine: Engine, rounds: SingleRounds, requests: Sequence[Request], order: RunSpec) -> Run:
    visit, began = Run(trial=order.setting.id, pass_number=order.pass_number, seconds=0), time.monotonic()

    def one(session: Session, request: Request, length: int) -> Sample | None:
        """None if it was not one whole round: the engine never accepts a drafted end of the text."""
        found = session.generate(rounds.one_round(request, length)).measurement
        is_whole = found.seconds and found.drafted == found.accepted == length == found.timed_tokens - 1
        return Sample(**found.model_dump(), start=order.pass_number, prompt=0, text_digest="") if is_whole else None

    try:
        with (
            progress.Task(f"Timing rounds of {order.setting.id}") as task,
            engine.start(rounds.accepting_all(order.setting)) as session,
        ):
            # This also reads the prompt, and warms up.
            usable = next(
                (each for each in middling_requests(requests) if one(session, each, order.setting.n_max)), None
            )
            end, turns = time.monotonic() + order.seconds, 0
            while usable and turns < MOST_TURNS and (turns < FEWEST_TURNS or time.monotonic() < end):
                samples = [one(session, usable, length) for length in order.round_lengths[:: -1 if turns % 2 else 1]]
                visit.samples += filter(None, samples if all(samples) else ())
                turns += 1
                task.advance()
        if not visit.samples:
            raise ExternalError(
                f"the engine did not draft a round of {order.setting.n_max} tokens",
                fix="A sweep with a list of lengths, such as --n-max 2,4,8, needs no single rounds.",
            )
    except ExternalError as error:
        visit.error = str(error)
    visit.seconds = time.monotonic() - began
    return visit


def middling_requests(requests: Sequence[Request]) -> list[Request]:
    """The one of middling length, and in case its answer is too short to time, the same with another question."""
    middling = sorted(requests, key=size_of)[len(requests) // 2]
    return [middling, replace(middling, messages=(*middling.messages[:-1], _LONG_ANSWER))]
