"""What converting and repairing share: where the file goes, when it is made, and its tokenizer."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from specdec import own_files, storage
from specdec.checks.findings import AnyPair
from specdec.errors import InputError, SpecdecError
from specdec.formats.description import Target
from specdec.formats.gguf_header import read_gguf
from specdec.formats.gguf_values import Value
from specdec.formats.hf_tokenizer import VOCABULARY_FILES
from specdec.formats.integrity import blank_tensors
from specdec.formats.reader import read_any_drafter, read_target
from specdec.sources.source import LocalSource
from specdec.toolchain.llamacpp import tools

Provenance = Mapping[str, int | str]


def produce(
    pair: AnyPair,
    name: str,
    output: str | Path | None,
    provenance: Callable[[], Provenance],
    write: Callable[[Path], None],
    *,
    force: bool,
) -> Path:
    """Call `write`, unless a file with this provenance is in its place already. That is asked for only if need be."""
    path = _destination(name, output, provenance)
    if output:
        storage.require_not_input(path, pair.local_files)
    with storage.locked(path):
        if path.exists() and not force:
            is_same_drafter = _is_made_from(path, provenance())
            if output and not is_same_drafter:
                raise InputError(f"{path} exists and is another file", fix=own_files.OR_FORCE)
            # An output without a record is made again, and is specdec's if it has the same bytes.
            is_whole = own_files.state(path) is own_files.State.UNCHANGED if output else is_whole_in_cache(path)
            if is_same_drafter and is_whole:
                return path
        with own_files.writing(path, force=force or not output) as partial:
            write(partial)
    return path


def is_whole_in_cache(path: Path) -> bool:
    return own_files.is_unchanged(path, looks_whole)


def looks_whole(path: Path) -> bool:
    with suppress(SpecdecError):
        header = read_gguf(source := LocalSource(path))
        return not header.damage and not blank_tensors(source, header.tensors)
    return False


def target_tokenizer(target: Target) -> Mapping[str, Value]:
    return target.tokenizer_values or _tokenizer_from_converter(target)


def _destination(name: str, output: str | Path | None, provenance: Callable[[], Provenance]) -> Path:
    name = re.sub(r"[^\w.-]+", "-", f"{name.rpartition('/')[2]}.gguf")
    if output is None:
        return storage.cache_path("drafters", storage.short_digest(provenance()), name)
    path = storage.user_path(output).absolute()
    return path / name if path.is_dir() or str(output).endswith(("/", os.sep)) else path


def _is_made_from(path: Path, provenance: Provenance) -> bool:
    with suppress(SpecdecError):
        existing = read_any_drafter(LocalSource(path))
        return not existing.damage and existing.provenance == {key: str(value) for key, value in provenance.items()}
    return False


def _tokenizer_from_converter(target: Target) -> Mapping[str, Value]:
    alternative = "Or name a GGUF of the model as the target."
    if not set(VOCABULARY_FILES) & set(target.metadata_files):
        raise InputError(f"{target.label} has no tokenizer files", fix=f"Add its tokenizer.json. {alternative}")
    path = storage.cache_path("vocabularies", f"{storage.short_digest(target.identity)}.gguf")
    if not is_whole_in_cache(path):
        tools.require_converter(f"the tokenizer of {target.label}", alternative)
        with own_files.writing(path, force=True) as partial:
            tools.convert_target(target, partial, None)
    converted = read_target(LocalSource(path))
    if converted.vocab_size != target.vocab_size or not converted.tokenizer_values:
        raise InputError(
            f"{target.label} has {converted.vocab_size} tokens, but its config says {target.vocab_size}",
            fix="Name a GGUF of the model as the target.",
        )
    return converted.tokenizer_values
