"""A sweep's options for a server as it is served: an entry of a settings file, or a model with its defaults."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from specdec import progress, storage
from specdec.engines.llamacpp.flags import check_typed_flags
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.registry import choose
from specdec.entries.entry import Entry, sets_drafting
from specdec.entries.handover import running_entry
from specdec.entries.isolation import isolated
from specdec.entries.model import companions, model_of
from specdec.entries.running import names_a_process
from specdec.entries.settings_file import open_settings
from specdec.errors import InputError, NothingToTuneError
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, parse_flags, values_of, words_of

_WRITES_NO_TEXT = ("--embedding", "--embeddings", "--rerank", "--reranking")


def named_entry(
    source: str | Path | int | None, name: str | None, options: SweepOptions, *, or_running: bool = False
) -> Entry | None:
    """The one that --from and --name choose: of a file, or of a process."""
    if source is None and not or_running:
        if name:
            raise InputError("--name chooses an entry of the file that --from names", fix="Add --from FILE.")
        return None
    if options.target or options.context:
        raise InputError("--from takes the model and its context from the entry", fix="Leave out yours, or --from.")
    if source is None or names_a_process(str(source)):
        return running_entry(source, name)
    return open_settings(storage.user_path(str(source))).entry(name)


@contextmanager
def with_entry(options: SweepOptions, entry: Entry | None) -> Iterator[SweepOptions]:
    """They hold for as long as the block. The user's own flags come after the entry's, and so overrule them."""
    if entry is None:
        yield options
        return
    check_typed_flags(options.engine_flags)
    if entry.container and options.servers:
        raise InputError("a container is measured in its own image", fix="Leave out --server.")
    with isolated(entry) as private:
        values = values_of(private.flags)
        if not values.keys().isdisjoint(_WRITES_NO_TEXT):
            raise NothingToTuneError(
                f"{entry.name} writes no text, so it has nothing to draft", fix="Choose another with --name."
            )
        model, source = model_of(values)
        implied, notes = companions(private.flags, source)
        for note in (*private.notes, *notes):
            progress.note(note)
        flags = [flag for flag in (*private.flags, *implied) if flag.name not in MODEL_FLAGS]
        own = {
            "target": model,
            "servers": options.servers or [*(private.program or ())][:1],
            "engine_flags": [*words_of(flag for flag in flags if not sets_drafting(flag.name)), *options.engine_flags],
            "entry": replace(private, flags=flags),
            "typed_flags": options.engine_flags,
        }
        yield options.model_copy(update=own)


def with_defaults(options: SweepOptions) -> SweepOptions:
    """For a model alone. What was asked of the requests becomes the server's default, so its command has it."""
    if options.entry or "entry" not in choose(options, Models(options)).accepts:
        return options
    check_typed_flags(options.engine_flags)
    flags = parse_flags(options.engine_flags)
    if options.temperature is not None:
        flags.append(Flag("--temp", (f"{options.temperature:g}",)))
    if options.thinking is not None:
        flags.append(Flag("--chat-template-kwargs", (json.dumps({"enable_thinking": options.thinking}),)))
    own = {"entry": Entry(None, flags), "engine_flags": words_of(flags), "typed_flags": options.engine_flags}
    return options.model_copy(update=own)
