"""A program that ends one child when specdec dies, even by SIGKILL. On Windows a job does that.

It reads the child's process id, then waits for its input to close, which the system does when specdec is gone.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress


def kill_session(leader: int) -> None:
    """Not only its process group: ninja gives each compiler a group of its own."""
    if sys.platform != "win32":
        for pid in (leader, *_process_ids()):
            with suppress(OSError):
                if pid == leader or os.getsid(pid) == leader:
                    os.killpg(leader if pid == leader else os.getpgid(pid), signal.SIGKILL)


def _process_ids() -> list[int]:
    """Without psutil, which this program may not find."""
    if sys.platform == "linux":
        names = [entry.name for entry in os.scandir("/proc")]
    else:
        names = subprocess.check_output(["ps", "-A", "-o", "pid="], text=True).split()
    return [int(name) for name in names if name.isdecimal() and int(name)]


def main() -> None:
    told = sys.stdin.buffer.read()
    if not told:
        return
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(int(told), signal.SIGTERM)
            time.sleep(2)
    kill_session(int(told))


if __name__ == "__main__":
    main()
