"""What machine a measurement was made on. Only settings are recorded, not readings that change by the second."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel

from specdec import processes
from specdec.errors import ExternalError
from specdec.progress import format_size

_CPU_FREQUENCY = Path("/sys/devices/system/cpu/cpu0/cpufreq")
_GRAPHICS_CARDS = Path("/sys/class/drm")
_WINDOWS_CARDS = ("powershell", "-NoProfile", "-Command", "(Get-CimInstance Win32_VideoController).Name")

NVIDIA, AMD, INTEL, APPLE = "NVIDIA", "AMD", "Intel", "Apple"
_PCI_MAKERS = {"0x1002": AMD, "0x8086": INTEL}
# NVIDIA's names have nothing in common, so they are the rest.
_MAKER_WORDS = {AMD: r"\b(AMD|Radeon|ROCm)", INTEL: r"\b(Intel|SYCL)", APPLE: r"\b(Apple|Metal|MTL\d)"}
_WINDOWS_DEDICATED = r"Radeon.* (RX|PRO|VII)\b|Instinct|Arc.* [AB]\d+[M ]"
_LEAST_DEDICATED_BYTES = 3 * 2**30  # AMD's integrated GPUs set less aside by default
_BUSY_BYTES = 2 * 2**30  # more than a desktop and the driver take
FREE_THE_GPU = "Stop what holds it before a sweep, or measure a running server as it is with --url."


class Gpu(BaseModel):
    name: str
    memory_bytes: int | None = None
    driver: str | None = None
    max_clock_mhz: int | None = None
    max_memory_clock_mhz: int | None = None
    power_limit_watts: int | None = None
    default_power_limit_watts: int | None = None


class GpuHolder(BaseModel):
    pid: int
    name: str | None  # None: it is in another container, or may not be seen
    memory_bytes: int | None  # None: the driver does not say, as on Windows


class GpuUse(BaseModel):
    index: int
    name: str
    used_bytes: int
    memory_bytes: int
    holders: list[GpuHolder]  # the largest first

    @property
    def is_busy(self) -> bool:
        return self.used_bytes >= _BUSY_BYTES

    def describe(self) -> str:
        holders = [
            f"{holder.name or 'a process'} (pid {holder.pid}"
            + (f", {format_size(holder.memory_bytes)})" if holder.memory_bytes else ")")
            for holder in self.holders[:3]
        ]
        held = f"{format_size(self.used_bytes)} of {format_size(self.memory_bytes)}"
        return f"GPU {self.index} ({self.name}) has {held} in use" + (f", by {', '.join(holders)}." if holders else ".")


class Hardware(BaseModel):
    system: str
    cpu: str
    cpu_threads: int
    cpu_max_clock_mhz: int | None = None
    cpu_governor: str | None = None
    memory_bytes: int
    gpus: list[Gpu]

    @property
    def identity(self) -> tuple[object, ...]:
        """What must be the same for an earlier measurement to hold."""
        return self.cpu, self.cpu_threads, [(gpu.name, gpu.driver) for gpu in self.gpus]


def describe_hardware() -> Hardware:
    kilohertz = _setting(_CPU_FREQUENCY / "scaling_max_freq") or ""
    return Hardware(
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu_name(),
        cpu_threads=usable_cores(),
        cpu_max_clock_mhz=int(kilohertz) // 1000 if kilohertz.isdigit() else None,
        cpu_governor=_setting(_CPU_FREQUENCY / "scaling_governor"),
        memory_bytes=psutil.virtual_memory().total,
        gpus=gpus(),
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_apple_silicon() -> bool:
    return platform.system() == "Darwin" and platform.machine() == "arm64"


def gpus() -> list[Gpu]:
    """As llama.cpp chooses: an integrated GPU counts only where there is no other."""
    if is_apple_silicon():
        return [Gpu(name="Apple silicon")]
    others = _windows_gpus() if platform.system() == "Windows" else _linux_gpus()
    dedicated = [gpu for gpu, is_dedicated in others if is_dedicated]
    return [*nvidia_gpus(), *dedicated] or [gpu for gpu, _ in others]


def maker(name: str) -> str:
    """Of a GPU as the system or llama.cpp names it."""
    return next((maker for maker, words in _MAKER_WORDS.items() if re.search(words, name)), NVIDIA)


def _linux_gpus() -> list[tuple[Gpu, bool]]:
    """AMD's and Intel's, each with whether it is a card of its own."""
    found = []
    for device in sorted(_GRAPHICS_CARDS.glob("renderD*/device")):
        if made_by := _PCI_MAKERS.get(_setting(device / "vendor") or ""):
            memory = int(_setting(device / "mem_info_vram_total") or 0)
            name = f"{made_by} {(_setting(device / 'product_name') or 'GPU').removeprefix(f'{made_by} ')}"
            is_on_first_bus = device.resolve().name.startswith("0000:00:")
            is_dedicated = memory >= _LEAST_DEDICATED_BYTES if made_by == AMD else not is_on_first_bus
            found.append((Gpu(name=name, memory_bytes=memory or None), is_dedicated))
    return found


def _windows_gpus() -> list[tuple[Gpu, bool]]:
    names = []
    with suppress(ExternalError):
        names = [line.strip() for line in processes.ask(_WINDOWS_CARDS).splitlines() if maker(line) in (AMD, INTEL)]
    return [(Gpu(name=name), re.search(_WINDOWS_DEDICATED, name, re.IGNORECASE) is not None) for name in names]


def gpu_use() -> list[GpuUse]:
    """How full each NVIDIA GPU is now, and which other processes hold it."""
    return [
        GpuUse(index=index, name=name, used_bytes=memory.used, memory_bytes=memory.total, holders=_holders(gpu))
        for index, gpu in enumerate(nvidia_handles())
        if (name := ask_nvml("nvmlDeviceGetName", gpu)) and (memory := ask_nvml("nvmlDeviceGetMemoryInfo", gpu))
    ]


def busy_gpu_warnings() -> list[str]:
    """For a sweep that is about to start an engine. What holds a GPU is the user's to end."""
    effect = "A sweep on it gets only the rest, so trials may fail or run partly on the CPU."
    return [f"{use.describe()} {effect} {FREE_THE_GPU}" for use in gpu_use() if use.is_busy]


def _holders(gpu: Any) -> list[GpuHolder]:
    questions = ("nvmlDeviceGetComputeRunningProcesses", "nvmlDeviceGetGraphicsRunningProcesses")
    sizes = {found.pid: found.usedGpuMemory for question in questions for found in ask_nvml(question, gpu) or ()}
    sizes.pop(os.getpid(), None)
    holders = (GpuHolder(pid=pid, name=_process_name(pid), memory_bytes=size) for pid, size in sizes.items())
    return sorted(holders, key=lambda holder: holder.memory_bytes or 0, reverse=True)


def _process_name(pid: int) -> str | None:
    with suppress(psutil.Error):
        return str(psutil.Process(pid).name())
    return None


def newest_cuda() -> tuple[int, int]:
    """The last version of CUDA that both the driver and every card can run."""
    number = ask_nvml("nvmlSystemGetCudaDriverVersion") or 0
    capabilities = (ask_nvml("nvmlDeviceGetCudaComputeCapability", gpu) for gpu in nvidia_handles())
    of_driver = (number // 1000, number % 1000 // 10)
    is_before_turing = any(capability and tuple(capability) < (7, 5) for capability in capabilities)
    return min(of_driver, (12, 9)) if is_before_turing else of_driver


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


def _setting(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_text().strip()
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
