"""From what the user typed to a source."""

from dataclasses import replace
from pathlib import Path

from specdec.sources import ollama
from specdec.sources.gguf_names import DRAFTER_PREFIXES, SeveralFilesError
from specdec.sources.reference import HubReference, ModelName, parse_reference
from specdec.sources.source import LocalSource, Source


def open_source(name: ModelName, prefer: tuple[str, ...] = ()) -> Source:
    """Where drafters lie beside a model, the name means the model, unless `prefer` holds one of their methods."""
    reference = name if isinstance(name, HubReference) else parse_reference(name)
    if isinstance(reference, HubReference):
        from specdec.sources.hub import HubSource  # the Hub client is slow to import

        return HubSource(reference, prefer)
    if installed := ollama.locate(reference):
        return LocalSource(installed.weights, label=installed.name, loras=installed.loras)
    return LocalSource(reference, prefer)


def open_drafter(name: ModelName) -> Source:
    return open_source(name, DRAFTER_PREFIXES)


def open_each(name: ModelName, prefer: tuple[str, ...] = ()) -> list[Source]:
    """One source for each GGUF where a name fits several, else the one that it means."""
    reference = name if isinstance(name, HubReference) else parse_reference(name)
    try:
        return [open_source(reference, prefer)]
    except SeveralFilesError as error:
        if not error.choices:
            raise
        files = error.choices
    if isinstance(reference, Path):
        return [open_source(reference / file) for file in files]
    return [open_source(replace(reference, path=f"{reference.path}/{file}".lstrip("/"), quant=None)) for file in files]


def open_each_drafter(name: ModelName) -> list[Source]:
    return open_each(name, DRAFTER_PREFIXES)
