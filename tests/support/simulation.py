"""An engine in this process, with a simulated clock, known speeds and seeded noise, for the real search to measure."""

import json
import math
import random
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from specdec.engines.adapter import Prepared
from specdec.engines.llamacpp.flags import LlamaRounds
from specdec.engines.options import parse_options
from specdec.engines.plan import make_plan
from specdec.engines.protocol import Candidate, Host, Reply
from specdec.errors import ExternalError
from specdec.measure.telemetry import Usage
from specdec.results.result import EngineInfo, MeasuredEntry, Measurement, PinnedModel, Served
from specdec.search import tuned_sweep
from specdec.search.sweep import Sweep
from specdec.toolchain.hardware import describe_hardware
from specdec.workload.prompts import load_prompts
from specdec.workload.workload import Workload

LONGEST, PROMPTS = 15, 10
RECORDED = json.loads((Path(__file__).parents[1] / "data" / "recorded-rounds.json").read_text())
_HARDWARE = describe_hardware()
_BUILT_IN = {dict(prompt.messages[-1])["content"]: number for number, prompt in enumerate(load_prompts(None))}


@dataclass(frozen=True)
class Machine:
    noise: float = 0.1  # the standard deviation of each request's time, of each start's, and of the drift
    start_seconds: float = 2.0
    tokens_per_second: float = 100.0  # without drafting
    times_rounds: bool = True
    single_rounds_cost: float = 1.0  # over rounds within an answer
    slots: int = 1
    sets_slots: bool = False
    temperature: float = 0.0  # the server's own, for tune
    reasons_for: int = 0  # tokens before each answer
    ngram_gain: float = 1.0  # tokens a step
    host: Host = field(default_factory=Host)
    speed: Callable = lambda setting: 1.0  # what the server's options do to every step; 0 if it does not start
    spare_mib: Callable = lambda setting: None
    survives: Callable = lambda setting: True  # a full context
    cpu_in_use: float = 0.0
    loading: Callable = lambda setting: 0.0  # seconds, on top of the start's
    reading: Callable = lambda setting: 2.0  # plain steps for a prompt
    placement: Callable = lambda setting: None


EVERY_KEY = {
    "threads", "threads-batch", "fit", "fit-target", "cpu-moe", "moe-cache-mib", "split-mode", "backend-sampling",
    "spec-draft-n-min", "spec-draft-device", "spec-draft-sampling", "load-mode", "stream-batch"
}  # fmt: skip


def is_pinned(setting):
    return "load-mode" in setting.options


def small_card(**changes):
    """Experts that don't fit, all put on the CPU, with 8 of 16 cores. Single rounds mislead, as on CUDA."""

    def speed(setting):
        options = setting.options
        placed = 0.8 if "moe-cache-mib" in options else 1.9 if options.get("cpu-moe") is False else 1
        threads = {16: 1.32, 14: 1.27, 32: 0.7}.get(options.get("threads"), 1)
        return placed * threads * {512: 1.07, 256: 1.12}.get(options.get("fit-target"), 1)

    host = Host(EVERY_KEY, {"cpu-moe": "", "threads": "8"}, ["CUDA0"], True, True, 8, 8, 16, 32)
    usual = Machine(0.02, 4, 32, single_rounds_cost=1.8, temperature=0.8, host=host, speed=speed)
    usual = replace(usual, spare_mib=lambda setting: -7000 if setting.options.get("cpu-moe") is False else 7000)
    return replace(usual, **changes)


