"""The time and peak memory of sampling a sweep's prompts from files of 10 and 100 MB, beside parsing them whole.

python -m benchmarks.prompt_files
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import compare

_SAMPLE = (
    "import pathlib, sys; from specdec.tuning.prompts import load_prompts; load_prompts(pathlib.Path(sys.argv[1]))"
)
_PARSE_WHOLE = {
    ".txt": "import sys; open(sys.argv[1]).read().splitlines()",
    ".jsonl": "import json, sys; [json.loads(line) for line in open(sys.argv[1])]",
    ".json": "import json, sys; json.load(open(sys.argv[1]))",
}


def _question(number: int) -> str:
    return f"Explain in a few words why the number {number} is or is not prime."


def _row(number: int) -> str:
    return json.dumps({"prompt": _question(number), "category": str(number % 7)})


def _logged_request(number: int) -> str:
    messages = [{"role": role, "content": _question(number) * 20} for role in ("assistant", "user") * 20]
    return json.dumps({"messages": messages, "temperature": 0.7})


_KINDS = {"text.txt": _question, "rows.jsonl": _row, "list.json": _row, "agent-log.jsonl": _logged_request}


def _write(path: Path, entry: Callable[[int], str], size: int) -> None:
    opening, between, closing = ("[", ",", "]") if path.suffix == ".json" else ("", "\n", "\n")
    with path.open("w", encoding="utf-8") as file:
        written, number = file.write(opening + entry(0)), 0
        while written < size:
            number += 1
            written += file.write(between + entry(number))
        file.write(closing)


def main() -> None:
    print("| File | MB | specdec | Parsed whole |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, entry in _KINDS.items():
            file = Path(folder, name)
            scripts = {"specdec": _SAMPLE, "whole": _PARSE_WHOLE[file.suffix]}
            for size in (10**7, 10**8):
                _write(file, entry, size)
                costs = compare({who: [sys.executable, "-c", script, file] for who, script in scripts.items()}, 1, {})
                cells = [f"{cost.seconds:.1f} s, {cost.peak_bytes / 1e6:.0f} MB" for cost in costs.values()]
                print(f"| {name} | {size // 10**6} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
