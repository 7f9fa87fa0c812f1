"""From two names to a verified pair."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from specdec import progress
from specdec.checks.findings import Engine, IncompatibleError, Origin, Pair, Server, Verification
from specdec.checks.verification import check_pair
from specdec.errors import InputError, SpecdecError
from specdec.formats.description import Drafter, Target
from specdec.formats.reader import read_drafter, read_target
from specdec.formats.targets import read_hf_target
from specdec.pairing.origin import find_origin
from specdec.sources.intended_target import IntendedTarget, find_intended_targets, is_drafter_name, is_repo_name
from specdec.sources.names import published_drafter
from specdec.sources.published import published_target
from specdec.sources.reference import HubReference
from specdec.sources.resolve import open_source

ModelName = str | Path | HubReference


@dataclass(frozen=True)
class Opened:
    drafter: Drafter
    target: Target
    trained_for: str | None
    target_found_by: str | None  # None: the user named it
    origin: Origin | None = None
    finite: Mapping[str, bool | None] = field(default_factory=dict)  # by tensor, if the weights were read


def open_models(drafter_name: ModelName, target_name: ModelName | None, source: ModelName | None = None) -> Opened:
    """Read the descriptions. No weights are downloaded. `source` is the drafter that a GGUF was made from."""
    drafter = read_drafter(open_source(drafter_name))
    return pair_up(drafter, None if target_name is None else read_target(open_source(target_name)), source)


def pair_up(drafter: Drafter, target: Target | None, source: ModelName | None = None) -> Opened:
    origin = find_origin(drafter, source)
    candidates = _intended_targets(drafter, origin)
    trained_for = candidates[0].repo if len(candidates) == 1 else None
    if target:
        return Opened(drafter, target, trained_for, None, origin)
    if not trained_for:
        names = ", ".join(candidate.repo for candidate in candidates)
        raise InputError(
            f"specdec can't tell which model {drafter.label} was trained for",
            detail=f"Its model card names several: {names}." if names else "No model card or known pair names one.",
            fix="Name it with --target.",
        )
    progress.note(f"The target is {trained_for}, going by {candidates[0].how}.")
    return Opened(drafter, _read_hub_target(trained_for), trained_for, candidates[0].how, origin)


def default_engine(models: Opened) -> Engine:
    drafter = models.drafter
    is_written_for_it = drafter.format == "safetensors" and "bits" in drafter.provenance
    return "exllamav3" if is_written_for_it or "exl3" in (drafter.format, models.target.format) else "llama.cpp"


def verify_models(models: Opened, engine: Engine | None = None, server: Server | None = None) -> Verification:
    drafter, target = models.drafter, models.target
    pair = Pair(
        drafter,
        target,
        models.trained_for,
        None,
        engine or default_engine(models),
        models.origin,
        server,
        models.finite,
    )
    trained_target = target if pair.is_named_target else None
    knows_depth = drafter.target_depth or (pair.original and pair.original.target_depth)
    # A drafter without a tokenizer is compared through the model that it was trained for.
    if models.trained_for and not trained_target and not (drafter.vocabulary and knows_depth):
        with suppress(SpecdecError):  # gated or offline: the checks say what went unchecked
            trained_target = _read_hub_target(models.trained_for, with_tokenizer=not drafter.vocabulary)
    return check_pair(replace(pair, trained_target=trained_target))


def require_compatible(models: Opened, engine: Engine | None = None) -> Verification:
    verification = verify_models(models, engine)
    if not verification.compatible:
        raise IncompatibleError(verification)
    for finding in verification.findings:
        (progress.warn if finding.severity == "warning" else progress.note)(finding.message)
    return verification


def require_not_input(output: Path, models: Opened) -> None:
    for model in filter(None, (models.drafter, models.target, models.origin.drafter if models.origin else None)):
        source = model.source
        here = (name for name in (*model.metadata_files, *model.weight_files) if name in source.files)
        if output.exists() and any(source.is_here(name) and output.samefile(source.path(name)) for name in here):
            raise InputError(f"{output} is one of this command's inputs", fix="Choose another output file.")


def _intended_targets(drafter: Drafter, origin: Origin | None) -> list[IntendedTarget]:
    if is_repo_name(recorded := drafter.provenance.get("trained_for", "")):
        return [IntendedTarget(recorded, "the record inside the file")]
    if origin and origin.original and (found := _intended_targets(origin.original, None)):
        return found
    if origin and not origin.drafter and (published := published_target(origin.name)):
        return [IntendedTarget(published, "the table of published drafters")]
    if len(bases := [name for name in drafter.base_models if is_repo_name(name) and not is_drafter_name(name)]) == 1:
        return [IntendedTarget(bases[0], "the drafter's metadata")]
    # A README beside a loose GGUF is about the folder, which may hold anything.
    found = [] if drafter.format == "gguf" and not drafter.source.repo else find_intended_targets(drafter.source)
    if not found and (published := published_target(published_drafter([drafter.label]) or "")):
        return [IntendedTarget(published, "the drafter's name")]
    return found


def _read_hub_target(repo: str, *, with_tokenizer: bool = True) -> Target:
    """A name from a stranger's card is never taken for a local path."""
    source = open_source(HubReference(repo))
    return read_target(source) if source.gguf else read_hf_target(source, with_tokenizer=with_tokenizer)
