"""Read a GGUF's header, from a local file or by range requests, without touching its weights."""

import hashlib
import math
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from specdec.errors import InputError
from specdec.formats.description import NORMAL, Tensor, Vocabulary
from specdec.formats.gguf_keys import PROVENANCE_PREFIX, SEAL
from specdec.formats.gguf_values import ARRAY, LENGTH, NUMBER_CODES, STRING, Value
from specdec.formats.integrity import MAX_HEADER_BYTES, MAX_TENSORS, MAX_VOCABULARY, damaged, describe_cut
from specdec.sources.source import SPLIT_PART, Source
from specdec.textfiles import reject_placeholder

MAGIC = b"GGUF"
DEFAULT_ALIGNMENT = 32
_MAX_KEYS = 100_000
_MAX_ITEMS = 5_000_000  # of all lists together
_MAX_DIMENSIONS = 4
_FIRST_READ = 256 * 1024
_FIRST_READ_OF_PART = 8 * 1024  # the later parts of a split file have no metadata, and there can be many
_ORIGIN_KEYS = re.compile(r"general\.(?:base_model\.\d+\.repo_url|source\.(?:url|repo_url|huggingface\.repository))")

T = TypeVar("T")


@dataclass(frozen=True)
class GgufHeader:
    label: str
    values: Mapping[str, Value]
    tensors: Mapping[str, Tensor]
    files: tuple[str, ...]
    damage: tuple[str, ...]
    digest: str

    @property
    def alignment(self) -> int:
        stated = self.get("general.alignment", int)
        return DEFAULT_ALIGNMENT if stated is None else stated

    def get(self, key: str, kind: type[T]) -> T | None:
        if key not in self.values:
            return None
        value = self.values[key].decode()
        if type(value) is not kind:
            raise damaged(self.label, f"Its key {key} is not of type {kind.__name__}.")
        # Every number that we read is one that llama.cpp holds in 32 bits.
        if (isinstance(value, float) and not abs(value) < 3e38) or (isinstance(value, int) and not 0 <= value < 2**32):
            raise damaged(self.label, f"Its key {key} is {value}.")
        return value

    def require(self, key: str, kind: type[T]) -> T:
        value = self.get(key, kind)
        if value is None:
            raise damaged(self.label, f"It lacks the key {key}.")
        return value

    def items(self, key: str, kind: type[T]) -> tuple[T, ...]:
        values = self.get(key, list) or []
        if values and type(values[0]) is not kind:
            raise damaged(self.label, f"Its key {key} is not a list of {kind.__name__}.")
        return tuple(values)

    def flags(self, key: str) -> tuple[bool, ...]:
        """Some converters write a list of truth values as numbers."""
        values = self.get(key, list) or []
        return tuple(map(bool, values if values and type(values[0]) is int else self.items(key, bool)))

    def names(self) -> tuple[str, ...]:
        return self._texts(re.compile(r"general\.name"))

    def base_models(self) -> tuple[str, ...]:
        return tuple(text.removeprefix("https://huggingface.co/") for text in self._texts(_ORIGIN_KEYS))

    def provenance(self) -> dict[str, str]:
        own = (key for key in self.values if key.startswith(PROVENANCE_PREFIX) and key != SEAL)
        return {key.removeprefix(PROVENANCE_PREFIX): str(self.values[key].decode()) for key in own}

    def _texts(self, keys: re.Pattern[str]) -> tuple[str, ...]:
        return tuple(v.decode() for key, v in self.values.items() if v.type == STRING and keys.fullmatch(key))

    def vocabulary(self) -> Vocabulary | None:
        tokens = self.items("tokenizer.ggml.tokens", str)
        if len(tokens) > MAX_VOCABULARY:
            raise damaged(self.label, f"It claims {len(tokens)} tokens.")
        types = self.items("tokenizer.ggml.token_type", int) or (NORMAL,) * len(tokens)
        if len(types) != len(tokens):
            raise damaged(self.label, "Its tokens and their types differ in number.")
        return Vocabulary(tokens, types) if tokens else None


def read_gguf(source: Source) -> GgufHeader:
    """The chosen GGUF's header, with the tensors of all its parts if it is split."""
    assert source.gguf is not None
    if source.gguf not in source.files:
        raise InputError(f"{source.label} is missing", fix="A split GGUF needs all its parts in one folder.")
    header = _Parser(source, source.gguf, _FIRST_READ).parse()
    split = SPLIT_PART.search(source.gguf)
    if not split and (parts := header.get("split.count", int) or 0) > 1:
        message = f"{source.gguf} is one of {parts} parts, and the others can't be found by its name."
        return replace(header, damage=(*header.damage, message))
    for number in range(2, int(split[2]) + 1 if split else 0):
        name = SPLIT_PART.sub(rf"-{number:05}-of-\2.gguf", source.gguf)
        if name not in source.files:
            return replace(header, damage=(*header.damage, f"{name} is missing."))
        part = _Parser(source, name, _FIRST_READ_OF_PART).parse()
        header = replace(
            header,
            tensors={**header.tensors, **part.tensors},
            files=header.files + part.files,
            damage=header.damage + part.damage,
        )
    return header


