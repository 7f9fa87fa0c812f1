"""Refuse what can't work, say what the rest costs, and set the steps going."""

import shutil
from pathlib import Path

from specdec import progress, storage
from specdec.adaptation import output, preflight
from specdec.adaptation.result import Adapted, WorseDrafterError
from specdec.adaptation.serving import Serving, context_for
from specdec.adaptation.split import Split, split_prompts
from specdec.adaptation.states import KEPT_OF_A_PROMPT, StatesReader, bytes_a_token
from specdec.adaptation.work import Work, working
from specdec.catalog import LLAMA_CPP
from specdec.checks.findings import Pair
from specdec.conversion.gguf.target import approve_target, runnable_target
from specdec.engines.llamacpp import flags
from specdec.engines.models import require_runnable_as_it_is
from specdec.engines.options import SweepOptions
from specdec.errors import InputError
from specdec.progress import Consent, format_size
from specdec.toolchain.llamacpp import binary, install
from specdec.toolchain.llamacpp.flags import flag_name
from specdec.workload.workload import size_of

_BUDGET_SECONDS, _N_MAX = 1800, 4
_ANSWER_TOKENS_ON_A_GPU = 512
_TEMPLATE_TOKENS, _BYTES_A_TOKEN = 40, 3
_LEAST_CHATS_ON_DISK = 50


def adapt_drafter(
    pair: Pair, options: SweepOptions, n_max: int | None, folder: Path, consent: Consent, *, force: bool
) -> Adapted:
    preflight.require_torch()
    pair = preflight.trainable_pair(pair)
    drafter, target = pair.drafter, pair.target
    if n_max is None:
        n_max = min(_N_MAX, drafter.longest_draft)
    elif not 1 <= n_max <= drafter.longest_draft:
        raise InputError(
            f"--n-max can't be {n_max}", fix=f"{drafter.label} drafts 1 to {drafter.longest_draft} tokens."
        )
    prompt_files = [storage.user_path(options.prompts)] if isinstance(options.prompts, Path) else []
    storage.require_not_input(folder, [*pair.local_files, *prompt_files], "Choose another output folder.")
    output.require_place(folder, drafter, force=force)
    require_runnable_as_it_is(target, (), options.engine_flags)  # the reader of states is never Ollama's
    flags.check_user_flags(options.engine_flags)
    if flags.fakes_acceptance(options.engine_flags):
        raise InputError("a drafter can't be judged by made-up acceptance", fix="Leave out --spec-synth-*.")
    if {"--ctx-size", "--parallel"} & set(map(flag_name, options.engine_flags)):
        progress.note("The engine's -c and -np are not used: adapt sets both from the prompts.")
    split = split_prompts(options)

    approve_target(target, consent)
    server = binary.find_server(next(iter(options.servers), None), consent, methods=[drafter.method])
    if server.flavour != LLAMA_CPP:
        raise InputError(f"adapt can't run on {server.flavour}", fix="Leave out --server. The result suits both.")
    if "max_tokens" not in options.model_fields_set and server.uses_gpu:
        split = split.with_max_tokens(_ANSWER_TOKENS_ON_A_GPU)

    import torch  # slow, so after all that is quickly refused

    from specdec.adaptation.steps import Steps

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    on_gpu = device.type == "cuda"
    training = preflight.training_needs(pair, split.general[0].max_tokens, on_gpu=on_gpu)
    preflight.require_memory(training, torch.cuda.mem_get_info()[0] if on_gpu else None)
    if server.uses_gpu and not on_gpu:
        progress.warn("The engine uses a GPU, but torch sees none with CUDA or ROCm, so it trains on the CPU.")
    program = install.states_reader(server.path, consent)

    target_file, budget = runnable_target(target), options.budget or _BUDGET_SECONDS
    serving = Serving(server, target_file, options.engine_flags, context_for(split.requests, target.context_length))
    models = (drafter.source.stamp(drafter.files), target.source.stamp(target.weight_files))
    with working(*models, *split.requests, n_max, server.version, options.engine_flags) as work:
        # The drafter is there as the working copy and as two GGUFs, and the checkpoint twice while it is replaced.
        copy_bytes = sum(map(drafter.source.size, drafter.files))
        other_bytes = 2 * copy_bytes + 2 * training.checkpoint_bytes
        storage.require_space(folder, copy_bytes)
        states_bytes = _room_for_states(pair, split, work.folder, other_bytes)
        trained = "low-rank updates" if training.low_rank else "every weight"
        progress.note(
            f"Adapting takes about {budget / 60:.3g} min at most, and then the engine answers "
            f"{2 * len(split.held_out + split.general)} prompts to measure it. It needs up to "
            f"{format_size(states_bytes + other_bytes)} of disk, and about {format_size(training.memory_bytes)} of "
            f"memory to train {trained} on the {'GPU' if on_gpu else 'CPU'}."
        )
        _follow_budget(work, budget)
        if work.done:
            progress.note(f"Going on from an interrupted run, which had used {work.spent:.0f} s of the budget.")
        reader = StatesReader(program, target_file, options.engine_flags, drafter, work.folder)
        steps = Steps(pair, split, serving, reader, work, training, device, budget, n_max, states_bytes)
        result = steps.run(folder)
        if not result.is_worse:
            output.publish(steps.adapted, pair, result, force=force)
    if result.is_worse:  # only now, since the run is over and its working files are to go
        raise WorseDrafterError(result)
    return result


def _follow_budget(work: Work, budget: float) -> None:
    """With another budget, an interrupted run keeps its answers and trains anew. Finished training is not cut down."""
    earlier = work.done.get("answered", budget)
    if budget > earlier or (budget < earlier and "trained" not in work.done):
        work.checkpoint.unlink(missing_ok=True)
        work.go_back_before("answered")


def _room_for_states(pair: Pair, split: Split, folder: Path, other_bytes: int) -> int:
    """Enough for every chat, or else half of what is free."""
    sizes = [
        bytes_a_token(pair.drafter)
        * (min(size_of(request) // _BYTES_A_TOKEN + _TEMPLATE_TOKENS, KEPT_OF_A_PROMPT) + request.max_tokens)
        for request, _ in split.training
    ]
    written = sum(file.stat().st_size for file in folder.iterdir())
    storage.require_space(folder, other_bytes + 2 * sum(sizes[:_LEAST_CHATS_ON_DISK]) - written)
    return min(2 * sum(sizes), (shutil.disk_usage(folder).free + written - other_bytes) // 2)
