"""What a recipe may say. recipes/recipe.schema.json is made from this, with the docstrings as descriptions."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from specdec.catalog import Option
from specdec.conversion.gguf.draft_vocab import FULL, is_list_name, parse_draft_vocab
from specdec.engines.options import Family
from specdec.engines.registry import engine_names
from specdec.exports.table import SERVERS

if TYPE_CHECKING:
    ServerName = str
else:
    ServerName = Literal[tuple(SERVERS)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True, allow_inf_nan=False)


class ConvertTable(_Table):
    """How the drafter is converted."""

    to: Literal["gguf", "exl3"] | None = None
    """Default: what the other keys and the target call for."""
    quant: str | list[str] | None = None
    """The GGUF type, or several to compare. Default: q8_0."""
    draft_vocab: int | str | list[int | str] | None = None
    """The rows of the drafter's own output head: a number, "auto", "full" or a saved list (.json), or several."""
    prompts: str | None = None
    """A file of prompts and answers to choose those rows from. Default: the sweep's, but for those it measures."""
    causal: bool | None = None
    """Attention inside a drafted block. Default: as the drafter was trained."""
    self_contained: bool | None = None
    """Copy the target's embeddings and head into the GGUF."""
    bits: float | None = None
    """Bits a weight in EXL3."""
    tap_shift: Literal[0, 1] | None = None
    """What ExLlamaV3 adds to the layer ids."""
    output: str | None = None
    """The converted drafter's name in the output folder."""

    @property
    def heads(self) -> list[str]:
        given = self.draft_vocab
        return list(map(str, given if isinstance(given, list) else [] if given is None else [given]))

    @property
    def row_lists(self) -> list[str]:
        return [name.strip() for name in self.heads if is_list_name(name)]

    @property
    def cuts(self) -> bool:
        return any(parse_draft_vocab(name) != FULL for name in self.heads)


class SweepTable(_Table):
    """What is measured. Without this table, a recipe only converts."""

    methods: list[Family] | None = None
    """Default: all that the models allow."""
    draft_models: list[str] | None = None
    """Small models to draft with."""
    eagle3: list[str] | None = None
    """EAGLE-3 drafters, as GGUF."""
    n_max: list[int] | str | None = None
    """The draft lengths to try, or "auto"."""
    vary: dict[str, list[Option]] | None = None
    """Other settings to compare, each with its values."""
    prompts: str | None = None
    """A file of prompts. Default: the built-in ones."""
    system: str | None = None
    """A system prompt."""
    max_tokens: int | None = None
    """The longest answer."""
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    thinking: bool | None = None
    """Default: as the chat template has it."""
    depth: int | None = None
    """Tokens of filler before each prompt."""
    concurrency: int | None = None
    """Requests at a time."""
    context: int | None = None
    """Tokens a request. Default: enough for the prompts."""
    budget: str | float | None = None
    """A time limit, such as "10m"."""
    passes: int | None = None
    """Starts of each setting. Default: until the winner is clear."""
    engine: Annotated[str, WithJsonSchema({"enum": engine_names(), "type": "string"})] | None = None
    """Default: by the target's format."""
    engine_flags: list[str] | None = None
    """One word an item. Flags other than those that tune speed and memory need --allow flags."""
    servers: list[str] | None = None
    """Builds of llama-server or ik_llama.cpp. Needs --allow programs."""
    pythons: list[str] | None = None
    """Python programs that have the engine installed. Needs --allow programs."""
    urls: list[str] | None = None
    """Running servers to measure. Needs --allow urls."""
    output: str = "result.json"
    """The result's name in the output folder."""


class RequireTable(_Table):
    """Floors for the best drafting trial. Below one, the run exits with 1."""

    acceptance: Annotated[float, Field(ge=0, le=1)] | None = None
    """Accepted over drafted tokens, from 0 to 1."""
    speedup: Annotated[float, Field(gt=0)] | None = None


class PublishTable(_Table):
    """What is written from the result."""

    export: list[ServerName] = []
    """The servers to write settings for."""
    trial: str | None = None
    """The trial to export. Default: the recommended one."""
    name: str | None = None
    """The model's name in a router INI or llama-swap file."""
    report: list[Literal["html", "md", "csv"]] = ["html"]


class Recipe(_Table):
    """A specdec recipe. Paths are relative to it."""

    format: Literal[1] = 1
    drafter: str | list[str] | None = None
    """A DFlash drafter, or several: a path, owner/repo[@revision][:QUANT] or a huggingface.co address."""
    target: str | None = None
    """The model to speed up. Default: the one that the drafter names."""
    target_weights: str | None = None
    """The GGUF or EXL3 that runs, if it is not the target itself."""
    convert: ConvertTable = ConvertTable()
    sweep: SweepTable | None = None
    require: RequireTable = RequireTable()
    publish: PublishTable = PublishTable()

    @property
    def models(self) -> dict[str, list[str]]:
        """The names under each key that takes models."""
        sweep = self.sweep or SweepTable()
        named = {
            "drafter": self.drafter,
            "target": self.target,
            "target_weights": self.target_weights,
            "draft_models": sweep.draft_models,
            "eagle3": sweep.eagle3,
        }
        return {key: listed(names) for key, names in named.items()}


def listed(value: str | list[str] | None) -> list[str]:
    return [] if value is None else [value] if isinstance(value, str) else value


def json_schema() -> dict[str, object]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Recipe.model_json_schema()}