def cached_card(**changes):
    """The same, where a cache of experts beats any fixed placement if they are pinned. The figures are a twin's."""

    def is_fitted(setting):
        return setting.options.get("cpu-moe") is False

    def speed(setting):
        options = setting.options
        if cache := options.get("moe-cache-mib"):
            return (4.5 if is_pinned(setting) else 1.2) * cache / 7000
        threads = {16: 1.38, 14: 1.33}.get(options.get("threads"), 1)
        return threads * (1.6 * (1.1 if "fit-target" in options else 1) if is_fitted(setting) else 1)

    usual = replace(
        small_card(),
        slots=4,
        start_seconds=3,
        host=replace(small_card().host, hardware_threads=16),
        speed=speed,
        spare_mib=lambda setting: (-6950 if is_fitted(setting) else 8350) - setting.options.get("fit-target", 1024),
        loading=lambda setting: (8 if is_fitted(setting) else 14) if is_pinned(setting) else 2 * is_fitted(setting),
        reading=lambda setting: 20 if is_pinned(setting) else 70,
        placement=lambda setting: str(setting.options.get("fit-target")),
    )
    own = replace(recorded("360M F16", foresight=0.3), costs=[1, 1.85, 2.3, 2.9, 3.4, 3.9, 4.4, 4.9])
    return own, replace(usual, **changes)


def dense_card(**changes):
    """A dense model that is half in RAM, and its drafter. Its figures are those of a twin with 10 GB free."""

    def speed(setting):
        threads = {8: 0.8, 14: 0.97}.get(setting.options.get("threads"), 1)
        return threads * {512: 1.06, 256: 1.1}.get(setting.options.get("fit-target"), 1)

    host = Host(EVERY_KEY, {}, ["CUDA0"], True, False, 16, 16, 16, 16)
    usual = Machine(0.02, 5, 5.2, slots=4, temperature=0.8, host=host, speed=speed, spare_mib=lambda setting: -7000)
    usual = replace(
        usual,
        loading=lambda setting: 6.0 * is_pinned(setting),
        reading=lambda setting: 1.4 if is_pinned(setting) else 10,
        placement=lambda setting: str(setting.options.get("fit-target")),
    )
    own = replace(recorded("360M F16", foresight=0.6), costs=[1, 1.2, 2, 1.75, 2.5, 2.2, 2.9, 2.6], burden=1.03)
    return replace(own, streamed=replace(own, costs=[1, 1.2, 2, *[1.4] * 5])), replace(usual, **changes)


def quick_dense_card(**changes):
    """The same twin on a host whose CPU checks a short draft faster than the bus streams the weights."""
    usual = {"tokens_per_second": 8.9, "start_seconds": 4.5, "loading": lambda setting: 3.5 * is_pinned(setting)}
    own = replace(recorded("360M F16", foresight=0.4), costs=[1, 1.27, 1.8, 1.9, 2.4, 2.4, 2.9, 2.9], burden=1.03)
    return replace(own, streamed=replace(own, costs=[1, 1.27, 1.8, *[2.05] * 5])), dense_card(**usual | changes)[1]


@dataclass(frozen=True)
class Drafter:
    shares: list[list[float]]  # for each prompt and position: of the rounds that accept that far
    costs: list[float]  # of a round at each length from 0, in plain steps
    waste: float = 0.0  # for each token that it computes beyond a round's length
    foresight: float = 0.0  # the share of rounds that p-min ends just before their first miss
    busy_slowdown: float = 1.0  # of its rounds, beside other requests
    burden: float = 1.0  # of every step while it is loaded
    alone: Callable = lambda n: 1.0  # what a single round costs, over one within an answer
    fails_above: int = LONGEST
    files: dict[str, "Drafter"] = field(default_factory=dict)  # as it is when converted with "draft_vocab" or "quant"
    streamed: "Drafter | None" = None  # as it is with the weights streamed from pinned memory

    def with_options(self, options):
        return self.streamed if self.streamed and {"stream-batch", "load-mode"} <= options.keys() else self

    def round(self, n, prompt, p_min=False):
        """Its mean tokens, drafted tokens and cost."""
        shares = self.shares[prompt % len(self.shares)][:n]
        if not p_min:
            return 1 + sum(shares), n, self.costs[n] * self.burden
        stops = -np.diff([1, *shares, 0])  # the chance of accepting just so many
        short = sum(chance * self.cost_cut_short(k, n) for k, chance in enumerate(stops))
        drafted = self.foresight * sum(shares) + (1 - self.foresight) * n
        return (
            1 + 0.97 * sum(shares),
            drafted,
            (self.foresight * short + (1 - self.foresight) * self.costs[n]) * self.burden,
        )

    def cost_cut_short(self, length, n_max):
        undrafted = max(2 * self.costs[1] - self.costs[2], 1)
        return (self.costs[length] if length else undrafted) + self.waste * (n_max - length)

    def speedup(self, n, p_min=False):
        """Over answers of one length to all prompts."""
        rounds = [self.round(n, prompt, p_min) for prompt in range(PROMPTS)] if n else [(1, 0, 1)]
        return 1 / fmean(cost / tokens for tokens, _, cost in rounds)

    @property
    def best(self):
        return max(range(len(self.costs)), key=self.speedup)

    def gaining(self, speedup):
        """With its rounds made so much dearer or cheaper that its best length gains just that."""
        factor = max(map(self.speedup, range(1, len(self.costs)))) / speedup
        return replace(self, costs=[1.0, *(cost * factor for cost in self.costs[1:])])


