"""specdec doctor, and the hardware record."""

from types import SimpleNamespace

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
        "nvmlDeviceGetMemoryInfo": SimpleNamespace(total=12 * 2**30),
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
