"""sweep: measure ways of drafting on the real engine and recommend one."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from specdec import progress, storage
from specdec.engines.adapter import Rig
from specdec.engines.llamacpp import flags
from specdec.engines.registry import prepare_rig
from specdec.errors import ExternalError, InputError
from specdec.pairing.pairs import ModelName
from specdec.toolchain.hardware import describe_hardware
from specdec.tuning import figures, plan, schedule, workload
from specdec.tuning.expert_offload import fit_experts
from specdec.tuning.journal import Journal, journal_for
from specdec.tuning.measurements import Evidence, Visit
from specdec.tuning.options import SweepOptions, parse_options
from specdec.tuning.prompts import Prompt, load_prompts
from specdec.tuning.protocol import Request, close_engine
from specdec.tuning.recommend import recommend
from specdec.tuning.result import SweepResult, WorkloadRecord
from specdec.tuning.runner import Runner
from specdec.tuning.warnings import find_doubts
from specdec.version import __version__

_PROBE = Prompt(({"role": "user", "content": "Write a long, detailed essay on the history of the bicycle."},))
_RESULT_START = re.compile(rb'\{\s*"format":\s*\d+,\s*"specdec":')
_PROBE_TOKENS, _PROBE_PASSES = 256, 5


def sweep(
    drafter: ModelName | Sequence[ModelName] | None = None,
    target: ModelName | None = None,
    *,
    server: str | Path | Sequence[str | Path] | None = None,
    output: str | Path | None = None,
    save_recipe: str | Path | None = None,
    yes: progress.Consent = False,
    **options: Any,
) -> SweepResult:
    """Fetch, verify and convert as needed, then time each way of drafting against none.

    `options` are the command's flags with underscores: n_max, prompts, max_tokens, vary, budget and so on.
    """
    parsed = parse_options(**{"drafters": drafter, "target": target, "servers": server, **options})
    return sweep_with(parsed, output, yes, save_recipe)


def sweep_with(
    options: SweepOptions, output: str | Path | None, consent: progress.Consent, recipe_file: str | Path | None = None
) -> SweepResult:
    # All that can be refused cheaply comes before the first download or build.
    lengths, budget = plan.parse_n_max(options.n_max), plan.parse_budget(options.budget)
    if options.passes and lengths == plan.AUTO:
        raise InputError("--n-max auto chooses its own passes", fix="Leave out --passes; --budget limits the time.")
    prompts = workload.sample_prompts(load_prompts(options.prompts))
    result_file = storage.user_path(output) if output else None
    if result_file:
        require_result_file(result_file)

    context = options.context or workload.context_size(_requests(prompts, options), options.depth)
    rig = prepare_rig(options, context, consent)
    try:
        settings = plan.Plan(rig.fixed) if rig.fixed else plan.make_plan(rig.candidates, lengths, options.vary)
        if recipe_file:  # only now are the options known to be good
            from specdec.recipe.saving import save_sweep_recipe

            save_sweep_recipe(options, recipe_file)
        if rig.probe:
            prompts = [_PROBE]
            fixed = {"max_tokens": _PROBE_TOKENS, "temperature": 0.0, "passes": options.passes or _PROBE_PASSES}
            options = options.model_copy(update=fixed)
        requests = _requests(prompts, options)
        evidence = Evidence(fit_experts(settings, rig.engine, rig.expert_layers, requests[0]), len(requests))
        with journal_for(_journal_key(rig, evidence, requests, options), fresh=options.fresh) as journal:
            limits = schedule.Limits(budget, options.passes, options.is_repeatable)
            settled = _gather(evidence, Runner(rig.engine, requests, options.concurrency), journal, limits)
            result = _result(rig, evidence, prompts, options, settled=settled)
            if result_file:
                storage.write_text(result_file, result.model_dump_json(indent=1) + "\n")
    finally:
        close_engine(rig.engine)
    return result


def _result(
    rig: Rig, evidence: Evidence, prompts: list[Prompt], options: SweepOptions, *, settled: bool
) -> SweepResult:
    comparison = evidence.comparison()
    advice = recommend(evidence, comparison)
    categories = [prompt.category for prompt in prompts]
    synthetic = not {flags.SYNTHETIC_RATES, flags.SYNTHETIC_LENGTH}.isdisjoint(
        map(flags.flag_name, (*options.engine_flags, *(f"--{key}" for key in options.vary)))
    )
    warnings = [*rig.warnings, *find_doubts(evidence, comparison, repeatable=options.is_repeatable and not synthetic)]
    if synthetic:
        warnings.insert(0, "These results are synthetic: the engine faked its acceptance.")
    if not settled:
        warnings.append("The time ran out before the closest settings were told apart. A larger --budget narrows it.")
    return SweepResult(
        specdec=__version__,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        trials=figures.trials(evidence, comparison, advice.baseline, categories, rig.engine.command),
        recommendation=advice,
        estimates=figures.estimates(evidence, comparison, advice.baseline),
        warnings=warnings,
        synthetic=synthetic,
        seconds=evidence.seconds,
        inputs=rig.inputs,
        workload=WorkloadRecord(
            prompts=len(prompts),
            prompts_digest=storage.short_digest(*(request.messages for request in _requests(prompts, options))),
            categories=categories,
            **options.model_dump(include=WorkloadRecord.model_fields.keys() - {"prompts"}),
        ),
        engine=rig.engine.info(),
        hardware=describe_hardware(),
    )


def _journal_key(rig: Rig, evidence: Evidence, requests: list[Request], options: SweepOptions) -> str:
    commands = [(setting, rig.engine.command(setting)) for setting in evidence.plan.settings]
    # A GGUF's identity is its header, which other weights can share.
    files = [Path(model.file) for model in rig.inputs.values() if model.file]
    stamps = [file.stat().st_mtime_ns for file in files if file.is_file()]
    return storage.short_digest(
        commands, rig.inputs, stamps, rig.engine.info(), requests, options.concurrency, options.passes
    )


def _gather(evidence: Evidence, runner: Runner, journal: Journal, limits: schedule.Limits) -> bool:
    """Measure, going on from an interrupted run of the same sweep. What failed then is tried again."""

    def visit(order: schedule.Order) -> Visit:
        made = runner.visit(order)
        if made.error:
            progress.warn(f"{made.trial} failed: {made.error.splitlines()[0]}")
        else:
            journal.append(made)
        return made

    if earlier := journal.read():
        progress.note(f"Going on from {len(earlier)} engine starts of an interrupted sweep. --fresh starts anew.")
    for made in earlier:
        evidence.add(made)
    settled = schedule.measure(evidence, limits, visit)
    if not evidence.measured():
        raise runner.first_failure or ExternalError("every trial failed", fix="Run the command again to see why.")
    return settled


def _requests(prompts: Sequence[Prompt], options: SweepOptions) -> list[Request]:
    return [
        Request(
            workload.messages_for(prompt, options.system, options.depth),
            options.max_tokens,
            options.temperature,
            options.top_p,
            seed=1000 * index,
            thinking=options.thinking,
        )
        for index, prompt in enumerate(prompts)
    ]


def require_result_file(path: Path) -> None:
    """An earlier result may be replaced; a model or a prompt file named by mistake may not."""
    storage.require_writable(path)
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if not _RESULT_START.match(file.read(100)):
                raise InputError(f"{path} exists and is not a sweep's result", fix="Choose another output file.")
