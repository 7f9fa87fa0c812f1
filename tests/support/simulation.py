"""A machine with known speeds and seeded noise, for the real scheduler and statistics to measure."""

import math
import random
from dataclasses import dataclass

from specdec.tuning import plan, schedule
from specdec.tuning.measurements import Measurements, Visit
from specdec.tuning.options import parse_n_max
from specdec.tuning.protocol import Candidate
from specdec.tuning.recommend import recommend
from specdec.tuning.result import Sample

LONGEST, PROMPTS, TOKENS = 15, 10, 128


@dataclass(frozen=True)
class Machine:
    noise: float = 0.1  # the standard deviation of each request's time, of each start's, and of the drift
    start_seconds: float = 2.0
    tokens_per_second: float = 100.0  # without drafting


class Curve:
    """Acceptance for each prompt and position, and the time of a round at each length, in plain steps."""

    def __init__(self, chance):
        first, decay = chance.uniform(0.3, 0.97), chance.uniform(0.6, 0.99)
        self.shares = []
        for _ in range(PROMPTS):
            ease = math.exp(chance.gauss(0, 0.3))
            self.shares.append([(first * decay**k) ** ease for k in range(LONGEST)])
        drafting, slope = chance.uniform(0.05, 0.9), math.exp(chance.uniform(math.log(0.004), math.log(0.5)))
        jumps = {chance.randint(2, LONGEST): chance.uniform(0, 0.3) for _ in range(chance.randint(0, 2))}
        self.costs = [1.0] + [
            (1 + drafting + slope * n) * math.prod(1 + jump for at, jump in jumps.items() if n >= at)
            for n in range(1, LONGEST + 1)
        ]

    def rounds(self, n, prompt):
        return round(TOKENS / (1 + sum(self.shares[prompt][:n])))

    def speedup(self, n):
        return PROMPTS * TOKENS / sum(self.rounds(n, prompt) for prompt in range(PROMPTS)) / self.costs[n]

    @property
    def best(self):
        return max(range(LONGEST + 1), key=self.speedup)


def curves(each, seed=0, bests=range(LONGEST + 1)):
    """`each` curves for every best n-max in `bests`."""
    chance, found = random.Random(seed), {n: [] for n in bests}
    while any(len(group) < each for group in found.values()):
        curve = Curve(chance)
        if (group := found.get(curve.best)) is not None and len(group) < each:
            group.append(curve)
    return [curve for group in found.values() for curve in group]


def break_even(curve):
    """The same curve with its drafting made just so much slower that the best length gains nothing."""
    gain = max(curve.speedup(n) for n in range(1, LONGEST + 1))
    curve.costs = [1.0] + [cost * gain for cost in curve.costs[1:]]
    return curve


def visitor(curve, machine, seed):
    chance = random.Random(seed)
    period, phase, clock = chance.uniform(120, 1200), chance.uniform(0, 2 * math.pi), 0.0

    def visit(order):
        nonlocal clock
        began, n, samples = clock, order.setting.n_max, []
        clock += machine.start_seconds
        luck = chance.gauss(0, machine.noise)
        for prompt in order.prompts:
            drift = machine.noise * math.sqrt(2) * math.sin(2 * math.pi * clock / period + phase)
            rounds = curve.rounds(n, prompt)
            seconds = rounds * curve.costs[n] / machine.tokens_per_second
            seconds *= math.exp(luck + drift + chance.gauss(0, machine.noise))
            clock += seconds + 0.05
            counts = {"drafted": rounds * n, "accepted": TOKENS - rounds, "rounds": rounds if n else 0}
            at = [round(rounds * share) for share in curve.shares[prompt][:n]]
            times = {"prompt_tokens": 50, "prompt_seconds": 0.05, "tokens": TOKENS + 1, "timed_tokens": TOKENS}
            place = {"start": order.pass_number, "prompt": prompt, "text_digest": ""}
            samples.append(Sample(**counts, **times, **place, accepted_at=at, seconds=seconds))
        return Visit(trial=order.setting.id, pass_number=order.pass_number, seconds=clock - began, samples=samples)

    return visit


def simulate(curve, machine, seed, n_max="auto", vary=None, **limits):
    settings = plan.make_plan([Candidate("dflash", "dflash", LONGEST)], parse_n_max(n_max), vary or {})
    evidence = Measurements(settings, PROMPTS)
    schedule.measure(evidence, schedule.Limits(**limits), visitor(curve, machine, seed))
    comparison = evidence.comparison()
    return evidence, comparison, recommend(evidence, comparison)


def score(cases, machine, **options):
    """The shares of good recommendations, of intervals that hold the truth, and of "faster" verdicts."""
    close = covered = intervals = faster = seconds = 0
    for seed, curve in enumerate(cases):
        evidence, comparison, advice = simulate(curve, machine, seed, **options)
        allowed = [setting.n_max for setting in evidence.plan.settings]
        close += curve.speedup(advice.n_max) >= 0.98 * max(map(curve.speedup, allowed))
        faster += advice.verdict == "faster"
        seconds += evidence.seconds
        for setting in evidence.measured()[1:]:
            low, high = comparison.interval(setting.id, "none")
            covered += low <= curve.speedup(setting.n_max) <= high
            intervals += 1
    count = len(cases)
    return {
        "close": close / count,
        "covered": covered / intervals,
        "faster": faster / count,
        "minutes": seconds / count / 60,
    }
