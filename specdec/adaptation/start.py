"""Refuse what can't work, say what the rest costs, and set the steps going."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from specdec import progress, storage
from specdec.adaptation import output, preflight, regression
from specdec.adaptation.job import Job
from specdec.adaptation.move import Move, layers_alike
from specdec.adaptation.result import Adapted, Outcome, WorseDrafterError, adapted, compare
from specdec.adaptation.serving import Serving, context_for
from specdec.adaptation.split import split_prompts
from specdec.adaptation.states import KEPT_OF_A_PROMPT, bytes_a_token
from specdec.adaptation.work import Work, working
from specdec.catalog import LLAMA_CPP
from specdec.checks.findings import Pair
from specdec.conversion.gguf.target import approve_target, runnable_target
from specdec.engines.llamacpp import flags
from specdec.engines.models import require_runnable_as_it_is
from specdec.engines.options import SweepOptions
from specdec.errors import InputError, SpecdecError
from specdec.formats.description import Drafter
from specdec.formats.reader import read_drafter, read_target
from specdec.pairing.siblings import MOVE_SECONDS
from specdec.progress import Consent, format_duration, format_size
from specdec.sources.reference import ModelName
from specdec.sources.source import LocalSource
from specdec.toolchain.llamacpp import binary, install
from specdec.toolchain.llamacpp.flags import last_value, parse_flags, words_of
from specdec.workload.workload import size_of

_BUDGET_SECONDS, _N_MAX = 1800, 4
_LEAST_LEFT_TO_TRAIN = 0.25  # of the budget
_ANSWER_TOKENS_ON_A_GPU = 512
_TEMPLATE_TOKENS, _BYTES_A_TOKEN = 40, 3
_LEAST_CHATS_ON_DISK = 50
_SUIT_ANY_MODEL = ("--threads", "--threads-batch", "--device", "--parallel")


def adapt_drafter(
    pair: Pair,
    trained_for: ModelName | None,
    options: SweepOptions,
    n_max: int | None,
    folder: Path,
    consent: Consent,
    *,
    force: bool,
) -> Adapted:
    pair, own = preflight.adaptable_pairs(pair, trained_for, has_prompts=options.prompts is not None)
    n_max, names = _checked_n_max(n_max, pair.drafter), output.file_names(pair.drafter, is_moved=bool(own))
    prompt_files = [storage.user_path(options.prompts)] if isinstance(options.prompts, Path) else []
    inputs = [*pair.local_files, *(own.local_files if own else ()), *prompt_files]
    storage.require_not_input(folder, inputs, "Choose another output folder.")
    output.require_place(folder, names, force=force)
    _check_flags(pair, options.engine_flags)
    split = split_prompts(options)

    approve_target(pair.target, consent)
    if own:
        preflight.approve_sibling(own, consent, is_named=trained_for is not None)
    server = binary.find_server(next(iter(options.servers), None), consent, methods=[pair.drafter.method])
    if server.flavour != LLAMA_CPP:
        raise InputError(f"adapt can't run on {server.flavour}", fix="Leave out --server. The result suits both.")
    if "max_tokens" not in options.model_fields_set and server.uses_gpu:
        split = split.with_max_tokens(_ANSWER_TOKENS_ON_A_GPU)
    program = install.states_reader(server.path, consent)
    devices = install.devices_of_reader(program, server)
    if server.uses_gpu and not devices:
        progress.warn("The reader of hidden states could be built only for the CPU, so less text fits the budget.")

    def job_on(pair: Pair, engine_flags: Sequence[str]) -> Job:
        context = context_for(split.requests, pair.target.context_length)
        serving = Serving(server, runnable_target(pair.target), engine_flags, context)
        if pair.target.format != "gguf":  # its tables are read from the GGUF too
            pair = replace(pair, target=read_target(LocalSource(serving.target, label=pair.target.label)))
        return Job(pair, serving, split, n_max, program, devices == server.devices)

    job = job_on(pair, options.engine_flags)
    with ExitStack() as working_files:
        if own:
            general_flags = words_of(flag for flag in parse_flags(options.engine_flags) if flag.name in _SUIT_ANY_MODEL)
            own_job = job_on(own, general_flags)
            budget = options.budget or (_BUDGET_SECONDS if split.held_out else MOVE_SECONDS)
            outcome, own = _move(own_job, job, budget, folder, working_files), own_job.pair
        else:
            outcome = _train(job, options.budget or _BUDGET_SECONDS, folder, working_files)
        result = adapted(outcome, pair, own, len(split.held_out), n_max, folder)
        if not result.has_failed:
            output.publish(outcome.folder, pair, result, force=force)
    if result.has_failed:  # only now, since the run is over and its working files are to go
        raise WorseDrafterError(result)
    return result


def _checked_n_max(n_max: int | None, drafter: Drafter) -> int:
    if n_max is not None and not 1 <= n_max <= drafter.longest_draft:
        fix = f"{drafter.label} drafts 1 to {drafter.longest_draft} tokens."
        raise InputError(f"--n-max can't be {n_max}", fix=fix)
    return n_max or min(_N_MAX, drafter.longest_draft)


def _check_flags(pair: Pair, engine_flags: Sequence[str]) -> None:
    require_runnable_as_it_is(pair.target, (), engine_flags)  # the reader of states is never Ollama's
    flags.check_user_flags(engine_flags)
    if flags.fakes_acceptance(engine_flags):
        raise InputError("a drafter can't be judged by made-up acceptance", fix="Leave out --spec-synth-*.")
    if last_value(engine_flags, "--ctx-size"):
        progress.note("The engine's -c is not used: adapt sets it from the prompts.")


def _move(own: Job, new: Job, budget: float, folder: Path, working_files: ExitStack) -> Outcome:
    """The fit, and then training if there is torch and time. For the user's prompts, half of the time is kept."""
    drafter, target = own.pair.drafter, new.pair.target
    inputs = len(layers_alike(drafter, own.pair.target.depth, target)) * target.hidden_size
    memory_bytes = regression.bytes_to_fit(inputs, drafter.hidden_size)
    preflight.require_memory(memory_bytes, "move")
    copy_bytes = drafter.size_bytes * target.hidden_size // drafter.hidden_size
    copy_bytes += 3 * target.vocab_size * target.hidden_size  # the embeddings, and half of a head
    storage.require_space(folder, copy_bytes)
    work = working_files.enter_context(working("moving", *own.inputs, *new.inputs))
    storage.require_space(work.folder, 2 * copy_bytes)
    progress.note(
        f"Moving {drafter.label} from {own.pair.target.label} to {target.label} takes up to "
        f"{format_duration(budget)}, and then each model answers {len(new.split.judged)} prompts to measure it. "
        f"The fit needs about {format_size(memory_bytes)} of memory."
    )
    share = 0.5 if new.split.held_out and preflight.has_torch() else 1
    _resume(work, share * budget, "fitted")
    move = Move(own, new, work, share * budget)
    fit = move.run()
    moved = replace(new, pair=Pair(read_drafter(LocalSource(move.moved, label=drafter.label)), target))
    outcome = Outcome(move.moved, own.measure(work, "original"), fit=fit)
    if preflight.has_torch() and budget - fit.seconds > _LEAST_LEFT_TO_TRAIN * budget:
        try:
            trained = _train(moved, budget - fit.seconds, folder, working_files)
        except SpecdecError as error:
            progress.warn(f"The fit is kept as it is: {error.message}. {error.detail}")
        else:
            judged = slice(len(new.split.held_out) or None)
            change = compare(trained.before[judged], trained.after[judged])
            is_kept = change.verdict == "gain"
            progress.note(f"Training changed it by {change.in_percent}, and is {'kept' if is_kept else 'left out'}.")
            if is_kept:
                return replace(trained, before=outcome.before, fit=fit)
            return replace(outcome, after=trained.before)
    elif new.split.held_out and not preflight.has_torch():
        progress.note("With torch, it would also be trained on your prompts.")
    return replace(outcome, after=moved.measure(work, "moved"))


