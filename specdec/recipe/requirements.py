"""Hold a result against a recipe's [require] table."""

from collections.abc import Iterator

from specdec.recipe.schema import RequireTable
from specdec.results.result import SweepResult


def missed_requirements(floors: RequireTable, result: SweepResult) -> Iterator[str]:
    name = result.recommendation.best_drafting
    for key, floor in floors.model_dump(exclude_none=True).items():
        value = name and getattr(result.trial(name), "acceptance_rate" if key == "acceptance" else key)
        is_against_itself = key == "speedup" and name == result.recommendation.baseline
        if result.synthetic or is_against_itself or not isinstance(value, float):
            yield f"{key} must be at least {floor:g}, but it was not measured"
        elif value < floor:
            yield f"{key} must be at least {floor:g}, but {name} has {value:.3f}"
