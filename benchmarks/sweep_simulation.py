"""How often the sweep is right, on simulated machines with known speeds: python -m benchmarks.sweep_simulation"""

import random

from specdec.search.sizing import budget_for
from tests.support.simulation import Machine, break_even, curves, score, score_search


def show(title, count, found):
    shares = ", ".join(
        f"{name} {share:.1%}" for name, share in found.items() if name != "minutes" and share is not None
    )
    print(f"{title} ({count}): {shares}, {found['minutes']:.1f} min", flush=True)


def alone(title, cases, machine):
    show(title, len(cases), score_search([[curve] for curve in cases], machine))


if __name__ == "__main__":
    usual, even = curves(32), [break_even(curve) for curve in curves(16, seed=2)]
    alone("auto, 10% noise", usual, Machine())
    show("auto without single rounds, 10% noise", len(usual[::4]), score(usual[::4], Machine()))
    alone("auto, drafting loses", curves(200, seed=1, bests=[0]), Machine())
    alone("auto, break-even", even, Machine())
    alone("auto, 3% noise", curves(16, seed=3), Machine(noise=0.03))
    alone("auto, slow model", curves(16, seed=4), Machine(start_seconds=10, tokens_per_second=30))
    draw = random.Random(0).sample
    show(
        "tune, ten that break even", 200, score_search([draw(even, 10) for _ in range(200)], Machine(), budget_for(10))
    )
    gaining = [[curve, *draw(even, 9)] for curve in usual[32::2]]
    gaining = [draw(case, len(case)) for case in gaining]
    show("tune, one gain among nine that break even", len(gaining), score_search(gaining, Machine(), budget_for(10)))
