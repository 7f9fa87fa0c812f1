"""Does the command that `tune` prints gain what `tune` said? Timed from outside, on the real llama-server.

python -m benchmarks.as_served MODEL.gguf PROMPTS.json [RUNS]     # with a drafter beside the model
python -m benchmarks.as_served MODEL.gguf PROMPTS.json slots      # a router's entry with four slots
"""

import itertools
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from specdec.entries.settings_file import open_settings
from specdec.toolchain.llamacpp.binary import find_server
from specdec.toolchain.llamacpp.flags import split_command, with_variables, words_of
from specdec.workload.prompts import load_prompts
from tests.support import cli
from tests.support.servers import serving

TOKENS, REQUESTS, SLOTS = 192, 18, 4


def command_of(file):
    """That of its only entry."""
    entry = open_settings(file).entry(None)
    return with_variables(entry.environment, [*find_server(None, False).command, *words_of(entry.flags)])


def speeds(commands, prompts, at_once=1, requests=REQUESTS):
    """Answer tokens a second of wall time. The servers take turns, and the requests set no sampling."""
    tokens, seconds = [0] * len(commands), [0.0] * len(commands)
    chats = itertools.cycle([*map(dict, prompt.messages)] for prompt in load_prompts(prompts))
    with ExitStack() as stack, ThreadPoolExecutor(at_once) as pool:
        clients = [*enumerate(stack.enter_context(serving(command)) for command in commands)]
        for turn in range(-1, requests // at_once):  # the first only warms up
            limit = TOKENS if turn >= 0 else 8
            bodies = [{"messages": next(chats), "max_tokens": limit, "cache_prompt": False} for _ in range(at_once)]
            for index, client in clients[:: -1 if turn % 2 else 1]:
                began = time.monotonic()
                sent = [pool.submit(client.post, "/v1/chat/completions", json=body) for body in bodies]
                written = sum(reply.result().json()["usage"]["completion_tokens"] for reply in sent)
                if turn >= 0:
                    tokens[index] += written
                    seconds[index] += time.monotonic() - began
    return [count / spent for count, spent in zip(tokens, seconds, strict=True)]


def tune(*arguments):
    began = time.monotonic()
    tuning = cli.specdec_json("tune", "--fresh", *arguments)
    verdict = tuning["verdict"]
    print(f"{time.monotonic() - began:.0f} s: {verdict['headline']} {' '.join(verdict['conditions'])}", flush=True)
    return tuning


def leader_of(tuning):
    """Where it promises no gain it prints no server's command, but its figure for the leader must hold as well."""
    if tuning["verdict"]["may_apply"]:
        return tuple(tuning["command"])
    return tuple(cli.specdec_json("export", "--trial", tuning["verdict"]["leader"])["command"])


def check_commands(model, prompts, runs):
    said = [(tuning := tune(model, "--prompts", prompts), leader_of(tuning)) for _ in range(runs)]
    commands = [*dict.fromkeys(command for _, command in said)]
    base, *drafted = speeds([[*split_command(commands[0])[0], "-m", model], *commands], prompts)
    held = 0
    for tuning, command in said:
        gain, verdict = drafted[commands.index(command)] / base, tuning["verdict"]
        low, high = verdict["whole_requests"]["interval"]
        held += low <= gain <= high
        print(f"{verdict['leader']}, {verdict['outcome']}: said {low:.2f}-{high:.2f}, served {gain:.2f}x")
    print(f"Within the interval in {held} of {runs} runs. Plain decoding wrote {base:.1f} tokens/s.")


def check_slots(model, prompts):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "models.ini")
        file.write_text(f"[chat]\nmodel = {model.absolute()}\nctx-size = 8192\nparallel = {SLOTS}\n")
        old = command_of(file)
        tuning = tune("--from", file, "--apply", "--prompts", prompts)
        new = command_of(file)
    if new == old:
        print(f"The entry was left alone: {json.dumps(tuning['verdict']['cause'])}.")
        return
    before, after = speeds([old, new], prompts, SLOTS, 4 * SLOTS)
    print(f"The entry was changed. With {SLOTS} requests at once it runs at {after / before:.2f}x.")


if __name__ == "__main__":
    model, prompts, what = Path(sys.argv[1]), Path(sys.argv[2]), "".join(sys.argv[3:]) or "5"
    check_slots(model, prompts) if what == "slots" else check_commands(model, prompts, int(what))
