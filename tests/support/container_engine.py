"""A `docker` whose one image holds a stand-in server that sees only what is mounted. As a script, this is that."""

import json
import os
import shlex
import sys
from pathlib import Path

IMAGE = "example/llama.cpp:server"


class ContainerEngine:
    def __init__(self, folder, build):
        folder.mkdir()
        self.path, self._calls = folder / "docker", folder / "calls"
        start = shlex.join([sys.executable, "-IS", __file__, str(build.path), str(self._calls)])
        self.path.write_text(f'#!/bin/sh\nexec {start} "$@"\n')
        self.path.chmod(0o755)

    def calls(self, verb):
        calls = map(json.loads, self._calls.read_text().splitlines())
        return [call for call in calls if call[0] == verb]


def _run(server, words):
    options, flags = words[: words.index(IMAGE)], words[words.index(IMAGE) + 1 :]
    mounts = [options[at + 1].split(":")[:2] for at, word in enumerate(options) if word == "-v"]

    def outside(word):
        places = [source + word[len(target) :] for source, target in mounts if Path(word).is_relative_to(target)]
        if word.startswith("/") and not (places and Path(places[0]).exists()):
            sys.exit(f"error: failed to open {word}")
        return places[0] if places else word

    os.execv(server, [server, *map(outside, flags)])


if __name__ == "__main__":
    server, calls, *words = sys.argv[1:]
    with Path(calls).open("a") as log:
        print(json.dumps(words), file=log)
    if words[0] == "run":
        _run(server, words)
    elif words[0] == "image":
        sys.exit(print("sha256:1") if words[-1] == IMAGE else "no such image")
