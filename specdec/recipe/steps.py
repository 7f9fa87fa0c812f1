"""What a run has yet to do, and what that takes."""

import math
from collections.abc import Iterator
from pathlib import Path

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from specdec.conversion.exl3.drafter import DEFAULT_BITS
from specdec.conversion.gguf.draft_vocab import FULL, DraftVocab
from specdec.conversion.gguf.quants import DEFAULT_QUANT, QUANTISER_QUANTS
from specdec.engines.adapter import Stage, Step, build_step
from specdec.formats.description import Drafter
from specdec.recipe.inputs import Input
from specdec.recipe.job import Conversion, Job
from specdec.toolchain.llamacpp import binary

_HALF_FLOAT_BYTES = 2
_BYTES_A_TOKEN = 40  # its text, its type and a merge


def list_steps(job: Job, *, is_converted: bool, is_swept: bool) -> list[Step]:
    steps = [*map(_fetch_step, job.inputs.values()), *_conversion_steps(job, is_converted=is_converted)]
    if job.adapter and job.options:
        steps += [*job.adapter.steps(job.options, job.models), Step(stage=Stage.SWEEP, name="sweep", done=is_swept)]
    # Builds that are compared convert one target, and a quantiser comes with the server.
    shared = {step.name: step for step in steps if step.stage in (Stage.BUILD, Stage.CONVERT_TARGET)}
    own = [step for step in steps if step.name not in shared]
    return sorted([*own, *shared.values()], key=lambda step: step.stage)


def _fetch_step(model: Input) -> Step:
    size = model.download_bytes
    return Step(
        stage=Stage.FETCH, name=f"fetch {model.model.label}", done=not size, download_bytes=size, disk_bytes=size
    )


def _conversion_steps(job: Job, *, is_converted: bool) -> Iterator[Step]:
    for conversion in job.conversions():
        options = conversion.options
        kind = "exl3" if options.to == "exl3" else options.quant or DEFAULT_QUANT
        model, wanted = job.inputs[conversion.role].model, options.draft_vocab
        made = f"{kind} with" if model.format == "safetensors" else "have"
        head = wanted.name if isinstance(wanted, Path) else f"{wanted} rows"
        name = f"convert {model.label} to " + (kind if wanted == FULL else f"{made} a cut head ({head})")
        step = Step(stage=Stage.CONVERT_DRAFTER, name=name, done=is_converted)
        if not is_converted:
            step.download_bytes = _HALF_FLOAT_BYTES * _borrowed_weights(job, wanted) if job.target.source.repo else 0
            step.disk_bytes = 2 * _converted_size(job, conversion)  # in the cache, and in the output folder
            if kind in QUANTISER_QUANTS and binary.needs_building(options.server):
                yield build_step()
        yield step


def _borrowed_weights(job: Job, head: DraftVocab) -> int:
    """At most the target's embeddings and its head. Rows that lie apart are downloaded with those between them."""
    tables = 2 if job.recipe.convert.self_contained else head != FULL
    return tables * job.target.vocab_size * job.target.hidden_size


def _converted_size(job: Job, conversion: Conversion) -> int:
    drafter, target, given = job.inputs[conversion.role].model, job.target, conversion.options
    assert isinstance(drafter, Drafter)
    weights = sum(math.prod(tensor.shape) for tensor in drafter.tensors.values())
    weights += _borrowed_weights(job, given.draft_vocab)
    if isinstance(given.draft_vocab, int):
        weights -= (target.vocab_size - given.draft_vocab) * target.hidden_size
    if given.to == "exl3":
        bytes_a_weight = (given.bits or DEFAULT_BITS) / 8
    else:
        kind = (given.quant or DEFAULT_QUANT).upper()
        block, size = GGML_QUANT_SIZES[GGMLQuantizationType[kind[:4] if "_K_" in kind else kind]]
        bytes_a_weight = size / block
    return int(weights * bytes_a_weight) + target.vocab_size * _BYTES_A_TOKEN
