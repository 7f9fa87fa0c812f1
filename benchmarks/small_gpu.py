"""Tune a model that does not fit: python -m benchmarks.small_gpu SmolLM2-360M-Instruct-Q8_0.gguf FOLDER TWIN [STEP...]

TWIN is `experts` or `dense`: 16 GB each, on a GPU of which another process leaves 10 GB. The first step is `tune`.
`sweep` and `climb` are peers, which time each setting from outside. `race` holds their best against tune's entry.
"""

import json
import math
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import httpx2

import specdec
from benchmarks import twins
from benchmarks.as_served import command_of
from benchmarks.full_gpu import leaving_free, offered
from specdec.catalog import STREAM_VARIABLE
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.plan import PLAIN, varied
from specdec.engines.protocol import Setting
from specdec.entries.entry import Entry
from specdec.results.statistics import Comparison, Observation
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp.binary import find_server
from specdec.toolchain.llamacpp.flags import split_command, values_of, with_variables
from specdec.workload.prompts import load_prompts
from tests.support import cli
from tests.support.servers import serving, wait_for

FREE_BYTES = 10 * 10**9
CONTEXT, LONGEST = 8192, 7  # of the model, and of its drafter's drafts
# A file's suffix, its text, and the context that it gets. An INI can't hold the variable that streams weights.
ENTRIES = {
    "experts": ("ini", "[twin]\nmodel = {model}\ncpu-moe = true\nthreads = 8\n", CONTEXT),
    "dense": ("sh", 'exec {server} -m {model} "$@"\n', 4096),
}
CHATS = [[*map(dict, prompt.messages)] for prompt in load_prompts(None)]
ONE_OF_A_KIND = [CHATS[index] for index in (0, 2, 4, 5)]  # code, maths, advice and an explanation
TOKENS, WARM_UP_TOKENS, WORTH_A_STEP = 192, 8, 1.01
ANSWER_SECONDS, RACE_PASSES, PLAIN_EVERY = 3, 24, 3  # starts that compute on the CPU differ by about 12%
CACHES = (7000, 8064, 8192)  # MiB
_ACCEPTANCE = re.compile(r"--spec-draft-(model|n-max|n-min|p-min)")


@dataclass(frozen=True)
class Pace:
    """By the server's own clock, and with its own sampling."""

    prompt_seconds: float = math.inf
    step_seconds: float = math.inf
    tokens_a_step: float = 1
    steps: int = 0  # of all answers
    was_cut: bool = False

    @property
    def speed(self) -> float:
        """Answer tokens a second, of whole requests."""
        return TOKENS / (self.prompt_seconds + TOKENS * self.step_seconds / self.tokens_a_step)


def timings_of(client: httpx2.Client, chat, seed: int, seconds: float, tokens: int) -> dict[str, float]:
    """Of the steps that end within `seconds`. A lower token limit would shorten the last drafts, and their cost."""
    body = {"messages": chat, "max_tokens": tokens, "seed": seed, "cache_prompt": False}
    within = {}
    with client.stream(
        "POST", "/v1/chat/completions", json=body | {"stream": True, "timings_per_token": True}
    ) as reply:
        for line in reply.iter_lines():
            if timings := line.startswith("data: {") and json.loads(line.removeprefix("data: ")).get("timings"):
                if timings["predicted_ms"] > 1000 * seconds and within.get("predicted_n", 0) > 1:
                    within["was_cut"] = True
                    break
                within = timings
    wait_for(lambda: not any(slot["is_processing"] for slot in client.get("/slots").json()), 60)
    return within


def pace_of(command: Sequence[str], chats, seconds: float = math.inf, seed: int = 0) -> Pace:
    """Each answer is ended after `seconds`."""
    try:
        with serving(command, seconds=300) as client:
            timings_of(client, chats[-1], seed, math.inf, WARM_UP_TOKENS)
            rows = [timings_of(client, chat, seed, seconds, TOKENS) for chat in chats]
    except (AssertionError, httpx2.TransportError):
        return Pace()
    if not all(rows):
        return Pace()
    tokens = sum(row["predicted_n"] - 1 for row in rows)
    steps = tokens - sum(row.get("draft_n_accepted", 0) for row in rows)
    step_ms = sum(row["predicted_ms"] for row in rows) / steps
    prompt_ms = fmean(row["prompt_ms"] for row in rows)
    return Pace(prompt_ms / 1000, step_ms / 1000, tokens / steps, steps, was_cut=any("was_cut" in row for row in rows))


def shown(name: str, pace: Pace) -> Pace:
    parts = (
        f"{pace.prompt_seconds:.2f} s a prompt, {pace.step_seconds * 1000:.1f} ms and {pace.tokens_a_step:.2f} a step"
    )
    print(f"{pace.speed:6.2f} tokens/s ({parts})  {name}", flush=True)
    return pace


