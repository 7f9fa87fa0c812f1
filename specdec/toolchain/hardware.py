"""What machine a measurement was made on. Only settings are recorded, not readings that change by the second."""

import os
import platform
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel

from specdec import processes
from specdec.errors import ExternalError

_CPU_FREQUENCY = Path("/sys/devices/system/cpu/cpu0/cpufreq")


class Gpu(BaseModel):
    name: str
    memory_bytes: int | None = None
    driver: str | None = None
    max_clock_mhz: int | None = None
    max_memory_clock_mhz: int | None = None
    power_limit_watts: int | None = None
    default_power_limit_watts: int | None = None


class Hardware(BaseModel):
    system: str
    cpu: str
    cpu_threads: int
    cpu_max_clock_mhz: int | None = None
    cpu_governor: str | None = None
    memory_bytes: int
    gpus: list[Gpu]


def describe_hardware() -> Hardware:
    kilohertz = _cpu_setting("scaling_max_freq") or ""
    return Hardware(
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu_name(),
        cpu_threads=usable_cores(),
        cpu_max_clock_mhz=int(kilohertz) // 1000 if kilohertz.isdigit() else None,
        cpu_governor=_cpu_setting("scaling_governor"),
        memory_bytes=psutil.virtual_memory().total,
        gpus=gpus(),
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_apple_silicon() -> bool:
    return platform.system() == "Darwin" and platform.machine() == "arm64"


def gpus() -> list[Gpu]:
    return [Gpu(name="Apple silicon")] if is_apple_silicon() else nvidia_gpus()


def nvidia_gpus() -> list[Gpu]:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    found = []
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # one card that we may not open hides no other
                found.append(_nvidia_gpu(pynvml.nvmlDeviceGetHandleByIndex(index)))
    pynvml.nvmlShutdown()
    return found


def _nvidia_gpu(handle: Any) -> Gpu:
    import pynvml

    def optional(read: Callable[[], int]) -> int | None:
        """Laptops, virtual GPUs and cards that share the system's memory each leave something out."""
        with suppress(pynvml.NVMLError):
            return read()
        return None

    return Gpu(
        name=pynvml.nvmlDeviceGetName(handle),
        driver=pynvml.nvmlSystemGetDriverVersion(),
        memory_bytes=optional(lambda: pynvml.nvmlDeviceGetMemoryInfo(handle).total),
        max_clock_mhz=optional(lambda: pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_SM)),
        max_memory_clock_mhz=optional(lambda: pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_MEM)),
        power_limit_watts=optional(lambda: pynvml.nvmlDeviceGetEnforcedPowerLimit(handle) // 1000),
        default_power_limit_watts=optional(lambda: pynvml.nvmlDeviceGetPowerManagementDefaultLimit(handle) // 1000),
    )


def _cpu_setting(name: str) -> str | None:
    with suppress(OSError):
        return (_CPU_FREQUENCY / name).read_text().strip()
    return None


def _cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    if platform.system() == "Darwin":
        with suppress(ExternalError):
            return processes.ask(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]).strip()
    return platform.processor() or platform.machine()
