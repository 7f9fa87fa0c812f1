"""Drafting on a full NVIDIA GPU: python -m benchmarks.full_gpu SmolLM2-360M-Instruct-Q8_0.gguf FOLDER [CASE...]

`memory` holds what specdec counts for a drafter against what the driver reports. `sweeps` runs large models with 12 GB
free. The other cases run `tune --apply` on a heavy twin, and start the entry before and after. It needs torch, 32 GB of
GPU memory, and 55 GB in FOLDER.
"""

import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import httpx2

import specdec
from benchmarks import models, twins
from specdec import processes
from specdec.engines.llamacpp.room import FIT_TARGET
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.protocol import Setting
from specdec.entries.entry import Entry
from specdec.results.result import SweepResult
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import binary, source_tree
from specdec.toolchain.llamacpp.flags import parse_flags, values_of
from tests.support.models import edit_json
from tests.support.servers import chat, serving

_HOLD = """
import sys, time, torch
held = torch.empty(torch.cuda.mem_get_info()[0] - int(sys.argv[1]), dtype=torch.uint8, device="cuda")
print(flush=True)
time.sleep(3600)
"""
_CONTEXT = 131072
_BESIDE_THE_WEIGHTS = 5 * 2**30  # enough for about half of that context
# Whether the GPU is nearly full, and the entry's flags. None sets a context.
_ENTRIES = {"full": (True, []), "full-ngl": (True, ["-ngl", "99"]), "plentiful": (False, [])}
_SLIDING = {"sliding_window": 2048, "layer_types": [*["sliding_attention"] * 4, "full_attention"]}
_BRIEFLY = {"n_max": 4, "passes": 2, "max_tokens": 8, "prompts": ["Count to ten."], "context": 8192}
_SMALL_BATCH = "--spec-draft-n-ubatch 64"


@contextmanager
def leaving_free(size: int) -> Iterator[None]:
    with processes.spawned([sys.executable, "-c", _HOLD, str(size)], stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline() == b"\n", "torch could not hold the GPU"
        yield


def offered(command: Sequence[str | Path], tokens: int = 128) -> str:
    """By the server's own word, without specdec."""
    with serving(command, seconds=300) as client:
        properties = client.get("/props").json()
        speed = chat(client, max_tokens=tokens)["timings"]["predicted_per_second"]
    defaults = properties["default_generation_settings"]
    capacity = f"{defaults['n_ctx']} tokens a slot, {properties['total_slots']} slots"
    return f"{capacity}, temperature {defaults['params']['temperature']:.2f}; one answer at {speed:.0f} tokens/s"


def apply(case: str, server: binary.Binary, target: Path, drafter: Path) -> None:
    is_full, flags = _ENTRIES[case]
    script = target.with_name(f"{case}.sh")
    script.write_text(f'exec {shlex.join([*server.command, "-m", str(target), *flags])} "$@"\n')
    tune = ["tune", "--from", script, "--drafter", drafter, "--apply", "--yes", "-o", script.with_suffix(".json")]
    with leaving_free(target.stat().st_size + _BESIDE_THE_WEIGHTS) if is_full else nullcontext():
        print(f"\n{case}, before: {offered(['sh', script])}", flush=True)
        start = time.monotonic()
        status = subprocess.run([sys.executable, "-m", "specdec", *tune], check=False).returncode
        print(f"Status {status} after {time.monotonic() - start:.0f} s. The entry: {script.read_text().strip()}")
        print(f"{case}, after: {offered(['sh', script])}", flush=True)


def used_mib(command: list[str]) -> int:
    """After a prompt of more than a batch, since the engine allocates some of it late."""
    with serving(command, seconds=300) as client:
        client.post("/completion", json={"prompt": [*models.WORDS] * 3, "n_predict": 20}).raise_for_status()
        return hardware.gpu_use()[0].used_bytes // 2**20


def memory(server: binary.Binary, twin: Path, widened: Path, work: Path) -> None:
    _, vocabulary = models.write_target(source_tree.pinned_tree(), work / "vocabulary")
    dense = models.write_runnable_target(vocabulary, work / "dense.gguf")
    hybrid = models.write_runnable_target(vocabulary, work / "hybrid.gguf", models.HYBRID_4B)
    full, sliding = (models.write_drafter(work / name) for name in ("full", "sliding"))
    edit_json(sliding / "config.json", use_sliding_window=True, **_SLIDING)
    rows = [
        (twin, widened, 7, ""),
        (twin, widened, 7, _SMALL_BATCH),
        (dense, full, 4, ""),
        (dense, full, 4, _SMALL_BATCH),
        (dense, sliding, 4, _SMALL_BATCH),
        (dense, sliding, 4, f"-np 2 -c 65536 {_SMALL_BATCH}"),
        (hybrid, full, 15, _SMALL_BATCH),
    ]
    for target, drafter, n_max, flags in rows:
        words = flags.split()
        engine = LlamaServer(server, target, words, 0, entry=Entry(None, parse_flags(words)))
        context = engine.inspect().context
        setting = Setting("dflash", "dflash", n_max, Path(specdec.convert(drafter, target).output))
        counted = engine.room.drafter_mib(setting, values_of(parse_flags(words))) + n_max * engine.room.memory.state_mib
        taken = used_mib(engine.command(setting)) - used_mib(engine.command(engine.current))
        name = f"{target.stem}, {drafter.name}, n-max {n_max}, {context} tokens a slot {flags}"
        print(f"{name}: counted {counted:.0f} MiB, taken {taken} MiB", flush=True)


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


def sweeps(work: Path) -> None:
    """The models are noise, so this shows what starts, and not what pays."""
    _, vocabulary = models.write_target(source_tree.pinned_tree(), work / "vocabulary")
    with leaving_free(12 * 10**9):
        for shape in (models.DENSE_27B, models.QWEN3_30B_A3B):
            command = sweep(vocabulary, shape, work).trials[-1].command
            room = command[command.index(FIT_TARGET) + 1]
            print(f"With {FIT_TARGET} 1024, the default, for {room} it", serves(with_value(command, FIT_TARGET, 1024)))
        for trial in sweep(vocabulary, models.QWEN3_30B_A3B, work, vary={"n-cpu-moe": "auto"}).trials:
            fewer = int(trial.settings["n-cpu-moe"]) - 1
            print(f"{trial.id} with --n-cpu-moe {fewer}", serves(with_value(trial.command, "--n-cpu-moe", fewer)))


def main(small: Path, work: Path, cases: list[str]) -> None:
    server, twin, widened = binary.find_server(None, False), work / "twin.gguf", twins.widened_drafter(work)
    if not twin.exists():
        twins.write_target(small, twin, twins.TARGET_FACTOR, _CONTEXT)
    for case in cases or ["memory", "sweeps", *_ENTRIES]:
        if case == "memory":
            memory(server, twin, widened, work)
        elif case == "sweeps":
            sweeps(work)
        else:
            apply(case, server, twin, widened)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3:])
