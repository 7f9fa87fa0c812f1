"""The adapter for the llama-server of llama.cpp or of ik_llama.cpp."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from specdec.catalog import (
    ALL_CPU_EXPERTS,
    AUTO,
    CPU_EXPERTS,
    IK,
    LLAMA_CPP,
    LLAMA_SERVER,
    LOADING,
    STREAM_BATCH,
    STREAM_VARIABLE,
    EngineName,
)
from specdec.conversion.gguf.drafter import GgufOptions, require_splittable
from specdec.conversion.gguf.head import require_cuttable
from specdec.conversion.gguf.target import approve_target, runnable_target
from specdec.engines.adapter import MEASURING, STARTING, Adapter, Prepared, Step, build_step, conversion_steps
from specdec.engines.llamacpp import flags
from specdec.engines.llamacpp.drafters import DrafterFile, build_needs, costs_of_heads, drafter_files, needs_rewriting
from specdec.engines.llamacpp.ik import IkServer, check_ik
from specdec.engines.llamacpp.room import cost_of_drafting, costs_of_placement
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.models import (
    Inputs,
    Models,
    built_in_candidates,
    check_drafting,
    chosen_families,
    chosen_methods,
    longest_draft,
)
from specdec.engines.options import SweepOptions, flag_of
from specdec.engines.plan import held_against, make_plan
from specdec.engines.protocol import Candidate, Host, Setting
from specdec.entries.entry import Entry
from specdec.entries.launch import server_of
from specdec.errors import ExternalError, InputError
from specdec.kept_files import shards_of
from specdec.numbering import numbered_apart
from specdec.pairing.pairs import require_compatible
from specdec.progress import Consent
from specdec.results.result import MeasuredEntry, Skipped
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import binary
from specdec.toolchain.llamacpp.flags import flag_name, last_value, parse_flags, replaced_flags, values_of
from specdec.workload.requests import TEMPLATED

_SERVERS: dict[EngineName, type[LlamaServer]] = {LLAMA_CPP: LlamaServer, IK: IkServer}
_MOST_IN_RAM, _MOST_PINNED = 0.9, 0.75  # of the available RAM. The system can't page out what is pinned


class LlamaServerAdapter(Adapter):
    name = label = LLAMA_SERVER
    accepts = (
        MEASURING
        | STARTING
        | {"drafters", "draft_models", "eagle3", "servers", "engine_flags", "entry", "typed_flags"}
        | {"quant", "draft_vocab", "causal", "self_contained"}
    )
    limits = "It runs GGUF files, whose type --quant sets, on the program that --server names."
    replays = Adapter.replays | {TEMPLATED}

    def claims(self, options: SweepOptions, models: Models) -> bool:
        return options.engine in (None, self.name)

    def loads_drafters_as(self, options: SweepOptions) -> EngineName:
        with suppress(InputError):  # `check` says which program is missing
            if named := _named_server(options):
                return named.flavour
        return LLAMA_CPP

    def check(self, options: SweepOptions, models: Models) -> None:
        named = _named_server(options)
        flavour = named.flavour if named else LLAMA_CPP
        flags.check_user_flags([] if options.entry else options.engine_flags)
        flags.check_options(options.vary)
        check_drafting(options, models, flavour)
        if flavour == IK:
            check_ik(options, chosen_families(options, models))
        if named:
            binary.require_methods(named, chosen_methods(options, models), build_needs(options, models))
        _require_effect(options, models)
        _check_models(options, models, flavour)

    def steps(self, options: SweepOptions, models: Models) -> list[Step]:
        build = [build_step()] if binary.needs_building(_server_name(options)) else []
        return build + conversion_steps([models.target, *(model for _, model in models.small)])

    def build_files(self, options: SweepOptions) -> list[Path]:
        with suppress(InputError, OSError):  # `check` says which program is missing
            named = _named_server(options)
            return [file for server in ([named] if named else binary.unnamed_servers()) for file in server.files]
        return []

    def prepare(self, options: SweepOptions, models: Models, context: int, consent: Consent) -> Prepared:
        target = models.target
        for model in (target, *(model for _, model in models.small)):
            approve_target(model, consent)
        needs, name = build_needs(options, models), _server_name(options)
        server = binary.find_server(
            _named_server(options), consent, methods=chosen_methods(options, models), needs=needs
        )
        binary.require_current_flags(server, parse_flags(options.engine_flags))
        target_file, engine_flags, kind = runnable_target(target), options.engine_flags, _SERVERS[server.flavour]
        conversion = GgufOptions(
            options.quant[0], options.causal, name, consent, options.self_contained, server.flavour
        )
        if AUTO in options.vary.get(CPU_EXPERTS, ()):  # else the server would make every count fit by itself
            engine_flags = [*(["--fit", "off"] * (server.flavour == LLAMA_CPP)), "--n-gpu-layers", "999", *engine_flags]
        entry = options.entry
        engine = kind(server, target_file, engine_flags, context, options.concurrency, entry)
        measured = MeasuredEntry(served=engine.inspect()) if entry else None
        if entry:
            engine.keep_contexts()
        if measured and measured.served.slots < options.concurrency:
            raise InputError(
                f"the server has fewer slots than --concurrency {options.concurrency} needs",
                fix="Lower it, or raise -np.",
            )
        writer = kind(server, target_file, options.engine_flags, context, 1, entry)
        files = list(drafter_files(options, models, conversion, writer))
        inputs = Inputs()
        candidates = _named_apart([*_file_candidates(files, models, inputs), *built_in_candidates(options, models)])
        costs = costs_of_heads([candidate.name for candidate in candidates[: len(files)]], files)
        if not entry and server.uses_gpu and engine.room.is_fitted(engine.flags):
            with suppress(ExternalError):  # a varied option may yet make it start, and else the trials say why not
                engine.inspect()
        untried: list[Skipped] = []
        if not isinstance(options.n_max, list):  # lengths that the user named are measured, whatever they cost
            candidates, untried = _within_memory(candidates, engine)
        plan = make_plan(candidates, options.n_max, options.vary, options.stacks)
        every_flag = (*options.engine_flags, *(f"--{key}" for key in options.vary))
        return Prepared(
            engine,
            held_against(plan, engine.current) if entry and entry.name else plan,
            inputs.with_target(target, target_file),
            warnings=binary.warnings(server, needs),
            expert_layers=target.depth if target.expert_count else None,
            synthetic=flags.fakes_acceptance(every_flag),
            entry=measured,
            host=_host(engine, entry, options, has_experts=bool(target.expert_count)) if entry else Host(),
            untried=untried,
            single_rounds=flags.single_rounds(server.help, every_flag),
            notes_on=lambda trials: [*costs, *cost_of_drafting(trials), *costs_of_placement(trials)],
        )


def _host(engine: LlamaServer, entry: Entry, options: SweepOptions, *, has_experts: bool) -> Host:
    server, given = engine.binary, parse_flags(engine.flags)
    values = {name[2:]: value for name, value in values_of(given).items()}
    free = {*re.findall(r"--([a-z][a-z-]+)", server.help)} - {flag_name(word)[2:] for word in options.typed_flags}
    if server.flavour == LLAMA_CPP and STREAM_VARIABLE not in {*entry.environment, *os.environ}:
        free.add(STREAM_BATCH)
    size, ram = sum(file.stat().st_size for file in shards_of(engine.target)), psutil.virtual_memory().available
    is_loading_chosen = LOADING in values or replaced_flags(given)
    if is_loading_chosen or size - engine.room.memory.gpu_weights_mib * 2**20 > _MOST_PINNED * ram:
        free.discard(LOADING)
    on_cpu = (values.get(key, "0") != "0" for key in (ALL_CPU_EXPERTS, CPU_EXPERTS, "n-cpu-ffn", "override-tensor"))
    is_bound = not values.keys().isdisjoint(("cpu-mask", "cpu-range", "numa"))
    return Host(
        free_keys=free,
        values=values,
        gpus=[device.partition(":")[0] for device in server.devices] if server.flavour == LLAMA_CPP else [],
        computes_on_cpu=not server.uses_gpu or engine.room.memory.is_spilled or any(on_cpu),
        has_experts=has_experts,
        threads=engine.threads[0],
        batch_threads=engine.threads[1],
        cores=0 if is_bound else min(psutil.cpu_count(logical=False) or 0, hardware.usable_cores()),
        hardware_threads=0 if is_bound else hardware.usable_cores(),
        takes_variables=entry.takes_variables,
        fits_in_ram=size < _MOST_IN_RAM * ram,
    )


def _within_memory(candidates: Sequence[Candidate], engine: LlamaServer) -> tuple[list[Candidate], list[Skipped]]:
    """A search starts with the longest draft. If that pushes layers off the GPU, all shorter ones look slow."""
    kept, untried = [], []
    for candidate in candidates:
        setting = Setting(candidate.name, candidate.method, candidate.longest, candidate.drafter)
        longest = engine.room.longest_draft(setting, engine.flags)
        kept.append(replace(candidate, longest=longest))
        if longest < candidate.longest:
            size = f"{engine.room.memory.state_mib:.0f} MiB"
            reason = f"each drafted token takes {size} for the target's recurrent states, and no more fit in memory"
            untried.append(Skipped(what=f"{candidate.name} above n-max {longest}", reason=reason))
    return kept, untried


def _named_server(options: SweepOptions) -> binary.Binary | None:
    return server_of(options.entry, _server_name(options))


def _server_name(options: SweepOptions) -> str | Path | None:
    return next(iter(options.servers), None)


def _require_effect(options: SweepOptions, models: Models) -> None:
    """An option that another one cancels would label trials with what was not measured."""
    if options.context and _values_of(options, "ctx-size"):
        raise InputError("--context and the engine's -c both set the context", fix="Leave one out.")
    if any(slots.isdecimal() and int(slots) < options.concurrency for slots in _values_of(options, "parallel")):
        raise InputError(f"-np gives fewer slots than --concurrency {options.concurrency} needs", fix="Leave out -np.")
    converts = any(drafter.format != "gguf" for drafter in models.drafters)
    applies = {"quant": converts, "causal": converts}
    applies |= dict.fromkeys(("self_contained", "draft_vocab"), bool(models.drafters))
    for option in options.given():
        if not applies.get(option, True):
            raise InputError(
                f"{flag_of(option)} applies to a drafter that specdec converts, and there is none",
                fix="Name the original safetensors drafter, or leave it out.",
            )


def _check_models(options: SweepOptions, models: Models, flavour: EngineName) -> None:
    for pair in models.pairs:
        for wanted in options.draft_vocab:
            require_cuttable(replace(pair, target=models.target), wanted, flavour)
        if needs_rewriting(pair, flavour):  # it is verified as it is rewritten
            continue
        for each in models.as_run(pair):
            require_compatible(each, flavour)
        # Where the split is varied, only the trials that can't run fail, and the others are still compared.
        if set(_values_of(options, "split-mode")) == {"tensor"} and not options.self_contained:
            require_splittable(pair, "tensor")


def _file_candidates(files: Sequence[DrafterFile], models: Models, inputs: Inputs) -> Iterator[Candidate]:
    for file in files:
        drafter = file.pair.drafter
        key = inputs.add(drafter, file.path, file.head.saved() if file.head else None)
        yield Candidate(
            drafter.method + file.suffix, drafter.method, drafter.longest_draft, file.path, drafter_input=key
        )
    for method, model in models.small:
        path = runnable_target(model)
        yield Candidate(method, method, longest_draft(model), path, drafter_input=inputs.add(model, path))


def _values_of(options: SweepOptions, key: str) -> list[str]:
    """Those that a trial will run with: the varied ones, or else the last one given."""
    given = last_value(options.engine_flags, f"--{key}")
    return [*map(str, options.vary.get(key, [given] if given else []))]


def _named_apart(candidates: list[Candidate]) -> list[Candidate]:
    """Two drafters of one method become dflash.1 and dflash.2, in the order given."""
    names = numbered_apart([candidate.name for candidate in candidates], ".")
    return [replace(candidate, name=name) for candidate, name in zip(candidates, names, strict=True)]
