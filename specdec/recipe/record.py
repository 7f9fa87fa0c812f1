"""Finished sweeps. They are kept in the cache: a result that came with the recipe proves nothing about this machine."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from specdec import storage
from specdec.errors import InputError
from specdec.recipe.job import Job
from specdec.recipe.lock import Pin
from specdec.toolchain.hardware import describe_hardware
from specdec.toolchain.llamacpp import binary
from specdec.tuning.options import SweepOptions
from specdec.tuning.result import SweepResult
from specdec.version import __version__

_LIBRARY = re.compile(r"(llama|ggml).*\.(so|dylib|dll)\b")


def record_path(job: Job, options: SweepOptions, pins: Mapping[str, Pin]) -> Path:
    stamps = [model.model.source.stamp(model.files) for model in job.inputs.values()]
    contents = [pin for pin in pins.values() if not pin.commit]
    hardware = describe_hardware()
    machine = (hardware.cpu, hardware.cpu_threads, [(gpu.name, gpu.driver) for gpu in hardware.gpus])
    asked = options.model_copy(update={"fresh": False})
    files = [_stamp(file) for file in (*_builds(job, options), *_flag_files(options))]
    key = storage.short_digest(__version__, repr(asked), stamps, contents, machine, files)
    return storage.cache_path("runs", f"{key}.json")


def read_record(path: Path) -> SweepResult | None:
    with suppress(OSError, ValueError):
        return SweepResult.model_validate_json(path.read_bytes())
    return None


def _builds(job: Job, options: SweepOptions) -> Iterator[Path]:
    """The programs that may run, with their libraries: two builds can share a version string."""
    yield from filter(os.path.isfile, map(storage.user_path, options.pythons))
    if not (options.servers or job.sweeps_with_server):
        return
    with suppress(InputError, OSError):  # the sweep says which program is missing
        named = [server for name in options.servers or [""] if (server := binary.named_server(name))]
        for server in named or binary.unnamed_servers():
            yield server.path
            yield from sorted(file for file in server.path.resolve().parent.iterdir() if _is_library(file))


def _is_library(file: Path) -> bool:
    return bool(_LIBRARY.search(file.name)) and file.is_file()


def _flag_files(options: SweepOptions) -> Iterator[Path]:
    """A chat template or an adapter, say."""
    words = [*options.engine_flags, *(str(value) for values in options.vary.values() for value in values)]
    return filter(os.path.isfile, map(Path, words))


def _stamp(file: Path) -> tuple[object, ...]:
    status = file.stat()
    return file.absolute(), file.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
