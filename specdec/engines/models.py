"""A sweep's models, and the ways of drafting that they allow, whatever the engine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from specdec import progress, storage
from specdec.catalog import (
    DFLASH,
    DRAFT_MODEL,
    EAGLE3,
    LLAMA_CPP,
    LLAMA_SERVER,
    METHODS,
    MTP,
    NGRAM,
    EngineName,
    key_affects,
    method_labels,
)
from specdec.checks.findings import AnyPair, Pair, SidecarPair
from specdec.conversion.gguf.draft_vocab import CutHead
from specdec.engines.options import SweepOptions
from specdec.engines.plan import require_reachable
from specdec.engines.protocol import Candidate
from specdec.errors import InputError, RefusedError
from specdec.formats.description import Drafter, Model, Sidecar, Target
from specdec.formats.reader import read_any_drafter, read_model, read_target
from specdec.formats.wrong_role import NotADrafterError, NotATargetError
from specdec.numbering import numbered
from specdec.pairing.pairs import pair_up, require_compatible
from specdec.quoting import shell_line
from specdec.results.result import PinnedModel
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_drafter, open_source
from specdec.toolchain.llamacpp.symptoms import USE_HUB_GGUF

# For the methods that have no block size to stop them.
LONGEST_OPEN_DRAFT = 16
_PLACES = (
    "Name the model to speed up, and the drafter in its own place:\n"
    "  specdec tune MODEL --drafter DRAFTER\n"
    "  specdec sweep DRAFTER --target MODEL"
)


class Models:
    """Their descriptions, each read when it is first asked for. No weights are downloaded."""

    def __init__(self, options: SweepOptions) -> None:
        self._options = options

    @cached_property
    def drafters(self) -> list[Drafter]:
        """Those of DFlash's family."""
        return [drafter for drafter in self._named_drafters if isinstance(drafter, Drafter)]

    @cached_property
    def pairs(self) -> list[Pair]:
        """Each drafter with the target that it is converted for."""
        return [pair_up(drafter, self._named_target) for drafter in self.drafters]

    @cached_property
    def target(self) -> Target:
        """The one that runs."""
        if self._options.target_weights:
            return read_target(open_source(self._options.target_weights))
        if not (self._named_target or self.drafters):
            raise InputError("there is no model to measure", fix="Name it with --target.")
        return self._named_target or self.pairs[0].target

    @cached_property
    def small(self) -> list[tuple[str, Target]]:
        """The drafters that are read as models of their own, each with its method."""
        named = {DRAFT_MODEL: self._options.draft_models, EAGLE3: self._options.eagle3}
        sidecars = [(drafter.method, drafter) for drafter in self._named_drafters if isinstance(drafter, Sidecar)]
        return [*sidecars, *((how, _small_model(how, name)) for how in named for name in named[how])]

    def as_run(self, pair: Pair) -> list[Pair]:
        """The pair, and its drafter with the running target too if that is another."""
        return [pair] if pair.target.identity == self.target.identity else [pair, replace(pair, target=self.target)]

    @cached_property
    def _named_drafters(self) -> list[Drafter | Sidecar]:
        try:
            return [read_any_drafter(open_drafter(name)) for name in self._options.drafters]
        except NotADrafterError as error:
            if self._named_target or self._options.target_weights:
                error.fix = "To draft with a small model of the target's family, name it with --draft-model."
            else:
                error.fix = "If it is the model to speed up, name it with --target."
            raise

    @cached_property
    def _named_target(self) -> Target | None:
        try:
            return read_target(open_source(self._options.target)) if self._options.target else None
        except NotATargetError as error:
            error.fix = _PLACES
            raise


class Inputs:
    """Collects the files that a sweep loads, for its result."""

    def __init__(self) -> None:
        self._drafters: dict[str, PinnedModel] = {}

    def add(self, model: Model, file: Path, head: CutHead | None = None) -> str:
        key = numbered("drafter", len(self._drafters))
        self._drafters[key] = _pinned(model, file).model_copy(update={"head": head})
        return key

    def with_target(self, target: Target, file: Path) -> dict[str, PinnedModel]:
        return self._drafters | {"target": _pinned(target, file)}


def chosen_families(options: SweepOptions, models: Models) -> list[str]:
    """The methods asked for, and those whose files are named. By default, all that the models allow."""
    if options.n_max == []:
        return []
    built_in = options.families or [MTP] * models.target.has_mtp
    return list(dict.fromkeys((*_named_families(models), *built_in))) or [NGRAM]


def chosen_methods(options: SweepOptions, models: Models) -> list[str]:
    """A drafter's own method in place of its family."""
    others = (family for family in chosen_families(options, models) if family != DFLASH)
    return list(dict.fromkeys((*(drafter.method for drafter in models.drafters), *others, *options.ngram_kinds)))


