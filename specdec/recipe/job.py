"""A recipe, its models and the user's flags, turned into the commands' own arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from specdec.catalog import FORMAT_OF, USUAL_ENGINE, EngineFormat, EngineName
from specdec.conversion.drafter import Converted, ConvertOptions
from specdec.conversion.gguf.draft_vocab import FULL, DraftVocab, parse_draft_vocab, read_list
from specdec.conversion.gguf.quants import parse_quant
from specdec.engines.adapter import Adapter
from specdec.engines.head_text import head_texts
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions, parse_options
from specdec.engines.registry import choose
from specdec.errors import InputError
from specdec.formats.description import Drafter, Target
from specdec.numbering import numbered
from specdec.recipe.inputs import Input
from specdec.recipe.schema import Recipe, listed
from specdec.recipe.trust import located
from specdec.workload.prompts import each_prompt, load_prompts


@dataclass(frozen=True)
class Conversion:
    role: str  # the drafter's
    options: ConvertOptions


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    base: Path  # the recipe's folder
    inputs: dict[str, Input]
    servers: Sequence[str | Path]  # the user's, which replace the recipe's
    pythons: Sequence[str | Path]
    engine_flags: Sequence[str]
    fresh: bool = False

    @property
    def texts(self) -> dict[str, tuple[str, Path]]:
        """The inputs that are no models, by their names in the lock file. Each has its name and its place."""
        convert = self.recipe.convert
        names = {"prompts": self.recipe.sweep and self.recipe.sweep.prompts, "head_prompts": convert.prompts}
        names |= {numbered("rows", index): name for index, name in enumerate(convert.row_lists)}
        return {role: (name, located(name, self.base)) for role, name in names.items() if name}

    @property
    def heads(self) -> list[DraftVocab]:
        parsed = map(parse_draft_vocab, self.recipe.convert.heads)
        return list(dict.fromkeys(self.base / head if isinstance(head, Path) else head for head in parsed)) or [FULL]

    @cached_property
    def text_for_heads(self) -> tuple[str, ...]:
        """No answers are generated: another machine's would give other bytes."""
        file = self._text_file("head_prompts") or self._text_file("prompts")
        measured = load_prompts(self._text_file("prompts")) if self.recipe.sweep else ()
        return head_texts(each_prompt(file), measured) if file else ()

    def require_readable_texts(self) -> None:
        for file in filter(None, map(self._text_file, ("prompts", "head_prompts"))):
            load_prompts(file)
        for head in self.heads:
            if isinstance(head, Path):
                read_list(head)

    @property
    def local_files(self) -> list[Path]:
        models = [model for model in self.inputs.values() if not model.model.source.repo]
        names = [(model.model.source, {*model.files, *model.model.weight_files}) for model in models]
        files = [source.path(name) for source, own in names for name in own]
        return [*files, *(file for _, file in self.texts.values())]

    @cached_property
    def options(self) -> SweepOptions | None:
        sweep, convert = self.recipe.sweep, self.recipe.convert
        if sweep is None:
            return None
        places = {key: [model.place for model in self._named(key)] for key in self.recipe.models}
        converts_to_exl3 = convert.to == "exl3" or convert.tap_shift is not None
        given = sweep.model_dump(exclude={"output"}) | convert.model_dump(include=set(SweepOptions.model_fields))
        given |= {
            "drafters": places["drafter"],
            "target": next(iter(places["target"]), None),
            "target_weights": next(iter(places["target_weights"]), None),
            "draft_models": places["draft_models"],
            "eagle3": places["eagle3"],
            "engine": sweep.engine or (USUAL_ENGINE["exl3"] if converts_to_exl3 else None),
            "prompts": self._text_file("prompts"),
            "draft_vocab": self.heads,
            "servers": self.programs("servers"),
            "pythons": self.programs("pythons"),
            "engine_flags": [*(sweep.engine_flags or ()), *self.engine_flags],
            "fresh": self.fresh,
        }
        return parse_options(**given)

    @cached_property
    def models(self) -> Models:
        return Models(self.options or SweepOptions())

    @cached_property
    def adapter(self) -> Adapter | None:
        return choose(self.options, self.models) if self.options else None

    @cached_property
    def drafter_engine(self) -> EngineName | None:
        """The one that loads the drafters in the sweep."""
        if not (self.adapter and self.options):
            return None
        engine, to = self.adapter.loads_drafters_as(self.options), self.recipe.convert.to
        if to not in (None, FORMAT_OF[engine]):
            raise InputError(
                f"the recipe converts to {to}, but its sweep runs {FORMAT_OF[engine].upper()} models",
                fix="Leave out `to`, or change the sweep's engine or models.",
            )
        return engine

    def conversions(self) -> list[Conversion]:
        convert, engine, found = self.recipe.convert, self.drafter_engine, []
        quants: list[str | None] = [*dict.fromkeys(map(parse_quant, listed(convert.quant)))]
        given = convert.model_dump(exclude_none=True, exclude={"output", "quant", "draft_vocab", "prompts"})
        for role, drafter in self.inputs.items():
            if not isinstance(drafter.model, Drafter):
                if drafter.key == "drafter" and self.recipe.sweep is None:
                    raise InputError(
                        f"{drafter.model.label} is no DFlash drafter, and a recipe converts no other kind",
                        fix="Add a [sweep] table to measure it, or use specdec convert.",
                    )
                continue
            wanted = [
                ConvertOptions(**given, quant=q, draft_vocab=head) for head in self.heads for q in quants or [None]
            ]
            if self._is_ready(drafter):  # but for its head
                cut = (replace(each, quant=None, causal=None) for each in wanted if each.draft_vocab != FULL)
                wanted = list(dict.fromkeys(cut))
            for options in wanted:
                to = FORMAT_OF[engine] if engine else options.format_for(drafter.model, self.target)
                found.append(Conversion(role, self._with_program(options, to)))
        return found

    @property
    def target(self) -> Target:
        """The one that the drafters are converted for."""
        model = self.inputs["target"].model
        assert isinstance(model, Target)
        return model

    @property
    def running_target(self) -> Target:
        model = self.inputs.get("target_weights", self.inputs["target"]).model
        assert isinstance(model, Target)
        return model

    def with_converted(self, options: SweepOptions, made: Sequence[tuple[str, Converted]]) -> SweepOptions:
        """A sweep converts for itself, from the same cache and rows. If it can't, it gets the outputs."""
        given = self.recipe.convert.model_dump(exclude_none=True, exclude={"to", "output"})
        lists: dict[str, dict[DraftVocab, None]] = {}
        for role, converted in made:
            if converted.head:
                lists.setdefault(role, {})[Path(converted.head.list_file)] = None
        shared, *others = lists.values() or [{}]
        if given.keys() <= SweepOptions.model_fields.keys() and all(other == shared for other in others):
            whole = [FULL] * (FULL in self.heads or not shared)
            return options.model_copy(update={"draft_vocab": [*whole, *shared]})
        ready = [model.place for model in self._named("drafter") if self._is_ready(model) and FULL in self.heads]
        outputs = {"drafters": [*(Path(converted.output) for _, converted in made), *ready]}
        return options.model_copy(
            update=SweepOptions().model_dump(include={"quant", "causal", "draft_vocab"}) | outputs
        )

    def programs(self, key: str) -> list[str | Path]:
        """A bare name is looked up on PATH."""
        named = getattr(self.recipe.sweep, key, None) or ()
        own = [located(name, self.base) if "/" in name or "\\" in name else name for name in named]
        return list(getattr(self, key)) or own

    def _with_program(self, options: ConvertOptions, to: EngineFormat) -> ConvertOptions:
        if to == "exl3":
            return replace(options, to=to, python=next(iter(self.programs("pythons")), None))
        return replace(options, to=to, server=next(iter(self.programs("servers")), None))

    def _is_ready(self, drafter: Input) -> bool:
        """A sweep takes a converted drafter as it is, unless a tap_shift is to be written into it."""
        is_converted = drafter.model.format != "safetensors"
        return is_converted and self.recipe.sweep is not None and self.recipe.convert.tap_shift is None

    def _text_file(self, role: str) -> Path | None:
        return self.texts[role][1] if role in self.texts else None

    def _named(self, key: str) -> list[Input]:
        return [model for model in self.inputs.values() if model.key == key]
