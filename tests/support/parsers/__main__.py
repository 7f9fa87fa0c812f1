"""Put a JSON object of commands through one server's parser. They share a process, since the imports take a minute."""

import json
import sys
from importlib import import_module
from pathlib import Path


def answer(read, command):
    try:
        return read(command)
    except (Exception, SystemExit) as error:
        return {"error": repr(error)}


if __name__ == "__main__":
    server, output = sys.argv[1:]
    read = import_module(f"of_{server}").read
    Path(output).write_text(json.dumps({case: answer(read, words) for case, words in json.load(sys.stdin).items()}))
