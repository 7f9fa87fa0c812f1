"""The share of a whole `specdec sweep` process spent outside the engine: python -m benchmarks.sweep_overhead"""

import subprocess
import sys
import time

from tests.support.models import DEMO, SMOL

# specdec itself, adding up the waits for a server to load and the server's own times for its answers.
_COUNTING = """
import atexit, time
from specdec.cli.main import main
from specdec.engines.llamacpp.session import ServerSession
spent, wait, read = [], ServerSession._wait_until_ready, ServerSession.read_reply
def timed_wait(self):
    start = time.perf_counter()
    wait(self)
    spent.append(time.perf_counter() - start)
def timed_read(self, answer):
    reply = read(self, answer)
    spent.append(reply.measurement.prompt_seconds + reply.measurement.seconds)
    return reply
ServerSession._wait_until_ready, ServerSession.read_reply = timed_wait, timed_read
atexit.register(lambda: print(sum(spent)))
main()
"""

if __name__ == "__main__":
    began = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", _COUNTING, "sweep", DEMO, "-t", SMOL, "--fresh"], text=True)
    wall, (*table, engine) = time.perf_counter() - began, output.splitlines()
    print(*table, f"{wall:.0f} s in all, {1 - float(engine) / wall:.1%} of it outside the engine.", sep="\n")
