"""Sweeps on an NVIDIA GPU of which only 12 GB are free: python -m benchmarks.full_gpu

It needs torch, to hold the rest, and 25 GB of disk. The models are noise, so it shows what starts, and not what pays.
"""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import httpx2

import specdec
from benchmarks import models
from specdec import processes
from specdec.engines.llamacpp.room import FIT_TARGET
from specdec.results.result import SweepResult
from specdec.toolchain.llamacpp import source_tree
from tests.support.servers import chat, serving

_HOLD = """
import time, torch
held = torch.empty(torch.cuda.mem_get_info()[0] - 12 * 10**9, dtype=torch.uint8, device="cuda")
print(flush=True)
time.sleep(3600)
"""
_BRIEFLY = {"n_max": 4, "passes": 2, "max_tokens": 8, "prompts": ["Count to ten."], "context": 8192}


def serves(command: Sequence[str]) -> str:
    try:
        with serving(command, seconds=300) as client:
            return "serves" if "choices" in chat(client, max_tokens=8) else "fails"
    except (AssertionError, httpx2.TransportError):
        return "dies"


def with_value(command: Sequence[str], flag: str, value: object) -> list[str]:
    at = command.index(flag) + 1
    return [*command[:at], str(value), *command[at + 1 :]]


def sweep(vocabulary: Path, shape: models.Shape, work: Path, **options: object) -> SweepResult:
    target = models.write_runnable_target(vocabulary, work / "target.gguf", shape)
    drafter = Path(specdec.convert(models.write_drafter(work / "drafter", target=shape), target).output)
    print(f"\n{shape}: {target.stat().st_size / 1e9:.1f} GB, with a drafter of {drafter.stat().st_size / 1e9:.2f} GB")
    with specdec.listening(lambda event: print("warning:", event.message) if event.kind == "warning" else None):
        result = specdec.sweep(drafter, target, **_BRIEFLY, **options)
    for trial in result.trials:
        outcome = trial.error or f"{trial.tokens_per_second:.1f} tokens/s, {(trial.peak_vram_bytes or 0) / 1e9:.2f} GB"
        print(trial.id, trial.settings, trial.placements, outcome, flush=True)
    print(*result.notes, *result.warnings, sep="\n")
    return result


def main(work: Path) -> None:
    _, vocabulary = models.write_target(source_tree.pinned_tree(), work / "vocabulary")
    with processes.spawned([sys.executable, "-c", _HOLD], stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline() == b"\n", "torch could not hold the GPU"
        for shape in (models.DENSE_27B, models.QWEN3_30B_A3B):
            command = sweep(vocabulary, shape, work).trials[-1].command
            room = command[command.index(FIT_TARGET) + 1]
            print(f"With {FIT_TARGET} 1024, the default, for {room} it", serves(with_value(command, FIT_TARGET, 1024)))
        for trial in sweep(vocabulary, models.QWEN3_30B_A3B, work, vary={"n-cpu-moe": "auto"}).trials:
            fewer = int(trial.settings["n-cpu-moe"]) - 1
            print(f"{trial.id} with --n-cpu-moe {fewer}", serves(with_value(trial.command, "--n-cpu-moe", fewer)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
