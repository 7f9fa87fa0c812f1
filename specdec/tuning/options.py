"""All that a sweep can be told, by flags, by a recipe or from Python."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from specdec.conversion.gguf.quants import DEFAULT_QUANT
from specdec.errors import InputError
from specdec.pairing.pairs import ModelName
from specdec.tuning.protocol import Option

Method = Literal["dflash", "mtp", "eagle3", "draft", "ngram"]


def _one_or_many(value: object) -> object:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _words(value: object) -> object:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else _one_or_many(value)


_Many = BeforeValidator(_one_or_many)
_Words = BeforeValidator(_words)


class Workload(BaseModel):
    """What the engine is asked."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    prompts: Path | None = None
    system: str | None = None
    max_tokens: Annotated[int, Field(ge=2)] = 128
    temperature: Annotated[float, Field(ge=0, le=10)] = 0.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    thinking: bool | None = None
    depth: Annotated[int, Field(ge=0, le=2**22)] = 0  # tokens of filler before each prompt
    concurrency: Annotated[int, Field(ge=1, le=256)] = 1

    @property
    def is_repeatable(self) -> bool:
        """Whether a prompt gets the same answer each time."""
        return self.temperature == 0 and self.concurrency == 1


class SweepOptions(Workload):
    drafters: Annotated[list[ModelName], _Many] = []
    target: ModelName | None = None
    target_weights: ModelName | None = None
    draft_models: Annotated[list[ModelName], _Many] = []
    eagle3: Annotated[list[ModelName], _Many] = []
    methods: Annotated[list[Method], _Words] = []  # none: every one that the models allow

    quant: Annotated[list[str], _Words, Field(min_length=1)] = [DEFAULT_QUANT]
    causal: bool | None = None
    self_contained: bool = False
    bits: float | None = None

    n_max: str | list[int] | None = None
    vary: dict[str, Annotated[list[Option], _Many, Field(min_length=1)]] = {}
    context: Annotated[int, Field(gt=0)] | None = None  # tokens a request; none: enough for the workload
    budget: str | float | None = None
    passes: Annotated[int, Field(ge=2)] | None = None  # none: until the winner is clear
    fresh: bool = False

    engine: Literal["llama-server", "exllamav3", "llama-cpp-python"] | None = None  # none: by the target's format
    servers: Annotated[list[str | Path], _Many] = []
    pythons: Annotated[list[str | Path], _Many] = []
    urls: Annotated[list[str], _Many] = []
    engine_flags: Annotated[list[str], _Many] = []


def parse_options(**given: Any) -> SweepOptions:
    try:
        return SweepOptions(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        flag = "--" + str(problem["loc"][0]).replace("_", "-")
        raise InputError(
            f"{flag} can't be {problem['input']!r}", detail=f"{problem['msg']}.", fix="See: specdec sweep --help"
        ) from error
