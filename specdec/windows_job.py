"""A job of Windows: the system ends its processes, and all that they started, when it is closed or specdec dies."""

import ctypes
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_EXTENDED_LIMITS, _KILL_ON_CLOSE = 9, 0x2000
_LIMITS = struct.pack("16xI124x", _KILL_ON_CLOSE)  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with only its flags set
_MAY_SET_QUOTA_AND_TERMINATE = 0x0101


@contextmanager
def windows_job() -> Iterator[Callable[[int], None]]:
    """Gives a function that adds a process to it. A handle has 32 bits that count, so ctypes' plain int holds one."""
    if sys.platform != "win32":
        raise NotImplementedError
    kernel = ctypes.windll.kernel32
    job = kernel.CreateJobObjectW(None, None)
    kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, _LIMITS, len(_LIMITS))

    def add(pid: int) -> None:
        process = kernel.OpenProcess(_MAY_SET_QUOTA_AND_TERMINATE, False, pid)
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)

    try:
        yield add
    finally:
        kernel.CloseHandle(job)