def _train(job: Job, budget: float, folder: Path, working_files: ExitStack) -> Outcome:
    from specdec.adaptation.steps import Steps, training_device  # torch is slow, so after all that is quickly refused

    device, needs = training_device(job)
    work = working_files.enter_context(working(*job.inputs))
    # The drafter is there as the working copy and as two GGUFs, and the checkpoint twice while it is replaced.
    copy_bytes = job.pair.drafter.size_bytes
    other_bytes = 3 * copy_bytes + 2 * needs.checkpoint_bytes
    storage.require_space(folder, copy_bytes)
    states_bytes = _room_for_states(job, work.folder, other_bytes)
    progress.note(
        f"Adapting takes about {format_duration(budget)} at most, and then the engine answers "
        f"{2 * len(job.split.judged)} prompts to measure it. It needs up to "
        f"{format_size(states_bytes + other_bytes)} of disk, and about {format_size(needs.memory_bytes)} of memory to "
        f"train {'low-rank updates' if needs.low_rank else 'every weight'} on the "
        f"{'CPU' if device.type == 'cpu' else 'GPU'}."
    )
    _resume(work, budget, "trained")
    return Steps(job, work, needs, device, budget, states_bytes).run()


def _resume(work: Work, budget: float, last_step: str) -> None:
    """With another budget, an interrupted run keeps its answers and learns anew. A finished step is not cut down."""
    earlier = work.done.get("answered", budget)
    if budget > earlier or (budget < earlier and last_step not in work.done):
        work.checkpoint.unlink(missing_ok=True)
        work.go_back_before("answered")
    if work.done:
        progress.note(f"Going on from an interrupted run, which had used {work.spent:.0f} s of the budget.")


def _room_for_states(job: Job, folder: Path, other_bytes: int) -> int:
    """Enough for every chat, or else half of what is free."""
    sizes = [
        bytes_a_token(job.pair.drafter)
        * (min(size_of(request) // _BYTES_A_TOKEN + _TEMPLATE_TOKENS, KEPT_OF_A_PROMPT) + request.max_tokens)
        for request, _ in job.split.training
    ]
    written = sum(file.stat().st_size for file in folder.iterdir())
    storage.require_space(folder, other_bytes + 2 * sum(sizes[:_LEAST_CHATS_ON_DISK]) - written)
    return min(2 * sum(sizes), (shutil.disk_usage(folder).free + written - other_bytes) // 2)
