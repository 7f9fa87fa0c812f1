"""Time whole processes, and read their peak memory."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# A child inherits its parent's peak memory, so a small process of its own starts each one.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
if done.returncode:
    sys.exit(done.stderr)
print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024)]))
"""


# An installed package has its bytecode, so both sides may keep theirs.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Cost:
    seconds: float  # the median
    peak_bytes: int  # the largest


def compare(commands: Mapping[str, Sequence[object]], repeats: int, outputs: Mapping[str, Path]) -> dict[str, Cost]:
    """Run the commands in turn, `repeats` times. A command's output file is removed before each of its runs."""
    runs: dict[str, list[list[float]]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            os.sync()  # or else the last command's gigabyte goes to the disk in this one's time
            if name in outputs:
                outputs[name].unlink(missing_ok=True)
            answer = subprocess.check_output([sys.executable, "-S", "-c", _MEASURE, *map(str, command)], text=True)
            runs[name].append(json.loads(answer))
    return {
        name: Cost(statistics.median(run[0] for run in found), int(max(run[1] for run in found)))
        for name, found in runs.items()
    }
