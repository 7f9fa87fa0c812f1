"""The values of a sweep's options (see keywords.py), from flags, a recipe or Python. They are parsed here, once."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from specdec.catalog import AUTO, FAMILIES, NGRAM, NGRAM_KINDS, NGRAM_SIMPLE, Option, split_stack
from specdec.conversion.gguf.draft_vocab import FULL, DraftVocab, parse_draft_vocab
from specdec.conversion.gguf.quants import DEFAULT_QUANT, parse_quant
from specdec.entries.entry import Entry
from specdec.errors import InputError
from specdec.keywords import SweepKeywords, flags_of
from specdec.sources.reference import ModelName
from specdec.workload.requests import RequestOptions, Sampling

Lengths = list[int] | Literal["auto"] | None

# The options that the command takes one at a time, by their flags' names.
_PLURALS = {"drafter": "drafters"} | {name: flag.key for name, flag in flags_of(SweepKeywords).items() if flag.key}
_UNIT_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_RANGE = re.compile(r"([1-9]\d{0,2})(?:-([1-9]\d{0,2}))?")


def parse_n_max(given: object) -> Lengths:
    if given is None:
        return None
    text = ",".join(map(str, _listed(given))).strip(", ").lower()
    if text == AUTO:
        return AUTO
    ranges = [_RANGE.fullmatch(word) for word in re.split(r"[,;\s]+", text)]
    spans = [range(int(found[1]), int(found[2] or found[1]) + 1) if found else () for found in ranges]
    if not all(spans):
        raise InputError(
            f"{given!r} is not a list of draft lengths",
            fix="Write --n-max 2,4,8 or 1-15 or auto. No drafting is always measured.",
        )
    return sorted({n for span in spans for n in span})


def parse_budget(given: object) -> float | None:
    if given is None:
        return None
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", str(given).strip().lower())
    if not found or found[2] not in _UNIT_SECONDS or not float(found[1]):
        raise InputError(f"{given!r} is not a length of time", fix="Write --budget 90s, 10m or 1h.")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


def parse_variations(given: object) -> dict[str, list[Any]]:
    """From a table of keys with their values, or from `KEY=A,B` as the command takes it."""
    items = given.items() if isinstance(given, Mapping) else map(_variation, map(str, _listed(given)))
    variations: dict[str, dict[str, Any]] = {}
    for key, values in items:
        known = variations.setdefault(str(key).strip("- ").replace("_", "-"), {})
        known |= {str(value): value for value in _listed(values)}
    return {key: list(values.values()) for key, values in variations.items()}


def _variation(text: str) -> tuple[str, list[Option]]:
    """Values that hold commas themselves are separated by `|`."""
    key, _, rest = text.partition("=")
    values = [value.strip() for value in rest.split("|" if "|" in rest else ",")]
    if not key.strip("- ") or not all(values):
        raise InputError(f"{text!r} is not a setting with its values", fix="Write --vary p-min=0,0.5,0.75.")
    return key, list(map(_typed, values))


def _typed(text: str) -> Option:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    return text


def _listed(value: object) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | range) else [value]


def _words(value: object) -> list[Any]:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else _listed(value)


def _quants(value: object) -> list[str]:
    return list(dict.fromkeys(parse_quant(str(word)) for word in _words(value)))


def _draft_vocabs(value: object) -> list[DraftVocab]:
    words = filter(str.strip, value.split(",")) if isinstance(value, str) else _listed(value)  # paths keep their case
    return list(dict.fromkeys(map(parse_draft_vocab, words)))


def _stack_of(method: str) -> tuple[str, tuple[str, ...]]:
    """A stack's n-max is its drafter's, so there plain n-grams run at the engine's own lengths too."""
    parts = method.split("+")
    return split_stack(NGRAM_SIMPLE if part == NGRAM and len(parts) > 1 else part for part in parts)


def _known_method(method: str) -> str:
    base, stack = _stack_of(method)
    if base not in FAMILIES or not {*stack} <= {*NGRAM_KINDS}:
        raise PydanticCustomError(
            "method", f"Choose among {', '.join(FAMILIES)}; or stack n-grams on one, as in dflash+ngram-mod"
        )
    return method


