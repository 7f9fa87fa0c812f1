"""Tune a model that does not fit: python -m benchmarks.small_gpu SmolLM2-360M-Instruct-Q8_0.gguf FOLDER TWIN [STEP...]

TWIN is `experts` or `dense`: 16 GB each, on a GPU of which another process leaves 10 GB. The steps are `tune`, `sweep`
and `climb`. The last two are peers, which time each setting from outside and race their best against tune's entry.
"""

import json
import math
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx2

import specdec
from benchmarks import twins
from benchmarks.full_gpu import leaving_free
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.plan import PLAIN, varied
from specdec.engines.protocol import Setting
from specdec.entries.entry import Entry
from specdec.entries.settings_file import open_settings
from specdec.toolchain import hardware
from specdec.toolchain.llamacpp.binary import find_server
from specdec.toolchain.llamacpp.flags import words_of
from specdec.workload.prompts import load_prompts
from tests.support import cli
from tests.support.models import DEMO
from tests.support.servers import serving

FREE_BYTES, TARGET_FACTOR, DRAFTER_FACTOR = 10 * 10**9, 64, 16
CONTEXT, LONGEST = 8192, 7  # of the model, and of its drafter's drafts
ENTRIES = {"experts": "cpu-moe = true\nthreads = 8\n", "dense": ""}
CHATS = [[*map(dict, prompt.messages)] for prompt in load_prompts(None)]
TOKENS, RACE_PASSES, WORTH_A_STEP = 192, 2, 1.01
ONE_OF_A_KIND = [CHATS[index] for index in (0, 2, 4, 5)]  # code, maths, advice and an explanation


def speed(name: str, command: Sequence[str], chats=CHATS, tokens: int = TOKENS, seed: int = 0) -> float:
    """Answer tokens a second of whole requests, with the server's own sampling. 0 if it dies."""
    bodies = [{"messages": chat, "max_tokens": tokens, "seed": seed, "cache_prompt": False} for chat in chats]
    try:
        with serving(command, seconds=300) as client:
            client.post("/v1/chat/completions", json=bodies[0] | {"max_tokens": 16})
            began = time.monotonic()
            replies = [client.post("/v1/chat/completions", json=body).json() for body in bodies]
            found = sum(reply["usage"]["completion_tokens"] for reply in replies) / (time.monotonic() - began)
    except (AssertionError, httpx2.TransportError):
        found = 0
    print(f"{found:7.1f} tokens/s  {name}", flush=True)
    return found


def command_of(file: Path) -> list[str]:
    return [*find_server(None, False).command, *words_of(open_settings(file).entry(None).flags)]


def capacity(file: Path) -> str:
    with serving(command_of(file), seconds=300) as client:
        properties = client.get("/props").json()
    return f"{properties['default_generation_settings']['n_ctx']} tokens a slot, {properties['total_slots']} slots"


