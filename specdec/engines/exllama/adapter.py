"""Get EXL3 and safetensors models ready for ExLlamaV3."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from specdec.conversion.exl3 import drafter as exl3_drafter
from specdec.conversion.exl3.config import plausible_tap_shifts, tap_shift_applied
from specdec.engines.adapter import LONGEST_OPEN_DRAFT, Models, Rig, chosen_methods, numbered, pinned
from specdec.engines.exllama import target as exl3_target
from specdec.engines.exllama.engine import ExLlama, TargetSetup
from specdec.engines.exllama.options import TAP_SHIFT, check_options
from specdec.errors import InputError, RefusedError
from specdec.formats.description import Target
from specdec.formats.reader import read_target
from specdec.pairing.pairs import ModelName, Opened
from specdec.progress import Consent, listening
from specdec.sources.resolve import open_source
from specdec.toolchain.exllama.installation import Installation, find_installation, require_usable
from specdec.tuning import plan
from specdec.tuning.options import SweepOptions
from specdec.tuning.protocol import Candidate
from specdec.tuning.result import Trial

_LLAMA_ONLY = {"engine_flags": "flags after --", "servers": "--server", "eagle3": "--eagle3", "causal": "--causal"}


def is_meant(options: SweepOptions, models: Models) -> bool:
    """Whether a sweep that names no engine is one for ExLlamaV3."""
    formats = {models.target.format, *(pair.drafter.format for pair in models.pairs)}
    return "exl3" in formats or options.bits is not None


def prepare(options: SweepOptions, models: Models, context: int, consent: Consent) -> Rig:
    _check_flags(options)
    target, lengths = models.target, plan.parse_n_max(options.n_max)
    methods = chosen_methods(options, models)
    drafters = [(pair, _checked_bits(pair, target, options.bits)) for pair in models.pairs]
    if set(methods) == {"dflash"}:
        plan.require_reachable(lengths, max(pair.drafter.longest_draft for pair in models.pairs))
    small_models = [_small_model(name, target) for name in options.draft_models]
    for model in (target, *small_models):
        exl3_target.approve_model(model, consent)
    chat = exl3_target.read_chat(target)
    installation = find_installation(options.pythons[0] if options.pythons else None)
    require_usable(installation, consent)

    candidates: list[Candidate] = []
    pins, layers = [], {}
    for index, (pair, bits) in enumerate(drafters):
        drafter, folders = pair.drafter, dict(_folders(pair, bits, installation))
        for shift, folder in folders.items():
            name = _name(drafter.method, index, len(drafters)) + (f"-shift{shift}" if len(folders) > 1 else "")
            candidates.append(Candidate(name, drafter.method, drafter.longest_draft, folder, {TAP_SHIFT: shift}))
            layers[folder] = [layer + shift for layer in drafter.target_layer_ids]
        pins.append(pinned(drafter, next(iter(folders.values()))))
    for index, model in enumerate(small_models):
        folder = exl3_target.downloaded_folder(model)
        candidates.append(Candidate(_name("draft", index, len(small_models)), "draft", LONGEST_OPEN_DRAFT, folder))
        pins.append(pinned(model, folder))
    candidates += [Candidate(name, name, LONGEST_OPEN_DRAFT) for name in ("mtp", "ngram") if name in methods]

    with listening(lambda event: None):  # the sweep makes the same plan, and says what there is to say
        longest = max(setting.n_max for setting in plan.make_plan(candidates, lengths, {}).settings)
    setup = TargetSetup(exl3_target.downloaded_folder(target), chat, context, options.concurrency, longest)
    inputs = {numbered("drafter", index): pin for index, pin in enumerate(pins)}
    return Rig(ExLlama(installation, setup, layers), inputs | {"target": pinned(target, setup.folder)}, candidates)


def tap_shift_advice(trials: Sequence[Trial]) -> list[str]:
    """For each drafter that ran at both shifts: the one that gets more tokens accepted, and how to pin it."""
    lengths: dict[str, dict[str, dict[str, float]]] = {}  # by drafter, shift and the rest of the trial's id
    for trial in trials:
        drafter, found, rest = trial.id.partition("-shift")
        if found and TAP_SHIFT in trial.settings and trial.mean_accepted_length:
            lengths.setdefault(drafter, {"0": {}, "1": {}})[rest[0]][rest[1:]] = trial.mean_accepted_length
    advice = []
    for drafter, by_shift in lengths.items():
        if shared := by_shift["0"].keys() & by_shift["1"].keys():
            mean = {shift: fmean(found[key] for key in shared) for shift, found in by_shift.items()}
            better, worse = sorted(mean, key=lambda shift: -mean[shift])
            advice.append(
                f"{drafter} gets {mean[better]:.2f} tokens a round with tap_shift {better}, and {mean[worse]:.2f} with "
                f"{worse}. To pin it: specdec convert DRAFTER --to exl3 --tap-shift {better}"
            )
    return advice


def _check_flags(options: SweepOptions) -> None:
    check_options(options.vary)
    for name, flag in _LLAMA_ONLY.items():
        if getattr(options, name) not in (None, []):
            raise InputError(f"ExLlamaV3 takes no {flag}", fix="Leave that out, or sweep GGUF models on llama.cpp.")
    if options.quant != SweepOptions().quant:
        raise InputError("ExLlamaV3 takes no --quant", fix="Use --bits.")
    if len(options.pythons) > 1:
        raise InputError("a sweep runs on one ExLlamaV3", fix="Name one --python.")


def _checked_bits(pair: Opened, target: Target, bits: float | None) -> float:
    # Beside an original, --bits is meant for that one.
    chosen = exl3_drafter.choose_bits(pair.drafter, None if pair.drafter.format == "exl3" else bits)
    shift = plausible_tap_shifts(pair.drafter, target)[0]
    exl3_drafter.require_fit(pair, shift)
    if pair.target.identity != target.identity:
        exl3_drafter.require_fit(replace(pair, target=target), shift)
    return chosen


def _folders(pair: Opened, bits: float, installation: Installation) -> Iterator[tuple[int, Path]]:
    """A folder for each shift, so that a server given a trial's folder runs what was measured."""
    applied = tap_shift_applied(pair.drafter, engine_reads_it=installation.reads_tap_shift)
    for shift in plausible_tap_shifts(pair.drafter, pair.target):
        if pair.drafter.format == "exl3" and shift == applied and pair.drafter.tap_shift is not None:
            yield shift, exl3_target.downloaded_folder(pair.drafter)
        else:
            yield shift, exl3_drafter.write_exl3_drafter(pair, exl3_drafter.Exl3Options(bits, shift, installation))


def _small_model(name: ModelName, target: Target) -> Target:
    model = read_target(open_source(name))
    ours, theirs = (found.vocabulary.tokens if found.vocabulary else () for found in (target, model))
    # Families pad their vocabularies differently and add special tokens at the end.
    differing = sum(one != other for one, other in zip(ours, theirs, strict=False))
    if differing > min(len(ours), len(theirs)) // 20:
        raise RefusedError(
            f"{model.label} can't draft for {target.label}",
            detail=f"{differing} of their token ids mean different things.",
            fix="Use a drafter of the target's own family.",
        )
    return model


def _name(method: str, index: int, count: int) -> str:
    return f"{method}.{index + 1}" if count > 1 else method
