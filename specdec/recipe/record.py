"""Finished sweeps. They are kept in the cache: a result that came with the recipe proves nothing about this machine."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from specdec import storage
from specdec.engines.options import SweepOptions
from specdec.recipe.job import Job
from specdec.recipe.lock import Pin
from specdec.results.result import EngineInfo, SweepResult
from specdec.toolchain.hardware import describe_hardware
from specdec.version import __version__
from specdec.workload.workload import Workload


def record_path(job: Job, options: SweepOptions, pins: Mapping[str, Pin]) -> Path:
    stamps = [model.model.source.stamp(model.files) for model in job.inputs.values()]
    contents = [pin for pin in pins.values() if not pin.commit]
    machine = describe_hardware().identity
    programs = {key: list(map(str, getattr(options, key))) for key in ("servers", "pythons")}
    asked = options.model_copy(update={"fresh": False, **programs})
    files = [
        _stamp(file) for file in (*(job.adapter.build_files(options) if job.adapter else ()), *_flag_files(options))
    ]
    key = storage.short_digest(__version__, repr(asked), Workload(options).requests, stamps, contents, machine, files)
    return storage.cache_path("runs", f"{key}.json")


def keep_record(path: Path, options: SweepOptions, result: SweepResult) -> None:
    """A running server may be another one tomorrow, and a trial that failed may work."""
    if not options.urls and not any(trial.error for trial in result.trials):
        storage.write_text(path, result.model_dump_json())


def read_record(path: Path, engine: EngineInfo | None = None) -> SweepResult | None:
    """With `engine`, only a sweep that ran on it counts."""
    with suppress(OSError, ValueError):
        result = SweepResult.model_validate_json(path.read_bytes())
        if engine is None or all(
            getattr(engine, f) == getattr(result.engine, f) for f in ("name", "version", "devices")
        ):
            return result
    return None


def _flag_files(options: SweepOptions) -> Iterator[Path]:
    """A chat template or an adapter, say."""
    words = [*options.engine_flags, *(str(value) for values in options.vary.values() for value in values)]
    return filter(os.path.isfile, map(Path, words))


def _stamp(file: Path) -> tuple[object, ...]:
    status = file.stat()
    return file.absolute(), file.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
