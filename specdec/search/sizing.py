"""Cut a workload to what this machine can measure many times within the budget."""

from dataclasses import replace

from specdec import progress
from specdec.engines.plan import Plan
from specdec.engines.protocol import Engine, Setting
from specdec.errors import ExternalError
from specdec.measure.journal import Journal
from specdec.measure.measurements import Run, RunSpec
from specdec.measure.round_timing import middling_requests
from specdec.measure.runner import Runner
from specdec.workload.workload import Workload

USUAL_BUDGET = 200
_PASSES, _STARTS = 12, 30  # that a budget must hold
_EACH_FURTHER_DRAFTER = 0.3
_GAUGE_TOKENS = 16
_ANSWER_LENGTHS = (128, 96, 64, 48, 32)
_FEWEST_PROMPTS, _ENOUGH_PROMPTS = 3, 5  # with fewer than enough, answers get shorter first


def sized(
    workload: Workload, given: float | None, engine: Engine, plan: Plan, journal: Journal
) -> tuple[Workload, float]:
    """With a budget, and with the number of prompts and of tokens that suit it. What the user gave is kept.

    A run that goes on from an earlier one takes that one's gauge from the journal, and so gets the same size.
    """
    options = workload.options
    if not (visit := next(iter(journal.read()), None)):
        visit = _gauge(workload, engine, plan.settings[0])
        journal.append(visit)
    (sample,) = visit.samples
    token_seconds = sample.seconds / sample.timed_tokens
    start_seconds = max(visit.seconds - 2 * (sample.prompt_seconds + sample.seconds), 0)  # it also warmed up

    def request_seconds(tokens: int) -> float:
        return sample.prompt_seconds + tokens * token_seconds

    lengths = (options.max_tokens,) if "max_tokens" in options.model_fields_set else _ANSWER_LENGTHS
    shortest_pass = min(_FEWEST_PROMPTS, len(workload.prompts)) * request_seconds(lengths[-1])
    budget = given or max(USUAL_BUDGET, round(_PASSES * shortest_pass + _STARTS * start_seconds, -2))
    enough = min(_ENOUGH_PROMPTS, len(workload.prompts))
    tokens = next((n for n in lengths if enough * request_seconds(n) <= budget / _PASSES), lengths[-1])
    count = max(int(budget / _PASSES / request_seconds(tokens)), _FEWEST_PROMPTS)
    budget = given or budget_for(len(plan.ladders), budget)
    smaller = workload.cut(count, max_tokens=tokens)
    progress.note(
        f"Measuring {len(smaller.prompts)} of the {len(workload.prompts)} prompts, "
        f"with answers of up to {tokens} tokens, for up to {budget / 60:.1f} minutes."
    )
    return smaller, budget


def budget_for(drafters: int, usual: float = USUAL_BUDGET) -> float:
    return usual * (1 + _EACH_FURTHER_DRAFTER * max(drafters - 1, 0))


def _gauge(workload: Workload, engine: Engine, baseline: Setting) -> Run:
    """A few tokens after a prompt of middling length."""
    for request in middling_requests(workload.requests):
        runner = Runner(engine, [replace(request, max_tokens=_GAUGE_TOKENS)])
        visit = runner.visit(RunSpec(baseline, 0, [0], is_scouting=True))
        if not visit.error:
            return visit
    raise runner.first_failure or ExternalError(str(visit.error))
