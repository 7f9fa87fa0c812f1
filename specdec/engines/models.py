"""A sweep's models, and the ways of drafting that they allow, whatever the engine."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from specdec.catalog import DFLASH, DRAFT_MODEL, EAGLE3, METHODS, MTP, NGRAM, key_affects, method_labels
from specdec.checks.findings import Pair
from specdec.errors import InputError, RefusedError
from specdec.formats.description import Drafter, Model, Target
from specdec.formats.reader import read_drafter, read_target
from specdec.numbering import numbered
from specdec.pairing.pairs import pair_up
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_source
from specdec.tuning.options import SweepOptions, flag_of
from specdec.tuning.plan import require_reachable
from specdec.tuning.protocol import Candidate
from specdec.tuning.result import PinnedModel

# For the methods that have no block size to stop them.
LONGEST_OPEN_DRAFT = 16


class Models:
    """Their descriptions, each read when it is first asked for. No weights are downloaded."""

    def __init__(self, options: SweepOptions) -> None:
        self._options = options

    @cached_property
    def drafters(self) -> list[Drafter]:
        return [read_drafter(open_source(name)) for name in self._options.drafters]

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
        return [(method, _small_model(method, name, self.target)) for method in named for name in named[method]]

    def as_run(self, pair: Pair) -> list[Pair]:
        """The pair, and its drafter with the running target too if that is another."""
        return [pair] if pair.target.identity == self.target.identity else [pair, replace(pair, target=self.target)]

    @cached_property
    def _named_target(self) -> Target | None:
        return read_target(open_source(self._options.target)) if self._options.target else None


class Inputs:
    """Collects the files that a sweep loads, for its result."""

    def __init__(self) -> None:
        self._drafters: dict[str, PinnedModel] = {}

    def add(self, model: Model, file: Path) -> str:
        key = numbered("drafter", len(self._drafters))
        self._drafters[key] = _pinned(model, file)
        return key

    def with_target(self, target: Target, file: Path) -> dict[str, PinnedModel]:
        return self._drafters | {"target": _pinned(target, file)}


def chosen_families(options: SweepOptions, models: Models) -> list[str]:
    """The methods asked for, and those whose files are named. By default, all that the models allow."""
    if options.n_max == []:
        return []
    named = [row.family for row in METHODS.values() if row.named_by and getattr(options, row.named_by)]
    built_in = options.methods or [MTP] * models.target.has_mtp
    return list(dict.fromkeys((*named, *built_in))) or [NGRAM]


def chosen_methods(options: SweepOptions, models: Models) -> list[str]:
    """A drafter's own method in place of its family."""
    others = (family for family in chosen_families(options, models) if family != DFLASH)
    return list(dict.fromkeys((*(drafter.method for drafter in models.drafters), *others)))


def built_in_candidates(options: SweepOptions, models: Models) -> list[Candidate]:
    chosen = chosen_families(options, models)
    fileless = [name for name, row in METHODS.items() if name in chosen and not row.named_by]
    return [Candidate(name, name, LONGEST_OPEN_DRAFT) for name in fileless]


def check_drafting(options: SweepOptions, models: Models) -> None:
    """Each method has what it drafts with, and each length and varied key bears on some trial."""
    for family in options.methods:
        option = METHODS[family].named_by
        if option and not getattr(options, option):
            fix = "Name a DFlash drafter." if family == DFLASH else f"Name its drafter with {flag_of(option)}."
            raise InputError(f"the method {family} has nothing to draft with", fix=fix)
    if MTP in options.methods and not models.target.has_mtp:
        fix = f"{models.target.label} has no MTP head. Name a file that has one."
        raise InputError(f"the method {MTP} has nothing to draft with", fix=fix)
    families = chosen_families(options, models)
    if families == [DFLASH]:
        require_reachable(options.n_max, max(drafter.longest_draft for drafter in models.drafters))
    for key in options.vary:
        if not any(key_affects(key, family) for family in families):
            raise InputError(
                f"--vary {key} has no effect on {method_labels(families)} drafting",
                fix="Leave it out, or add a way of drafting that uses it.",
            )


def _pinned(model: Model, file: Path) -> PinnedModel:
    identity = model.identity if isinstance(model, Target) else model.source.identity(model.files)
    return PinnedModel(name=model.label, reference=model.source.reference, identity=identity, file=str(file))


def _small_model(method: str, name: ModelName, target: Target) -> Target:
    source = open_source(name)
    if method == EAGLE3 and not source.gguf:
        raise InputError(
            f"{source.label} is not a GGUF", fix="Convert an EAGLE-3 drafter with llama.cpp's convert_hf_to_gguf.py."
        )
    model = read_target(source)
    ours, theirs = (found.vocabulary.tokens if found.vocabulary else () for found in (target, model))
    # Families pad their vocabularies differently and add special tokens at the end. Converters differ in spaces.
    differing = sum(one.replace("▁", " ") != other.replace("▁", " ") for one, other in zip(ours, theirs, strict=False))
    if differing > min(len(ours), len(theirs)) // 20:
        raise other_family(model, target, f"{differing} of their token ids mean different things.")
    return model


def other_family(model: Target, target: Target, detail: str) -> RefusedError:
    fix = "Use a drafter of the target's own family."
    return RefusedError(f"{model.label} can't draft for {target.label}", detail=detail, fix=fix)
