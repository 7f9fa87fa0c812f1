"""Make one run: start the engine, warm it up, and time answers or single rounds."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

from specdec import progress, storage
from specdec.catalog import EXPERT_CACHE, NO_DRAFTING, UNKNOWN_METHOD, is_lookup
from specdec.engines.protocol import BatchSession, Engine, FillableSession, Reply, Session, SingleRounds, in_parallel
from specdec.errors import ExternalError
from specdec.measure.measurements import Run, RunSpec, total
from specdec.measure.telemetry import Monitor, running_children
from specdec.measure.warnings import is_looping
from specdec.results.result import Measurement, Sample
from specdec.workload import replay_guard
from specdec.workload.requests import Request
from specdec.workload.workload import size_of

FEWEST_TURNS, MOST_TURNS = 3, 60  # of single rounds
_WARM_UP_TOKENS = 4  # beyond one whole draft. A GPU records its graph at the second step
_FILLS_A_CACHE = 32  # tokens, for that of the experts
_PATIENCE, _LEAST_TIMEOUT = 20, 120  # times the slowest request so far; seconds
_SURELY_DRAFTS = 64  # tokens, among which a drafter that works can't stay silent
_SCOUTING_SEEDS = 500  # so that no answer which chose the leader is part of its verdict
_LONG_ANSWER = {"role": "user", "content": "Write a long story about a journey across the sea."}


class Runner:
    def __init__(
        self, engine: Engine, requests: Sequence[Request], concurrency: int = 1, rounds: SingleRounds | None = None
    ) -> None:
        self._engine, self._requests, self._concurrency, self._rounds = engine, requests, concurrency, rounds
        self.reads_once = False  # also where answers are timed: their long opening is taken to be in the cache
        self.by_size = sorted(range(len(requests)), key=lambda index: size_of(requests[index]))
        self.middling = self.by_size[len(requests) // 2]
        self._bystanders = running_children()
        self._cut_answers: dict[tuple[int, int], list[str]] = defaultdict(list)
        self._slowest = 0.0  # a request's seconds, for each token that its batch may take
        self._filling_seconds = 0.0  # of the present run
        self.first_failure: ExternalError | None = None

    def run(self, spec: RunSpec) -> Run:
        """A failure is part of the answer, since it must cost one trial and no more."""
        max_tokens = spec.max_tokens or self._requests[0].max_tokens
        spec = replace(spec, max_tokens=max_tokens, concurrency=spec.concurrency or self._concurrency)
        run = self._attempt(spec)
        # Every speed-up rests on the baseline, so it gets a second chance.
        return self._attempt(spec) if run.error and spec.setting.method == NO_DRAFTING else run

    def _attempt(self, spec: RunSpec) -> Run:
        began, self._filling_seconds = time.monotonic(), 0
        try:
            if spec.fills_context:
                facts = self._fill_context(spec)
            elif spec.round_lengths and self._rounds:
                facts = self._time_rounds(self._rounds, spec)
            else:
                facts = self._answer(spec)
        except ExternalError as error:
            self.first_failure = self.first_failure or error
            facts = {"error": str(error)}
        facts |= {"seconds": time.monotonic() - began - self._filling_seconds, "filling_seconds": self._filling_seconds}
        return Run(trial=spec.setting.id, pass_number=spec.pass_number, **facts)

    def _fill_context(self, spec: RunSpec) -> dict[str, Any]:
        with progress.Task(f"Filling all slots of {spec.setting.id}"), self._engine.start(spec.setting) as session:
            began = time.monotonic()
            try:
                if isinstance(session, FillableSession):
                    session.fill_context()
            finally:
                self._filling_seconds = time.monotonic() - began
        return {}

    def _time_rounds(self, rounds: SingleRounds, spec: RunSpec) -> dict[str, Any]:
        def one(session: Session, request: Request, length: int) -> Sample | None:
            """None if it was not one whole round: the engine never accepts a drafted end of the text."""
            reply = session.generate(replace(rounds.one_round(request, length), reads_once=True))
            self._filling_seconds += reply.filling_seconds
            found = reply.measurement
            is_whole = found.seconds and found.drafted == found.accepted == length == found.timed_tokens - 1
            return Sample(**vars(found), start=spec.pass_number, prompt=0, text_digest="") if is_whole else None

        setting, middling = spec.setting, self._requests[self.middling]
        longer = replace(middling, messages=(*middling.messages[:-1], _LONG_ANSWER))
        samples: list[Sample] = []
        with (
            progress.Task(f"Timing rounds of {setting.id}") as task,
            self._engine.start(rounds.accepting_all(setting)) as session,
        ):
            # This also reads the prompt, and warms up.
            usable = next((request for request in (middling, longer) if one(session, request, setting.n_max)), None)
            end, turns = time.monotonic() + spec.seconds, 0
            while usable and turns < MOST_TURNS and (turns < FEWEST_TURNS or time.monotonic() < end):
                turn = [one(session, usable, length) for length in spec.round_lengths[:: -1 if turns % 2 else 1]]
                samples += filter(None, turn if all(turn) else ())
                turns += 1
                task.advance()
        if not samples:
            raise ExternalError(
                f"the engine did not draft a round of {setting.n_max} tokens",
                fix="A sweep with a list of lengths, such as --n-max 2,4,8, needs no single rounds.",
            )
        return {"samples": samples}

    def _answer(self, spec: RunSpec) -> dict[str, Any]:
        name = spec.setting.id + " with all slots busy" * (spec.concurrency > self._concurrency)
        title = f"Trying {name}" if spec.is_scouting else f"Measuring {name}, pass {spec.pass_number + 1}"
        samples: list[Sample] = []
        with progress.Task(title, len(spec.prompts)) as task, Monitor(self._bystanders) as monitor:
            for groups in self._groups_by_start(spec):
                with self._engine.start(spec.setting) as session:
                    self._warm_up(session, spec)
                    for group in groups:
                        samples += self._sample(session, group, spec)
                        task.reach(min(len(samples), len(spec.prompts)))
                    usage = monitor.usage()
        _require_meaning(spec.setting.method, samples, is_full=len(samples) >= len(self._requests))
        if self.by_size[-1] in spec.prompts:  # other prompts don't tell how long that one may take
            slowest = max(sample.prompt_seconds + sample.seconds for sample in samples)
            self._slowest = max(self._slowest, slowest / spec.max_tokens / spec.concurrency)
        shown = {name: getattr(session, name, None) for name in ("served", "spare_mib")}
        return {"samples": samples, "placement": session.placement, **shown, **vars(usage)}

    def _groups_by_start(self, spec: RunSpec) -> list[list[replay_guard.Group]]:
        prompts, size = replay_guard.in_turn_order(spec.prompts, self._requests), spec.concurrency
        if not spec.setting.never_forgets:
            # The last group is filled up from the start, so that every request has the same company.
            prompts += islice(cycle(tuple(prompts)), -len(prompts) % size)
        groups = [prompts[first : first + size] for first in range(0, len(prompts), size)]
        return replay_guard.lifetimes(groups, self._requests) if spec.setting.remembers else [groups]

    def _warm_up(self, session: Session, spec: RunSpec) -> None:
        has_cache = any(EXPERT_CACHE in word for word in self._engine.command(spec.setting))  # also the entry's own
        tokens = _FILLS_A_CACHE if has_cache else _WARM_UP_TOKENS + spec.setting.n_max
        request = replace(self._requests[self.by_size[0]], max_tokens=min(tokens, spec.max_tokens), reads_once=True)
        if spec.setting.remembers:
            request = replay_guard.warmup_request(request)
        self._generate(session, [request] * spec.concurrency, spec)

    def _sample(self, session: Session, group: replay_guard.Group, spec: RunSpec) -> list[Sample]:
        requests = [replace(self._requests[index], max_tokens=spec.max_tokens) for index in group]
        if spec.is_scouting or self.reads_once:  # scouting is about the steps alone
            requests = [replace(request, reads_once=True) for request in requests]
        company = [replay_guard.warmup_request(requests[0]) for _ in range(spec.concurrency - len(group))]
        began, samples = time.monotonic(), []
        replies = self._generate(session, [*requests, *company], spec)
        filling = sum(reply.filling_seconds for reply in replies)
        if spec.waits_for_all and len(replies) > 1:
            _stretch_to_the_last([reply.measurement for reply in replies], time.monotonic() - began - filling)
        for index, reply in zip(group, replies, strict=False):
            facts: dict[str, Any] = {
                **reply.measurement.model_dump(exclude={"rounds", "accepted_at"} if company else None),  # theirs too
                "text_digest": storage.short_digest(self._as_first_seen(index, reply, spec.max_tokens)),
                "looping": is_looping(reply.text),
                "reasoning_share": reply.reasoning_share,
            }
            samples.append(Sample(**facts, start=spec.pass_number, prompt=index))
        return samples

    def _as_first_seen(self, prompt: int, reply: Reply, max_tokens: int) -> str:
        """At the token limit ik_llama.cpp drops the text of its last round's drafts. That is no other answer."""
        if not reply.text or reply.measurement.tokens < max_tokens:
            return reply.text
        for text in self._cut_answers[prompt, max_tokens]:
            if text.startswith(reply.text) or reply.text.startswith(text):
                return text
        self._cut_answers[prompt, max_tokens].append(reply.text)
        return reply.text

    def _generate(self, session: Session, requests: Sequence[Request], spec: RunSpec) -> list[Reply]:
        longest = self._slowest * spec.max_tokens * spec.concurrency
        timeout = max(_LEAST_TIMEOUT, _PATIENCE * longest) if longest else Request.timeout
        # Sampled answers get a new seed in each pass, the same for every setting.
        shift = spec.pass_number + _SCOUTING_SEEDS * spec.is_scouting
        requests = [replace(r, timeout=timeout, seed=r.seed + (shift if r.temperature else 0)) for r in requests]
        if isinstance(session, BatchSession):
            replies = session.generate_together(requests)
        else:
            replies = in_parallel(session.generate, requests)
        self._filling_seconds += sum(reply.filling_seconds for reply in replies)
        return replies


def _stretch_to_the_last(batch: Sequence[Measurement], waited: float) -> None:
    """The engine's own times leave out a request's wait for its turn, and favour those that leave the batch early."""
    until_all = max(waited, *(each.prompt_seconds + each.seconds for each in batch))
    for each in batch:
        each.seconds = until_all - each.prompt_seconds


def _require_meaning(method: str, samples: Sequence[Sample], *, is_full: bool) -> None:
    drafted = total(samples, "drafted")
    if not any(sample.timed_tokens and sample.seconds for sample in samples):
        raise ExternalError("every answer ended at its first token", fix="Use prompts that call for longer answers.")
    if method == NO_DRAFTING and drafted:
        raise ExternalError(
            "the engine drafted in the trial without drafting", fix="Remove the drafting settings from its config.ini."
        )
    always_drafts = method not in (NO_DRAFTING, UNKNOWN_METHOD) and not is_lookup(method)
    if always_drafts and not drafted and (is_full or total(samples, "timed_tokens") >= _SURELY_DRAFTS):
        raise ExternalError(
            "nothing was drafted",
            fix="Run specdec verify on the pair, and check the engine flags and --max-tokens.",
        )
