"""Make each run once. A journal keeps it, so that an interrupted sweep goes on where it stopped."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from specdec import progress, storage
from specdec.engines.adapter import Prepared
from specdec.engines.protocol import Setting
from specdec.measure.measurements import Run, RunSpec, total
from specdec.measure.runner import Runner
from specdec.workload.workload import Workload

SHORT_ANSWER = 32  # tokens
STEADY_SECONDS = 6  # of answers: more would not show a step's time better
KEEP_SECONDS = 24 * 3600  # after this, the machine is no longer the one that was measured


class Runs:
    def __init__(self, prepared: Prepared, workload: Workload, journal: Path) -> None:
        self.prompt_count, self._concurrency = len(workload.requests), workload.options.concurrency
        self.runner = Runner(prepared.engine, workload.requests, self._concurrency, prepared.single_rounds)
        self.progress = progress.Run()
        self.keeps_journal = False  # beyond a sweep that succeeds, for the next one to take up
        self._journal = journal
        self._earlier = {run.key: run for run in _read(journal)}  # what failed is not there, and is tried again
        if self._earlier:
            progress.note(f"Going on from {len(self._earlier)} engine starts of an earlier run. --fresh starts anew.")
        self._done: dict[str, Run] = {}
        self._answered: tuple[Setting, Run] | None = None  # the latest that gave answers
        self._budget, self._starts = math.inf, 0

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self._done.values())

    def run(self, spec: RunSpec) -> Run:
        """What a search asks for follows from its runs, so with the earlier ones it retraces its steps."""
        key = storage.short_digest(replace(spec, prompts=[*spec.prompts], seconds=0))
        run = self._done[key] = self._done.get(key) or self._earlier.get(key) or self._make(spec, key)
        if run.samples and not spec.round_lengths:
            self._answered = spec.setting, run
        return run

    def just_run(self, setting: Setting) -> Run | None:
        """The latest answers, if they are of this setting by any name."""
        if not self._answered:
            return None
        latest, run = self._answered
        return run if replace(latest, id=setting.id, series=setting.series) == setting else None

    def short_answer(self, setting: Setting) -> Run:
        """To see how fast a setting is: a few tokens after a prompt of middling length, unless it has run before."""
        answered = (run for run in self._done.values() if run.trial == setting.id and run.samples)
        spec = RunSpec(setting, 0, [self.runner.middling], max_tokens=SHORT_ANSWER, is_scouting=True)
        run = next(answered, None) or self.run(spec)
        return self.run(replace(spec, prompts=range(self.prompt_count))) if run.error else run

    def spare_mib(self, setting: Setting) -> int | None:
        return self.short_answer(setting).spare_mib

    def few_prompts(self, pass_number: int, among: Sequence[int]) -> list[int]:
        """Others in each pass: as many as take the time of starting the engine, up to a steady few seconds."""
        size = 2 * self._concurrency
        if self._answered:
            _, latest = self._answered
            answering = total(latest.samples, "prompt_seconds") + total(latest.samples, "seconds")
            seconds = min(latest.seconds - answering, STEADY_SECONDS)
            size = max(size, round(seconds / answering * len(latest.samples)))
        size = min(size, len(among))
        return [among[(pass_number + index * len(among) // size) % len(among)] for index in range(size)]

    def expect(self, budget: float, starts: int = 0) -> None:
        """For the progress shown: the sweep ends with so many starts, unless it then goes on to the budget."""
        self._budget, self._starts = budget, starts

    def _make(self, spec: RunSpec, key: str) -> Run:
        left, starts_left = self._budget - self.seconds, self._starts - len(self._done)
        if self._done and starts_left > 0:
            left = min(left, starts_left * fmean(run.seconds for run in [*self._done.values()][-self._starts // 3 :]))
        if math.isfinite(left) and (self._done or not self._starts):
            self.progress.expect(left)
        run = self.runner.run(spec).model_copy(update={"key": key})
        if run.error:
            progress.warn(f"{run.trial} failed: {run.error.splitlines()[0]}")
        else:
            self._journal.parent.mkdir(parents=True, exist_ok=True)
            with self._journal.open("ab") as file:
                file.write(b"\n" + run.model_dump_json().encode())
        return run


@contextmanager
def journaled_runs(prepared: Prepared, workload: Workload, key: str, *, fresh: bool) -> Iterator[Runs]:
    """The journal is deleted only when the block succeeds, so save the result inside it."""
    journal = storage.cache_path("sweeps", f"{key}.v2.jsonl")
    with storage.locked(journal):
        if fresh or (journal.is_file() and time.time() - journal.stat().st_mtime > KEEP_SECONDS):
            journal.unlink(missing_ok=True)
        runs = Runs(prepared, workload, journal)
        try:
            yield runs
        except BaseException:
            if journal.is_file():
                progress.note("What was measured is kept: the same command goes on from here.")
            raise
        if not runs.keeps_journal:
            journal.unlink(missing_ok=True)


def _read(journal: Path) -> Iterator[Run]:
    for line in journal.read_bytes().splitlines() if journal.is_file() else ():
        with suppress(ValueError):  # cut off by a kill
            yield Run.model_validate_json(line)
