"""Write a GGUF from metadata and a stream of tensors."""

import mmap
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from specdec import progress, storage
from specdec.conversion.gguf.tensors import OutputTensor
from specdec.formats import dialects
from specdec.formats.gguf_header import DEFAULT_ALIGNMENT, MAGIC
from specdec.formats.gguf_values import Value, encode_string

_VERSION = 3
# Linux caches a larger write in larger blocks of memory, which a virtual machine may have handed back to its host.
_WRITTEN_AT_ONCE = 2**16


def write_drafter(
    path: Path, metadata: Mapping[str, Value], tensors: Sequence[OutputTensor], dialect: dialects.Dialect
) -> None:
    """Write in `dialect` what is given in llama.cpp's spelling."""
    spelt = [replace(tensor, name=dialects.spell_tensor(tensor.name, dialect)) for tensor in tensors]
    write_gguf(path, dialects.spell_metadata(metadata, dialect), spelt)


def write_gguf(path: Path, metadata: Mapping[str, Value], tensors: Sequence[OutputTensor]) -> None:
    header = _header(metadata, tensors)
    total = sum(tensor.size for tensor in tensors)
    storage.require_space(path, len(header) + total)
    with path.open("wb") as file, progress.Task("Writing the drafter", total, in_bytes=True) as task:
        file.write(header + _padding(len(header)))
        for tensor in tensors:
            for chunk in tensor.chunks:
                view = memoryview(chunk)
                file.writelines(view[at : at + _WRITTEN_AT_ONCE] for at in range(0, len(chunk), _WRITTEN_AT_ONCE))
                task.advance(len(chunk))
            file.write(_padding(tensor.size))


def correct_value(path: Path, key: str, written: Value, meant: Value) -> None:
    """Replace a value in a finished file by one of the same size."""
    old, new = (_entry(key, value) for value in (written, meant))
    assert len(old) == len(new)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
        file.seek(view.find(old))
        file.write(new)


def _entry(key: str, value: Value) -> bytes:
    return b"".join((encode_string(key), struct.pack("<I", value.type), value.raw))


def _header(metadata: Mapping[str, Value], tensors: Sequence[OutputTensor]) -> bytes:
    parts = [MAGIC, struct.pack("<IQQ", _VERSION, len(tensors), len(metadata))]
    parts += [_entry(key, value) for key, value in metadata.items()]
    offset = 0
    for tensor in tensors:
        rank = len(tensor.shape)
        parts += [
            encode_string(tensor.name),
            struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], tensor.type, offset),
        ]
        offset += tensor.size + len(_padding(tensor.size))
    return b"".join(parts)


def _padding(size: int) -> bytes:
    return bytes(-size % DEFAULT_ALIGNMENT)
