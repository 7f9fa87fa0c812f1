"""Get GGUF models ready for the llama-server of llama.cpp or of ik_llama.cpp."""

from dataclasses import dataclass, replace
from pathlib import Path

from specdec.checks.support import is_native
from specdec.conversion.gguf import target as gguf_target
from specdec.conversion.gguf.drafter import GgufOptions, require_splittable, write_gguf_drafter
from specdec.conversion.gguf.quants import DEFAULT_QUANT, parse_quant
from specdec.conversion.gguf.repair import repaired_gguf
from specdec.engines.adapter import LONGEST_OPEN_DRAFT, Models, Rig, chosen_methods, numbered, pinned
from specdec.engines.llamacpp import flags, ik_flags
from specdec.engines.llamacpp.ik import IkServer
from specdec.engines.llamacpp.server import LlamaServer
from specdec.errors import InputError, RefusedError
from specdec.formats.description import Target
from specdec.formats.reader import read_target
from specdec.formats.tensor_layout import borrows_tables
from specdec.numbering import numbered_apart
from specdec.pairing.pairs import ModelName, Opened, require_compatible
from specdec.progress import Consent
from specdec.sources.resolve import open_source
from specdec.toolchain.llamacpp import binary
from specdec.tuning import plan
from specdec.tuning.options import SweepOptions
from specdec.tuning.protocol import Candidate
from specdec.tuning.result import PinnedModel

ENGINES: dict[binary.Flavour, type[LlamaServer]] = {"llama.cpp": LlamaServer, "ik_llama.cpp": IkServer}
# The engine's own limit for a draft model.
_VOCABULARY_SLACK = 128


@dataclass(frozen=True)
class GgufPlan:
    """Verified models, whose cost the user has accepted."""

    models: Models
    methods: list[str]
    quants: list[str]
    small_models: list[tuple[str, Target]]  # each with its method
    flavour: binary.Flavour


def prepare(options: SweepOptions, models: Models, context: int, consent: Consent) -> Rig:
    name = options.servers[0] if options.servers else None
    named = binary.named_server(name)
    flavour = named.flavour if named else "llama.cpp"
    flags.check_user_flags(options.engine_flags)
    flags.check_options(options.vary)
    methods = chosen_methods(options, models)
    needed = {*methods, *(pair.drafter.method for pair in models.pairs)}
    if flavour == "ik_llama.cpp":
        ik_flags.check(options.engine_flags, options.vary, methods, options.concurrency)
    if named:
        binary.require_methods(named, needed)
    checked = check_models(options, models, consent, flavour)
    server = named or binary.find_server(None, consent, methods=needed)
    target_file, candidates, inputs = make_files(options, checked, consent)
    engine_flags = options.engine_flags
    if plan.AUTO in options.vary.get("n-cpu-moe", ()):  # else the server would make every count fit by itself
        engine_flags = [*(["--fit", "off"] * (flavour == "llama.cpp")), "--n-gpu-layers", "999", *engine_flags]
    return Rig(
        ENGINES[flavour](server, target_file, engine_flags, context, options.concurrency),
        inputs,
        candidates,
        warnings=[warning] if (warning := binary.idle_gpu_warning(server)) else [],
        expert_layers=models.target.depth if models.target.expert_count else None,
    )


def check_models(
    options: SweepOptions, models: Models, consent: Consent, flavour: binary.Flavour = "llama.cpp"
) -> GgufPlan:
    """All that can be refused before a download or a build."""
    _require_effect(options, models)
    quants = list(dict.fromkeys(map(parse_quant, options.quant)))
    methods = chosen_methods(options, models)
    for pair in models.pairs:
        if _needs_rewriting(pair, flavour):  # it is verified as it is rewritten
            continue
        require_compatible(pair, flavour)
        if pair.target is not models.target and pair.target.identity != models.target.identity:
            require_compatible(replace(pair, target=models.target), flavour)
        # Where the split is varied, only the trials that can't run fail, and the others are still compared.
        if set(_values_of(options, "-sm", "split-mode")) == {"tensor"} and not options.self_contained:
            require_splittable(pair, "tensor")
    if set(methods) == {"dflash"}:
        plan.require_reachable(
            plan.parse_n_max(options.n_max), max(pair.drafter.longest_draft for pair in models.pairs)
        )
    named = (("draft", options.draft_models), ("eagle3", options.eagle3))
    small = [(method, _small_model(method, name, models.target)) for method, names in named for name in names]
    for model in (models.target, *(model for _, model in small)):
        gguf_target.approve_target(model, consent)
    return GgufPlan(models, methods, quants, small, flavour)


