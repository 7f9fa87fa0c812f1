"""A machine with known speeds and seeded noise, for the real scheduler and statistics to measure."""

import math
import random
from dataclasses import dataclass
from statistics import fmean

from specdec.engines import plan
from specdec.engines.options import parse_n_max
from specdec.engines.protocol import Candidate
from specdec.measure.measurements import Measurements, Run
from specdec.measure.round_timing import FEWEST_TURNS, MOST_TURNS
from specdec.results.result import Sample
from specdec.search import schedule
from specdec.search.loop import decide
from specdec.search.recommend import recommend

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
        self.slope = slope
        jumps = {chance.randint(2, LONGEST): chance.uniform(0, 0.3) for _ in range(chance.randint(0, 2))}
        self.costs = [1.0] + [
            (1 + drafting + slope * n) * math.prod(1 + jump for at, jump in jumps.items() if n >= at)
            for n in range(1, LONGEST + 1)
        ]

    def rounds(self, n, prompt):
        return round(TOKENS / (1 + sum(self.shares[prompt][:n])))

    def speedup(self, n):
        return PROMPTS * TOKENS / sum(self.rounds(n, prompt) for prompt in range(PROMPTS)) / self.costs[n]

    def cost_cut_short(self, n, n_max):
        """Up to 30% of a token's cost is the drafter's, which works through all of n-max however short the round."""
        waste = random.Random(self.slope).uniform(0, 0.3) * self.slope
        return self.costs[n] + waste * (n_max - n) if n else 1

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


def visitor(by_series, machine, seed):
    chance, first = random.Random(seed), next(iter(by_series.values()))
    period, phase, clock = chance.uniform(120, 1200), chance.uniform(0, 2 * math.pi), 0.0

    def spend(steps, luck):
        nonlocal clock
        drift = machine.noise * math.sqrt(2) * math.sin(2 * math.pi * clock / period + phase)
        seconds = steps / machine.tokens_per_second * math.exp(luck + drift + chance.gauss(0, machine.noise))
        clock += seconds + 0.05
        return seconds

    def single_rounds(order, curve, luck):
        end = clock + order.seconds
        for turn in range(MOST_TURNS):
            if turn >= FEWEST_TURNS and clock > end:
                return
            for n in order.round_lengths:
                seconds = spend(curve.cost_cut_short(n, order.setting.n_max), luck)
                counts = {"drafted": n, "accepted": n, "tokens": n + 2, "timed_tokens": n + 1}
                yield Sample(
                    **counts, seconds=seconds, prompt_tokens=1, prompt_seconds=0.05, start=0, prompt=0, text_digest=""
                )

    def visit(order):
        nonlocal clock
        began, n, curve = clock, order.setting.n_max, by_series.get(order.setting.series.partition(",")[0], first)
        clock += machine.start_seconds
        luck = chance.gauss(0, machine.noise)
        samples = [*single_rounds(order, curve, luck)] if order.round_lengths else []
        for prompt in () if order.round_lengths else order.prompts:
            rounds = curve.rounds(n, prompt)
            seconds = spend(rounds * curve.costs[n], luck)
            counts = {"drafted": rounds * n, "accepted": TOKENS - rounds, "rounds": rounds if n else 0}
            at = [round(rounds * share) for share in curve.shares[prompt][:n]]
            times = {"prompt_tokens": 50, "prompt_seconds": 0.05, "tokens": TOKENS + 1, "timed_tokens": TOKENS}
            place = {"start": order.pass_number, "prompt": prompt, "text_digest": ""}
            samples.append(Sample(**counts, **times, **place, accepted_at=at, seconds=seconds))
        return Run(trial=order.setting.id, pass_number=order.pass_number, seconds=clock - began, samples=samples)

    return visit


def simulate(curve, machine, seed, n_max="auto", vary=None, **limits):
    settings = plan.make_plan([Candidate("dflash", "dflash", LONGEST)], parse_n_max(n_max), vary or {})
    evidence = Measurements(settings, PROMPTS)
    schedule.measure(evidence, schedule.Limits(**limits), visitor({"dflash": curve}, machine, seed))
    comparison = evidence.comparison()
    return evidence, comparison, recommend(evidence, comparison)


def score(cases, machine, **options):
    """The shares of good recommendations, of intervals that hold the truth, and of "faster" verdicts."""
    close = covered = intervals = faster = seconds = 0
    for seed, curve in enumerate(cases):
        evidence, comparison, advice = simulate(curve, machine, seed, **options)
        allowed = [setting.n_max for setting in evidence.plan.settings]
        close += curve.speedup(advice.n_max) >= 0.97 * max(map(curve.speedup, allowed))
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


def simulate_search(candidates, machine, seed, budget=None):
    """With single rounds, as on llama.cpp. `candidates` are curves by name."""
    settings = plan.make_plan([Candidate(name, "dflash", LONGEST) for name in candidates], "auto", {})
    variants = [] if len(candidates) > 1 else None  # as tune, which confirms one leader among them all
    return decide(settings, PROMPTS, schedule.Limits(budget), visitor(candidates, machine, seed), True, variants)


def score_search(cases, machine, budget=None):
    """A case is a list of curves. "found" is the share of gains above 3% that were called faster."""
    rows, found = [], []
    for seed, case in enumerate(cases):
        candidates = {f"d{number}": curve for number, curve in enumerate(case)}
        decision = simulate_search(candidates, machine, seed, budget)
        advice, (_, leader) = decision.advice(), decision.measurements.plan.settings
        truth, best = (
            candidates[leader.series.partition(",")[0]].speedup(leader.n_max),
            max(c.speedup(c.best) for c in case),
        )
        low, high = decision.measurements.comparison().interval(leader.id, "none")
        is_faster = advice.verdict == "faster"
        close = (truth if is_faster else 1) >= 0.97 * best
        rows.append((close, low <= truth <= high, is_faster, decision.measurements.seconds / 60))
        found += [is_faster] * (best > 1.03)
    shares = dict(zip(("close", "covered", "faster", "minutes"), map(fmean, zip(*rows, strict=True)), strict=True))
    return shares | {"found": fmean(found) if found else None}
