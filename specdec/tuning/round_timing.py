"""Make a visit that times single rounds, on an engine that can be told to accept every draft."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from specdec import progress
from specdec.errors import ExternalError
from specdec.tuning.measurements import Visit
from specdec.tuning.protocol import Engine, Request, Session, Setting
from specdec.tuning.result import Sample
from specdec.tuning.schedule import Order
from specdec.tuning.workload import size_of

FEWEST_TURNS, MOST_TURNS = 3, 60


class SingleRounds(Protocol):
    def accepting_all(self, setting: Setting) -> Setting: ...

    def one_round(self, request: Request, length: int) -> Request:
        """A request whose timed part is one round of so many drafted tokens."""


def time_rounds(engine: Engine, rounds: SingleRounds, requests: Sequence[Request], order: Order) -> Visit:
    """After a prompt of middling length, since a round costs more the longer the context is."""
    visit, began = Visit(trial=order.setting.id, pass_number=order.pass_number, seconds=0), time.monotonic()
    prompt = sorted(range(len(requests)), key=lambda index: size_of(requests[index]))[len(requests) // 2]

    def one(session: Session, length: int) -> Sample:
        found = session.generate(rounds.one_round(replace(requests[prompt], extras={}), length)).measurement
        if not found.seconds or not found.drafted == found.accepted == length == found.timed_tokens - 1:
            raise ExternalError(
                f"the engine did not draft a round of {length} tokens", fix="Measure a list of lengths: --n-max 2,4,8."
            )
        return Sample(**found.model_dump(), start=order.pass_number, prompt=prompt, text_digest="")

    try:
        with (
            progress.Task(f"Timing rounds of {order.setting.id}") as task,
            engine.start(rounds.accepting_all(order.setting)) as session,
        ):
            one(session, order.setting.n_max)  # reads the prompt, and warms up
            end = time.monotonic() + order.seconds
            for turn in range(MOST_TURNS):
                if turn >= FEWEST_TURNS and time.monotonic() > end:
                    break
                visit.samples += [one(session, length) for length in order.round_lengths[:: -1 if turn % 2 else 1]]
                task.advance()
    except ExternalError as error:
        visit.error = str(error)
    visit.seconds = time.monotonic() - began
    return visit
