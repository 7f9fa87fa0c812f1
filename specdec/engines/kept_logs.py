"""Keep the logs of an engine's latest starts, and name them when they are wanted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from specdec import progress, storage
from specdec.errors import ExternalError

_MOST_KEPT = 100


@contextmanager
def kept_log(name: str) -> Iterator[Path]:
    """A new file, which only its owner can read."""
    folder = storage.cache_path("logs")
    folder.mkdir(parents=True, exist_ok=True)
    for old in sorted(folder.iterdir())[: 1 - _MOST_KEPT]:
        with suppress(OSError):  # another specdec's
            old.unlink()
    plain_name = re.sub(r"[^A-Za-z0-9]+", "-", name)[:40]
    log = folder / f"{datetime.now().astimezone():%Y%m%d-%H%M%S-%f}-{plain_name}.log"
    log.touch(mode=0o600)
    progress.detail(f"The engine's log of {name}: {log}")
    try:
        yield log
    except ExternalError:
        progress.note(f"The engine's log of {name}: {log}")
        raise
