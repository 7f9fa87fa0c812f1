"""A model's files are refused beyond the limits that the manual gives."""

import os
import struct

import pytest

from specdec.errors import InputError
from specdec.formats.reader import read_model
from specdec.sources.source import LocalSource
from tests.support.models import TINY_TARGET, write_json

TARGET = TINY_TARGET | {"architectures": ["LlamaForCausalLM"], "vocab_size": 2}


@pytest.fixture
def folder(tmp_path):
    write_json(tmp_path / "config.json", TARGET)
    write_json(tmp_path / "tokenizer.json", {"model": {"vocab": {"a": 0, "b": 1}}})
    write_json(tmp_path / "tokenizer_config.json", {})
    return tmp_path


@pytest.mark.parametrize(
    ("name", "size"), [("config.json", 10**7), ("tokenizer_config.json", 10**7), ("tokenizer.json", 10**8)]
)
def test_size(folder, name, size):
    os.truncate(folder / name, size + 1)
    with pytest.raises(InputError, match="too large"):
        read_model(LocalSource(folder))


@pytest.mark.parametrize("name", ["config.json", "tokenizer_config.json", "tokenizer.json"])
def test_nesting(folder, name):
    start = (folder / name).read_text().removeprefix("{")

    def read_with(levels):
        (folder / name).write_text('{"x": ' + "[" * levels + "]" * levels + ("" if start == "}" else ",") + start)
        return read_model(LocalSource(folder))

    assert read_with(63).vocab_size == 2
    with pytest.raises(InputError, match="64 levels"):
        read_with(64)


@pytest.mark.parametrize("item", ["[]," * 2_000_000, "0," * 6_000_001], ids=["lists", "values"])
def test_json_that_would_fill_the_memory(folder, item):
    (folder / "tokenizer.json").write_text(f'{{"x": [{item} 0]}}')
    with pytest.raises(InputError, match="holds too much"):
        read_model(LocalSource(folder))


def test_tokens(folder):
    write_json(folder / "config.json", TARGET | {"vocab_size": 2_000_001})
    with pytest.raises(InputError, match="vocab_size"):
        read_model(LocalSource(folder))


def test_the_lists_of_a_header_count_together(tmp_path):
    lists = b"".join(struct.pack("<QcIIQ", 1, key, 9, 0, 3_000_000) + bytes(3_000_000) for key in (b"a", b"b"))
    (tmp_path / "x.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 2) + lists)
    with pytest.raises(InputError, match="5,000,000 items"):
        read_model(LocalSource(tmp_path / "x.gguf"))
