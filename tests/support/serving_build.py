"""A llama-server that a whole sweep can run on in a second, and a target for it. As a script, this is that server."""

import json
import shlex
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

LLAMA_CPP = "--port N\n--spec-draft-n-max N\n--spec-type none,draft-simple,draft-eagle3,draft-dflash,ngram-simple\n"
IK = "--port N\n--run-time-repack\n--spec-type SPEC[:k=v,...]\n types: none, draft, dflash, dspark, ngram-simple\n"
_TOKENS, _SPEED_A_THREAD = 16, 50


class ServingBuild:
    """Its speed is in proportion to --threads. With the flag `crashes_with`, it exits instead of serving."""

    def __init__(self, folder, help_text=LLAMA_CPP, crashes_with=None, script=__file__, **more):
        folder.mkdir()
        self.path, self._starts = folder / "llama-server", folder / "starts"
        told = {"help": help_text, "crashes_with": crashes_with, "starts": str(self._starts), **more}
        self.path.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", script, json.dumps(told)])} "$@"\n')
        self.path.chmod(0o755)
        self._starts.touch()

    def starts(self):
        """The arguments of each time that it was asked to serve."""
        return [json.loads(line) for line in self._starts.read_text().splitlines()]


def hollow_gguf(path, has_mtp=False, depth=12, tokens=None):
    """Enough of a model for specdec to describe, though no engine loads it. It fits `make_drafter(vocab_size=32)`."""
    import numpy as np
    from gguf import GGUFWriter

    writer = GGUFWriter(path, "llama")
    writer.add_embedding_length(64)
    writer.add_block_count(depth + has_mtp)
    if has_mtp:
        writer.add_uint32("llama.nextn_predict_layers", 1)
        writer.add_tensor("blk.12.nextn.enorm.weight", np.ones(64, np.float32))
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens or [f"t{number}" for number in range(32)])
    writer.add_token_merges(["t 1"])
    writer.add_tensor("token_embd.weight", np.ones((32, 64), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply(b"")

    def do_POST(self):
        with self.server.requests.open("ab") as requests:
            requests.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        speed = _SPEED_A_THREAD * int(self.server.flags.get("--threads", 1))
        timings = {"prompt_n": 8, "prompt_ms": 8, "predicted_n": _TOKENS, "predicted_ms": 1000 * (_TOKENS - 1) / speed}
        if "--spec-type" in self.server.flags:
            timings |= {"draft_n": 8, "draft_n_accepted": 4}
        self._reply(json.dumps({"choices": [{"message": {"content": "One two"}}], "timings": timings}).encode())

    def _reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def serve(handler, **state):
    """As the script that a ServingBuild starts. The handler finds `state` on its server."""
    told, arguments = json.loads(sys.argv[1]), sys.argv[2:]
    flags = dict(pairwise(arguments))
    if "--port" not in flags:
        print(f"version: 12000 (def)\n{told['help']}")
        return
    with Path(told["starts"]).open("a") as starts:
        print(json.dumps(arguments), file=starts)
    if told["crashes_with"] in arguments:
        sys.exit("error: failed to load the model")
    ThreadingHTTPServer.request_queue_size = 64  # a full batch connects at once
    with ThreadingHTTPServer(("127.0.0.1", int(flags["--port"])), handler) as server:
        vars(server).update(state, told=told, flags=flags, requests=Path(told["starts"]).with_name("requests"))
        server.serve_forever()


if __name__ == "__main__":
    serve(_Handler)
