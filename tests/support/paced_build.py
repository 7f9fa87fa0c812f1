"""A llama-server whose times follow from its flags, so that a verdict is known beforehand. As a script, it is that.

A plain step takes 10 ms. A round also takes `drafting` plain steps, and `each_token` for each drafted token. A token
is accepted with the chance `acceptance`, given the one before. N-grams double the yield of a prompt that says "edit".
With p-min, the drafter leaves out the share `foresight` of the tokens that would be rejected. A drafter's rounds take
`busy_slowdown` times as long while other requests are being answered.
"""

import json
import os
import runpy
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler
from pathlib import Path

HELP = (
    "--port N\n--spec-draft-n-max N\n--spec-draft-p-min P\n--spec-synth-rates LIST\n"
    "--threads N\n--spec-type none,draft-simple,draft-dflash,ngram-simple,ngram-mod\n"
)
USUAL = {
    "acceptance": 0.6,
    "drafting": 0.2,
    "each_token": 0.25,
    "cut_head_saves": 0.0,  # of `drafting`
    "prompt_slowdown": 1.0,  # with a drafter
    "burden": 1.0,  # of every step, with a drafter loaded
    "answer_slowdown": 1.0,  # of real rounds, which single ones don't show
    "context_left": 1.0,  # with a drafter
    "foresight": 0.0,
    "busy_slowdown": 1.0,
    "unstreamed": 1.0,  # times a round's cost, unless the variable for streaming is set
    "slots": 1,  # without -np
    "threads": 0,  # without -t, if it is to log them. Its speed is then in proportion to them
    "reasons_for": 0,  # tokens before the answer
}
_STEP_MS = 10
_OVERLAP_SECONDS = 0.05  # how long a request waits for company, where that matters


def paced_build(folder, crashes_with=None, **pace):
    from tests.support.serving_build import ServingBuild

    return ServingBuild(folder, HELP, crashes_with, script=__file__, pace=USUAL | pace)


def _timings(server, request, is_busy):
    flags, pace, timed = server.flags, server.told["pace"], request["max_tokens"] - 1
    drafter = flags.get("-md") or flags.get("--spec-draft-model")
    n = min(int(flags.get("--spec-draft-n-max", 3)), timed - 1) if drafter else 0
    is_single = "--spec-synth-rates" in flags
    shares = [1 if is_single else pace["acceptance"] ** (k + 1) for k in range(n)]
    is_cut = drafter and b"d2t" in Path(drafter).read_bytes()
    has_p_min = float(flags.get("--spec-draft-p-min", 0)) > 0
    length = n - has_p_min * pace["foresight"] * (n - sum(shares))
    cost = 1 + pace["drafting"] * (1 - pace["cut_head_saves"] * is_cut) + pace["each_token"] * length if n else 1
    cost *= pace["busy_slowdown"] if n and is_busy else 1
    cost *= pace["answer_slowdown"] if n and not is_single else 1
    cost *= pace["unstreamed"] if n and "GGML_OP_OFFLOAD_MIN_BATCH" not in os.environ else 1
    cost *= pace["burden"] if drafter else 1
    copies = "ngram" in flags.get("--spec-type", "") and "edit" in json.dumps(request["messages"])
    steps = round(timed / (1 + sum(shares)) / (1 + copies))
    drafted = round(steps * length) or timed - steps
    server.counts.update({"drafts_total": steps * bool(drafted), "draft_tokens_total": drafted})
    for k, share in enumerate(shares):
        server.counts[f'accepted_tokens_per_pos_total{{position="{k}"}}'] += round(steps * share)
    prompt = {"prompt_n": 50, "prompt_ms": 50 * (pace["prompt_slowdown"] if drafter else 1)}
    answer = {"predicted_n": timed + 1, "predicted_ms": steps * cost * _STEP_MS / (_threads(server) or 1)}
    return prompt | answer | {"draft_n": drafted, "draft_n_accepted": timed - steps}


def _threads(server):
    usual = server.told["pace"]["threads"]
    return usual and int(server.flags.get("-t", server.flags.get("--threads", usual)))


def _properties(server):
    flags = server.flags
    context = int(flags.get("-c", flags.get("--ctx-size", 4096)))
    slots = int(flags.get("-np", flags.get("--parallel", server.told["pace"]["slots"])))
    has_drafter = "-md" in flags or "--spec-draft-model" in flags
    context = int(context * server.told["pace"]["context_left"]) if has_drafter else context
    sampling = {"temperature": float(flags.get("--temp", 0.8)), "top_k": 40, "top_p": 0.95, "min_p": 0.05}
    return {"total_slots": slots, "default_generation_settings": {"n_ctx": context // slots, "params": sampling}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/health" and _threads(self.server):
            print(f"system_info: n_threads = {_threads(self.server)} / 2", flush=True)
        if self.path == "/props":
            self._reply(json.dumps(_properties(self.server)))
        else:
            self._reply("".join(f"llamacpp:spec_decode_num_{name} {n}\n" for name, n in self.server.counts.items()))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "messages" in request:
            is_busy = self._has_company()
            with self.server.lock, self.server.requests.open("a") as requests:
                print(json.dumps(request), file=requests)
                timings = _timings(self.server, request, is_busy)
            is_cut_off = request["max_tokens"] <= self.server.told["pace"]["reasons_for"]
            message = {"reasoning_content" if is_cut_off else "content": "One two"}
            reply = {"choices": [{"message": message}], "timings": timings}
        elif "prompt" in request:
            reply = [{"id_slot": slot, "tokens_predicted": 1} for slot in range(len(request["prompt"]))]
        else:
            reply = {"tokens": [1, 2]}
        self._reply(json.dumps(reply))

    def _has_company(self):
        """Whether another request came while this one was open."""
        if self.server.told["pace"]["busy_slowdown"] == 1 or _properties(self.server)["total_slots"] == 1:
            return False
        with self.server.lock:
            self.server.open.append(self)
            for handler in self.server.open:
                handler.is_busy = len(self.server.open) > 1
        time.sleep(_OVERLAP_SECONDS)
        with self.server.lock:
            self.server.open.remove(self)
        return self.is_busy

    def _reply(self, text):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    serve = runpy.run_path(str(Path(__file__).with_name("serving_build.py")))["serve"]  # no package is on the path
    serve(_Handler, counts=Counter(), lock=threading.Lock(), open=[])