def drafter(acceptance=0.6, cost=lambda n: 1.2 + 0.25 * n, longest=7, **more):
    shares = [[acceptance ** (k + 1) for k in range(longest)]]
    return Drafter(shares, [1.0, *map(cost, range(1, longest + 1))], **more)


def recorded(name, **more):
    """Real costs, joined by straight lines, with the demo drafter's real acceptance."""
    known = {int(n): cost for n, cost in RECORDED["costs"][name].items()}
    known = {0: 1.0} | {1: known.get(1, max(known[2] - (known[4] - known[2]) / 2, 1))} | known
    costs = np.interp(range(max(known) + 1), [*known], [*known.values()]).tolist()
    return Drafter(RECORDED["accepted_at"], costs, **more)


def _random_drafter(chance):
    first, decay = chance.uniform(0.3, 0.97), chance.uniform(0.6, 0.99)
    eases = [math.exp(chance.gauss(0, 0.3)) for _ in range(PROMPTS)]
    shares = [[(first * decay**k) ** ease for k in range(LONGEST)] for ease in eases]
    drafting, slope = chance.uniform(0.05, 0.9), math.exp(chance.uniform(math.log(0.004), math.log(0.5)))
    bend = chance.choice([0.5, 1, 1, 1.3])
    steps = {chance.randint(2, LONGEST): chance.uniform(0, 0.6) for _ in range(chance.randint(0, 2))}
    costs = [
        (1 + drafting + slope * n**bend) * math.prod(1 + step for at, step in steps.items() if n >= at)
        for n in range(1, LONGEST + 1)
    ]
    drafters_share = chance.random() ** 2 * (0.15 if bend < 1 else 1)  # of what a further token costs
    return Drafter(shares, [1.0, *costs], waste=drafters_share * slope)


def drafters(each, seed=0, bests=range(LONGEST + 1)):
    """`each` for every best n-max in `bests`. Their costs are straight, concave or convex, with up to two steps."""
    chance, found = random.Random(seed), {n: [] for n in bests}
    while any(len(group) < each for group in found.values()):
        made = _random_drafter(chance)
        if (group := found.get(made.best)) is not None and len(group) < each:
            group.append(made)
    return [made for group in found.values() for made in group]