_METHOD_SCHEMA = {"anyOf": [{"enum": [*FAMILIES]}, {"type": "string", "pattern": r"^[a-z0-9-]+(\+[a-z0-9-]+)+$"}]}
Family = Annotated[str, AfterValidator(_known_method), WithJsonSchema(_METHOD_SCHEMA)]  # or a stack of them
_Many = BeforeValidator(_listed)


class SweepOptions(RequestOptions):
    drafters: Annotated[list[ModelName], _Many] = []
    target: ModelName | None = None
    target_weights: ModelName | None = None
    draft_models: Annotated[list[ModelName], _Many] = []
    eagle3: Annotated[list[ModelName], _Many] = []
    methods: Annotated[list[Family], BeforeValidator(_words)] = []  # none: every one that the models allow

    quant: Annotated[list[str], Field(min_length=1), BeforeValidator(_quants)] = [DEFAULT_QUANT]
    draft_vocab: Annotated[list[DraftVocab], Field(min_length=1), BeforeValidator(_draft_vocabs)] = [FULL]
    causal: bool | None = None
    self_contained: bool = False
    bits: float | None = None

    n_max: Annotated[Lengths, BeforeValidator(parse_n_max)] = None  # an empty list: no drafting at all
    vary: Annotated[dict[str, Annotated[list[Option], Field(min_length=1)]], BeforeValidator(parse_variations)] = {}

    budget: Annotated[float | None, BeforeValidator(parse_budget)] = None  # seconds
    passes: Annotated[int, Field(ge=2, le=1000)] | None = None  # none: until the winner is clear
    fresh: bool = False

    engine: str | None = None  # an adapter's name; none: by the models' format
    servers: Annotated[list[str | Path], _Many] = []
    pythons: Annotated[list[str | Path], _Many] = []
    urls: Annotated[list[str], _Many] = []
    engine_flags: Annotated[list[str], _Many] = []
    entry: InstanceOf[Entry] | None = None  # the server that is measured; its other flags are among the engine's
    typed_flags: Annotated[list[str], _Many] = []  # with an entry: those of the engine's that no search may vary

    @model_validator(mode="after")
    def _has_one_plan(self) -> Self:
        if self.passes and self.n_max == AUTO:
            raise InputError("--n-max auto chooses its own passes", fix="Leave out --passes; --budget limits the time.")
        return self

    @model_validator(mode="after")
    def _samples_one_way(self) -> Self:
        for name in sorted(Sampling.model_fields.keys() & self.given().keys() & self.engine_settings()):
            raise InputError(
                f"{flag_of(name)} is set twice: for each request, and for the engine", fix="Leave one out."
            )
        return self

    @property
    def families(self) -> list[str]:
        """What `methods` runs alone. That includes a stack's drafter, to show what its n-grams add."""
        return list(dict.fromkeys(_stack_of(method)[0] for method in self.methods))

    @property
    def stacks(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each family with the kinds of n-grams that are stacked on it."""
        return [(base, stack) for base, stack in dict.fromkeys(map(_stack_of, self.methods)) if stack]

    @property
    def ngram_kinds(self) -> list[str]:
        """Those that run at the engine's own lengths, alone or in a stack."""
        named = {*self.families, *(kind for _, stack in self.stacks for kind in stack)}
        return [kind for kind in NGRAM_KINDS if kind in named]

    def engine_settings(self) -> set[str]:
        """What engine flags and varied keys set, spelt as a request's fields. On an entry, a request's own win."""
        flags = [word.partition("=")[0] for word in self.engine_flags if word.startswith("--") and not self.entry]
        return {name.lstrip("-").replace("-", "_") for name in (*flags, *self.vary)}


def parse_options(**given: Any) -> SweepOptions:
    """None is an option that was not given."""
    named = {_PLURALS.get(name, name): value for name, value in given.items() if value is not None}
    try:
        return SweepOptions(**named)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{flag_of(str(problem['loc'][0]))} can't be {problem['input']!r}",
            detail=f"{problem['msg']}.",
            fix="See: specdec sweep --help",
        ) from error


def flag_of(option: str) -> str:
    """What a user of the command calls it."""
    singular = next((one for one, many in _PLURALS.items() if many == option), option)
    odd_ones = {"drafter": "a drafter", "engine_flags": "an engine flag", "entry": "--from"}
    return odd_ones.get(singular, "--" + singular.replace("_", "-"))
