"""Make one visit to an engine: start it, warm it up, and time the prompts."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from specdec import progress, storage
from specdec.catalog import NO_DRAFTING, UNKNOWN_METHOD, is_lookup
from specdec.engines.protocol import BatchSession, Engine, Reply, Session, in_parallel
from specdec.errors import ExternalError
from specdec.measure.measurements import Run, RunSpec
from specdec.measure.telemetry import Monitor, running_children
from specdec.measure.warnings import is_looping
from specdec.results.result import Measurement, Sample
from specdec.workload import replay_guard
from specdec.workload.requests import Request
from specdec.workload.workload import size_of

_WARM_UP_TOKENS = 8  # beyond one whole draft
_PATIENCE = 20  # times the slowest request so far
_LEAST_TIMEOUT = 120
_SURELY_DRAFTS = 64  # tokens
_SCOUTING_SEEDS = 500  # so that no answer which chose the leader is part of its verdict


class Share(RunSpec):
    """A visit that runs just its own prompts, whatever the setting."""


class Runner:
    def __init__(self, engine: Engine, requests: Sequence[Request], concurrency: int = 1) -> None:
        self._engine, self._requests, self._concurrency = engine, requests, concurrency
        self._bystanders = running_children()
        self._cut_answers: dict[int, list[str]] = defaultdict(list)
        self._slowest: float | None = None  # seconds for each token that a request may take
        self.first_failure: ExternalError | None = None

    def visit(self, order: RunSpec) -> Run:
        """A failure is part of the answer, since it must cost one trial and no more."""
        if order.setting.looks_up and not isinstance(order, Share) and not order.max_tokens:
            order = replace(order, prompts=range(len(self._requests)))
        visit = self._attempt(order)
        # Every speed-up rests on the baseline, so it gets a second chance.
        if visit.error and order.setting.method == NO_DRAFTING:
            visit = self._attempt(order)
        return visit

    def _attempt(self, order: RunSpec) -> Run:
        visit = Run(trial=order.setting.id, pass_number=order.pass_number, seconds=0)
        began = time.monotonic()
        name = order.setting.id
        title = f"Trying {name}" if order.is_scouting else f"Measuring {name}, pass {order.pass_number + 1}"
        samples: list[Sample] = []
        try:
            with progress.Task(title, len(order.prompts)) as task, Monitor(self._bystanders) as monitor:
                for groups in self._groups_by_start(order):
                    with self._engine.start(order.setting) as session:
                        self._warm_up(session, order)
                        for group in groups:
                            samples += self._sample(session, group, order)
                            task.reach(min(len(samples), len(order.prompts)))
                        usage = monitor.usage()
                _require_meaning(order, samples, is_full=len(samples) >= len(self._requests) or _is_long(samples))
            visit = visit.model_copy(
                update={
                    "samples": samples,
                    "placement": session.placement,
                    "served": getattr(session, "served", None),
                    **vars(usage),
                }
            )
            self._slowest = max(
                self._slowest or 0, *((s.prompt_seconds + s.seconds) / self._limit(order) for s in samples)
            )
        except ExternalError as error:
            self.first_failure = self.first_failure or error
            visit.error = str(error)
        visit.seconds = time.monotonic() - began
        return visit

    def _groups_by_start(self, order: RunSpec) -> list[list[replay_guard.Group]]:
        prompts, size = replay_guard.in_turn_order(order.prompts, self._requests), self._batch_size(order)
        if not order.setting.never_forgets:
            # The last group is filled up from the start, so that every request has the same company.
            prompts += islice(cycle(tuple(prompts)), -len(prompts) % size)
        groups = [prompts[first : first + size] for first in range(0, len(prompts), size)]
        return replay_guard.lifetimes(groups, self._requests) if order.setting.remembers else [groups]

    def _limit(self, order: RunSpec) -> int:
        return order.max_tokens or self._requests[0].max_tokens

    def _batch_size(self, order: RunSpec) -> int:
        return order.concurrency or self._concurrency

    def _warm_up(self, session: Session, order: RunSpec) -> None:
        shortest = min(self._requests, key=size_of)
        request = replace(shortest, max_tokens=min(_WARM_UP_TOKENS + order.setting.n_max, shortest.max_tokens))
        if order.setting.remembers:
            request = replay_guard.warmup_request(request)
        self._generate(session, [request] * self._batch_size(order), order)

    def _sample(self, session: Session, group: replay_guard.Group, order: RunSpec) -> list[Sample]:
        requests = [self._requests[index] for index in group]
        requests = [replace(request, max_tokens=self._limit(order)) for request in requests]
        company = [replay_guard.warmup_request(requests[0]) for _ in range(self._batch_size(order) - len(group))]
        began, samples = time.monotonic(), []
        replies = self._generate(session, [*requests, *company], order)
        if order.waits_for_all and len(replies) > 1:
            _stretch_to_the_last([reply.measurement for reply in replies], time.monotonic() - began)
        for index, reply in zip(group, replies, strict=False):
            facts: dict[str, Any] = {
                **reply.measurement.model_dump(exclude={"rounds", "accepted_at"} if company else None),  # theirs too
                "text_digest": storage.short_digest(self._as_first_seen(index, reply)),
                "looping": is_looping(reply.text),
                "reasoning_share": reply.reasoning_share,
            }
            samples.append(Sample(**facts, start=order.pass_number, prompt=index))
        return samples

    def _as_first_seen(self, prompt: int, reply: Reply) -> str:
        """At the token limit ik_llama.cpp drops the text of its last round's drafts. That is no other answer."""
        if not reply.text or reply.measurement.tokens < self._requests[prompt].max_tokens:
            return reply.text
        for text in self._cut_answers[prompt]:
            if text.startswith(reply.text) or reply.text.startswith(text):
                return text
        self._cut_answers[prompt].append(reply.text)
        return reply.text

    def _generate(self, session: Session, requests: Sequence[Request], order: RunSpec) -> list[Reply]:
        tokens = self._limit(order) * self._batch_size(order) / self._concurrency
        timeout = max(_LEAST_TIMEOUT, _PATIENCE * self._slowest * tokens) if self._slowest else Request.timeout
        # Sampled answers get a new seed in each pass, the same for every setting.
        shift = order.pass_number + _SCOUTING_SEEDS * order.is_scouting
        requests = [replace(r, timeout=timeout, seed=r.seed + (shift if r.temperature else 0)) for r in requests]
        if isinstance(session, BatchSession):
            return session.generate_together(requests)
        return in_parallel(session.generate, requests)