class Engine:
    """It is its own session, since one runs at a time."""

    def __init__(self, by_name, machine, seed):
        self.by_name, self.machine, self.seed, self._chance = dict(by_name), machine, seed, random.Random(seed)
        self._period, self._phase = self._chance.uniform(120, 1200), self._chance.uniform(0, 2 * math.pi)
        self.clock, self.starts, self.requests = 0.0, [], []

    def info(self):
        return EngineInfo(name="simulated", version="1")

    def command(self, setting):
        return ["simulated", setting.id]

    def truth(self, trial):
        own = self.by_name.get(trial.drafter)
        speedup = own.with_options(trial.settings).speedup(trial.n_max, "p-min" in trial.settings) if own else 1
        options = SimpleNamespace(options=trial.settings, drafter=trial.drafter, n_max=trial.n_max)
        return speedup * (self.machine.ngram_gain if trial.looks_up else 1) * self.machine.speed(options)

    def start(self, setting):
        self.starts.append(setting)
        self.clock += self.machine.start_seconds + self.machine.loading(setting)
        own, self.placement = self.by_name.get(str(setting.drafter)), self.machine.placement(setting)
        self._setting, self._drafter = setting, own and own.with_options(setting.options)
        self._luck = self._chance.gauss(0, self.machine.noise)
        self._speed, self.spare_mib = self.machine.speed(setting), self.machine.spare_mib(setting)
        if not self._speed or (self._drafter and setting.n_max > self._drafter.fails_above):
            raise ExternalError("out of memory")
        return nullcontext(self)

    def fill_context(self):
        self.clock += 40
        if not self.machine.survives(self._setting):
            raise ExternalError("out of memory")

    def generate(self, request):
        length, own = request.max_tokens - 2, self._drafter
        cost = own.cost_cut_short(length, self._setting.n_max) * self.machine.single_rounds_cost if length else 1
        cost *= own.alone(length) if length else 1
        found = self._timed(length + 1, cost * (own.burden if own else 1), drafted=length, accepted=length)
        self.clock += found.prompt_seconds + found.seconds
        return Reply("", found)

    def generate_together(self, requests):
        self.requests += requests
        replies = [self._answer(request, len(requests)) for request in requests]
        self.clock += max(reply.measurement.prompt_seconds + reply.measurement.seconds for reply in replies)
        return replies

    def _answer(self, request, batch):
        setting, own, timed = self._setting, self._drafter, request.max_tokens - 1
        text = request.messages[-1]["content"]
        prompt = int(word) if (word := text.split()[-1]).isdecimal() else _BUILT_IN.get(text, 0)
        tokens, drafted, cost = own.round(setting.n_max, prompt, "p-min" in setting.options) if own else (1, 0, 1)
        cost *= math.sqrt(batch) * (own.busy_slowdown if own and batch > 1 else 1)
        tokens *= self.machine.ngram_gain if setting.looks_up else 1
        steps = timed / tokens
        if request.temperature:  # a seed gives every setting much the same text
            steps += (
                (timed - steps) / tokens * random.Random(f"{self.seed} {request.seed}").gauss(0, 2 / math.sqrt(timed))
            )
        whole = min(max(int(steps + random.Random(prompt).random()), 1), timed)
        shares = own.shares[prompt % len(own.shares)][: setting.n_max] if own else []
        scale = (timed - whole) / sum(shares) if shares else 0
        counts = {"drafted": max(round(whole * drafted), timed - whole), "accepted": timed - whole}
        counts |= {"rounds": whole * bool(own), "accepted_at": [round(share * scale) for share in shares]}
        is_cut_off = request.max_tokens <= self.machine.reasons_for
        return Reply("Yes.", self._timed(timed, whole * cost, **counts), "Yes." * is_cut_off)

    def _timed(self, tokens, plain_steps, **counts):
        noise = self.machine.noise
        drift = noise * math.sqrt(2) * math.sin(2 * math.pi * self.clock / self._period + self._phase)
        step = math.exp(self._luck + drift + self._chance.gauss(0, noise)) / self.machine.tokens_per_second
        step /= self._speed
        prompt = {"prompt_tokens": 50, "prompt_seconds": self.machine.reading(self._setting) * step}
        return Measurement(**prompt, **counts, tokens=tokens + 1, timed_tokens=tokens, seconds=plain_steps * step)

    def converted(self, options, context):
        """In place of converting a drafter with other options."""
        name = options.drafters[0]
        for option in (option for option in ("draft_vocab", "quant") if option in options.model_fields_set):
            if other := self.by_name[name].files.get(option):
                self.by_name[name := f"{name}+{option}"] = other
        return self.prepared({name: self.by_name[name]}, options, reference=options.drafters[0])

    def prepared(self, by_name, options, *more, reference=None):
        keys = ["drafter", *(f"drafter-{number}" for number in range(2, len(by_name) + 1))]
        candidates = [
            Candidate(name, name if name == "draft" else "dflash", len(own.costs) - 1, Path(name), drafter_input=key)
            for key, (name, own) in zip(keys, by_name.items(), strict=False)
        ]
        names = {"target": "target"} | {each.drafter_input: each.name for each in candidates}
        inputs = {key: PinnedModel(name=name, reference=reference or name, identity="") for key, name in names.items()}
        plan = make_plan([*candidates, *more], options.n_max, options.vary, options.stacks)
        return Prepared(self, plan, inputs, single_rounds=LlamaRounds() if self.machine.times_rounds else None)


