"""The adapter for ExLlamaV3, which gets the models' folders ready for it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from specdec import progress
from specdec.catalog import EXLLAMA, TAP_SHIFT, EngineName
from specdec.checks.findings import Pair
from specdec.conversion.exl3.config import plausible_tap_shifts, tap_shift_applied
from specdec.conversion.exl3.drafter import Exl3Options, choose_bits, require_fit, write_exl3_drafter
from specdec.engines.adapter import MEASURING, STARTING, Adapter, Prepared, refuse_ngram_kinds
from specdec.engines.exllama.engine import Chat, ExLlama, TargetSetup, check_options
from specdec.engines.models import LONGEST_OPEN_DRAFT, Inputs, Models, built_in_candidates, check_drafting
from specdec.engines.options import SweepOptions
from specdec.engines.plan import make_plan
from specdec.engines.protocol import Candidate
from specdec.errors import InputError, RefusedError
from specdec.formats.description import Drafter, Model, Target
from specdec.formats.exl3 import PADDING
from specdec.formats.hf_config import CONFIG
from specdec.formats.hf_tokenizer import optional_json
from specdec.pairing.pairs import default_engine
from specdec.results.result import Trial
from specdec.textfiles import read_text
from specdec.toolchain.exllama.installation import Installation, find_installation, require_usable

_ASK_ABOVE_BYTES = 2 * 10**9
_USE_OWN_FOLDER = "If you have the model as EXL3, name that folder instead."


class ExLlamaAdapter(Adapter):
    name, label = EXLLAMA, "ExLlamaV3"
    accepts = MEASURING | STARTING | {"drafters", "draft_models", "bits", "pythons"}
    replays = frozenset({"tools", "chat_template_kwargs"})
    limits = "It runs EXL3 and safetensors models, and --bits sets a drafter's size."

    def claims(self, options: SweepOptions, models: Models) -> bool:
        if options.engine:
            return options.engine == self.name
        return options.bits is not None or default_engine(models.drafters, models.target) == EXLLAMA

    def loads_drafters_as(self, options: SweepOptions) -> EngineName:
        return EXLLAMA

    def check(self, options: SweepOptions, models: Models) -> None:
        refuse_ngram_kinds(options, EXLLAMA)
        check_options(options.vary)
        check_drafting(options, models, EXLLAMA)
        if len(options.pythons) > 1:  # each would keep its target on the GPU
            raise InputError("a sweep runs on one ExLlamaV3", fix="Name one --python.")
        if options.bits not in (None, *(_bits(drafter, options) for drafter in models.drafters)):
            raise InputError(
                "--bits applies to a drafter that specdec quantises, and there is none",
                fix=f"Name the original safetensors drafter, or leave it out and use --engine {self.name}.",
            )
        for pair in models.pairs:
            for each in models.as_run(pair):
                require_fit(each, plausible_tap_shifts(pair.drafter, models.target)[0])

    def prepare(self, options: SweepOptions, models: Models, context: int, consent: progress.Consent) -> Prepared:
        target = models.target
        for model in (target, *(model for _, model in models.small)):
            approve_model(model, consent)
        chat = read_chat(target)
        installation = find_installation(next(iter(options.pythons), None))
        require_usable(installation, consent)

        inputs, candidates, layers, names = Inputs(), [], {}, {}
        for index, pair in enumerate(models.pairs):
            drafter, folders = pair.drafter, dict(_folders(pair, _bits(pair.drafter, options), installation))
            key = inputs.add(drafter, next(iter(folders.values())))
            names[key] = _name(drafter.method, index, len(models.pairs))
            for shift, folder in folders.items():
                name = names[key] + (f"-shift{shift}" if len(folders) > 1 else "")
                candidates.append(
                    Candidate(name, drafter.method, drafter.longest_draft, folder, {TAP_SHIFT: shift}, key)
                )
                layers[folder] = [layer + shift for layer in drafter.target_layer_ids]
        for index, (method, model) in enumerate(models.small):
            name, folder = _name(method, index, len(models.small)), downloaded_folder(model)
            candidates.append(Candidate(name, method, LONGEST_OPEN_DRAFT, folder, {}, inputs.add(model, folder)))

        plan = make_plan([*candidates, *built_in_candidates(options, models)], options.n_max, options.vary)
        longest = max(setting.n_max for setting in plan.settings)
        setup = TargetSetup(downloaded_folder(target), chat, context, options.concurrency, longest)
        return Prepared(
            ExLlama(installation, setup, layers),
            plan,
            inputs.with_target(target, setup.folder),
            notes_on=partial(_tap_shift_advice, names),
        )


def _tap_shift_advice(names: Mapping[str, str], trials: Sequence[Trial]) -> list[str]:
    """For each drafter that ran at both shifts: the one that gets more tokens accepted, and how to pin it."""
    advice = []
    for key, name in names.items():
        own = [trial for trial in trials if trial.drafter_input == key]
        lengths = {shift: _accepted_lengths(own, shift) for shift in (0, 1)}
        if at_both := lengths[0].keys() & lengths[1].keys():
            mean = {shift: fmean(lengths[shift][setting] for setting in at_both) for shift in lengths}
            better, worse = sorted(mean, key=lambda shift: -mean[shift])
            advice.append(
                f"{name} gets {mean[better]:.2f} tokens a round with tap_shift {better}, and {mean[worse]:.2f} with "
                f"{worse}. To pin it: specdec convert DRAFTER --to exl3 --tap-shift {better}"
            )
    return advice


def _accepted_lengths(trials: Sequence[Trial], shift: int) -> dict[tuple[object, ...], float]:
    """Those at this shift, by all else that sets a trial apart."""
    return {
        (trial.n_max, *(value for key, value in trial.settings.items() if key != TAP_SHIFT)): trial.mean_accepted_length
        for trial in trials
        if trial.settings[TAP_SHIFT] == shift and trial.mean_accepted_length
    }


def _bits(drafter: Drafter, options: SweepOptions) -> float:
    # Beside an original, --bits is meant for that one.
    return choose_bits(drafter, None if drafter.format == "exl3" else options.bits)


def _folders(pair: Pair, bits: float, installation: Installation) -> Iterator[tuple[int, Path]]:
    """A folder for each shift, so that a server given a trial's folder runs what was measured."""
    applied = tap_shift_applied(pair.drafter, engine_reads_it=installation.reads_tap_shift)
    for shift in plausible_tap_shifts(pair.drafter, pair.target):
        if pair.drafter.format == "exl3" and shift == applied and pair.drafter.tap_shift is not None:
            yield shift, downloaded_folder(pair.drafter)
        else:
            yield shift, write_exl3_drafter(pair, Exl3Options(bits, shift, installation))


