"""A result's ties in words, for the terminal and the reports alike."""

from specdec.catalog import NO_DRAFTING
from specdec.results.result import SweepResult, Trial

_ALIKE = 1.1  # a tie between speeds further apart than this says only that the runs were few
_MOST_NAMES = 4


def ties_in_words(result: SweepResult, best: Trial) -> str:
    """A sentence with a space before it, or nothing."""
    tied = [trial for trial in result.trials if trial.id in result.recommendation.ties]
    if not tied:
        return ""
    names = ["no drafting" if trial.id == NO_DRAFTING else trial.id for trial in tied]
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    listed = ", ".join(names[:_MOST_NAMES]) + more
    speeds = [trial.tokens_per_second or 0 for trial in (best, *tied)]
    if max(speeds) > _ALIKE * min(speeds):
        return f" The runs were too few to tell it from {listed}."
    return f" It ties with {listed}."
