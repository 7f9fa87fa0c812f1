"""A sweep's result, as `--json` prints it and the result file stores it."""

from typing import Literal

from pydantic import BaseModel

from specdec.toolchain.hardware import Hardware
from specdec.tuning.protocol import EngineInfo, Measurement, Option

Verdict = Literal["faster", "no-gain", "inconclusive"]


class Sample(Measurement):
    start: int  # the pass in which the engine was started for it
    prompt: int  # the prompt's index
    text_digest: str  # tells whether two answers are the same, without storing them
    looping: bool = False


class CategoryFigures(BaseModel):
    tokens_per_second: float
    speedup: float | None = None
    acceptance_rate: float | None = None


class Trial(BaseModel):
    id: str
    method: str
    n_max: int
    settings: dict[str, Option] = {}
    tokens_per_second: float | None = None
    prompt_tokens_per_second: float | None = None
    speedup: float | None = None
    speedup_interval: tuple[float, float] | None = None
    acceptance_rate: float | None = None
    mean_accepted_length: float | None = None
    accepted_at: list[float] | None = None
    error: str | None = None
    speed_by_start: list[float] = []
    request_seconds: float | None = None  # a whole request of the workload: prompt and answer
    break_even_ratio: float | None = None  # prompt tokens an answer token, above which the baseline finishes first
    categories: dict[str, CategoryFigures] = {}
    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None
    drafter: str | None = None  # the file that the engine loaded
    command: list[str] = []
    placements: list[str] = []
    samples: list[Sample] = []


class Estimate(BaseModel):
    """A draft length that `--n-max auto` judged without running every prompt at it."""

    id: str
    method: str
    n_max: int
    estimated_speedup: float
    estimated_accepted_length: float
    samples: list[Sample] = []  # short runs that timed its rounds


class Recommendation(BaseModel):
    trial: str
    method: str
    n_max: int
    verdict: Verdict
    best_drafting: str | None
    baseline: str | None = None  # the trial that speed-ups are relative to
    ties: list[str] = []  # the trials that can't be told from the best one


class PinnedModel(BaseModel):
    name: str
    reference: str  # a path, or a repository at a commit
    identity: str
    file: str | None = None  # what the engine loaded


class WorkloadRecord(BaseModel):
    prompts: int
    prompts_digest: str
    categories: list[str]  # each prompt's
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    thinking: bool | None = None
    depth: int = 0
    concurrency: int = 1


class SweepResult(BaseModel):
    format: Literal[1] = 1
    specdec: str
    created: str
    trials: list[Trial]
    recommendation: Recommendation
    estimates: list[Estimate] = []
    warnings: list[str]
    synthetic: bool = False  # the engine faked its acceptance
    seconds: float = 0.0  # spent on starting the engine and measuring
    inputs: dict[str, PinnedModel]
    workload: WorkloadRecord
    engine: EngineInfo
    hardware: Hardware

    def trial(self, trial_id: str) -> Trial:
        return next(trial for trial in self.trials if trial.id == trial_id)
