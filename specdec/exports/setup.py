"""Read an entry of a server's settings as what a sweep needs to measure it as it is."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from specdec.errors import InputError
from specdec.exports.differences import SAMPLING_FLAGS
from specdec.exports.editing import Editor, read_settings
from specdec.exports.entry_model import companions, model_of
from specdec.exports.isolation import isolated
from specdec.exports.launch import Launch, anchored
from specdec.exports.table import editor_for
from specdec.formats.gguf_header import read_gguf
from specdec.sources.source import Source
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, is_about_drafting, values_of
from specdec.workload.requests import Sampling

_SERVERS_SAMPLING = {"temperature": 0.8, "top_p": 0.95, "top_k": 40, "min_p": 0.05}
_LOOKUP_FILE_FLAG = re.compile(r"--lookup-cache-.*|-lc[sd]")
_WRITES_NO_TEXT = ("--embedding", "--embeddings", "--rerank", "--reranking")
_MOST_LISTED = 30


@dataclass(frozen=True)
class Setup:
    file: Path
    name: str
    program: str | None
    model: str
    flags: tuple[str, ...]  # without the model, the drafting, the sampling, and all that is about serving
    sampling: Sampling
    drafting: tuple[str, ...]
    environment: Mapping[str, str] = field(repr=False)  # it may hold secrets
    notes: tuple[str, ...]


@contextmanager
def open_setup(file: Path, name: str | None = None) -> Iterator[Setup]:
    """Its words name copies of the files that the server writes, which last as long as the block."""
    _, name, written = find_entry(file, name)
    with isolated(anchored(written, file)) as launch:
        values = values_of(launch.flags)
        if not values.keys().isdisjoint(_WRITES_NO_TEXT):
            raise InputError(f"{name} writes no text, so it has nothing to draft", fix="Choose another with --name.")
        model, source = model_of(values)
        implied, notes = companions(launch.flags, source)
        flags = [flag for flag in (*launch.flags, *implied) if flag.name not in (*MODEL_FLAGS, *SAMPLING_FLAGS)]
        if unused := sorted(launch.request.keys() - _SERVERS_SAMPLING.keys()):
            notes.append(f"The entry's filters also set {', '.join(unused)}, which the measured requests don't.")
        yield Setup(
            file=file,
            name=name,
            program=launch.program[0] if launch.program else None,
            model=model,
            flags=_words(flag for flag in flags if not _drafts(flag)),
            sampling=_sampling(launch, source),
            drafting=_words(filter(_drafts, flags)),
            environment=launch.environment,
            notes=(*launch.notes, *notes),
        )


def find_entry(file: Path, name: str | None) -> tuple[Editor, str, Launch]:
    """The named entry, or the only one."""
    text = read_settings(file)
    editor = editor_for(file, text)
    if fault := editor.fault_in(text):
        raise InputError(f"{file} is not {editor.kind}", detail=fault, fix="Check the file.")
    if not (names := editor.names_in(text)):
        raise InputError(f"{file} has no entry", fix="Name a llama-swap file, a router's INI or a saved command line.")
    choice = f"Choose with --name: {', '.join(names[:_MOST_LISTED])}{', ...' * (len(names) > _MOST_LISTED)}"
    if name is None and len(names) > 1:
        raise InputError(f"{file} has {len(names)} entries", fix=choice)
    name = name or names[0]
    if (launch := editor.launch_in(text, name)) is None:
        raise InputError(f"{file} has no entry {name}", fix=choice)
    if launch.wrapper:
        raise InputError(
            f"{name} in {file} starts {launch.wrapper}, not a llama-server",
            detail="Behind a wrapper, the paths, the program and the speed may not be this machine's.",
            fix="Name the model instead, with the engine's flags after --, or measure the running server with --url.",
        )
    return editor, name, launch


def _drafts(flag: Flag) -> bool:
    return is_about_drafting(flag.name) or bool(_LOOKUP_FILE_FLAG.fullmatch(flag.name))


def _words(flags: Iterable[Flag]) -> tuple[str, ...]:
    return tuple(word for flag in flags for word in flag.words)


def _sampling(launch: Launch, source: Source) -> Sampling:
    """A proxy's values overrule the flags, those the model's own, and those the server's."""
    keys, values = read_gguf(source).values if source.gguf else {}, values_of(launch.flags)
    chosen: dict[str, object] = dict(_SERVERS_SAMPLING)
    for flag, name in SAMPLING_FLAGS.items():
        if own := keys.get(f"general.sampling.{flag[2:].replace('-', '_')}"):
            chosen[name] = round(own.decode(), 6)  # it has 32 bits
        chosen[name] = launch.request.get(name, values.get(flag, chosen[name]))
    try:
        return Sampling.model_validate(chosen)
    except ValidationError as error:
        problem = error.errors()[0]
        message = f"the entry's {problem['loc'][0]} can't be {problem['input']!r}"
        raise InputError(message, detail=f"{problem['msg']}.", fix="Correct it in the file.") from error