def _stretch_to_the_last(batch: Sequence[Measurement], waited: float) -> None:
    """The engine's own times leave out a request's wait for its turn, and favour those that leave the batch early."""
    until_all = max(waited, *(each.prompt_seconds + each.seconds for each in batch))
    for each in batch:
        each.seconds = until_all - each.prompt_seconds


def _require_meaning(order: RunSpec, samples: Sequence[Sample], *, is_full: bool) -> None:
    method, drafted = order.setting.method, sum(sample.drafted for sample in samples)
    if not any(sample.timed_tokens and sample.seconds for sample in samples):
        raise ExternalError("every answer ended at its first token", fix="Use prompts that call for longer answers.")
    if method == NO_DRAFTING and drafted:
        raise ExternalError(
            "the engine drafted in the trial without drafting", fix="Remove the drafting settings from its config.ini."
        )
    always_drafts = method not in (NO_DRAFTING, UNKNOWN_METHOD) and not is_lookup(method)
    if always_drafts and is_full and not drafted:
        raise ExternalError(
            "nothing was drafted",
            fix="Run specdec verify on the pair, and check the engine flags and --max-tokens.",
        )


def _is_long(samples: Sequence[Sample]) -> bool:
    """Long enough that a drafter which works can't have stayed silent."""
    return sum(sample.timed_tokens for sample in samples) >= _SURELY_DRAFTS