@dataclass
class Case:
    target: Path
    drafter: Path  # a folder
    entry: str

    def __post_init__(self) -> None:
        self.before, self.after = (self.target.with_suffix(f".{name}.ini") for name in ("before", "after"))
        self.before.write_text(f"[twin]\nmodel = {self.target}\n{self.entry}")

    def converted(self, **options: object) -> Path:
        return Path(specdec.convert(self.drafter, self.target, **options).output)

    def tune(self) -> None:
        self.after.write_text(self.before.read_text())
        saved, began = self.after.with_suffix(".json"), time.monotonic()
        words = ["tune", "--from", self.after, "--drafter", self.drafter, "--apply", "--yes", "-o", saved]
        shown = {}
        with subprocess.Popen(cli.command(*words), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
            for line in run.stdout:
                print(f"{time.monotonic() - began:4.0f} {line}", end="", flush=True)
                shown |= dict(re.findall(r"Best so far: (\S+), ~([\d.]+)x", line))
        print(f"Status {run.returncode} after {time.monotonic() - began:.0f} s.\n{self.after.read_text()}")
        print(f"Before: {capacity(self.before)}. After: {capacity(self.after)}.")
        for trial in json.loads(saved.read_text())["trials"]:
            for estimate in filter(None, (trial["estimated_speedup"], shown.get(trial["id"]))):
                print(f"{trial['id']} was estimated at {float(estimate):.2f}x, and ran at {trial['speedup']:.2f}x.")

    def sweep(self) -> None:
        """Every row of tune's table, on grids. The best with and without drafting go into the race."""
        flags = ["--ctx-size", str(CONTEXT)]
        engine = LlamaServer(find_server(None, False), self.target, flags, 0, entry=Entry(None, []))
        engine.inspect()

        def best(settings: Sequence[Setting], chats, tokens: int) -> Setting:
            return max(settings, key=lambda setting: speed(setting.id, engine.command(setting), chats, tokens))

        cores = hardware.usable_cores()
        grid = [{"threads": t, "fit-target": m} for t in (cores // 2, cores - 2, cores) for m in (1024, 512, 256)]
        grid += [{"threads": cores, "cpu-moe": True, "moe-cache-mib": 7000}] * ("cpu-moe" in self.entry)
        plain = best([varied(PLAIN, options) for options in grid], CHATS[:2], TOKENS)

        def drafting(n_max: int, p_min: float = 0, name: str = "dflash", **converting: object) -> Setting:
            setting = Setting(f"{name}-{n_max}", "dflash", n_max, self.converted(**converting))
            return varied(setting, {**plain.options, **({"p-min": p_min} if p_min else {})})

        lengths = [(1, 0), (2, 0), (3, 0), (4, 0), (2, 0.5), (4, 0.5), (LONGEST, 0.5), (4, 0.75)]
        sample = (CHATS[::2], TOKENS * 2 // 3)
        leader = best([drafting(*each) for each in lengths], *sample)
        rows = [{"spec-draft-device": "none"}, {"backend-sampling": True}]
        others = [varied(leader, row) for row in rows] + [varied(drafting(4, 0.75), {"spec-draft-n-min": 2})]
        others += [drafting(leader.n_max, leader.options.get("p-min", 0), "cut-q4_0", quant="q4_0", draft_vocab="auto")]
        leader = best([*others, leader], *sample)
        self.race({each.id: engine.command(each) for each in (plain, leader)})

    def climb(self) -> None:
        """In spilltune's order, and with its four prompts a step. A step is kept if it gains 1%."""
        began, drafter, timed = time.monotonic(), self.converted(), {}
        server, room = find_server(None, False).command, drafter.stat().st_size // 2**20 + 256

        def command(state: dict[str, object]) -> list[str]:
            words = [*server, "-m", self.target, "-c", CONTEXT]
            words += ["--fit-target", state["margin"] + room * ("n-max" in state)]
            words += ["--load-mode", state["load"]] if "load" in state else []
            if "n-max" in state:
                words += ["-md", drafter, "--spec-type", "draft-dflash", "--spec-draft-n-max", state["n-max"]]
                words += ["--spec-draft-p-min", state.get("p-min", 0)]
            streams = ["env", "GGML_OP_OFFLOAD_MIN_BATCH=8"] if "streams" in state else []
            return [*streams, *map(str, words)]

        def speed_of(state: dict[str, object]) -> float:
            name = json.dumps(state)
            timed[name] = timed[name] if name in timed else speed(name, command(state), ONE_OF_A_KIND)
            return timed[name]

        def climbed(state: dict[str, object], key: str, *values: object) -> dict[str, object]:
            for value in values:
                if speed_of(state) * WORTH_A_STEP > speed_of(state | {key: value}):
                    break
                state = state | {key: value}
            return state

        plain = climbed(climbed({"margin": 1024}, "margin", 512, 256), "load", "none")
        state = climbed(plain | {"n-max": LONGEST}, "n-max", 6, 4, 3, 2)
        state = climbed(state, "streams", True) if state["n-max"] + 1 >= 8 else state
        if "p-min" in (state := climbed(state, "p-min", 0.7)):
            state = climbed(climbed(state, "p-min", 0.5), "p-min", 0.85, 0.95)
        state = max(plain, climbed(state, "margin", max(state["margin"] - 384, 0)), key=speed_of)
        print(f"The climb took {time.monotonic() - began:.0f} s and {len(timed)} starts.")
        self.race({json.dumps(state): command(state)})

    def race(self, peers: dict[str, list[str]]) -> None:
        commands = {"tune's entry": command_of(self.after), **peers}
        seconds = dict.fromkeys(commands, 0.0)  # a token
        for number in range(RACE_PASSES):
            for name, command in [*commands.items()][:: -1 if number % 2 else 1]:
                seconds[name] += 1 / (speed(name, command, seed=number + 1) or math.nan) / RACE_PASSES
        before = speed("the entry before", command_of(self.before), CHATS[:1])
        for name, each in seconds.items():
            print(f"{name}: {1 / each:.1f} tokens/s, {1 / each / before:.2f}x the entry before")


def make(small: Path, work: Path, twin: str) -> Case:
    target, drafter = work / f"{twin}.gguf", work / "widened"
    work.mkdir(parents=True, exist_ok=True)
    if not drafter.exists():
        twins.write_drafter(DEMO.with_name("SmolLM2-360M-DFlash"), drafter, DRAFTER_FACTOR)
    if not target.exists() and twin == "experts":
        twins.write_experts(small, target, TARGET_FACTOR)
    elif not target.exists():
        twins.write_target(small, target, TARGET_FACTOR, CONTEXT)
    return Case(target, drafter, ENTRIES[twin])


if __name__ == "__main__":
    case = make(Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3])
    with leaving_free(FREE_BYTES):
        for step in sys.argv[4:] or ["tune", "sweep", "climb"]:
            getattr(case, step)()
