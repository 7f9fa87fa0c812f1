"""Several builds against each other, all with one setting, on a fixed prompt. Each goes through its own adapter."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from specdec.catalog import METHODS, EngineName
from specdec.engines.adapter import Adapter, Prepared, Step
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.plan import Plan
from specdec.engines.protocol import Setting
from specdec.engines.several import SeveralEngines
from specdec.errors import InputError
from specdec.progress import Consent
from specdec.results.result import EngineInfo
from specdec.toolchain.llamacpp.flags import program_of

_PROMPT = "Write a long, detailed essay on the history of the bicycle."
_TOKENS, _PASSES = 256, 5
_ONE_SETTING = "Name one way of drafting and one --n-max, or neither. To try more, sweep one build at a time."


class Builds(Adapter):
    label = "several builds"
    accepts = frozenset(SweepOptions.model_fields) - {"prompts", "max_tokens", "temperature", "vary", "urls", "entry"}
    limits = f"They are compared on one fixed prompt: greedy, {_TOKENS} tokens. One build at a time takes more."

    def __init__(self, choose: Callable[[SweepOptions, Models], Adapter]) -> None:
        self._choose = choose

    def claims(self, options: SweepOptions, models: Models) -> bool:
        return len(options.servers) + len(options.pythons) > 1

    def check(self, options: SweepOptions, models: Models) -> None:
        has_one_length = isinstance(options.n_max, list) and len(options.n_max) == 1
        needs_length = _names_drafter(options) or {*options.families} - {*options.ngram_kinds}
        if not (has_one_length if needs_length else options.n_max is None):
            raise InputError("builds are compared with one setting", fix=_ONE_SETTING)
        for adapter, own in self._each(options, models):
            adapter.check(own, models)

    def steps(self, options: SweepOptions, models: Models) -> list[Step]:
        return [step for adapter, own in self._each(options, models) for step in adapter.steps(own, models)]

    def loads_drafters_as(self, options: SweepOptions) -> EngineName:
        adapter, own = self._each(options, Models(options))[0]
        return adapter.loads_drafters_as(own)

    def build_files(self, options: SweepOptions) -> list[Path]:
        return [file for adapter, own in self._each(options, Models(options)) for file in adapter.build_files(own)]

    def own_workload(self, options: SweepOptions) -> SweepOptions:
        fixed = {"prompts": [_PROMPT], "max_tokens": _TOKENS, "passes": options.passes or _PASSES}
        return options.model_copy(update=fixed)

    def prepare(self, options: SweepOptions, models: Models, context: int, consent: Consent) -> Prepared:
        builds = [adapter.prepare(own, models, context, consent) for adapter, own in self._each(options, models)]
        programs = [*map(_program, builds[: len(options.servers)]), *options.pythons]
        names = _names([build.engine.info() for build in builds], programs)
        return Prepared(
            SeveralEngines({name: build.engine for name, build in zip(names, builds, strict=True)}),
            Plan(list(map(_setting, names, builds))),
            builds[0].inputs,
            warnings=[warning for build in builds for warning in build.warnings],
            synthetic=any(build.synthetic for build in builds),
        )

    def _each(self, options: SweepOptions, models: Models) -> list[tuple[Adapter, SweepOptions]]:
        shared = {"servers": [], "pythons": [], "n_max": options.n_max if _drafts(options) else []}
        programs = [{key: [program]} for key in ("servers", "pythons") for program in getattr(options, key)]
        each = [options.model_copy(update=shared | program) for program in programs]
        return [(self._choose(own, models), own) for own in each]


def _drafts(options: SweepOptions) -> bool:
    return bool(options.methods) or _names_drafter(options)


def _program(build: Prepared) -> str:
    """A server may be named by its folder."""
    return str(program_of(build.engine.command(build.plan.settings[0])))


def _names_drafter(options: SweepOptions) -> bool:
    return any(getattr(options, row.named_by) for row in METHODS.values() if row.named_by)


def _names(engines: Sequence[EngineInfo], programs: Sequence[str | Path]) -> list[str]:
    """By version; builds of one version by where they are."""
    versions = [f"{engine.name} {engine.version}" for engine in engines]
    places = [str(Path(program).absolute()) for program in programs]
    names = [place if versions.count(name) > 1 else name for name, place in zip(versions, places, strict=True)]
    if len(set(names)) < len(names):
        raise InputError("the same build is named twice", fix="Name each once.")
    return names


def _setting(name: str, build: Prepared) -> Setting:
    plain, *drafting = build.plan.settings
    drafting = [setting for setting in drafting if setting.stack] or drafting  # a stack's drafter is planned alone too
    if len(drafting) > 1:
        raise InputError("builds are compared with one way of drafting", fix=_ONE_SETTING)
    info = build.engine.info()
    facts = {"engine": f"{info.name} {info.version}"}
    return replace(drafting[0] if drafting else plain, id=name, series=name, options=facts, engine=info.name)
