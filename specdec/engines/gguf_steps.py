"""The steps that the engines which load GGUF files have in common."""

from collections.abc import Iterable

from specdec.conversion.gguf.target import is_converted
from specdec.engines.adapter import Stage, Step
from specdec.formats.description import Target
from specdec.toolchain.llamacpp import source_tree

# The unpacked source, the build tools and a CPU build, as they stay in the cache.
_BUILT_BYTES = 330 * 10**6


def build_step() -> Step:
    return Step(
        stage=Stage.BUILD, name="build llama-server", download_bytes=source_tree.PACKAGE_BYTES, disk_bytes=_BUILT_BYTES
    )


def conversion_steps(models: Iterable[Target]) -> list[Step]:
    steps = []
    for model in (model for model in models if model.format == "safetensors"):
        done = is_converted(model)
        size = 0 if done else sum(map(model.source.size, model.weight_files))
        steps.append(
            Step(stage=Stage.CONVERT_TARGET, name=f"convert {model.label} to GGUF", done=done, disk_bytes=size)
        )
    return steps
