"""Find the model that an entry loads, as llama-server does."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from specdec.entries.entry import Entry
from specdec.errors import InputError
from specdec.kept_files import in_cache
from specdec.quoting import file_name
from specdec.results.result import PinnedModel
from specdec.sources.gguf_names import SeveralFilesError, drafter_prefix
from specdec.sources.reference import parse_reference
from specdec.sources.resolve import open_source
from specdec.sources.source import Source
from specdec.toolchain.llamacpp.drafting import types_in
from specdec.toolchain.llamacpp.flags import Flag, values_of

_USUAL_QUANTS = ("Q4_K_M", "Q8_0")  # what it looks for in a repository, if none is named
_OWN_PROJECTOR = ("--mmproj", "--mmproj-url", "-mmu", "--no-mmproj", "--no-mmproj-auto")


def model_of(values: Mapping[str, str]) -> tuple[str, Source]:
    """Its name for specdec, and its files."""
    if "--hf-repo" in values:
        return _on_hub(values["--hf-repo"], values.get("--hf-file"))
    if not values.get("--model"):
        raise InputError(
            "the entry names no model by a path or a Hub repository",
            fix="Give it -m or -hf; in an INI, model or hf-repo. For a router, name its INI instead of its command.",
        )
    path = parse_reference(Path(values["--model"]))
    return str(path), open_source(path)


def loads(entry: Entry, target: PinnedModel) -> bool:
    """Whether it loads the target that was measured, from a path or from the Hub."""
    values = values_of((entry.with_paths(entry.container.outside) if entry.container else entry).flags)
    if target.file is None:
        return False
    if "--hf-repo" not in values:
        places = [Path(target.file), *([cached.kept] if (cached := in_cache(target.file)) else [])]
        path = values.get("--model", "\0")
        return "\0" not in path and os.path.realpath(path) in map(os.path.realpath, places)
    repo, _, quant = values["--hf-repo"].lower().partition(":")
    file = file_name(target.file).lower()
    is_cached = f"models--{repo.replace('/', '--')}" in Path(target.file.lower()).parts
    if not (is_cached or target.reference.lower().startswith(f"{repo}/")) or "/" not in repo:
        return False
    if "--hf-file" in values:
        return file_name(values["--hf-file"]).lower() == file
    return re.search(rf"[-.]{re.escape(quant or _USUAL_QUANTS[0].lower())}[-.]", file) is not None


def companions(flags: Sequence[Flag], source: Source) -> tuple[list[Flag], list[str]]:
    """With -hf, the server also takes a projector and a drafter from the repository. Gives flags, and notes."""
    values = values_of(flags)
    if "--hf-repo" not in values:
        return [], []
    files = {name: open_source(place) for name, place in source.neighbours().items() if _is_companion(name)}
    wanted: dict[str, list[str]] = {}
    if values.keys().isdisjoint(_OWN_PROJECTOR):
        wanted["--mmproj"] = [name for name in files if not drafter_prefix(name)]
    if values.keys().isdisjoint(("--spec-draft-model", "--spec-draft-hf")):
        wanted["-md"] = [name for name in files if f"draft-{drafter_prefix(name)}" in types_in(flags)]
    found, notes = [], []
    for flag, names in wanted.items():
        # Of several, the server has downloaded the one that it uses.
        here = [each.path(each.gguf) for each in map(files.__getitem__, names) if each.gguf and each.is_here(each.gguf)]
        if here:
            found.append(Flag(flag, (str(here[0]),)))
        elif names:
            notes.append(f"The server would download {names[0]} or its like. It is not here, so it is not measured.")
    return found, notes


def _is_companion(name: str) -> bool:
    return name.endswith(".gguf") and bool("mmproj" in file_name(name) or drafter_prefix(name))


def _on_hub(name: str, file: str | None) -> tuple[str, Source]:
    repo, _, quant = name.partition(":")
    if file or quant:
        name = f"{repo}/{file}" if file else name
        return name, open_source(name)
    for usual in _USUAL_QUANTS:
        with suppress(SeveralFilesError):
            return f"{repo}:{usual}", open_source(f"{repo}:{usual}")
    return repo, open_source(repo)
