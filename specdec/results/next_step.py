"""The one thing most likely to help, when nothing was shown to be faster."""

from typing import Literal

from specdec.results.reasons import is_held_back_by_acceptance
from specdec.results.result import SweepResult
from specdec.results.statistics import WORTHWHILE_SPEEDUP

NextStep = Literal["download", "verify", "more-time", "better-drafter", "own-prompts"]


def next_step(result: SweepResult, *, has_own_prompts: bool, lacks_consent: bool) -> NextStep | None:
    advice = result.recommendation
    rivals = [trial.speedup or 0 for trial in result.trials if trial.id != advice.baseline]
    if lacks_consent:
        return "download"
    if result.faulty_trials:
        return "verify"
    if advice.verdict == "inconclusive" and max(rivals, default=0) >= WORTHWHILE_SPEEDUP:
        return "more-time"
    if is_held_back_by_acceptance(result):
        return "better-drafter"
    return None if has_own_prompts else "own-prompts"
