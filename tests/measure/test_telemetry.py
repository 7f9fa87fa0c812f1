import shutil
import subprocess

import pytest

from specdec.measure.telemetry import Monitor, running_children


@pytest.mark.parametrize(("name", "is_the_engine"), [("llama-server", True), ("podman", False)])
def test_a_containers_client_is_not_taken_for_the_engine(name, is_the_engine, tmp_path, monkeypatch):
    monkeypatch.setattr("specdec.measure.telemetry._busy_seconds", iter([0, 1000]).__next__)
    program = shutil.copy(shutil.which("cat"), tmp_path / name)
    with Monitor(running_children()) as monitor, subprocess.Popen([program], stdin=subprocess.PIPE):
        usage = monitor.usage()
    assert (bool(usage.peak_ram_bytes), bool(usage.others_cpu_share)) == (is_the_engine, is_the_engine)
