"""Run ExLlamaV3's quantiser on a drafter. Usage: quantiser.py INPUT OUTPUT WORK BITS

It goes on from the last finished module, which the quantiser alone does only for calibrated models.
"""

import json
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

PROGRESS = "modules quantised:"
_POSITION = "next_module_idx"
_NEVER = "999999999"  # the quantiser's own checkpoints hold calibration state, and a drafter has none


class _Job(dict[str, Any]):
    """The quantiser's state. It moves its position on once a module's tensors are on disk."""

    file: Path
    total = 0

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == _POSITION:
            partial = self.file.with_suffix(".partial")
            partial.write_text(json.dumps(self))
            partial.replace(self.file)
            self.report()

    def report(self) -> None:
        sys.stdout.write(f"\n{PROGRESS} {self[_POSITION]}/{self.total}\n")


def main(source: str, output: str, work: str, bits: str) -> None:
    # Unwind when told to stop: a first compile that is cut short must release torch's lock, or the next one hangs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    converter: Any = import_module("exllamav3.conversion.convert_model")
    file = Path(work, "ckpt", "job.json")
    resume = ["--resume"] if file.is_file() and file.stat().st_size else []
    words = ["-i", source, "-o", output, "-w", work, "-b", bits, "--checkpoint_interval", _NEVER, *resume]
    arguments, state, accepted, reason = converter.prepare(converter.parser.parse_args(words))
    if not accepted:
        sys.exit(f"The quantiser refused: {reason}")
    job = _Job(state)
    job.file = file
    open_model = converter.get_base_model

    def open_resumable_model(*given: Any) -> Any:
        opened = open_model(*given)
        model = opened[1]
        model.caps["can_resume_quant"] = True
        job.total = len(model.modules)
        job.report()
        return opened

    converter.get_base_model = open_resumable_model
    converter.main(arguments, job)


if __name__ == "__main__":
    main(*sys.argv[1:])
