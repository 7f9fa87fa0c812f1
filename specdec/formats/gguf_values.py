"""GGUF metadata values, kept as their bytes so that a 250,000-token list is copied without being decoded."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

UINT16, UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY = 2, 4, 5, 6, 7, 8, 9
NUMBER_CODES = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
LENGTH = struct.Struct("<Q")
ARRAY_START = struct.Struct("<IQ")


@dataclass(frozen=True)
class Value:
    type: int
    raw: bytes

    def decode(self) -> Any:
        if self.type == STRING:
            return self.raw[LENGTH.size :].decode(errors="replace")
        if self.type != ARRAY:
            return struct.unpack("<" + NUMBER_CODES[self.type], self.raw)[0]
        item, count = ARRAY_START.unpack_from(self.raw)
        if item != STRING:
            return list(struct.unpack_from(f"<{count}{NUMBER_CODES[item]}", self.raw, ARRAY_START.size))
        strings, end = [], ARRAY_START.size
        for _ in range(count):
            start = end + LENGTH.size
            end = start + LENGTH.unpack_from(self.raw, end)[0]
            strings.append(self.raw[start:end].decode(errors="surrogateescape"))
        return strings


def encode_string(text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    return LENGTH.pack(len(data)) + data


def scalar(value: bool | int | float | str) -> Value:
    """The value in the type that llama.cpp expects of such a Python value."""
    if isinstance(value, str):
        return Value(STRING, encode_string(value))
    kind = BOOL if isinstance(value, bool) else UINT32 if isinstance(value, int) else FLOAT32
    return Value(kind, struct.pack("<" + NUMBER_CODES[kind], value))


def array(item: int, values: Sequence[Any]) -> Value:
    raw = bytearray(ARRAY_START.pack(item, len(values)))
    if item == STRING:
        for text in values:  # twice as fast as joining them, which takes 200 bytes of memory for each
            data = text.encode("utf-8", "surrogateescape")
            raw += LENGTH.pack(len(data))
            raw += data
    else:
        raw += struct.pack(f"<{len(values)}{NUMBER_CODES[item]}", *values)
    return Value(ARRAY, bytes(raw))
