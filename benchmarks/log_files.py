"""Time and peak memory of report on logs of the usual size and ten times that: python -m benchmarks.log_files"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import compare

SIZES = (50 * 10**6, 500 * 10**6)
_BARE_READ = "import sys; sum('eval time' in line for line in open(sys.argv[1]))"
_SLOT = "12.02.253.358 I slot print_timing: id  0 | task {task} | "
_FIGURES = (
    "prompt eval time =     434.08 ms /  {prompt} tokens (    0.43 ms per token,  2303.72 tokens per second)",
    "       eval time =    5016.67 ms /   301 tokens (   16.72 ms per token,    59.80 tokens per second)",
    "      total time =    5450.75 ms /  1301 tokens",
    "   graphs reused =         98",
    "draft acceptance = 0.50000 (  200 accepted /   400 generated), mean len =  3.00",
)
_PROGRESS = (
    "12.02.250.101 I slot update_slots: id  0 | task {task} | prompt processing, n_tokens = {prompt}, progress = 0.5\n"
)


def request(task: int, other_lines: int) -> str:
    lines = _PROGRESS * other_lines + "".join(f"{_SLOT}{figures}\n" for figures in _FIGURES)
    return lines.format(task=task, prompt=1000 + task % 5000)


# Each gives a log's next piece.
KINDS: dict[str, Callable[[int], str]] = {
    "A request every 15 lines": lambda task: request(task, 10),
    "A request every 2,000 lines": lambda task: request(task, 1995),
    "One request, then one line": lambda task: "statistics a: #calls #gen drafts = 1 " * 999 if task else request(0, 0),
}


def write_log(path: Path, piece: Callable[[int], str], size: int) -> None:
    with path.open("w") as file:
        written = task = 0
        while written < size:
            written += file.write(piece(task))
            task += 1


def main() -> None:
    print("| Log | MB | specdec report | A bare read of its lines |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "server.log")
        commands = {
            "specdec": (sys.executable, "-m", "specdec", "report", log),
            "bare": (sys.executable, "-c", _BARE_READ, log),
        }
        for name, piece in KINDS.items():
            for size in SIZES:
                write_log(log, piece, size)
                costs = compare(commands, 1, {})
                cells = [f"{cost.seconds:.1f} s, {cost.peak_bytes / 1e6:.0f} MB" for cost in costs.values()]
                print(f"| {name} | {size // 10**6} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
