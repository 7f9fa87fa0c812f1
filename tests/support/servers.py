"""Helpers around the real llama-server."""

import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2
import psutil

from specdec import processes
from specdec.engines.llamacpp.session import free_port

# With a thread for each core, the server crawls as soon as anything else runs.
ONE_THREAD = ["-t", "1"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


@contextmanager
def serving(command, seconds=120):
    """Start a command that specdec printed, on a free port, and give a client for it."""
    port = free_port()
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300)

    def is_ready():
        assert process.poll() is None, "the server exited"
        with suppress(httpx2.TransportError):
            return client.get("/health").is_success

    with client, processes.spawned([*command, "--port", str(port)], stdout=subprocess.DEVNULL) as process:
        wait_for(is_ready, seconds)
        yield client


def chat(client, **options):
    body = {"messages": [{"role": "user", "content": "Count from 1 to 20."}], "max_tokens": 24, "temperature": 0}
    return client.post("/v1/chat/completions", json=body | options).json()


def servers_of(pid):
    """The measuring servers that a specdec process has started."""
    with suppress(psutil.Error):
        return [child for child in psutil.Process(pid).children(recursive=True) if "--port" in child.cmdline()]
    return []


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
