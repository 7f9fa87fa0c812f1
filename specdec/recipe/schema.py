"""What a recipe may say. recipes/recipe.schema.json is made from this, with the docstrings as descriptions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, create_model

from specdec.conversion.gguf.draft_vocab import FULL, is_list_name, parse_draft_vocab
from specdec.engines.options import Family
from specdec.engines.registry import engine_names
from specdec.exports.table import SERVERS
from specdec.keywords import Converting, RecipeSweep, flags_of
from specdec.results.result import SweepResult
from specdec.results.verdict import judge


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True, allow_inf_nan=False)


def _keys_of(table: type, **own_types: Any) -> type[_Table]:
    fields: dict[str, Any] = {}
    for name, flag in flags_of(table).items():
        kind = own_types.get(name) or flag.in_recipe or flag.plain_type
        fields[flag.key or name] = (kind | None, Field(None, description=flag.help_for("sweep")))
    return create_model(table.__name__, __base__=_Table, **fields)


if TYPE_CHECKING:
    ServerName = str

    class _ConvertKeys(_Table):
        def __getattr__(self, key: str) -> Any: ...

    _SweepKeys = _ConvertKeys
else:
    ServerName = Literal[tuple(SERVERS)]
    _Engine = Annotated[str, WithJsonSchema({"enum": engine_names(), "type": "string"})]
    _ConvertKeys = _keys_of(Converting)
    _SweepKeys = _keys_of(RecipeSweep, methods=list[Family], engine=_Engine)


class ConvertTable(_ConvertKeys):
    """How the drafter is converted."""

    to: Literal["gguf", "exl3"] | None = None
    """Default: what the other keys and the target call for."""
    quant: str | list[str] | None = None
    """The GGUF type, or several to compare. Default: q8_0."""
    draft_vocab: int | str | list[int | str] | None = None
    """The rows of the drafter's own output head: a number, "auto", "full" or a saved list (.json), or several."""
    prompts: str | None = None
    """A file of prompts and answers to choose those rows from. Default: the sweep's, but for those it measures."""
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


class SweepTable(_SweepKeys):
    """What is measured. Without this table, a recipe only converts.

    Programs, addresses and flags other than those that tune speed and memory need `specdec run --allow`.
    """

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