def built_in_candidates(options: SweepOptions, models: Models) -> list[Candidate]:
    chosen = chosen_families(options, models)
    fileless = [name for name, row in METHODS.items() if name in chosen and not row.named_by]
    runs_own_head = models.target.has_mtp and (MTP in options.families or not options.families)
    return [
        Candidate(name, name, longest_draft(models.target) if name == MTP else LONGEST_OPEN_DRAFT)
        for name in fileless
        if name != MTP or runs_own_head
    ]


def longest_draft(model: Target) -> int:
    """Of a drafter that is read as a model, or of a target's own head."""
    return model.longest_mtp_draft or LONGEST_OPEN_DRAFT


def check_drafting(options: SweepOptions, models: Models, engine: EngineName = LLAMA_CPP) -> None:
    """Each method has what it drafts with, and each length is within its reach."""
    require_runnable_as_it_is(models.target, options.servers, options.engine_flags)
    for family in (family for family in options.families if family not in _named_families(models)):
        if METHODS[family].named_by:
            fix = "Name it with --draft-model." if family == DRAFT_MODEL else f"Name a {METHODS[family].label} drafter."
            raise InputError(f"the method {family} has nothing to draft with", fix=fix)
        if family == MTP and not models.target.has_mtp:
            fix = f"{models.target.label} has no MTP head. Name a file that has one, or the head's own as the drafter."
            raise InputError(f"the method {MTP} has nothing to draft with", fix=fix)
    for _, model in models.small:
        pair = SidecarPair(model, models.target) if isinstance(model, Sidecar) else AnyPair(model, models.target)
        require_compatible(pair, engine)
    _require_enough_layers(options, models)
    families = chosen_families(options, models)
    if families == [DFLASH]:
        require_reachable(options.n_max, max(drafter.longest_draft for drafter in models.drafters))
    for key in options.vary:
        if not any(key_affects(key, family) for family in (*families, *options.ngram_kinds)):
            progress.warn(f"--vary {key} is unused: it has no effect on {method_labels(families)} drafting.")


def require_runnable_as_it_is(target: Target, servers: Sequence[str | Path], engine_flags: Sequence[str]) -> None:
    """Ollama does more to some of its models than to load their GGUF."""
    is_ollamas_server = any("ollama" in storage.user_path(server).parts[-2:] for server in servers)
    if target.has_ollamas_layout and not is_ollamas_server:
        raise RefusedError(
            f"{LLAMA_CPP} can't load {target.label}",
            detail="Its GGUF has Ollama's own layout, which Ollama rewrites as it loads.",
            fix=USE_HUB_GGUF,
        )
    if not all(any(lora.name in word for word in engine_flags) for lora in target.source.loras):
        flags = shell_line([word for lora in target.source.loras for word in ("--lora", str(lora))])
        raise InputError(
            f"{target.label} has a LoRA adapter, and is another model without it",
            fix=f"Run it on {LLAMA_SERVER}, and end the command with: -- {flags}",
        )


def _named_families(models: Models) -> list[str]:
    return [DFLASH] * bool(models.drafters) + [method for method, _ in models.small]


def _require_enough_layers(options: SweepOptions, models: Models) -> None:
    """The engine would cut a longer draft short, and the trial would bear a length that was not measured."""
    heads = [model for method, model in models.small if method == MTP]
    heads += [models.target for candidate in built_in_candidates(options, models) if candidate.method == MTP]
    for model in heads:
        if (most := model.longest_mtp_draft) and isinstance(options.n_max, list) and max(options.n_max) > most:
            raise InputError(
                f"the MTP head of {model.label} can't draft {max(options.n_max)} tokens",
                detail=f"It has {most} layers, and each drafts one token.",
                fix=f"Use an n-max from 1 to {most}, or auto.",
            )


def _pinned(model: Model, file: Path) -> PinnedModel:
    if isinstance(model, Target) and not isinstance(model, Sidecar):  # too large to hash
        identity = model.identity
    else:
        identity = model.source.identity(model.files)
    return PinnedModel(
        name=model.label, reference=model.source.reference, identity=identity, file=str(file), stamp=storage.stamp(file)
    )


def _small_model(method: str, name: ModelName) -> Target:
    source = open_source(name, (EAGLE3,) if method == EAGLE3 else ())
    if method == EAGLE3 and not source.gguf:
        raise InputError(
            f"{source.label} is not a GGUF", fix="Convert an EAGLE-3 drafter with llama.cpp's convert_hf_to_gguf.py."
        )
    model = read_model(source)
    if isinstance(model, Sidecar) and model.method == method:
        return model
    if isinstance(model, Drafter | Sidecar):
        message = f"{model.label} drafts by {METHODS[model.method].label}, not as a {METHODS[method].label}"
        raise InputError(message, fix="Name it as the drafter, without a flag.")
    return model
