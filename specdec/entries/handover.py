"""Measure beside a running server, or wait until its user has stopped it. specdec never stops it."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
from pydantic import TypeAdapter

from specdec import progress, storage
from specdec.catalog import LLAMA_CPP
from specdec.entries import running
from specdec.entries.entry import Entry
from specdec.entries.isolation import without_keys
from specdec.entries.launch import server_of
from specdec.errors import RefusedError
from specdec.quoting import shell_line
from specdec.toolchain.hardware import gpu_use

_KEPT_SECONDS = 24 * 3600
_WAIT_SECONDS, _QUIET_SECONDS, _LOOK_SECONDS = 600.0, 10.0, 0.5
_BUSY_PERCENT = 5  # of one core. An idle server takes none, and one that waits for its GPU a whole one
_WITH_A_DRAFTER = 1.25  # times the server's own memory


def running_entry(source: object, name: str | None) -> Entry:
    """That of the process, or else the one that was saved when the same command asked to stop it."""
    asked = str(source or "")
    if server := running.find(asked, name):
        return server.entry()
    with suppress(OSError, ValueError):
        file = _saved(source, name)
        if time.time() - file.stat().st_mtime < _KEPT_SECONDS:
            entry = TypeAdapter(Entry).validate_json(file.read_bytes())
            return replace(entry, has_ended=True)
    raise running.not_found(asked, name)


def make_way(entry: Entry, source: object, name: str | None) -> None:
    """Say what will be run, and return when it can be measured. `source` and `name` are those that found it."""
    program = f"the image {entry.container.image}" if entry.container else shell_line(entry.program or ())
    state = ", which was stopped" if entry.has_ended else ""
    progress.note(f"Tuning the server of process {entry.pid}{state}. To measure it, specdec runs {program}.")
    if entry.has_ended:
        return
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(entry.pid)
        shortage = _shortage(process, entry)
        if not (shortage or _is_busy(process)):
            return
        storage.write_text(_saved(source, name), TypeAdapter(Entry).dump_json(without_keys(entry)).decode())
        reason = f"A second server does not fit beside it: {shortage}." if shortage else "It is answering requests."
        stop = f"Stop process {entry.pid} or unload its model{'' if shortage else ', or let it go idle'}"
        progress.warn(f"{reason} {stop}, and specdec goes on. Its settings are saved, so you can also run this again.")
        if not _waited_for(process, may_idle=not shortage):
            raise RefusedError("the running server is in the way", detail=reason, fix=f"{stop}. Then run this again.")


def _saved(source: object, name: str | None) -> Path:
    return storage.cache_path("sweeps", f"{storage.short_digest(source, name)}.json")


def _shortage(process: psutil.Process, entry: Entry) -> str | None:
    """On a GPU a second server would not fail, but quietly take less context or fewer layers."""
    server = server_of(entry, next(iter(entry.program or ()), None))
    if server and server.flavour == LLAMA_CPP:
        gpus = server.memory_mib()
    else:  # the fork lists none
        gpus = {use.name: (use.memory_bytes >> 20, (use.memory_bytes - use.used_bytes) >> 20) for use in gpu_use()}
    for gpu, (size, free) in gpus.items():
        if _WITH_A_DRAFTER * (size - free) > free:
            return f"{gpu} has {free:,} of {size:,} MiB free"
    with suppress(psutil.AccessDenied):
        memory, available = process.memory_info(), psutil.virtual_memory().available
        own = memory.rss - getattr(memory, "shared", 0)  # two servers share a mapped model
        if _WITH_A_DRAFTER * own > available:
            return f"it holds {progress.format_size(own)}, and {progress.format_size(available)} are free"
    return None


def _is_busy(process: psutil.Process) -> bool:
    with suppress(psutil.AccessDenied):
        return process.cpu_percent(_LOOK_SECONDS) > _BUSY_PERCENT
    time.sleep(_LOOK_SECONDS)
    return False


def _waited_for(process: psutil.Process, *, may_idle: bool) -> bool:
    began = last_busy = time.monotonic()
    with progress.Task("Waiting for the running server"):
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if _is_busy(process) or not may_idle:
                last_busy = time.monotonic()
            if time.monotonic() - last_busy > _QUIET_SECONDS:
                break
            if time.monotonic() - began > _WAIT_SECONDS:
                return False
    return True
