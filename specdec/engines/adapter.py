"""What an engine's module hands to the sweep."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from specdec.errors import InputError
from specdec.formats.description import Model, Target
from specdec.formats.reader import read_target
from specdec.pairing.pairs import Opened, open_models
from specdec.sources.resolve import open_source
from specdec.tuning.options import SweepOptions
from specdec.tuning.protocol import Candidate, Engine, Setting
from specdec.tuning.result import PinnedModel

# For the methods that have no block size to stop them.
LONGEST_OPEN_DRAFT = 16


@dataclass(frozen=True)
class Rig:
    engine: Engine
    inputs: dict[str, PinnedModel]  # "target", "drafter", "drafter-2", ...
    candidates: Sequence[Candidate] = ()  # each is tried at several n-max, against no drafting
    fixed: Sequence[Setting] = ()  # or: exactly these are compared
    probe: bool = False  # compare on the fixed probe, not on the user's workload
    warnings: list[str] = field(default_factory=list)
    expert_layers: int | None = None  # for a mixture of experts: how many layers n-cpu-moe can move


@dataclass(frozen=True)
class Models:
    """The descriptions of a sweep's models. No weights have been downloaded, and nothing is verified yet."""

    target: Target  # the one that runs
    pairs: Sequence[Opened]  # each DFlash drafter with the target that it is converted for


def open_sweep_models(options: SweepOptions) -> Models:
    pairs = [open_models(drafter, options.target) for drafter in options.drafters]
    name = options.target_weights or (None if pairs else options.target)
    if not pairs and name is None:
        raise InputError("there is no model to measure", fix="Name it with --target.")
    return Models(pairs[0].target if name is None else read_target(open_source(name)), pairs)


def chosen_methods(options: SweepOptions, models: Models) -> list[str]:
    """The methods asked for, each with what it needs; by default all that the named models allow."""
    needs = {
        "dflash": (models.pairs, "Name a DFlash drafter."),
        "mtp": (models.target.has_mtp, f"{models.target.label} has no MTP head. Name a file that has one."),
        "eagle3": (options.eagle3, "Name its drafter with --eagle3."),
        "draft": (options.draft_models, "Name a small model with --draft-model."),
    }
    for method in options.methods:
        if method in needs and not needs[method][0]:
            raise InputError(f"the method {method} has nothing to draft with", fix=needs[method][1])
    named = [method for method, (given, _) in needs.items() if given and method != "mtp"]
    if options.methods:
        return list(dict.fromkeys((*named, *options.methods)))
    return [*named, *(["mtp"] if models.target.has_mtp else [])] or ["ngram"]


def pinned(model: Model, file: Path) -> PinnedModel:
    source = model.source
    identity = (
        model.identity if isinstance(model, Target) else source.identity((*model.metadata_files, *model.weight_files))
    )
    return PinnedModel(name=model.label, reference=source.reference, identity=identity, file=str(file))


def numbered(name: str, index: int) -> str:
    """drafter, drafter-2, drafter-3."""
    return f"{name}-{index + 1}" if index else name
