"""A sweep's options, with what --from reads in place of the model and the engine's flags."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from specdec import progress, storage
from specdec.engines.options import Current, SweepOptions
from specdec.errors import InputError
from specdec.exports.setup import open_setup


@contextmanager
def options_from(settings: str | Path | None, name: str | None, options: SweepOptions) -> Iterator[SweepOptions]:
    """They hold for as long as the block. The user's own flags come after the entry's, and so overrule them."""
    if settings is None:
        if name:
            raise InputError("--name chooses an entry of the file that --from names", fix="Add --from FILE.")
        yield options
        return
    if options.target or options.context:
        raise InputError("--from takes the model and its context from the entry", fix="Leave out yours, or --from.")
    with open_setup(storage.user_path(settings), name) as setup:
        for note in setup.notes:
            progress.note(note)
        own = {
            "target": setup.model,
            "servers": options.servers or [*filter(None, [setup.program])],
            "engine_flags": [*setup.flags, *options.engine_flags],
            "current": Current(drafting=setup.drafting, sampling=setup.sampling, environment=dict(setup.environment)),
        }
        yield options.model_copy(update=own)
