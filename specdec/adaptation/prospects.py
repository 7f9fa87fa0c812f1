"""Could a moved drafter pay on this machine? A round costs the same with any weights of its shape, so noise tells."""

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType
from pydantic import BaseModel, computed_field

from specdec import progress, storage
from specdec.adaptation.move import layers_alike
from specdec.adaptation.moved_drafter import reshaped
from specdec.catalog import Option
from specdec.conversion.gguf.head import rows_without_text
from specdec.conversion.gguf.metadata import default_causality, drafter_metadata
from specdec.conversion.gguf.output import target_tokenizer
from specdec.conversion.gguf.tensors import OutputTensor, encode, stored_type, token_map
from specdec.conversion.gguf.writer import write_gguf
from specdec.engines.plan import PLAIN, varied
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError
from specdec.formats.description import Drafter, Target
from specdec.formats.tensor_layout import HEAD, required_shapes
from specdec.measure.measurements import RunSpec, seconds_a_step
from specdec.measure.runner import Runner
from specdec.results.explanations import GOOD_ACCEPTANCE, WORTH_A_DRAFTER, good_yield
from specdec.search.sweep import Sweep

_LENGTHS, _PASSES, _TOKENS = (2, 4), 2, 16
_ROWS_AT_ONCE = 1024


class Prospect(BaseModel):
    n_max: int
    round_cost: float  # in plain tokens

    @property
    def speedup(self) -> float:
        return good_yield(self.n_max) / self.round_cost

    @computed_field  # type: ignore[prop-decorator]
    @property
    def could_pay(self) -> bool:
        return self.speedup >= WORTH_A_DRAFTER

    def __str__(self) -> str:
        return (
            f"A sibling's drafter {'could' if self.could_pay else 'could not'} pay here: with one of its shape, "
            f"a round at n-max {self.n_max} costs {self.round_cost:.1f} plain tokens. That gives about "
            f"{self.speedup:.1f}x if {GOOD_ACCEPTANCE:.0%} of its tokens are accepted."
        )


def time_rounds(drafter: Drafter, target: Target, sweep: Sweep, server: Mapping[str, Option]) -> Prospect:
    """Of its best length. Nothing that noise drafts is accepted, so each step of an answer is a whole round."""
    runner = Runner(sweep.prepared.engine, sweep.workload.requests, 1, None)
    (scratch := storage.cache_path("drafters")).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder, progress.Task("Timing a drafter of that shape"):
        _write_noise(drafter, target, file := Path(folder, "noise.gguf"))
        lengths = sorted({min(length, drafter.longest_draft) for length in _LENGTHS})
        settings = [PLAIN, *(Setting(f"noise-{length}", drafter.method, length, file) for length in lengths)]
        seconds = dict.fromkeys((0, *lengths), 0.0)
        for number in range(_PASSES):
            for setting in settings[:: -1 if number % 2 else 1]:
                tuned = varied(setting, server) if server else setting
                run = runner.run(RunSpec(tuned, number, [runner.middling], max_tokens=_TOKENS, is_scouting=True))
                if run.error:
                    raise ExternalError(run.error.splitlines()[0])
                seconds[setting.n_max] += seconds_a_step(run.samples)
    prospects = (Prospect(n_max=length, round_cost=seconds[length] / seconds[0]) for length in lengths)
    return max(prospects, key=lambda prospect: prospect.speedup)


def _write_noise(drafter: Drafter, target: Target, file: Path) -> None:
    """Looking up an embedding takes no time, so it borrows the target's."""
    rows = drafter.draft_vocab_size if "d2t" in drafter.tensors else rows_without_text(target.vocab_size)
    layers = layers_alike(drafter, drafter.target_depth or max(drafter.target_layer_ids) + 3, target)
    moved = reshaped(drafter, target, layers, rows)
    shapes = {name: shape for name, shape in required_shapes(moved).items() if name != "d2t"}
    tensors = [_noise(name, shape) for name, shape in (shapes | {HEAD: (rows, target.hidden_size)}).items()]
    values = drafter_metadata(moved, target, tokenizer=target_tokenizer(target), causal=default_causality(moved))
    write_gguf(file, values, [*tensors, token_map(range(rows))])


def _noise(name: str, shape: tuple[int, ...]) -> OutputTensor:
    """One row over and over."""
    kind = stored_type(name, shape, GGMLQuantizationType.Q4_0 if name == HEAD else GGMLQuantizationType.Q8_0)
    row = encode(np.random.default_rng(0).normal(0, 0.02, shape[-1]).astype(np.float32), kind)
    count = math.prod(shape[:-1])
    chunks = (row * min(_ROWS_AT_ONCE, count - start) for start in range(0, count, _ROWS_AT_ONCE))
    return OutputTensor(name, shape, kind, len(row) * count, chunks)
