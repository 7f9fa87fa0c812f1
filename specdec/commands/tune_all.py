"""tune --all: each entry of a settings file in turn."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Unpack

from pydantic import BaseModel

from specdec import progress, storage
from specdec.commands.tune import Tuning, tune
from specdec.engines.options import parse_options
from specdec.entries.settings_file import open_settings
from specdec.errors import InputError, NothingToTuneError, SpecdecError
from specdec.keywords import TuneKeywords, takes
from specdec.measure.runs import KEEP_SECONDS


class EntryTuning(BaseModel):
    name: str
    tuning: Tuning | None = None
    error: str | None = None  # why there is none
    exit_code: int = 0  # that the entry would give alone. 0 also if it has nothing to tune


class Tunings(BaseModel):
    file: str
    entries: list[EntryTuning] = []

    @property
    def exit_code(self) -> int:
        return max((entry.exit_code for entry in self.entries), default=0)


@takes(TuneKeywords)
def tune_all(
    from_file: str | Path,
    *,
    apply: bool = False,
    check: bool = False,
    fresh: bool = False,
    server: str | Path | None = None,
    yes: progress.Consent = False,
    **given: Unpack[TuneKeywords],
) -> Tunings:
    """Tune or check every entry of the file. One that fails costs only its own row.

    After an interruption, the same call goes on with the entry that it had reached.
    """
    asked = parse_options(server=server, **given).given()
    if apply and check:
        raise InputError("--check changes nothing", fix="Leave out --apply or --check.")
    path = storage.user_path(from_file).absolute()
    if not (names := open_settings(path).names):
        raise InputError(f"{path} has no entry", fix="Name your server's settings with --from.")
    tunings = Tunings(file=str(path))

    def place_of(name: str) -> Path:
        """For its finished row. It holds as long as the entry stays as that left it."""
        entry = open_settings(path).find(name)
        state = entry and (entry.program, entry.flags, sorted(entry.environment.items()))
        return storage.cache_path("sweeps", f"{storage.short_digest(path, name, state, apply, asked)}.entry")

    finished = []
    for number, name in enumerate(names, 1):
        row = None if fresh or check else _finished(place_of(name))
        progress.note(f"Entry {number} of {len(names)}: {name}{', which an earlier run has finished' * bool(row)}.")
        if row is None:
            row = EntryTuning(name=name)
            try:
                row.tuning = tune(
                    from_file=path, name=name, apply=apply, check=check, fresh=fresh, server=server, yes=yes, **given
                )
                row.exit_code = row.tuning.exit_code
            except SpecdecError as error:
                row.error, row.exit_code = str(error), 0 if isinstance(error, NothingToTuneError) else error.exit_code
        if row.tuning and not check:
            finished.append(place_of(name))
            storage.write_text(finished[-1], row.model_dump_json())
        tunings.entries.append(row)
    for place in finished:
        place.unlink(missing_ok=True)
    return tunings


def _finished(place: Path) -> EntryTuning | None:
    with suppress(OSError, ValueError):
        if time.time() - place.stat().st_mtime < KEEP_SECONDS:
            return EntryTuning.model_validate_json(place.read_bytes())
    return None
