"""Hold a result against a recipe's [require] table."""

from collections.abc import Iterator

from specdec.recipe.schema import RequireTable
from specdec.results.result import SweepResult
from specdec.results.verdict import judge


def missed_requirements(floors: RequireTable, result: SweepResult) -> Iterator[str]:
    """A speed-up is that of whole requests, and one above 1 counts only with the verdict that it is faster."""
    verdict, name = judge(result), result.recommendation.best_drafting
    rate = result.trial(name).acceptance_rate if name and not result.synthetic else None
    if floors.acceptance is not None and (rate is None or rate < floors.acceptance):
        found = "it was not measured" if rate is None else f"{name} has {rate:.3f}"
        yield f"acceptance must be at least {floors.acceptance:g}, but {found}"
    if floors.speedup is None:
        return
    wanted, gain = f"speedup must be at least {floors.speedup:g}", verdict.whole_requests
    if gain is None or result.synthetic:
        yield f"{wanted}, but it was not measured"
    elif gain.speedup < floors.speedup:
        yield f"{wanted}, but {verdict.leader} has {gain.speedup:.3f} on whole requests"
    elif floors.speedup >= 1 and verdict.outcome != "faster":
        yield f"{wanted}, but the verdict is {verdict.outcome}"
