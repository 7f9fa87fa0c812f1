"""What a round costs with llama.cpp's drafter file, and with specdec's: python -m benchmarks.rounds [FLAGS]

The flags go to llama-server. Here it accepts every draft, and cuts a draft to the room in the answer, so a request
for n + 2 tokens after a cached prompt is exactly one round. The servers all stay up and take turns.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import httpx2
import psutil

import specdec
from benchmarks import models
from specdec import processes
from specdec.engines.llamacpp.session import free_port
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp import binary, source_tree

N_MAX, ROWS, TURNS = 4, 32768, 9
PEER = "llama.cpp's conversion, BF16"
_DRAFTING_SO_FAR = re.compile(r"dur\(b,g,a\) = [\d.]+, ([\d.]+),")


@dataclass
class Server:
    client: httpx2.Client
    pid: int
    log: Path
    drafter: Path | None
    rounds: list[float] = field(default_factory=list)  # milliseconds

    def take_turn(self) -> None:
        tokens = 2 + (N_MAX if self.drafter else 0)
        body = {"prompt": list(models.WORDS[:32]), "n_predict": tokens, "temperature": 0, "ignore_eos": True}
        timings = self.client.post("/completion", json=body).raise_for_status().json()["timings"]
        if timings.get("draft_n_accepted", 0) != tokens - 2:
            sys.exit(f"That was not one whole round: {timings}")
        self.rounds.append(timings["predicted_ms"])

    def drafting_passes(self) -> list[float]:
        """In milliseconds, by the server's own clock."""
        totals = [0.0, *map(float, _DRAFTING_SO_FAR.findall(self.log.read_text()))]
        return [after - before for before, after in pairwise(totals)]

    def memory(self) -> int:
        """On the GPU if it uses one."""
        cards = (hardware.ask_nvml("nvmlDeviceGetComputeRunningProcesses", gpu) for gpu in hardware.nvidia_handles())
        on_gpu = sum(user.usedGpuMemory or 0 for users in cards for user in users or () if user.pid == self.pid)
        return on_gpu or psutil.Process(self.pid).memory_info().rss


@contextmanager
def serving(command: Sequence[str], drafter: Path | None, log: Path) -> Iterator[Server]:
    port = free_port()
    drafting = ["-md", str(drafter), "--spec-type", "draft-dflash", "--spec-draft-n-max", str(N_MAX)]
    drafting += ["--spec-synth-rates", ",".join("1" * N_MAX)]
    words = [*command, "--port", str(port), "--log-verbosity", "4", *(drafting if drafter else ())]
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=600)
    with client, log.open("wb") as output, processes.spawned(words, stdout=output) as process:
        while process.poll() is None:
            with suppress(httpx2.TransportError):
                if client.get("/health").is_success:
                    yield Server(client, process.pid, log, drafter)
                    return
            time.sleep(0.1)
        sys.exit(processes.last_lines(log.read_text()))


def make_drafters(work: Path, folder: Path, target: Path) -> dict[str, Path]:
    original, theirs = models.write_drafter(work / "drafter"), work / "theirs.gguf"
    converter = [sys.executable, source_tree.pinned_tree() / "convert_hf_to_gguf.py", original]
    peer_options = ["--target-model-dir", folder, "--outtype", "bf16", "--outfile", theirs]
    subprocess.run([*converter, *peer_options], check=True, capture_output=True)
    ours = {"specdec, Q8_0": {}, f"specdec, Q4_0 with {ROWS:,} rows": {"quant": "q4_0", "draft_vocab": ROWS}}
    return {PEER: theirs} | {
        name: Path(specdec.convert(original, target, output=work / f"{number}.gguf", **options).output)
        for number, (name, options) in enumerate(ours.items())
    }


def measure(work: Path, flags: Sequence[str] = ()) -> Iterator[str]:
    """A Markdown table. A ratio is the median of the turns' own, with their range."""
    folder, vocabulary = models.write_target(source_tree.pinned_tree(), work / "target")
    target = models.write_runnable_target(vocabulary, work / "Q4_K_M.gguf")
    drafters = {"No drafter, one token": None, **make_drafters(work, folder, target)}
    command = [*binary.find_server(None, False).command, "-m", str(target), "-c", "4096", "-np", "1", *flags]
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(serving(command, drafter, work / f"{number}.log"))
            for number, (name, drafter) in enumerate(drafters.items())
        }
        for turn in range(1 + TURNS):  # the first reads the prompt
            for server in list(servers.values())[:: -1 if turn % 2 else 1]:
                server.take_turn()
        memory = {name: server.memory() for name, server in servers.items()}

    yield f"| Drafter | File | Server's memory | Drafting pass | Speed | Round of {N_MAX} | Speed |"
    yield "|---|---|---|---|---|---|---|"
    peer = servers[PEER]
    for name, server in servers.items():
        cells = ["", f"{memory[name] / 1e6:.0f} MB", "", "", f"{statistics.median(server.rounds[1:]):.1f} ms", ""]
        if server.drafter:
            cells[0] = f"{server.drafter.stat().st_size / 1e6:.0f} MB"
            cells[2:4] = _beside(server.drafting_passes()[1:], peer.drafting_passes()[1:])
            cells[4:] = _beside(server.rounds[1:], peer.rounds[1:])
        yield f"| {name} | {' | '.join(cells)} |"


def _beside(ours: Sequence[float], theirs: Sequence[float]) -> list[str]:
    ratios = [other / own for own, other in zip(ours, theirs, strict=True)]
    spread = f" ({min(ratios):.2f}–{max(ratios):.2f})" if ours != theirs else ""
    return [f"{statistics.median(ours):.1f} ms", f"{statistics.median(ratios):.2f}×{spread}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*measure(Path(scratch), sys.argv[1:]), sep="\n")
