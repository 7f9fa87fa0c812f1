"""Carry out a schedule's orders, once each, and show how far the whole run has come."""

import math
from dataclasses import replace
from statistics import fmean

from specdec import progress, storage
from specdec.engines.protocol import Engine, SingleRounds
from specdec.measure.journal import Journal
from specdec.measure.measurements import Run, RunSpec
from specdec.measure.round_timing import time_rounds
from specdec.measure.runner import Runner
from specdec.workload.workload import Workload


class Runs:
    def __init__(self, engine: Engine, rounds: SingleRounds | None, workload: Workload, journal: Journal) -> None:
        self._engine, self._rounds, self._requests, self._journal = engine, rounds, workload.requests, journal
        self.runner = Runner(engine, workload.requests, workload.options.concurrency)
        self.run = progress.Run()
        self.earlier = journal.read()  # what failed then is not among them, and is tried again
        if self.earlier:
            progress.note(f"Going on from {len(self.earlier)} engine starts of an earlier run. --fresh starts anew.")
        self._seconds: list[float] = []
        self._planned, self._budget = 0, 0.0

    def plan(self, budget: float, starts: int = 0) -> None:
        """The run ends with so many starts, unless it then goes on to the budget."""
        self._planned, self._budget = starts, budget

    def show_leader(self, name: str, speedup: float) -> None:
        if not self.run.summary:
            progress.note(f"First estimate, still rough: {name}, about {speedup:.1f}x.")
        self.run.summary = f"Best so far: {name}, ~{speedup:.2f}x"

    def recall_or_make(self, order: RunSpec) -> Run:
        """A search's orders follow from its visits, so with the earlier ones it retraces its steps."""
        key = _key(order)
        if visit := next((visit for visit in self.earlier if visit.order_key == key), None):
            self._seconds.append(visit.seconds)
            return visit
        return self.make(order)

    def make(self, order: RunSpec) -> Run:
        self._expect()
        if order.round_lengths and self._rounds:
            visit = time_rounds(self._engine, self._rounds, self._requests, order)
        else:
            visit = self.runner.visit(order)
        self._seconds.append(visit.seconds)
        if visit.error:
            progress.warn(f"{visit.trial} failed: {visit.error.splitlines()[0]}")
        else:
            self._journal.append(visit.model_copy(update={"order_key": _key(order)}))
        return visit

    def _expect(self) -> None:
        to_budget, starts_left = self._budget - sum(self._seconds), self._planned - len(self._seconds)
        if starts_left <= 0 and math.isfinite(to_budget):
            self.run.expect(to_budget)
        elif self._seconds:
            self.run.expect(min(to_budget, max(starts_left, 1) * fmean(self._seconds[-self._planned // 3 :])))


def _key(order: RunSpec) -> str:
    return storage.short_digest(replace(order, prompts=[*order.prompts], seconds=0))
