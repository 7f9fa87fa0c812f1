"""Find out what a Python has of ExLlamaV3, refuse early what can't work, and drive its quantiser."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from specdec import processes, progress
from specdec.errors import ExternalError, InputError
from specdec.toolchain.exllama import diagnosis
from specdec.toolchain.exllama.scripts.quantiser import PROGRESS
from specdec.toolchain.python import find_python, install_line

_OLDEST = (1, 1, 0)
_READS_TAP_SHIFT = (1, 5, 0)
_TESTED = "1.6.5"
_RELEASES = "https://github.com/turboderp-org/exllamav3/releases"
# The CUDA builds that its releases have, by the major version of torch's CUDA.
_WHEEL_BUILDS = {"12": "cu128", "13": "cu132"}
_OTHER_PYTHON = "If another environment has it, such as TabbyAPI's, name its interpreter with --python."
_STEP = re.compile(rf"{PROGRESS} (\d+)/(\d+)")


class Installation(BaseModel):
    python: str
    python_tag: str
    platform: str
    version: str | None  # with a prebuilt wheel's label, as in 1.6.5+cu128.torch2.9.0
    torch: str | None = None
    cuda: str | None = None
    devices: list[str] = []
    kernels: Literal["ready", "compilable", "missing"] = "missing"

    @property
    def reads_tap_shift(self) -> bool:
        """Older versions add 1 to every layer id, whatever the config says."""
        return self.version is None or _numbers(self.version) >= _READS_TAP_SHIFT

    def environment(self) -> dict[str, str]:
        # The compile on first import looks for ninja, which lies beside an environment's interpreter.
        path = os.pathsep.join((os.environ.get("PATH", os.defpath), str(Path(self.python).parent)))
        return {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}


def find_installation(python: str | Path | None = None) -> Installation:
    program = str(find_python(python))
    with progress.Task("Looking for ExLlamaV3"):
        output = processes.ask([program, _script("probe")], timeout=300)
    for line in reversed(output.splitlines()):
        if line.startswith('{"python_tag"'):
            return Installation(python=program, **json.loads(line))
    raise ExternalError(
        f"{program} could not be asked for ExLlamaV3",
        detail=processes.last_lines(output),
        fix="Check that it is Python 3.10 or newer, and that it can import torch.",
    )


def require_usable(found: Installation, consent: progress.Consent) -> None:
    if found.torch is None:
        raise InputError(
            f"ExLlamaV3 and torch are not installed for {found.python}",
            fix=f"Run `{install_line('exl3', found.python)}`.\n{_OTHER_PYTHON}",
        )
    if not found.devices:
        built_for = f"CUDA {found.cuda}" if found.cuda else "the CPU alone"
        raise ExternalError(
            "ExLlamaV3 needs a GPU, and torch finds none",
            detail=f"{found.python} has torch {found.torch}, built for {built_for}.",
            fix=f"Without a GPU, use llama.cpp: specdec convert --to gguf.\n{_OTHER_PYTHON}",
        )
    if found.version is None:
        raise InputError(f"ExLlamaV3 is not installed for {found.python}", fix=f"{_install(found)}\n{_OTHER_PYTHON}")
    if _numbers(found.version) < _OLDEST:
        raise InputError(f"ExLlamaV3 {found.version} is too old: specdec needs 1.1.0 or newer", fix=_install(found))
    built_with = found.version.partition(".torch")[2]
    if built_with and _numbers(built_with)[:2] != _numbers(found.torch)[:2]:
        raise InputError(f"ExLlamaV3 {found.version} can't run with torch {found.torch}", fix=_install(found))
    if found.kernels == "missing":
        raise InputError("ExLlamaV3's kernels are not built, and there is no CUDA toolkit", fix=_prebuilt(found))
    if found.kernels == "compilable":
        cost = "ExLlamaV3 compiles its kernels on first use: about 8 minutes on 16 cores. It is done once."
        progress.require_consent(consent, cost, _prebuilt(found))


def wheel_name(found: Installation) -> str | None:
    """The name that a prebuilt wheel for this Python, torch and CUDA has."""
    build = _WHEEL_BUILDS.get((found.cuda or "").partition(".")[0])
    if not build or not found.torch:
        return None
    is_supported = found.version and _numbers(found.version) >= _OLDEST
    version = (found.version or "").partition("+")[0] if is_supported else _TESTED
    torch = "{}.{}.0".format(*_numbers(found.torch))
    return f"exllamav3-{version}+{build}.torch{torch}-{found.python_tag}-{found.python_tag}-{found.platform}.whl"


def _prebuilt(found: Installation) -> str:
    return f"Install {wheel_name(found) or 'a prebuilt wheel for your torch'} from {_RELEASES}, if it is listed."


def _install(found: Installation) -> str:
    return f"{_prebuilt(found)}\nOr, with the CUDA toolkit at hand, run `{install_line('exl3', found.python)}`."


def _numbers(version: str) -> tuple[int, ...]:
    return (*map(int, re.findall(r"\d+", version.partition("+")[0])), 0, 0, 0)[:3]


def _script(name: str) -> Path:
    return Path(__file__).parent / "scripts" / f"{name}.py"


def quantise(installation: Installation, source: Path, output: Path, work: Path, bits: float) -> str:
    """Gives the log. A run that was cut off goes on from what `work` holds."""
    command: processes.Command = [installation.python, _script("quantiser"), source, output, work, str(bits)]
    lines, is_first = [], True
    with (
        progress.Task(f"Quantising to {bits:g} bits") as task,
        processes.spawned(command, stdout=subprocess.PIPE, env=installation.environment()) as child,
    ):
        assert child.stdout is not None
        for raw in child.stdout:
            line = raw.decode(errors="replace").rstrip()
            if not (step := _STEP.fullmatch(line)):
                lines.append(line)
                continue
            if is_first and int(step[1]):
                progress.note(f"Going on from an interrupted run, which finished {step[1]} of {step[2]} modules.")
            is_first = False
            task.reach(int(step[1]), int(step[2]))
        status = child.wait()
    log = "\n".join(lines)
    if status:
        raise diagnosis.explain(f"ExLlamaV3's quantiser {processes.describe_exit(status)}", log)
    return log
