"""specdec doctor, and the hardware record."""

import os
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from specdec.commands.doctor import doctor
from specdec.toolchain import advice, hardware
from specdec.toolchain.exllama.installation import Installation
from specdec.toolchain.llamacpp import install
from tests.support.fake_builds import CURRENT, GPU_LISTING, OLD, fake_build


@pytest.fixture
def card(monkeypatch):
    """NVIDIA's library as it answers for a capped card that won't tell its memory clock."""

    def clock(handle, kind):
        if kind == pynvml.NVML_CLOCK_MEM:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return 2100

    answers = {
        "nvmlInit": None,
        "nvmlShutdown": None,
        "nvmlDeviceGetCount": 1,
        "nvmlDeviceGetHandleByIndex": 0,
        "nvmlDeviceGetName": "RTX 3060",
        "nvmlSystemGetDriverVersion": "580.1",
        "nvmlDeviceGetMemoryInfo": SimpleNamespace(total=12 * 2**30, used=2**28),
        "nvmlDeviceGetComputeRunningProcesses": [],
        "nvmlDeviceGetGraphicsRunningProcesses": [],
        "nvmlDeviceGetEnforcedPowerLimit": 100_000,
        "nvmlDeviceGetPowerManagementDefaultLimit": 170_000,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMaxClockInfo", clock)
    monkeypatch.setattr(hardware, "is_apple_silicon", lambda: False)


@pytest.fixture(autouse=True)
def nothing_installed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(advice, "_installed_version", lambda package: None)
    monkeypatch.setattr(hardware, "_GRAPHICS_CARDS", tmp_path / "drm")


def plug_in(folder, number, slot, **files):
    """A graphics card as Linux shows it."""
    device = folder / slot
    device.mkdir()
    for name, text in files.items():
        (device / name).write_text(f"{text}\n")
    (folder / "drm" / f"renderD{number}").mkdir(parents=True)
    (folder / "drm" / f"renderD{number}" / "device").symlink_to(device)


def warnings(checkup):
    return {advice.check: advice for advice in checkup.findings if advice.severity == "warning"}


def test_a_fact_that_the_card_withholds_leaves_the_others(card):
    (gpu,) = hardware.describe_hardware().gpus
    assert (gpu.max_clock_mhz, gpu.max_memory_clock_mhz, gpu.power_limit_watts) == (2100, None, 100)


def test_a_power_cap_and_a_cpu_build_are_named_with_their_fixes(card, tmp_path):
    found = warnings(doctor(fake_build(tmp_path / "cpu", CURRENT)))
    assert set(found) == {"power-cap", "cpu-only"}
    assert "-i 0 -pl 170" in found["power-cap"].fix
    assert "drop --server" in found["cpu-only"].fix
    assert "cpu-only" not in warnings(doctor(fake_build(tmp_path / "gpu", CURRENT + GPU_LISTING)))


def test_an_old_engine_is_a_warning_only_if_there_is_no_better_one(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "gpus", list)
    assert set(warnings(doctor())) == {"no-engine"}
    fake_build(tmp_path / "bin", OLD)
    assert set(warnings(doctor())) == {"no-engine", "old-engine"}
    monkeypatch.setattr(install, "built_servers", lambda: [fake_build(tmp_path / "own", CURRENT)])
    checkup = doctor()
    assert not warnings(checkup)
    assert "old-engine" in [advice.check for advice in checkup.findings]


def test_a_server_that_does_not_start_shows_its_own_complaint(tmp_path):
    broken = fake_build(tmp_path / "broken", "libcudart.so.12: cannot open shared object file")
    assert "libcudart" in warnings(doctor(broken))["broken-engine"].message


def test_an_exllamav3_that_cant_run_is_a_warning(monkeypatch):
    facts = {"python": "python", "python_tag": "cp311", "platform": "linux", "version": "1.6.5", "torch": "2.9.0"}
    monkeypatch.setattr(advice, "_installed_version", lambda package: "1.6.5")
    monkeypatch.setattr(advice, "find_installation", lambda: Installation(**facts))
    assert "needs a GPU" in warnings(doctor())["exllamav3"].message


def test_an_amd_card_beside_a_cpu_build(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "nvidia_gpus", list)
    plug_in(tmp_path, 128, "0000:00:02.0", vendor="0x8086")
    assert [gpu.name for gpu in hardware.gpus()] == ["Intel GPU"]
    plug_in(tmp_path, 129, "0000:03:00.0", vendor="0x1002", mem_info_vram_total=24 * 2**30)
    found = warnings(doctor(fake_build(tmp_path / "cpu", CURRENT)))["cpu-only"]
    assert ("AMD GPU is idle" in found.message, "--prebuilt" in found.fix) == (True, True)
    listing = "Available devices:\n  ROCm0: Radeon RX 7900 XTX (24560 MiB, 24000 MiB free)\n"
    assert not {"cpu-only", "idle-gpu"} & set(warnings(doctor(fake_build(tmp_path / "rocm", CURRENT + listing))))


def test_only_a_dedicated_card_counts_beside_another(card, tmp_path):
    cuda = fake_build(tmp_path / "cuda", CURRENT + GPU_LISTING)
    plug_in(tmp_path, 128, "0000:0e:00.0", vendor="0x1002", mem_info_vram_total=2**29)
    assert "idle-gpu" not in warnings(doctor(cuda))
    plug_in(tmp_path, 129, "0000:04:00.0", vendor="0x8086")
    assert "Intel GPU is idle" in warnings(doctor(cuda))["idle-gpu"].message


def test_the_cards_that_windows_names(monkeypatch):
    names = "Intel(R) UHD Graphics 770\r\nAMD Radeon RX 7900 XTX\r\nMicrosoft Remote Display Adapter\r\n"
    monkeypatch.setattr(hardware.platform, "system", lambda: "Windows")
    monkeypatch.setattr(hardware.processes, "ask", lambda command: f"{names}Intel(R) Arc(TM) B580 Graphics\r\n")
    monkeypatch.setattr(hardware, "nvidia_gpus", list)
    assert [gpu.name for gpu in hardware.gpus()] == ["AMD Radeon RX 7900 XTX", "Intel(R) Arc(TM) B580 Graphics"]


@pytest.mark.parametrize(("capability", "newest"), [((8, 6), (13, 0)), ((6, 1), (12, 9))])
def test_cuda_13_has_dropped_older_cards(card, monkeypatch, capability, newest):
    monkeypatch.setattr(pynvml, "nvmlSystemGetCudaDriverVersion", lambda: 13000)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCudaComputeCapability", lambda handle: capability)
    assert hardware.newest_cuda() == newest


def test_another_process_on_the_gpu_is_named(card, monkeypatch):
    sizes = {os.getpid(): 10**8, 2**22 + 1: None, os.getppid(): 9 * 10**9}
    holders = [SimpleNamespace(pid=pid, usedGpuMemory=size) for pid, size in sizes.items()]
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda handle: holders)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda _: SimpleNamespace(total=12 * 10**9, used=10**10))
    assert warnings(doctor())["gpu-in-use"].message == (
        f"GPU 0 (RTX 3060) has 10.0 GB of 12.0 GB in use, by {psutil.Process().parent().name()} "
        f"(pid {os.getppid()}, 9.0 GB), a process (pid {2**22 + 1})."
    )


def test_a_cache_that_cant_be_written_is_a_warning(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SPECDEC_HOME", str(tmp_path / "file"))
    assert "SPECDEC_HOME" in warnings(doctor())["cache"].fix
