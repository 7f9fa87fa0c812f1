"""tune --dry-run: an entry as it was read. Nothing is started, and its files need not exist."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from specdec.engines.options import parse_options
from specdec.entries.entry import Entry
from specdec.entries.isolation import shown_variable, shown_words
from specdec.search.entry_options import named_entry
from specdec.sources.reference import ModelName
from specdec.toolchain.llamacpp.flags import LOAD_MODE, Flag, parse_flags, replaced_flags, values_of


class ShownEntry(BaseModel):
    """With its secrets hidden."""

    name: str | None
    program: str | None  # None: the router's own, or the image's
    arguments: list[str]  # what llama-server gets
    environment: dict[str, str]
    wrapper: list[str]  # such as taskset
    image: str | None
    container: list[str]  # the command that runs the image, without its name, ports and variables
    host_model: str | None  # a container's model, outside it
    pid: int | None


class Preview(BaseModel):
    entry: ShownEntry
    notes: list[str]


def preview(
    model: ModelName | None = None,
    *,
    from_file: str | Path | int | None = None,
    name: str | None = None,
    engine_flags: Sequence[str] = (),
) -> Preview:
    """What tune would measure, with the same arguments."""
    entry = named_entry(from_file, name, parse_options(target=model), or_running=not model)
    entry = entry or Entry(None, [Flag("-m", (str(model),))])
    container, model = entry.container, values_of(entry.flags).get("--model")
    run = Flag(container.engine[0], (*container.engine[1:], "run", *container.words)) if container else None
    variables = {**entry.flag_variables, **entry.environment}
    shown = ShownEntry(
        name=entry.name,
        program=next(iter(entry.program or ()), None),
        arguments=shown_words([*entry.arguments, *parse_flags(engine_flags)]),
        environment={name: shown_variable(name, value) for name, value in variables.items()},
        wrapper=[*entry.wrapper],
        image=container.image if container else None,
        container=shown_words([run]) if run else [],
        host_model=container.outside(model) if container and model else None,
        pid=entry.pid,
    )
    notes = [*entry.notes]
    if replaced := replaced_flags(entry.flags):
        notes.append(f"Newer builds have {LOAD_MODE} {replaced[1]} in place of {replaced[0]}.")
    return Preview(entry=shown, notes=notes)
