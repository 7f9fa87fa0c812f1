"""How tune spends its minutes, by how fast the server gives one short answer. What the user gave is kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from specdec.engines.protocol import Setting
from specdec.errors import ExternalError
from specdec.measure.measurements import total
from specdec.measure.runs import SHORT_ANSWER, STEADY_SECONDS, Runs
from specdec.search.confirm import ENOUGH_PASSES, OPENING_PASSES, Passes
from specdec.search.sweep import SCOUTING_SHARE, Sweep

USUAL_BUDGET = 270  # with the steps around it, five minutes
CHECK_BUDGET = 50
_EACH_FURTHER_DRAFTER = 0.3
_FOR_THE_SERVER, _SERVER_SHARE = 150, 0.3  # for its rows: on top of the usual budget, or of the user's
_TUNED_BASELINE_SHARE = 0.1  # on top, for the third setting that is then confirmed
_WHEN_SPILLED = 510  # with the steps around it, under ten minutes
_LOAD_SHARE, _DECIDING_LOAD_SHARE = 0.14, 0.3
_STARTS, _SCOUTING_RUNS = 40, 16  # that the usual budget must hold, and its time for scouting
_SERVER_STARTS, _STARTS_A_SERVER_ROW = 10, 5  # that its time must hold, and the most for close settings
_LOAD_OVERRUN = 1.5  # of its share. Beyond this, a load that decides nothing gets one pass
_SLOW_ANSWER = 15  # seconds
_UNCUT_PASSES = 2
_FEWEST_TO_TELL = 4  # passes that the usual budget grows to hold, even if scouting has overrun
_LONGEST_SCOUTED, _ORDINARY, _WITH_REASONING = 128, 192, 2048  # tokens an answer
_LONGEST_IN_ANY_CASE = 512  # of the answers that the prompts really got; longer ones as the time allows
# A plain step hardly depends on the text, so some seconds show its pace. But it slows a little with every token.
_PLAIN_SECONDS, _FEWEST_PLAIN, _MOST_TOKENS_CUT = 3, 8, 176
_FEWEST_PROMPTS, _ENOUGH_PROMPTS = 3, 5  # to scout on; with fewer than enough, answers get shorter first


@dataclass(frozen=True)
class _Pace:
    """In seconds."""

    start: float  # with the warm-up
    prompt: float  # while scouting, when a long one is read only once
    filling: float  # what reading all of it adds
    token: float
    reasons: bool

    def tokens_in(self, seconds: float, fewest: int, most: int) -> int:
        return min(max(int((seconds - self.prompt) / self.token) // 8 * 8, fewest), most)

    def request(self, tokens: int) -> float:
        return self.prompt + tokens * self.token

    def plain_tokens(self, tokens: int, seconds: float = _PLAIN_SECONDS) -> int:
        """Of an answer of so many, those that plain decoding is timed on."""
        return self.tokens_in(self.prompt + seconds, max(_FEWEST_PLAIN, tokens - _MOST_TOKENS_CUT), tokens)


def _pace_of(setting: Setting, runs: Runs) -> _Pace:
    run = runs.short_answer(setting)
    if run.error:
        raise runs.runner.first_failure or ExternalError(run.error)
    prompt, answer = (total(run.samples, name) / len(run.samples) for name in ("prompt_seconds", "seconds"))
    return _Pace(
        start=max(run.seconds - (prompt + answer) * len(run.samples), 0),
        prompt=prompt,
        filling=run.filling_seconds / 2,  # the warm-up has a prompt of its own
        token=total(run.samples, "seconds") / total(run.samples, "timed_tokens"),
        reasons=bool(run.samples[0].reasoning_share),
    )


@dataclass(frozen=True)
class Scouting:
    prompts: Sequence[int]
    tokens: int
    deadline: float
    closer_seconds: float  # that one row may spend on close settings
    round_seconds: float = 0  # of a start that times single rounds


class Budget:
    def __init__(self, sweep: Sweep, runs: Runs, setting: Setting, *, may_grow: bool, tuned_seconds: float = 0) -> None:
        """By the pace of `setting`. `tuned_seconds` have gone on the server's rows."""
        self._sweep, self._options, self._count = sweep, sweep.options, runs.prompt_count
        self._middling = runs.runner.middling
        self._scouting_pace = pace = _pace_of(setting, runs)
        self._first_pace = _pace_of(sweep.prepared.plan.settings[0], runs)  # that run is always made first
        self._pace = pace if runs.runner.reads_once else replace(pace, prompt=pace.prompt + self._first_pace.filling)
        self._is_length_given = "max_tokens" in self._options.model_fields_set
        self._traffic = sweep.workload.traffic
        usual_tokens = min(self._traffic.max_tokens or _ORDINARY, _LONGEST_IN_ANY_CASE)
        self._tokens = self._options.max_tokens if self._is_length_given else usual_tokens
        self._growth = 1 + _EACH_FURTHER_DRAFTER * max(len(sweep.prepared.plan.lengths) - 1, 0)
        a_pair = self._pace.request(self._tokens) + self._pace.request(pace.plain_tokens(self._tokens))
        self._is_spilled = sweep.prepared.host.is_spilled
        for_starts = 0 if self._is_spilled else _STARTS * pace.start  # a spilled model's would outlast all patience
        needed = max(_FEWEST_TO_TELL * (a_pair + 2 * pace.start) / (1 - SCOUTING_SHARE), for_starts)
        self._may_overrun = may_grow and not self._options.budget
        self._uncut = _FEWEST_TO_TELL if self._may_overrun else _UNCUT_PASSES
        usual = max(USUAL_BUDGET, round(needed, -1) * may_grow) * self._growth
        self._spent, self._are_passes_dear = tuned_seconds, False
        self._left = max(self._options.budget - tuned_seconds, 0) if self._options.budget else usual
        # A model that does not fit its GPUs has twice as many rows. They get what the server's have left.
        unspent = max(_FOR_THE_SERVER - tuned_seconds - (usual - USUAL_BUDGET * self._growth), 0)
        self._more_scouting = unspent * (self._is_spilled and not self._options.budget)
        self.seconds = self._spent + self._more_scouting + self._left

    @property
    def holds_a_verdict(self) -> bool:
        """Whether the passes that are made in any case fit in."""
        return 2 * _UNCUT_PASSES * (self._pace.start + self._pace.request(self._tokens)) < self._left

    @property
    def has_long_prompts(self) -> bool:
        return bool(self._first_pace.filling)

    def allow_third_setting(self) -> None:
        """Two passes give an interval too wide for the server's gain. A fourth of all three must fit the time."""
        self._uncut = OPENING_PASSES
        if not self._options.budget:
            self.seconds = max(self.seconds + _TUNED_BASELINE_SHARE * self._left, _WHEN_SPILLED * self._is_spilled)
            self._are_passes_dear = self._is_spilled and self._pace.request(self._tokens) > _SLOW_ANSWER

    def for_the_server(self) -> Scouting:
        """A plain step hardly depends on the prompt, so the one that has run is enough."""
        pace = self._scouting_pace
        tokens = pace.tokens_in(min(pace.start, pace.prompt + _PLAIN_SECONDS), 2 * _FEWEST_PLAIN, _LONGEST_SCOUTED)
        a_run = pace.start + pace.request(tokens)
        most = self._left * _SERVER_SHARE if self._options.budget else max(_FOR_THE_SERVER, _SERVER_STARTS * a_run)
        at_once = min(self._options.concurrency, self._count)
        prompts = range(at_once) if at_once > 1 else [self._middling]
        return Scouting(prompts, tokens, most, _STARTS_A_SERVER_ROW * a_run)

    def for_drafting(self) -> Scouting:
        pace, seconds = self._scouting_pace, SCOUTING_SHARE * self._left + self._more_scouting
        a_run = seconds / self._growth / _SCOUTING_RUNS / (2 if self._is_spilled else 1)
        a_run = max(a_run - pace.start, a_run / 4)  # of answers
        if self._is_spilled:  # steps that the CPU and a GPU share are uneven, so a few misjudge a setting
            a_run = max(a_run, min(pace.start, STEADY_SECONDS))
        batches = -(-self._count // self._options.concurrency)
        tokens = pace.tokens_in(a_run / min(_ENOUGH_PROMPTS, batches), SHORT_ANSWER, _LONGEST_SCOUTED)
        tokens = min(tokens, self._tokens)
        fewest = _ENOUGH_PROMPTS if self._is_spilled else _FEWEST_PROMPTS
        prompts = max(self._prompts_in(a_run, pace, tokens), min(fewest, self._count))
        if self._pace.prompt > a_run:  # each drafter must read each of them once
            prompts = min(prompts, _FEWEST_PROMPTS)
        closer = 0 if self._is_spilled else seconds / 3  # there, one look would cost as much as a whole row
        return Scouting(range(prompts), tokens, self._spent + seconds, closer, a_run / 2)

    def for_confirming(self) -> Passes:
        pace, entry, tokens = self._pace, self._sweep.prepared.entry, self._tokens
        a_run = ((1 - SCOUTING_SHARE) * self._left - self._load_seconds) / (2 * ENOUGH_PASSES)
        longest = self._traffic.max_tokens or (_WITH_REASONING if pace.reasons else tokens)
        if longest > tokens and not self._is_length_given:  # then half as many passes must do
            room = (entry.served.context if entry else self._sweep.workload.context) // 2
            tokens = pace.tokens_in(2 * a_run - pace.start, tokens, min(longest, max(room, tokens)))
        worth_a_start = min(pace.start, STEADY_SECONDS)
        size = self._prompts_in(max(a_run - pace.start, worth_a_start), pace, tokens)
        if pace.request(tokens) > _SLOW_ANSWER and size == 1 and self._may_halve:
            size, tokens = 2, tokens // 2
        passes = self._in_shares(size, self.seconds - self._load_seconds, self._uncut, tokens)
        passes = replace(passes, is_dear=self._are_passes_dear, may_overrun=self._may_overrun)
        if self._options.concurrency > 1:
            return passes
        passes = replace(passes, pool=len(self._sweep.workload.reading.pool))
        first = self._first_pace.plain_tokens(tokens, min(pace.request(tokens), _PLAIN_SECONDS))
        return replace(passes, plain_tokens=pace.plain_tokens(tokens), first_tokens=first)

    def for_load(self) -> Passes | None:
        """A full batch takes between one request's time and that of all in a row."""
        if self._slots == 1:
            return None
        a_run = self._load_seconds / (2 * OPENING_PASSES * (2 if self._load_decides else 1))
        most = self.for_confirming().max_tokens
        tokens = self._pace.tokens_in((a_run - self._pace.start) * 2 / self._slots, min(SHORT_ANSWER, most), most)
        deadline = self.seconds if self._load_decides else 0
        is_too_slow = self._pace.start + self._pace.request(tokens) > _LOAD_OVERRUN * a_run
        uncut = 1 if is_too_slow and not self._load_decides else OPENING_PASSES
        passes = self._in_shares(min(self._slots, self._count), deadline, uncut, tokens)
        return replace(passes, concurrency=self._slots)

    def for_a_check(self) -> Passes:
        """Short answers, so that a minute holds enough passes."""
        pace, seconds = self._pace, self._options.budget or CHECK_BUDGET
        a_run = seconds / (2 * (OPENING_PASSES + 2)) - pace.start
        tokens = self._tokens if self._is_length_given else pace.tokens_in(a_run, SHORT_ANSWER, self._tokens)
        return self._in_shares(self._prompts_in(a_run, pace, tokens), seconds, _UNCUT_PASSES, tokens)

    @property
    def _may_halve(self) -> bool:
        """Prompts differ far more than an answer's halves. But answers to the user's often open by repeating them."""
        return not (self._sweep.workload.has_own_prompts or self._is_length_given or self._pace.reasons)

    @property
    def _slots(self) -> int:
        entry = self._sweep.prepared.entry
        slots = entry.served.slots if entry and "concurrency" not in self._options.model_fields_set else 1
        return min(slots, self._traffic.concurrency or slots)

    @property
    def _load_decides(self) -> bool:
        entry = self._sweep.prepared.entry
        return bool(entry and entry.must_gain_under_load)

    @property
    def _load_seconds(self) -> float:
        return self._left * (_DECIDING_LOAD_SHARE if self._load_decides else _LOAD_SHARE) if self._slots > 1 else 0

    def _prompts_in(self, seconds: float, pace: _Pace, tokens: int) -> int:
        return min(max(int(seconds / pace.request(tokens)), 1) * self._options.concurrency, self._count)

    def _in_shares(self, size: int, deadline: float, uncut: int, max_tokens: int) -> Passes:
        """Each pass takes the next prompts. All have their turn, if the time allows."""
        count = self._count
        shares = [sorted((number * size + at) % count for at in range(size)) for number in range(count)]
        opening = max(OPENING_PASSES, -(-count // size))
        passes = Passes(deadline, uncut, opening=opening, follows_search=True, shares=shares)
        return replace(passes, max_tokens=max_tokens, waits_for_all=True)