def _name(method: str, index: int, count: int) -> str:
    return f"{method}.{index + 1}" if count > 1 else method


def approve_model(model: Target, consent: progress.Consent) -> None:
    """Raise now, before any long step, if the model can't run or the user declines its download."""
    if model.format == "gguf":
        raise InputError(f"ExLlamaV3 can't load the GGUF {model.label}", fix="Name an EXL3 or safetensors folder.")
    if not model.weight_files:
        raise InputError(f"{model.label} holds no weights, and a sweep must run them", fix=_USE_OWN_FOLDER)
    if model.damage:
        raise InputError(f"{model.label} is damaged", detail="\n".join(model.damage), fix="Download it again.")
    if "tokenizer.json" not in model.source.files:
        raise InputError(f"{model.label} has no tokenizer.json, which ExLlamaV3 needs", fix="Add the model's own.")
    # Mixtures of experts are padded, and the quantiser has already run whatever it wrote.
    if model.hidden_size % PADDING and model.format != "exl3" and not model.expert_count:
        raise RefusedError(
            f"ExLlamaV3 can't run {model.label}",
            detail=f"Its hidden size is {model.hidden_size}, and the kernels need a multiple of {PADDING}.",
            fix="Measure it on llama.cpp: --engine llama-server.",
        )
    download = sum(model.source.size(name) for name in _needed(model) if not model.source.is_here(name))
    if download > _ASK_ABOVE_BYTES:
        cost = f"Running {model.label} needs a download of {progress.format_size(download)}."
        progress.require_consent(consent, cost, _USE_OWN_FOLDER)


def downloaded_folder(model: Model) -> Path:
    for name in _needed(model):
        model.source.path(name)
    return model.source.path(CONFIG).parent.absolute()


def read_chat(target: Target) -> Chat:
    source = target.source
    settings = optional_json(source, "special_tokens_map.json") | optional_json(source, "tokenizer_config.json")
    template = optional_json(source, "chat_template.json").get("chat_template") or settings.get("chat_template")
    if "chat_template.jinja" in source.files:
        template = read_text(source.path("chat_template.jinja"))
    if isinstance(template, list):
        named = {entry.get("name"): entry.get("template") for entry in template if isinstance(entry, dict)}
        template = named.get("default")
    if not template or not isinstance(template, str):
        raise InputError(f"{target.label} has no chat template", fix="Put one in its folder as chat_template.jinja.")
    spelled = {key: value.get("content") if isinstance(value, dict) else value for key, value in settings.items()}
    return Chat(
        template, {key: text for key, text in spelled.items() if key.endswith("_token") and isinstance(text, str)}
    )


def _needed(model: Model) -> list[str]:
    """ExLlamaV3 also reads side files, such as a vision tower's settings or an MTP head stored apart."""
    kinds = (".json", ".safetensors") if model.format == "exl3" else (".json",)
    return sorted(
        {*model.weight_files, *(name for name in model.source.files if name.endswith(kinds) and "/" not in name)}
    )
