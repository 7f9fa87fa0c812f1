"""A recipe, its models and the user's flags, turned into the commands' own arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specdec.conversion.gguf.quants import DIRECT_QUANTS, parse_quant
from specdec.errors import InputError
from specdec.recipe.inputs import Input
from specdec.recipe.schema import Recipe, listed
from specdec.recipe.trust import located
from specdec.toolchain.llamacpp import binary
from specdec.tuning.options import SweepOptions, parse_options


@dataclass(frozen=True)
class Conversion:
    role: str  # the drafter's
    arguments: dict[str, Any]  # of specdec.convert


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    base: Path  # the recipe's folder
    inputs: dict[str, Input]
    servers: Sequence[str | Path]  # the user's, which replace the recipe's
    pythons: Sequence[str | Path]
    engine_flags: Sequence[str]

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

    @property
    def running_target(self) -> Input | None:
        return self.inputs.get("target_weights") or self.inputs.get("target")

    @property
    def is_for_exllama(self) -> bool:
        convert, sweep = self.recipe.convert, self.recipe.sweep
        if sweep and sweep.engine:
            return sweep.engine == "exllamav3"
        if convert.to:
            return convert.to == "exl3"
        return self._has_exl3_inputs

    @property
    def sweeps_with_server(self) -> bool:
        sweep = self.recipe.sweep
        if sweep is None or sweep.urls or self.is_for_exllama:
            return False
        return bool(self.programs("servers")) or not (self.programs("pythons") or sweep.engine == "llama-cpp-python")

    @property
    def is_for_ik(self) -> bool:
        server = self.sweeps_with_server and binary.named_server(next(iter(self.programs("servers")), None))
        return isinstance(server, binary.Binary) and server.flavour == "ik_llama.cpp"

    @property
    def needs_quantiser(self) -> bool:
        return any(parse_quant(quant) not in DIRECT_QUANTS for quant in listed(self.recipe.convert.quant))

    def conversions(self) -> list[Conversion]:
        convert = self.recipe.convert
        given = convert.model_dump(exclude_none=True, exclude={"output", "quant"})
        if self.is_for_exllama:
            given |= {"to": convert.to or "exl3", "python": next(iter(self.programs("pythons")), None)}
        elif not (self.needs_quantiser and self.is_for_ik):  # the quantiser must be llama.cpp's
            given |= {"server": next(iter(self.programs("servers")), None)}
        return [
            Conversion(role, given | ({"quant": quant} if quant else {}))
            for role, drafter in self.inputs.items()
            if drafter.key == "drafter" and not self._is_ready(drafter)
            for quant in dict.fromkeys(map(parse_quant, listed(convert.quant))) or [""]
        ]

    def sweep_options(self, *, fresh: bool) -> SweepOptions | None:
        sweep, convert = self.recipe.sweep, self.recipe.convert
        if sweep is None:
            return None
        runs_exl3 = self.is_for_exllama or (not sweep.engine and self._has_exl3_inputs)
        if convert.to and runs_exl3 != (convert.to == "exl3"):
            raise InputError(
                f"the recipe converts to {convert.to}, but its sweep runs {'EXL3' if runs_exl3 else 'GGUF'} models",
                fix="Leave out `to`, or change the sweep's engine or models.",
            )
        places = {key: [model.place for model in self._named(key)] for key in self.recipe.models}
        given = sweep.model_dump(exclude={"output"}) | convert.model_dump(include=set(SweepOptions.model_fields))
        given |= {
            "drafters": places["drafter"],
            "target": next(iter(places["target"]), None),
            "target_weights": next(iter(places["target_weights"]), None),
            "draft_models": places["draft_models"],
            "eagle3": places["eagle3"],
            "engine": sweep.engine or ("exllamav3" if self.is_for_exllama else None),
            "prompts": self.prompts and self.prompts[1],
            "servers": self.programs("servers"),
            "pythons": self.programs("pythons"),
            "engine_flags": [*(sweep.engine_flags or ()), *self.engine_flags],
            "fresh": fresh,
        }
        return parse_options(**given)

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

    @property
    def _has_exl3_inputs(self) -> bool:
        convert, target = self.recipe.convert, self.running_target
        has_exl3_keys = convert.bits is not None or convert.tap_shift is not None
        models = [*self._named("drafter"), *([target] if target else [])]
        return has_exl3_keys or any(model.model.format == "exl3" for model in models)

    def _is_ready(self, drafter: Input) -> bool:
        """A sweep takes a converted drafter as it is, unless a tap_shift is to be written into it."""
        is_converted = drafter.model.format != "safetensors"
        return is_converted and self.recipe.sweep is not None and self.recipe.convert.tap_shift is None

    def _named(self, key: str) -> list[Input]:
        return [model for model in self.inputs.values() if model.key == key]
