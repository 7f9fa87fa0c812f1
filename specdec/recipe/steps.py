"""What a run has yet to do, and what that takes."""

import math
from collections.abc import Iterator

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from pydantic import BaseModel

from specdec.conversion.exl3.drafter import DEFAULT_BITS
from specdec.conversion.gguf import target as gguf_target
from specdec.conversion.gguf.quants import DEFAULT_QUANT, parse_quant
from specdec.formats.description import Drafter, Target
from specdec.recipe.inputs import Input
from specdec.recipe.job import Conversion, Job
from specdec.toolchain.llamacpp import binary

_HALF_FLOAT_BYTES = 2
# The source package; then its unpacked tree, the build tools and a CPU build, as they stay in the cache.
_ENGINE_DOWNLOAD_BYTES, _ENGINE_DISK_BYTES = 79 * 10**6, 330 * 10**6
_BYTES_A_TOKEN = 40  # its text, its type and a merge


class Step(BaseModel):
    name: str
    done: bool = False  # before this run began
    download_bytes: int = 0
    disk_bytes: int = 0  # an estimate, except for downloads


def list_steps(job: Job, *, is_converted: bool, is_swept: bool) -> Iterator[Step]:
    for model in job.inputs.values():
        size = model.download_bytes
        yield Step(name=f"fetch {model.model.label}", done=not size, download_bytes=size, disk_bytes=size)
    quantises = job.needs_quantiser and not (is_converted or job.is_for_exllama)
    if (quantises or job.sweeps_with_server) and not _has_server(job):
        yield Step(name="build llama-server", download_bytes=_ENGINE_DOWNLOAD_BYTES, disk_bytes=_ENGINE_DISK_BYTES)
    for conversion in job.conversions():
        kind = "exl3" if job.is_for_exllama else conversion.arguments.get("quant", DEFAULT_QUANT)
        name = f"convert {job.inputs[conversion.role].model.label} to {kind}"
        if is_converted:
            yield Step(name=name, done=True)
            continue
        target = job.inputs["target"].model
        download = _HALF_FLOAT_BYTES * _borrowed_weights(job) if target.source.repo else 0
        # Once in the cache, and once in the output folder.
        yield Step(name=name, download_bytes=download, disk_bytes=2 * _converted_size(job, conversion))
    sweep = job.recipe.sweep
    if sweep is None:
        return
    if not (job.is_for_exllama or sweep.urls):
        yield from _target_conversions(job)
    yield Step(name="sweep", done=is_swept)


def _target_conversions(job: Job) -> Iterator[Step]:
    for model in job.inputs.values():
        runs = model is job.running_target or model.key == "draft_models"
        if runs and isinstance(model.model, Target) and model.model.format == "safetensors":
            done = gguf_target.converted_path(model.model).is_file()
            yield Step(name=f"convert {model.model.label} to GGUF", done=done, disk_bytes=0 if done else _size(model))


def _has_server(job: Job) -> bool:
    found = (not binary.why_passed_over(server, set()) for server in binary.unnamed_servers())
    return bool(job.programs("servers") or binary.named_server(None) or any(found))


def _size(model: Input) -> int:
    return sum(map(model.model.source.size, model.model.weight_files))


def _borrowed_weights(job: Job) -> int:
    """At most the target's embeddings and its head."""
    target = job.inputs["target"].model
    return 2 * target.vocab_size * target.hidden_size if job.recipe.convert.self_contained else 0


def _converted_size(job: Job, conversion: Conversion) -> int:
    drafter, target, given = job.inputs[conversion.role].model, job.inputs["target"].model, conversion.arguments
    assert isinstance(drafter, Drafter)
    weights = sum(math.prod(tensor.shape) for tensor in drafter.tensors.values())
    weights += _borrowed_weights(job)
    if job.is_for_exllama:
        bytes_a_weight = given.get("bits", DEFAULT_BITS) / 8
    else:
        kind = parse_quant(given.get("quant", DEFAULT_QUANT)).upper()
        block, size = GGML_QUANT_SIZES[GGMLQuantizationType[kind[:4] if "_K_" in kind else kind]]
        bytes_a_weight = size / block
    return int(weights * bytes_a_weight) + target.vocab_size * _BYTES_A_TOKEN
