"""A recipe, its models and the user's flags, turned into the commands' own arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from specdec.catalog import FORMAT_OF, USUAL_ENGINE, EngineFormat, EngineName
from specdec.conversion.drafter import ConvertOptions
from specdec.conversion.gguf.quants import parse_quant
from specdec.engines.adapter import Adapter
from specdec.engines.models import Models
from specdec.engines.registry import choose
from specdec.errors import InputError
from specdec.formats.description import Drafter, Target
from specdec.recipe.inputs import Input
from specdec.recipe.schema import Recipe, listed
from specdec.recipe.trust import located
from specdec.tuning.options import SweepOptions, parse_options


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
    def prompts(self) -> tuple[str, Path] | None:
        name = self.recipe.sweep and self.recipe.sweep.prompts
        return (name, located(name, self.base)) if name else None

    @property
    def local_files(self) -> list[Path]:
        models = [model for model in self.inputs.values() if not model.model.source.repo]
        names = [(model.model.source, {*model.files, *model.model.weight_files}) for model in models]
        files = [source.path(name) for source, own in names for name in own]
        return [*files, self.prompts[1]] if self.prompts else files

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
            "prompts": self.prompts and self.prompts[1],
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
        given = convert.model_dump(exclude_none=True, exclude={"output", "quant"})
        for role, drafter in self.inputs.items():
            if isinstance(drafter.model, Drafter) and not self._is_ready(drafter):
                for options in (ConvertOptions(**given, quant=quant) for quant in quants or [None]):
                    to = FORMAT_OF[engine] if engine else options.format_for(drafter.model, self.target)
                    found.append(Conversion(role, self._with_program(options, to)))
        return found

    @property
    def target(self) -> Target:
        """The one that the drafters are converted for."""
        model = self.inputs["target"].model
        assert isinstance(model, Target)
        return model

    def with_converted(self, options: SweepOptions, made: Sequence[Path]) -> SweepOptions:
        """A sweep converts for itself, from the same cache. If it lacks one of the keys, it gets the outputs."""
        given = self.recipe.convert.model_dump(exclude_none=True, exclude={"to", "output"})
        if given.keys() <= SweepOptions.model_fields.keys():
            return options
        ready = [model.place for model in self._named("drafter") if self._is_ready(model)]
        return options.model_copy(update={"drafters": [*made, *ready]})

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

    def _named(self, key: str) -> list[Input]:
        return [model for model in self.inputs.values() if model.key == key]