@dataclass
class Case:
    small: Path
    target: Path
    drafter: Path  # a folder
    twin: str

    def __post_init__(self) -> None:
        self._on_small: dict[object, Pace] = {}
        self.patience = math.inf  # with the climb, in seconds
        self.peers: dict[str, list[str]] = {}  # the commands that they ended at
        suffix, text, self.context = ENTRIES[self.twin]
        self.before, self.after = (self.target.with_suffix(f".{name}.{suffix}") for name in ("before", "after"))
        self.before.write_text(text.format(model=self.target, server=find_server(None, False).path))

    def converted(self, **options: object) -> Path:
        return Path(specdec.convert(self.drafter, self.target, **options).output)

    def on_small(self, command: Sequence[str], chats, seed: int) -> Pace:
        """The twin shows a step's time. The small model writes the same far faster, and so shows the steps."""
        flags = values_of(split_command(command)[1])
        key = (seed, *sorted(item for item in flags.items() if _ACCEPTANCE.fullmatch(item[0])))
        if key not in self._on_small:
            words = [str(self.small) if word == str(self.target) else word for word in command]
            self._on_small[key] = pace_of(words, chats, seed=seed)
        return self._on_small[key]

    def speed(self, name: str, command: Sequence[str], seed: int = 0) -> float:
        drafts = "--spec-type" in command
        flags = values_of(split_command(command)[1])
        has_like_rounds = self.twin == "dense" and not float(flags.get("--spec-draft-p-min", 0))
        is_even = has_like_rounds or not (drafts or "--moe-cache-mib" in flags)  # whatever the text
        pace = pace_of(command, ONE_OF_A_KIND[:: 2 if is_even else 1], ANSWER_SECONDS, seed)
        tokens_a_step = self.on_small(command, CHATS * 4, -1).tokens_a_step if drafts else 1
        return shown(name, replace(pace, tokens_a_step=tokens_a_step)).speed

    def tune(self) -> None:
        self.after.write_text(self.before.read_text())
        saved, began = self.after.with_suffix(".json"), time.monotonic()
        words = ["tune", "--from", self.after, "--drafter", self.drafter, "--apply", "--yes", "-o", saved]
        ranges = {}
        with subprocess.Popen(cli.command(*words), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
            for line in run.stdout:
                print(f"{time.monotonic() - began:4.0f} {line}", end="", flush=True)
                ranges |= dict(re.findall(r"Best so far: (\S+), (~\S+x)", line))
        seconds = time.monotonic() - began
        self.patience = 2 * seconds
        print(f"Status {run.returncode} after {seconds:.0f} s.\n{self.after.read_text()}")
        for name, file in (("Before", self.before), ("After", self.after)):
            print(f"{name}: {offered(command_of(file), tokens=8)}")
        for trial in json.loads(saved.read_text())["trials"]:
            if trial["estimated_speedup"]:
                print(f"{trial['id']} was estimated at {trial['estimated_speedup']:.2f}x.")
            if trial["speedup"]:
                print(f"{trial['id']} ran at {trial['speedup']:.2f}x. Its range was {ranges.get(trial['id'])}.")

    def sweep(self) -> None:
        """Every row of tune's table, in turn. The race gets the best that streams, and the best of the rest."""
        flags = ["--ctx-size", str(self.context)]
        engine = LlamaServer(find_server(None, False), self.target, flags, 0, entry=Entry(None, []))
        engine.inspect()
        speeds: dict[str, float] = {}
        timed: list[Setting] = []

        def best(settings: Sequence[Setting]) -> Setting:
            for setting in (each for each in settings if each.id not in speeds):
                speeds[setting.id] = self.speed(setting.id, engine.command(setting))
                timed.append(setting)
            return max(settings, key=lambda setting: speeds[setting.id])

        cores = hardware.usable_cores()
        plain = best([PLAIN, *(varied(PLAIN, {"threads": count}) for count in (cores - 2, cores // 2))])
        rows = [{"fit-target": 512}, {"fit-target": 256}]
        rows += [{"fit": "on", "cpu-moe": True, "moe-cache-mib": size} for size in CACHES if self.twin == "experts"]
        pinned = [varied(plain, {"load-mode": "none"} | row) for row in ({}, *rows)]
        plain = best([plain, varied(plain, {"fit-target": 256}), *pinned])
        if self.twin == "dense":  # these gain less than starts differ, and bad luck must not cost the drafts that gain
            plain = pinned[-1]

        def drafting(n_max: int, p_min: float = 0, name: str = "dflash", **converting: object) -> Setting:
            setting = Setting(f"{name}-{n_max}", "dflash", n_max, self.converted(**converting))
            return varied(setting, {**plain.options, **({"p-min": p_min} if p_min else {})})

        lengths = [drafting(*each) for each in ((1, 0), (2, 0), (3, 0), (3, 0.5), (4, 0.75))]
        streamed = [drafting(*each) for each in ((3, 0), (LONGEST, 0), (LONGEST, 0.5))] * (self.twin == "dense")
        leader = best([*lengths, *(varied(each, {"load-mode": "none", "stream-batch": 4}) for each in streamed)])
        rows = [{"spec-draft-device": "none"}, {"backend-sampling": True}]
        others = [varied(leader, row) for row in rows] + [varied(drafting(4, 0.75), {"spec-draft-n-min": 2})]
        others += [varied(drafting(leader.n_max, 0, "cut-q4_0", quant="q4_0", draft_vocab="auto"), leader.options)]
        best(others)
        for streams in {"stream-batch" in each.options for each in timed}:
            fastest = best([each for each in timed if ("stream-batch" in each.options) == streams])
            self.peers[fastest.id] = engine.command(fastest)

    def climb(self) -> None:
        """As spilltune does by default: its order, four answers a step, and a step is kept if they are 1% faster.

        After twice tune's time its answers are cut short, and the steps that they lack are counted.
        """
        began, drafter, timed, skipped = time.monotonic(), self.converted(), {}, []
        server, room = find_server(None, False).command, drafter.stat().st_size // 2**20 + 256

        def command(state: dict[str, object]) -> list[str]:
            words = [*server, "-m", self.target, "-c", self.context]
            words += ["--fit-target", state["margin"] + room * ("n-max" in state)]
            words += ["--load-mode", state["load"]] if "load" in state else []
            if "n-max" in state:
                words += ["-md", drafter, "--spec-type", "draft-dflash", "--spec-draft-n-max", state["n-max"]]
                words += ["--spec-draft-p-min", state.get("p-min", 0)]
            streams = "streams" in state and state["n-max"] + 1 >= state["streams"]
            return with_variables({STREAM_VARIABLE: state["streams"]} if streams else {}, [*map(str, words)])

        def speed_of(state: dict[str, object]) -> float:
            if (words := (*command(state),)) not in timed:
                left = (began + self.patience - time.monotonic()) / len(ONE_OF_A_KIND)
                pace = pace_of(words, ONE_OF_A_KIND, max(left, ANSWER_SECONDS))
                if pace.was_cut:
                    asked = time.monotonic()
                    whole = self.on_small(words, ONE_OF_A_KIND, 0)
                    counting = time.monotonic() - asked  # a whole climb would not spend that
                    skipped.append((whole.steps - pace.steps) * pace.step_seconds - counting)
                    pace = replace(pace, tokens_a_step=whole.tokens_a_step)
                timed[words] = shown(json.dumps(state), pace).tokens_a_step / pace.step_seconds
            return timed[words]

        def climbed(state: dict[str, object], key: str, *values: object) -> dict[str, object]:
            for value in values:
                if speed_of(state) * WORTH_A_STEP > speed_of(state | {key: value}):
                    break
                state = state | {key: value}
            return state

        plain = climbed(climbed({"margin": 1024}, "margin", 512, 256), "load", "none")
        state = climbed(climbed(plain | {"n-max": LONGEST}, "streams", 8), "p-min", 0.7)
        state = climbed(climbed(state, "n-max", 6, 4, 3, 2), "p-min", 0.7)
        if "p-min" in state:
            higher = climbed(state, "p-min", 0.85, 0.95)
            state = climbed(state, "p-min", 0.5) if higher == state else higher
        state = max(plain, climbed(state, "margin", max(state["margin"] - 384, 0)), key=speed_of)
        print(f"The climb took {time.monotonic() - began:.0f} s and {len(timed)} starts.")
        print(f"{len(skipped)} of them were cut short, which saved about {sum(skipped):.0f} s.")
        self.peers[f"the climb's {json.dumps(state)}"] = command(state)

    def race(self) -> None:
        """Every second pass runs backwards. Some also repeat tune's split of the credit."""
        result = json.loads(self.after.with_suffix(".json").read_text())
        tuned = [trial for trial in result["trials"] if trial["id"] == result["recommendation"]["tuned_baseline"]]
        ours = result["verdict"]["trial"]
        plain = {"the entry before": command_of(self.before)} | {trial["id"]: trial["command"] for trial in tuned}
        rivals = {name: words for name, words in self.peers.items() if {*name.split(",")} != {*ours.split(",")}}
        rivals[ours] = command_of(self.after)
        starts = []
        for number in range(1, RACE_PASSES + 1):
            commands = plain | rivals if number % PLAIN_EVERY == 1 else rivals
            for name, command in [*commands.items()][:: 1 if number % 2 else -1]:
                if speed := self.speed(name, command, number):
                    starts.append(Observation(name, number, math.log(speed)))
                elif name == ours:
                    sys.exit(f"tune's entry did not answer in pass {number}.")
            race = Comparison(starts)
            print(f"After pass {number}, tune's {ours} is so many times as fast as:")
            for name in race.index:
                interval = "-".join(f"{bound:.2f}" for bound in race.interval(ours, name) or ())
                print(f"  {race.ratio(ours, name):.3f} ({interval})  {name}, {race.speed(name):.2f} tokens/s")


def make(small: Path, work: Path, twin: str) -> Case:
    target, drafter = work / f"{twin}.gguf", twins.widened_drafter(work)
    if not target.exists() and twin == "experts":
        twins.write_experts(small, target, twins.TARGET_FACTOR)
    elif not target.exists():
        twins.write_target(small, target, twins.TARGET_FACTOR, CONTEXT)
    return Case(small, target, drafter, twin)


if __name__ == "__main__":
    case = make(Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3])
    with leaving_free(FREE_BYTES):
        for step in sys.argv[4:] or ["tune", "sweep", "climb", "race"]:
            getattr(case, step)()