class _Parser:
    def __init__(self, source: Source, name: str, first_read: int) -> None:
        self._source, self._name = source, name
        self._size = source.size(name)
        self._data = source.head(name, first_read)
        self._at = self._items = 0

    def parse(self) -> GgufHeader:
        if not self._data.startswith(MAGIC):
            reject_placeholder(self._data[:200], self._name)
            raise InputError(f"{self._name} is not a GGUF file", fix="Name a GGUF file or a model's folder.")
        _, version, tensor_count, key_count = self._unpack("<4sIQQ")
        if version not in (2, 3):
            raise damaged(self._name, f"Its version is {version}; specdec reads little-endian GGUF 2 and 3.")
        if tensor_count > MAX_TENSORS or key_count > _MAX_KEYS:
            raise damaged(self._name, f"It claims {tensor_count} tensors and {key_count} keys.")
        values = {self._string(): self._value() for _ in range(key_count)}
        entries = [self._tensor_entry() for _ in range(tensor_count)]
        if len(values) < key_count or len({entry[1] for entry in entries}) < tensor_count:
            raise damaged(self._name, "It has two keys or two tensors of one name, which llama.cpp refuses.")
        digest = hashlib.sha256(memoryview(self._data)[: self._at]).hexdigest()[:16]
        header = GgufHeader(self._name, values, {}, (self._name,), (), digest)
        if header.alignment.bit_count() != 1:
            raise damaged(self._name, f"Its alignment is {header.alignment}, which is no power of 2.")
        tensors = self._place(entries, start=self._at + -self._at % header.alignment)
        return replace(header, tensors=tensors, damage=describe_cut(self._name, self._size, tensors.values()))

    def _place(self, entries: list[tuple[int, str, tuple[int, ...], int]], start: int) -> dict[str, Tensor]:
        from gguf.constants import GGML_QUANT_SIZES

        types = {int(kind): (kind.name, *sizes) for kind, sizes in GGML_QUANT_SIZES.items()}
        tensors = {}
        entries = sorted(entries)
        ends = [entry[0] for entry in entries[1:]] + [self._size - start]
        for (offset, name, shape, kind), end in zip(entries, ends, strict=False):
            if kind in types:
                dtype, block_items, block_bytes = types[kind]
                size = math.prod(shape) // block_items * block_bytes
            else:  # a fork's own type: all we know is where the next tensor starts
                dtype, size = f"TYPE_{kind}", max(end - offset, 1)
            tensors[name] = Tensor(shape, dtype, self._name, start + offset, size)
        return tensors

    def _tensor_entry(self) -> tuple[int, str, tuple[int, ...], int]:
        name = self._string()
        (dimensions,) = self._unpack("<I")
        if dimensions > _MAX_DIMENSIONS:
            raise damaged(self._name, f"A tensor claims {dimensions} dimensions.")
        *shape, kind, offset = self._unpack(f"<{dimensions}QIQ")
        return offset, name, tuple(reversed(shape)), kind

    def _value(self) -> Value:
        (kind,) = self._unpack("<I")
        start = self._at
        item, count = self._unpack("<IQ") if kind == ARRAY else (kind, 1)
        self._items += count
        if self._items > _MAX_ITEMS:
            raise damaged(self._name, f"Its lists claim more than {_MAX_ITEMS:,} items.")
        if item == STRING:
            self._skip_strings(count)
        elif item in NUMBER_CODES:
            self._skip(count * struct.calcsize("<" + NUMBER_CODES[item]))
        else:
            raise damaged(self._name, f"A value has type {item}, which llama.cpp does not read.")
        return Value(kind, self._data[start : self._at])

    def _string(self) -> str:
        start = self._at + LENGTH.size
        self._skip_strings(1)
        return self._data[start : self._at].decode(errors="replace")

    def _skip_strings(self, count: int) -> None:
        length_at, at = LENGTH.unpack_from, self._at
        for _ in range(count):
            if at + 8 > len(self._data):
                self._load(at + 8)
            at += 8 + length_at(self._data, at)[0]
        self._skip(at - self._at)

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        start = self._at
        self._skip(struct.calcsize(layout))
        return struct.unpack_from(layout, self._data, start)

    def _skip(self, size: int) -> None:
        self._at += size
        if self._at > len(self._data):
            self._load(self._at)

    def _load(self, end: int) -> None:
        if end > MAX_HEADER_BYTES:
            raise damaged(self._name, f"Its header claims more than {MAX_HEADER_BYTES // 10**6} MB.")
        if end > self._size:
            raise damaged(self._name, "It is cut off inside its header.")
        # Doubling keeps a remote read to a few requests and at most twice the header.
        self._data = self._source.head(self._name, max(end, 2 * len(self._data)))
