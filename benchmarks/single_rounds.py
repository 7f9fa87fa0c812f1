"""Where single rounds mislead: their cost beside that of real answers' rounds.

python -m benchmarks.single_rounds [dense] [experts] [recurrent]

The models are noise, so nearly every real draft is rejected, where a single round accepts all of it.
"""

import sys
import tempfile
from pathlib import Path

import specdec
from benchmarks import models
from specdec.results.result import steps_of
from specdec.toolchain.llamacpp import source_tree

SHAPES = {"dense": models.QWEN3_4B, "recurrent": models.HYBRID_4B, "experts": models.QWEN3_30B_A3B}
LENGTHS = (2, 7)
_WORKLOAD = {"prompts": ["Count to ten."], "max_tokens": 64, "fresh": True, "engine_flags": ["--ignore-eos"]}


def real_costs(result):
    return {
        trial.n_max: sum(s.timed_tokens for s in trial.samples) / sum(map(steps_of, trial.samples)) / trial.speedup
        for trial in result.trials[1:]
    }


def compare(name, **pair):
    real = real_costs(specdec.sweep(**pair, **_WORKLOAD, n_max=LENGTHS, passes=2))
    auto = specdec.sweep(**pair, **_WORKLOAD, n_max="auto", budget=10)
    single = {row.n_max: row.estimated_round_cost for row in auto.estimates}  # as corrected by the trial
    for n in (n for n in LENGTHS if n in single):
        print(f"{name}, {n} tokens: {single[n]:.2f} plain steps by estimate, {real[n]:.2f} in an answer", flush=True)
    print(*(warning for warning in auto.warnings if "mislead" in warning), flush=True)


def main(work, kinds):
    _, vocabulary = models.write_target(source_tree.pinned_tree(), work / "vocabulary")
    for name in kinds:
        target = models.write_runnable_target(vocabulary, work / f"{name}.gguf", SHAPES[name])
        compare(name, target=target, drafter=models.write_drafter(work / name, target=SHAPES[name]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or SHAPES)
