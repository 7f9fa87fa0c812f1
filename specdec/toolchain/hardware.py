"""What machine a measurement was made on. Only settings are recorded, not readings that change by the second."""

import os
import platform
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

    def read(function: str, gpu: Any, *arguments: int, unit: int = 1) -> int | None:
        return (ask_nvml(function, gpu, *arguments) or 0) // unit or None

    return [
        Gpu(
            name=name,
            driver=ask_nvml("nvmlSystemGetDriverVersion"),
            memory_bytes=getattr(ask_nvml("nvmlDeviceGetMemoryInfo", gpu), "total", None),
            max_clock_mhz=read("nvmlDeviceGetMaxClockInfo", gpu, pynvml.NVML_CLOCK_SM),
            max_memory_clock_mhz=read("nvmlDeviceGetMaxClockInfo", gpu, pynvml.NVML_CLOCK_MEM),
            power_limit_watts=read("nvmlDeviceGetEnforcedPowerLimit", gpu, unit=1000),
            default_power_limit_watts=read("nvmlDeviceGetPowerManagementDefaultLimit", gpu, unit=1000),
        )
        for gpu in nvidia_handles()
        if (name := ask_nvml("nvmlDeviceGetName", gpu))
    ]


def nvidia_handles() -> list[Any]:
    """One card that we may not open hides no other."""
    ask_nvml("nvmlInit")
    handles = (ask_nvml("nvmlDeviceGetHandleByIndex", index) for index in range(ask_nvml("nvmlDeviceGetCount") or 0))
    return [handle for handle in handles if handle is not None]


def ask_nvml(function: str, *arguments: object) -> Any:
    """None where there is no driver or no answer: laptops and virtual GPUs each leave something out."""
    import pynvml

    with suppress(pynvml.NVMLError):
        return getattr(pynvml, function)(*arguments)
    return None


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
