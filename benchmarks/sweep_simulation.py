"""How often the search is right, on simulated machines with known speeds: python -m benchmarks.sweep_simulation [N]

Each row has N drafters for each best length from 0 to 15. Those with every row to try have ten times as many.
"""

import os
import random
import sys
import tempfile
from dataclasses import replace

from tests.support.simulation import (
    Machine,
    dense_card,
    drafters,
    quick_dense_card,
    recorded,
    score,
    small_card,
    sweep,
    tune,
)


def show(title, run, cases, machine, **options):
    found = score(run, cases, machine, **options)
    minutes = found.pop("minutes")
    shares = ", ".join(f"{name} {share:.1%}" for name, share in found.items() if share is not None)
    print(f"{title} ({len(cases)}): {shares}, {minutes:.1f} min", flush=True)


def main(each):
    usual, noisy = drafters(each), Machine()
    even = [drafter.gaining(1) for drafter in drafters(each, seed=2)]
    show("2,4,8", sweep, usual, noisy, n_max="2,4,8")
    show("2,4,8, break-even", sweep, even, noisy, n_max="2,4,8")
    show("auto", sweep, usual, noisy)
    show("auto without single rounds", sweep, usual[::2], Machine(times_rounds=False))
    show("auto, break-even", sweep, even, noisy)
    show("auto, 3% noise", sweep, usual, Machine(noise=0.03))
    show("auto, slow model", sweep, usual, Machine(start_seconds=10, tokens_per_second=30))

    served, draw = Machine(temperature=0.8), random.Random(0).sample
    show("tune", tune, usual, served)
    show("tune, break-even", tune, even, served)
    show("tune, four that break even", tune, [dict(zip("abcd", draw(even, 4), strict=True)) for _ in even], served)
    among = [dict(zip("abcd", draw([drafter, *draw(even, 3)], 4), strict=True)) for drafter in usual]
    show("tune, one among three that break even", tune, among, served)
    idle, many = {"noise": 0.1, "speed": lambda setting: 1}, [own.gaining(1) for own in drafters(10 * each, seed=2)]
    show("tune, every row and none that gains", tune, many, small_card(**idle))
    for card in (dense_card, quick_dense_card):
        _, slow = card(**idle, reading=lambda setting: 2)
        show(f"tune, the same at {slow.tokens_per_second} tokens/s", tune, many, slow, prompts=None)
    two_cores = replace(served, noise=0.04, start_seconds=1.5, tokens_per_second=20, slots=4)
    for gain in (1, 1.15, 1.3):
        show(f"tune, like the demo, gaining {gain}", tune, [recorded("360M F16").gaining(gain)] * len(usual), two_cores)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["SPECDEC_HOME"] = home
        main(int(sys.argv[1]) if sys.argv[1:] else 16)
