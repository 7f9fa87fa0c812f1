"""No measured answer has been seen by a server that remembers."""

from contextlib import contextmanager

import pytest

from specdec.engines.adapter import Prepared
from specdec.engines.options import SweepOptions
from specdec.engines.plan import Plan, ngram_setting
from specdec.engines.protocol import Reply, Setting
from specdec.measure.measurements import RunSpec
from specdec.measure.runner import Runner
from specdec.results.result import EngineInfo, Measurement
from specdec.search.sweep import Sweep
from specdec.workload.workload import Workload

ROLES = ("user", "assistant")


def turn(number):
    past = [(f"Question {n}.", f"Answer to Question {n}.") for n in range(number)]
    said = [{"role": role, "content": text} for pair in past for role, text in zip(ROLES, pair, strict=True)]
    clock = {"role": "system", "content": f"It is {number} o'clock."}
    return {"messages": [clock, *said, {"role": "user", "content": f"Question {number}."}]}


class Remembering:
    """It drafts an answer that it gave or read before, also in a request that runs at the same time."""

    placement = None

    def __init__(self, forgets=True):
        self.forgets, self.seen, self.starts, self.sizes = forgets, [], 0, set()

    def info(self):
        return EngineInfo(name="remembering", version="1")

    def command(self, setting):
        return []

    @contextmanager
    def start(self, setting):
        self.starts += 1
        self.seen = [] if self.forgets else self.seen
        yield self

    def generate_together(self, requests):
        self.sizes.add(len(requests))
        answers = [f"Answer to {request.messages[-1]['content'].splitlines()[-1]}" for request in requests]
        self.seen += [*answers, *(message["content"] for request in requests for message in request.messages)]
        counts = {"prompt_tokens": 9, "prompt_seconds": 1, "tokens": 99, "timed_tokens": 98, "seconds": 1}
        known = [80 * (self.seen.count(answer) > 1) for answer in answers]
        return [Reply(a, Measurement(**counts, drafted=n, accepted=n)) for a, n in zip(answers, known, strict=True)]


WORKLOADS = {
    "one": ["A?"],
    "several": ["A?", "B?", "C?", "D?", "E?", "F?", "G?"],
    "a copy": ["A?", "B?", "A?"],
    "later turns first": [turn(2), "A?", turn(0), turn(1), turn(3)],
}
each_workload = pytest.mark.parametrize(
    "workload",
    [
        pytest.param(Workload(SweepOptions(prompts=prompts, concurrency=n, depth=depth)), id=f"{name}-{n}-{depth}")
        for name, prompts in WORKLOADS.items()
        for n, depth in ((1, 0), (2, 10), (4, 0))
    ],
)


@each_workload
def test_a_server_of_ours_runs_every_prompt_unseen(workload):
    engine, concurrency = Remembering(), workload.options.concurrency
    spec = RunSpec(ngram_setting("ngram-mod"), 1, range(len(workload.requests)))
    run = Runner(engine, workload.requests, concurrency).run(spec)
    assert {sample.prompt for sample in run.samples} == set(range(len(workload.requests)))
    assert not any(sample.drafted for sample in run.samples)
    assert engine.sizes == {concurrency}
    if concurrency == 1:  # only a copy costs a restart: turns are put in their order
        assert engine.starts == 1 + len(workload.requests) - len({str(r.messages) for r in workload.requests})


def swept(workload, *settings):
    return Sweep(workload.options, Prepared(Remembering(forgets=False), Plan(settings), {}), workload).measure()


@each_workload
def test_a_running_server_gets_each_prompt_once(workload):
    (trial,) = swept(workload, Setting("live", "unknown", 0, never_forgets=True)).trials
    assert len(trial.samples) == len({str(request.messages) for request in workload.requests})
    assert not trial.error and not any(sample.drafted for sample in trial.samples)


def test_a_server_that_remembers_unannounced_is_found_out():
    workload = Workload(SweepOptions(prompts=["A long question?", "Another long one?", "B?"], passes=2))
    servers = (Setting(name, "unknown", 0, options={"url": name}) for name in ("one", "two"))
    assert swept(workload, *servers).verdict.cause == "seen-prompts"
