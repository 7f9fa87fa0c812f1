"""The memory of moving a drafter of real size, from a width of 2,560 to 4,096: python -m benchmarks.move_memory

The weights are noise, so nothing is accepted and the result is refused at the end, after every step has run.
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import models
from specdec.progress import format_size
from specdec.toolchain.llamacpp import source_tree

QWEN3_8B = models.Shape(4096, 12288, 36)
SHORT = ["--budget", "1s", "--max-tokens", "4"]  # memory does not grow with the text


def peak_memory(command: list[object]) -> int:
    """Of the process and its children together, mapped models included."""
    process, peak = psutil.Popen([*map(str, command)]), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.1)
    return peak


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _, vocabulary = models.write_target(source_tree.pinned_tree(), folder / "metadata")
        own = models.write_runnable_target(vocabulary, folder / "4B.gguf")
        new = models.write_runnable_target(vocabulary, folder / "8B.gguf", QWEN3_8B)
        pair = [models.write_drafter(folder / "drafter"), "--target", new, "--trained-for", own]
        peak = peak_memory([sys.executable, "-m", "specdec", "adapt", *pair, "-o", folder / "moved", *SHORT])
    print(f"At most {format_size(peak)} of memory was in use.")
