"""Drive ExLlamaV3's quantiser."""

import re
import subprocess
from pathlib import Path

from specdec import processes, progress
from specdec.toolchain.exllama import diagnosis
from specdec.toolchain.exllama.installation import Installation
from specdec.toolchain.exllama.scripts.quantiser import PROGRESS

_STEP = re.compile(rf"{PROGRESS} (\d+)/(\d+)")


def quantise(installation: Installation, source: Path, output: Path, work: Path, bits: float) -> str:
    """Gives the log. A run that was cut off goes on from what `work` holds."""
    command = installation.command("quantiser", source, output, work, str(bits))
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
