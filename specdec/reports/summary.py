"""What a report says, whatever form it takes. `report --json` prints it."""

from typing import Literal

from pydantic import BaseModel, Field

from specdec.catalog import CURRENT
from specdec.results.result import CategoryFigures, Gain, Outcome


class Row(BaseModel):
    id: str
    method: str  # a stack's are joined by +
    n_max: int | None
    series: str = Field("", exclude=True)  # the line that it is on in a chart
    estimated: bool = False  # predicted from other trials, not measured
    requests: int = 0
    tokens_per_second: float | None = None
    prompt_tokens_per_second: float | None = None
    speedup: float | None = None
    speedup_interval: tuple[float, float] | None = None
    whole_requests_speedup: float | None = None  # of a log: with the time that its prompts took
    accepted: int | None = None
    drafted: int | None = None
    acceptance_rate: float | None = None
    mean_accepted_length: float | None = None
    estimated_round_cost: float | None = None  # in plain tokens
    accepted_at: list[float] | None = None
    categories: dict[str, CategoryFigures] = {}
    error: str | None = None


class RequestGroup(BaseModel):
    label: str
    requests: int
    prompt_tokens: int  # their mean
    accepted: int
    drafted: int
    tokens_per_second: float | None


class Breakdown(BaseModel):
    """Of a trial whose total hides a collapse."""

    trial: str
    by: Literal["prompt length", "request"]
    groups: list[RequestGroup]


class Section(BaseModel):
    """One sweep, or all the logs."""

    kind: Literal["sweep", "logs"]
    source: str
    title: str
    synthetic: bool = False
    verdict: Outcome
    whole_requests: Gain | None = None  # of the setting that the headline names
    headline: str
    reasons: list[str] = []  # why drafting gains or loses
    recommended: str | None = None
    best_drafting: str | None
    baseline: str | None = None
    commands: dict[str, str] = {}  # by trial
    trials: list[Row]
    breakdowns: list[Breakdown] = []
    warnings: list[str]
    setup: dict[str, str] = {}

    @property
    def is_against_current(self) -> bool:
        """Whether the baseline is the user's own setting, which may draft. A log can have any name."""
        return self.kind == "sweep" and self.baseline == CURRENT

    def row(self, trial_id: str | None) -> Row | None:
        return next((row for row in self.trials if row.id == trial_id), None)


class Report(BaseModel):
    format: Literal[1] = 1
    specdec: str
    sections: list[Section]
    warnings: list[str]  # about comparing the sections
    output: str | None = None