@contextmanager
def _simulating(engine):
    monitor = SimpleNamespace(usage=Usage)
    stand_ins = {
        "measure.runner.time": SimpleNamespace(monotonic=lambda: engine.clock),
        "measure.runner.Monitor": lambda bystanders: nullcontext(monitor),
        "measure.runner.running_children": set,
        "search.sweep.describe_hardware": lambda: _HARDWARE,
        "search.sweep.keep_result": lambda result: None,
        "search.tuned_sweep.cpu_in_use": lambda: engine.machine.cpu_in_use,
        "search.tuned_sweep._prepare": engine.converted,
    }
    with ExitStack() as stack:
        for name, value in stand_ins.items():
            stack.enter_context(patch(f"specdec.{name}", value))
        yield


def _ready(given, machine, seed, options, *more):
    by_name = given if isinstance(given, dict) else {"dflash": given}
    options = parse_options(**{"prompts": [f"Prompt {number}" for number in range(PROMPTS)], "n_max": "auto"} | options)
    engine = Engine(by_name, machine, seed)
    return Sweep(options, engine.prepared(by_name, options, *more), Workload(options)), engine


def sweep(given, machine, seed=0, **options):
    """Its result and its engine. `given` is a drafter, or several by name."""
    ready, engine = _ready(given, machine, seed, options)
    with _simulating(engine):
        return ready.measure(), engine


def tune(given, machine, seed=0, untried=(), **options):
    ready, engine = _ready(given, machine, seed, options, Candidate("ngram", "ngram", 16))
    entry = MeasuredEntry(served=Served(context=8192, slots=machine.slots), must_gain_under_load=machine.sets_slots)
    ready.workload.serve_with({"temperature": machine.temperature}, ready.workload._filters)
    with _simulating(engine):
        ready = replace(ready, prepared=replace(ready.prepared, entry=entry, host=machine.host), untried=untried)
        return tuned_sweep.measure_tuned(ready, None), engine


def score(run, cases, machine, **options):
    """Of `sweep` or `tune`. "close" is within 3% of the best length; "found" is the share of gains called faster."""
    rows, found, covered = [], [], []
    for seed, case in enumerate(cases):
        result, engine = run(case, machine, seed, **options)
        lengths = parse_options(n_max=options.get("n_max", "auto")).n_max
        best = max(
            own.speedup(n)
            for own in (case.values() if isinstance(case, dict) else [case])
            for n in (range(len(own.costs)) if lengths == "auto" else [0, *lengths])
        )
        is_faster, chosen = result.verdict.outcome == "faster", engine.truth(result.trial(result.verdict.trial))
        leads = max(engine.truth(result.trial(result.verdict.leader)), 1) >= 0.97 * best
        rows.append((leads, chosen >= 0.97 * best, is_faster, result.seconds / 60))
        found += [is_faster] * (best > 1.03)
        timed = [trial for trial in result.trials[1:] if trial.speedup_interval]
        covered += [trial.speedup_interval[0] <= engine.truth(trial) <= trial.speedup_interval[1] for trial in timed]
    shares = dict(zip(("leader close", "close", "faster", "minutes"), map(fmean, zip(*rows, strict=True)), strict=True))
    return shares | {"covered": fmean(covered), "found": fmean(found) if found else None}
