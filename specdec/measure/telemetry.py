"""Watch memory, other programs and throttling while an engine runs as a child of this process."""

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from specdec.entries.container import ENGINES
from specdec.toolchain.hardware import ask_nvml, nvidia_handles

_gpus = cache(nvidia_handles)
_INTERVAL_SECONDS = 0.5
_GLANCES, _GLANCE_SECONDS = 3, 0.2
BUSY_SHARE = 0.15  # of all cores
# NVML's reasons that mean trouble: hardware slowdown, heat (software and hardware), and the power brake.
_THROTTLED = 0x08 | 0x20 | 0x40 | 0x80


@dataclass
class Usage:
    peak_ram_bytes: int | None = None
    peak_vram_bytes: int | None = None
    others_cpu_share: float = 0.0
    throttled: bool = False


def running_children() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def cpu_in_use() -> float:
    """The share of all cores that is in use now, if that lasts."""
    share = 1.0
    for _ in range(_GLANCES):
        if (share := min(share, psutil.cpu_percent(_GLANCE_SECONDS) / 100)) <= BUSY_SHARE:
            break
    return share


class Monitor:
    def __init__(self, bystanders: Collection[psutil.Process]) -> None:
        """`bystanders` are children that are not the engine: a program that calls specdec may have its own."""
        self._bystanders = bystanders
        self._usage = Usage()
        self._is_contained = False  # then the engine is no child
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Monitor":
        self._began = time.monotonic(), _busy_seconds(), _own_seconds(self._children())
        self._vram_before = sum(_device_memory(gpu) for gpu in _gpus())
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()

    def usage(self) -> Usage:
        """Ask while the engine still runs."""
        self._sample()
        began, busy, own = self._began
        others = (_busy_seconds() - busy) - (_own_seconds(self._children()) - own)
        if self._is_contained:
            self._usage.peak_ram_bytes = None
        # With no child, the engine is someone else's process, and its work can't be told from other programs'.
        if self._usage.peak_ram_bytes:
            self._usage.others_cpu_share = max(0, others / (time.monotonic() - began) / (psutil.cpu_count() or 1))
        return self._usage

    def _watch(self) -> None:
        while not self._stop.wait(_INTERVAL_SECONDS):
            self._sample()

    def _children(self) -> list[psutil.Process]:
        return [child for child in running_children() if child not in self._bystanders]

    def _sample(self) -> None:
        usage, children = self._usage, self._children()
        if not children:
            return
        self._is_contained |= any(map(_starts_a_container, children))
        for child in children:
            with suppress(psutil.Error):  # the engine is by far the largest child
                usage.peak_ram_bytes = max(usage.peak_ram_bytes or 0, child.memory_info().rss)
        if _gpus():
            # Containers and Windows hide which process holds the memory: the cards' own rise stands in.
            vram = (
                _memory_of({child.pid for child in children}) or sum(map(_device_memory, _gpus())) - self._vram_before
            )
            usage.peak_vram_bytes = max(usage.peak_vram_bytes or 0, vram) or None
            usage.throttled |= any(
                (ask_nvml("nvmlDeviceGetCurrentClocksThrottleReasons", gpu) or 0) & _THROTTLED for gpu in _gpus()
            )


def _starts_a_container(process: psutil.Process) -> bool:
    with suppress(psutil.Error, OSError):
        return Path(process.name()).stem in ENGINES
    return False


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.system + getattr(times, "nice", 0.0)


def _own_seconds(children: Collection[psutil.Process]) -> float:
    total = 0.0
    for process in (psutil.Process(), *children):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])  # its own and its finished children's
    return total


def _device_memory(gpu: Any) -> int:
    return getattr(ask_nvml("nvmlDeviceGetMemoryInfo", gpu), "used", 0)


def _memory_of(pids: set[int]) -> int:
    users = [user for gpu in _gpus() for user in ask_nvml("nvmlDeviceGetComputeRunningProcesses", gpu) or ()]
    return sum(user.usedGpuMemory or 0 for user in users if user.pid in pids)
