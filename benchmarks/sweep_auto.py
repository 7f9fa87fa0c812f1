"""On the real llama-server: --n-max auto by single rounds beside --n-max auto by whole answers.

python -m benchmarks.sweep_auto          # the demo pair
python -m benchmarks.sweep_auto ties     # a setting beside itself
"""

import sys
import tomllib

import specdec
from tests.support.models import DEMO, ROOT, SMOL

BUDGET = "12m"
FLAGS = ["-t", "1", "--ignore-eos"]


def compare():
    recipe = tomllib.loads((ROOT / "recipes" / "demo.toml").read_text())
    pair = (ROOT / "recipes" / recipe["drafter"], recipe["target"])
    workload = {"prompts": ROOT / "recipes" / recipe["sweep"]["prompts"], "max_tokens": 32, "fresh": True}
    seconds = []
    # With a p-min, even one that cuts no draft, no single rounds are timed.
    for name, vary in (("Single rounds", None), ("Whole answers", {"p-min": [0]})):
        result = specdec.sweep(*pair, n_max="auto", budget=BUDGET, vary=vary, **workload)
        chosen = result.trial(result.recommendation.trial)
        interval = "-".join(f"{end:.2f}" for end in chosen.speedup_interval or ())
        print(f"{name}: {chosen.id} at {chosen.speedup:.2f}x ({interval}), in {result.seconds:.0f} s")
        print(*(f"  {warning}\n" for warning in result.warnings), sep="", end="", flush=True)
        seconds.append(result.seconds)
    print(f"Single rounds take {seconds[0] / seconds[1]:.0%} of the time.")


def self_ties(runs=10):
    """An alias changes nothing, so the two trials are one setting."""
    workload = {"prompts": ["Count from 1 to 50.", "Name thirty fruits."], "max_tokens": 24, "fresh": True}
    ties = 0
    for _ in range(runs):
        vary = {"alias": ["a", "b"]}
        advice = specdec.sweep(
            DEMO, SMOL, n_max="2", vary=vary, budget=40, engine_flags=FLAGS, **workload
        ).recommendation
        ties += any(name.startswith("dflash") for name in advice.ties)
    print(f"A setting tied with itself in {ties} of {runs} runs.", flush=True)


if __name__ == "__main__":
    (self_ties if sys.argv[1:] == ["ties"] else compare)()