def make_files(
    options: SweepOptions, checked: GgufPlan, consent: Consent
) -> tuple[Path, list[Candidate], dict[str, PinnedModel]]:
    """Download and convert. Gives the target's file, the ways of drafting, and the pinned inputs."""
    server = options.servers[0] if options.servers else None
    drafting: list[tuple[Candidate, PinnedModel]] = []
    for pair in checked.models.pairs:
        drafter = pair.drafter
        for quant in [""] if drafter.format == "gguf" else checked.quants:
            if quant:
                file = write_gguf_drafter(
                    pair, GgufOptions(quant, options.causal, server, consent, options.self_contained, checked.flavour)
                )
            elif _needs_rewriting(pair, checked.flavour) or (options.self_contained and borrows_tables(drafter)):
                running = replace(pair, target=checked.models.target)
                file, _, _ = repaired_gguf(running, checked.flavour, self_contained=options.self_contained)
            else:
                file = gguf_target.downloaded_gguf(drafter)
            name = f"{drafter.method}-{quant}" if quant and len(checked.quants) > 1 else drafter.method
            drafting.append((Candidate(name, drafter.method, drafter.longest_draft, file), pinned(drafter, file)))
    for method, model in checked.small_models:
        file = gguf_target.runnable_target(model)
        drafting.append((Candidate(method, method, LONGEST_OPEN_DRAFT, file), pinned(model, file)))
    target_file = gguf_target.runnable_target(checked.models.target)
    inputs = {numbered("drafter", index): pin for index, (_, pin) in enumerate(drafting)}
    built_in = [Candidate(name, name, LONGEST_OPEN_DRAFT) for name in ("mtp", "ngram") if name in checked.methods]
    candidates = _named_apart([*(candidate for candidate, _ in drafting), *built_in])
    return target_file, candidates, inputs | {"target": pinned(checked.models.target, target_file)}


def _needs_rewriting(pair: Opened, flavour: binary.Flavour) -> bool:
    """Most published files are in llama.cpp's dialect, which the fork may not read."""
    return flavour == "ik_llama.cpp" and pair.drafter.format == "gguf" and not is_native(pair.drafter, flavour)


def _values_of(options: SweepOptions, short: str, key: str) -> list[str]:
    """Those that a trial will run with: the varied ones, or else the last one given."""
    given = flags.last_value(options.engine_flags, short, f"--{key}")
    return [*map(str, options.vary.get(key, [given] if given else []))]


def _require_effect(options: SweepOptions, models: Models) -> None:
    """An option that another one cancels would label trials with what was not measured."""
    if options.context and _values_of(options, "-c", "ctx-size"):
        raise InputError("--context and the engine's -c both set the context", fix="Leave one out.")
    if any(slots.isdecimal() and int(slots) < options.concurrency for slots in _values_of(options, "-np", "parallel")):
        raise InputError(f"-np gives fewer slots than --concurrency {options.concurrency} needs", fix="Leave out -np.")
    converts = options.causal is not None or options.quant != [DEFAULT_QUANT]
    if converts and all(pair.drafter.format == "gguf" for pair in models.pairs):
        raise InputError(
            "--quant and --causal apply to a drafter that specdec converts, and there is none",
            fix="Name the original safetensors drafter, or leave them out.",
        )


def _small_model(method: str, name: ModelName, target: Target) -> Target:
    source = open_source(name)
    if method == "eagle3" and not source.gguf:
        raise InputError(
            f"{source.label} is not a GGUF", fix="Convert an EAGLE-3 drafter with llama.cpp's convert_hf_to_gguf.py."
        )
    model = read_target(source)
    if abs(model.vocab_size - target.vocab_size) > _VOCABULARY_SLACK:
        raise RefusedError(
            f"{model.label} can't draft for {target.label}",
            detail=f"Their vocabularies have {model.vocab_size} and {target.vocab_size} tokens.",
            fix="Use a drafter of the target's own family.",
        )
    return model


def _named_apart(candidates: list[Candidate]) -> list[Candidate]:
    """Two drafters of one method become dflash.1 and dflash.2, in the order given."""
    names = numbered_apart([candidate.name for candidate in candidates], ".")
    return [replace(candidate, name=name) for candidate, name in zip(candidates, names, strict=True)]
