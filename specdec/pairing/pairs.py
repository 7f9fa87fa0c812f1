"""From two names to a verified pair."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from specdec import progress
from specdec.catalog import EXLLAMA, LLAMA_CPP, EngineName
from specdec.checks.draft_model import check_draft_model
from specdec.checks.findings import AnyPair, IncompatibleError, Origin, Pair, ServerFacts, SidecarPair, Verification
from specdec.checks.sidecar_fit import check_sidecar
from specdec.checks.verification import check_pair
from specdec.errors import InputError, SpecdecError
from specdec.formats.description import Drafter, Sidecar, Target
from specdec.formats.integrity import blank_tensors
from specdec.formats.reader import read_drafter, read_target, read_token_map, stored_tensors
from specdec.formats.targets import read_hf_target
from specdec.formats.wrong_role import NotATargetError
from specdec.pairing.origin import find_origin
from specdec.sources.gguf_names import BLOCK_DRAFTERS
from specdec.sources.intended_target import IntendedTarget, find_intended_targets, is_drafter_name, is_repo_name
from specdec.sources.names import published_drafter
from specdec.sources.published import published_target
from specdec.sources.reference import HubReference, ModelName
from specdec.sources.resolve import open_each, open_source
from specdec.sources.source import Source

SMALLER_TO_DRAFT = 5  # how many times smaller than its target a draft model must be to pay


def open_pair(drafter_name: ModelName, target_name: ModelName | None, source: ModelName | None = None) -> Pair:
    """Read the descriptions. No weights are downloaded. `source` is the drafter that a GGUF was made from."""
    drafter = read_drafter(open_source(drafter_name, BLOCK_DRAFTERS))
    return pair_up(drafter, None if target_name is None else read_target(open_source(target_name)), source)


def draft_model_pairs(source: Source, target_name: ModelName | None) -> list[AnyPair]:
    """For a plain model in a drafter's place. There are none if the two names seem to be swapped."""
    with suppress(NotATargetError):
        targets = [] if target_name is None else [*map(read_target, open_each(target_name))]
        with suppress(InputError):  # it is no language model
            model = read_target(source)
            # A head of one layer, as EAGLE's, may have the config of a whole model.
            if model.depth > 1 and all(times_smaller(model, target) > 1 for target in targets):
                return [AnyPair(model, target) for target in targets]
    return []


def times_smaller(model: Target, target: Target) -> float:
    """Weights are compared in proportion only, and whatever their type."""
    own, whole = (each.depth * each.hidden_size**2 for each in (model, target))
    return whole / max(own, 1)


def pair_up_any(
    drafter: Drafter | Sidecar, target: Target | None, source: ModelName | None = None
) -> Pair | SidecarPair:
    if isinstance(drafter, Drafter):
        return pair_up(drafter, target, source)
    if source is not None:
        raise InputError(f"--source is for DFlash's family, and {drafter.label} is none", fix="Leave it out.")
    if target is None:
        message = f"the {drafter.kind} {drafter.label} does not say which model it is for"
        raise InputError(message, fix="Name it with --target.")
    return SidecarPair(drafter, target)


def pair_up(drafter: Drafter, target: Target | None, source: ModelName | None = None) -> Pair:
    origin = find_origin(drafter, source)
    candidates = _intended_targets(drafter, origin)
    trained_for = candidates[0].repo if len(candidates) == 1 else None
    if target:
        return Pair(drafter, target, trained_for, origin=origin)
    if not trained_for:
        names = ", ".join(candidate.repo for candidate in candidates)
        raise InputError(
            f"specdec can't tell which model {drafter.label} was trained for",
            detail=f"Its model card names several: {names}." if names else "No model card or known pair names one.",
            fix="Name it with --target.",
        )
    progress.note(f"The target is {trained_for}, going by {candidates[0].how}.")
    return Pair(drafter, _read_hub_target(trained_for), trained_for, candidates[0].how, origin=origin)


def default_engine(drafters: Sequence[Drafter | Target], target: Target) -> EngineName:
    """The one rule by which every command picks an engine from the files."""
    is_exl3 = any(model.format == "exl3" for model in (*drafters, target))
    # `convert --bits 16` writes plain safetensors, which llama.cpp can take too.
    is_written_for_exllama = any(
        isinstance(d, Drafter) and d.format == "safetensors" and "bits" in d.provenance for d in drafters
    )
    return EXLLAMA if is_exl3 or (is_written_for_exllama and target.format != "gguf") else LLAMA_CPP


def verify_pair(pair: AnyPair, engine: EngineName | None = None, server: ServerFacts | None = None) -> Verification:
    pair = replace(pair, engine=engine or default_engine([pair.drafter], pair.target), server=server)
    if isinstance(pair.drafter, Drafter | Sidecar) and not pair.drafter.damage:
        with suppress(SpecdecError):  # offline, with only the header at hand
            blank = blank_tensors(pair.drafter.source, stored_tensors(pair.drafter), pair.drafter.vocab_size)
            pair = replace(pair, weights={**pair.weights, **dict.fromkeys(blank, "blank")})
    if isinstance(pair, SidecarPair):
        return check_sidecar(pair)
    if not isinstance(pair, Pair):
        return check_draft_model(pair)
    drafter, target = pair.drafter, pair.target
    trained_target = target if pair.is_named_target else None
    knows_depth = drafter.target_depth or (pair.original and pair.original.target_depth)
    # A drafter without a tokenizer is compared through the model that it was trained for.
    if pair.trained_for and not trained_target and not (drafter.vocabulary and knows_depth):
        with suppress(SpecdecError):  # gated or offline: the checks say what went unchecked
            trained_target = _read_hub_target(pair.trained_for, with_tokenizer=not drafter.vocabulary)
    token_map = None
    with suppress(SpecdecError):  # offline, with only the header at hand
        token_map = read_token_map(drafter)
    return check_pair(replace(pair, trained_target=trained_target, token_map=token_map))


def require_compatible(pair: AnyPair, engine: EngineName | None = None) -> Verification:
    verification = verify_pair(pair, engine)
    if not verification.compatible:
        raise IncompatibleError(verification)
    for finding in verification.findings:
        (progress.warn if finding.severity == "warning" else progress.note)(finding.message)
    return verification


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
