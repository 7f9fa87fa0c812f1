"""Share out tune's budget, by how fast this machine turns out to be."""

from dataclasses import dataclass, replace

from specdec import progress
from specdec.engines.adapter import Prepared
from specdec.errors import ExternalError
from specdec.measure.journal import Journal
from specdec.measure.measurements import Run, RunSpec
from specdec.measure.round_timing import middling_requests
from specdec.measure.runner import Runner
from specdec.measure.warnings import busy_machine
from specdec.workload.workload import Workload

USUAL_BUDGET = 260  # with the steps around it, five minutes
_EACH_FURTHER_DRAFTER = 0.3
SCOUTING_SHARE = 0.35
_LOAD_SHARE, _DECIDING_LOAD_SHARE = 0.14, 0.3
LOAD_PASSES = 3
_FEWEST_PASSES, _ENOUGH_PASSES = 4, 8  # of the confirmation
_STARTS, _SCOUTING_RUNS = 30, 12  # that a budget must hold
_FIRST_TOKENS, _SHORTEST, _LONGEST_SCOUTED, _ORDINARY, _WITH_REASONING = 16, 32, 128, 192, 2048  # tokens an answer
_FEWEST_PROMPTS, _ENOUGH_PROMPTS = 3, 5  # to scout on; with fewer than enough, answers get shorter first


@dataclass(frozen=True)
class Sizes:
    budget: float
    scouting_prompts: int
    scouting_tokens: int
    prompts_a_pass: int  # of the confirmation
    load_slots: int  # 0: the leader is not timed with all slots busy
    load_tokens: int
    load_seconds: float


def sized(workload: Workload, given: float | None, prepared: Prepared, journal: Journal) -> tuple[Workload, Sizes]:
    """The workload to confirm on, and what fits into the budget. What the user gave is kept.

    A run that goes on from an earlier one takes that one's first timing from the journal, and so gets the same sizes.
    """
    options, entry = workload.options, prepared.entry
    if not (run := next(iter(journal.read()), None)):
        run = _first_timing(workload, prepared)
        journal.append(run)
        for warning in busy_machine([run]):
            progress.warn(warning)
    sample = run.samples[0]
    token_seconds = sample.seconds / sample.timed_tokens
    start_seconds = max(run.seconds - sample.prompt_seconds - sample.seconds, 0)  # with the warm-up

    def answer_seconds(tokens: int) -> float:
        return sample.prompt_seconds + tokens * token_seconds

    def tokens_in(seconds: float, fewest: int, most: int) -> int:
        return min(max(int((seconds - sample.prompt_seconds) / token_seconds) // 8 * 8, fewest), most)

    is_length_given = "max_tokens" in options.model_fields_set
    tokens = options.max_tokens if is_length_given else _ORDINARY
    needed = 2 * _FEWEST_PASSES * answer_seconds(tokens) / (1 - SCOUTING_SHARE) + _STARTS * start_seconds
    budget = given or budget_for(len(prepared.plan.ladders), max(USUAL_BUDGET, round(needed, -1)))
    slots = entry.served.slots if entry and "concurrency" not in options.model_fields_set else 1
    load_share = _DECIDING_LOAD_SHARE if entry and entry.must_gain_under_load else _LOAD_SHARE
    load_seconds = load_share * budget if slots > 1 else 0
    confirming = (1 - SCOUTING_SHARE) * budget - load_seconds
    if sample.reasoning_share and not is_length_given:
        room = (entry.served.context if entry else workload.context) // 2
        longest = min(_WITH_REASONING, max(room, tokens))
        tokens = tokens_in(confirming / (2 * _FEWEST_PASSES) - start_seconds, tokens, longest)

    batches = -(-len(workload.prompts) // options.concurrency)

    def prompts_in(seconds: float, tokens: int, fewest: int) -> int:
        count = min(int(seconds / answer_seconds(tokens)), batches) * options.concurrency
        return min(max(count, fewest, options.concurrency), len(workload.prompts))

    scouting = SCOUTING_SHARE * budget / _SCOUTING_RUNS
    scouting_tokens = tokens_in(scouting / min(_ENOUGH_PROMPTS, batches), _SHORTEST, _LONGEST_SCOUTED)
    # A full batch takes between one request's time and that of all in a row.
    batch_seconds = (load_seconds / (2 * LOAD_PASSES) - start_seconds) / max(slots / 2, 1)
    progress.note(f"Measuring for up to {budget / 60:.1f} minutes. The verdict is on answers of up to {tokens} tokens.")
    return workload.in_mixed_order(max_tokens=tokens), Sizes(
        budget,
        scouting_prompts=prompts_in(scouting, scouting_tokens, _FEWEST_PROMPTS),
        scouting_tokens=min(scouting_tokens, tokens),
        prompts_a_pass=prompts_in(confirming / (2 * _ENOUGH_PASSES) - start_seconds, tokens, 1),
        load_slots=slots if load_seconds else 0,
        load_tokens=tokens_in(batch_seconds, _SHORTEST, tokens),
        load_seconds=load_seconds,
    )


def budget_for(drafters: int, usual: float = USUAL_BUDGET) -> float:
    return usual * (1 + _EACH_FURTHER_DRAFTER * max(drafters - 1, 0))


def _first_timing(workload: Workload, prepared: Prepared) -> Run:
    """A few tokens after a prompt of middling length."""
    for request in middling_requests(workload.requests):
        runner = Runner(prepared.engine, [replace(request, max_tokens=_FIRST_TOKENS)], workload.options.concurrency)
        run = runner.visit(RunSpec(prepared.plan.settings[0], 0, [0], is_scouting=True))
        if not run.error:
            return run
    raise runner.first_failure or ExternalError(str(run.error))
