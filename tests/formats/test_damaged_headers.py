"""Whatever a header holds, reading and judging it ends in a result or in a message."""

import json
import random
import struct
from contextlib import suppress
from pathlib import Path

import pytest

import specdec
from specdec.commands.inspect import inspect
from specdec.commands.repair import repair
from specdec.conversion.gguf.writer import write_gguf
from specdec.errors import InputError, SpecdecError
from specdec.formats.gguf_values import BOOL, FLOAT32, INT32, STRING, Value, array, scalar
from tests.support import dialects, variants
from tests.support.models import header_of, make_drafter, rewrite_gguf, write_json

ROUNDS = 100
ODD_VALUES = [
    *map(scalar, (0, 1, 2**32 - 1, True, 0.0, -1.0, float("nan"), float("inf"), "", "yarn", "llama3", "linear")),
    Value(INT32, struct.pack("<i", -1)),
    Value(10, b"\xff" * 8),
    *(array(INT32, items) for items in ([], [-5], [2**31 - 1] * 3)),
    *(array(kind, [item]) for kind, item in ((STRING, "x"), (FLOAT32, 0.5), (BOOL, True))),
    None,
]
ODD_JSON = [None, 0, -1, 1, 3, 2**40, 0.5, 1e300, float("nan"), True, "", "x", [], [[]], [-9], ["x"], {}, {"a": {}}]
OPTIONAL_KEYS = (
    *("rope.scaling.type", "rope.scaling.factor", "rope.scaling.yarn_attn_factor", "rope.dimension_sections"),
    *("rope.dimension_count", "attention.sliding_window", "attention.sliding_window_pattern", "embedding_scale"),
    *("rope.scale_linear", "rope.scaling.attn_factor", "attention.scale", "attention.rope_pattern"),
    *("nextn_predict_layers", "attention.kv_lora_rank"),
)


@pytest.fixture
def small(tmp_path):
    """A pair with 32 tokens, whose headers are little but structure."""
    values = {
        "general.architecture": scalar("llama"),
        "llama.embedding_length": scalar(64),
        "llama.block_count": scalar(12),
        "tokenizer.ggml.model": scalar("llama"),
        "tokenizer.ggml.tokens": array(STRING, list(map(str, range(32)))),
    }
    write_gguf(tmp_path / "target.gguf", values, [])
    drafter = make_drafter(tmp_path / "drafter", vocab_size=32, num_hidden_layers=1)
    return drafter, tmp_path / "target.gguf"


def survives(drafter, target, write):
    with suppress(SpecdecError):
        inspect(drafter).model_dump_json()
    with suppress(SpecdecError):
        specdec.verify(drafter, target, deep=True).model_dump_json()
        write(drafter, target, output=target.with_name("out.gguf"), force=True)
        return True
    return False


@pytest.mark.parametrize("form", ["gguf", "safetensors"])
def test_changed_bytes(small, tmp_path, form):
    drafter, target = small
    path = (
        specdec.convert(drafter, target, output=tmp_path / "x.gguf").output
        if form == "gguf"
        else drafter / "model.safetensors"
    )
    path, rng = Path(path), random.Random(0)
    sound = path.read_bytes()
    end = (
        min(t.offset for t in header_of(path).tensors.values())
        if form == "gguf"
        else int.from_bytes(sound[:8], "little")
    )
    outcomes = set()
    for _ in range(ROUNDS):
        data = bytearray(sound)
        for at in rng.sample(range(end), rng.randint(1, 2)):
            data[at] = rng.choice((0, 1, 0x39, 0x7F, 0xFF, rng.randrange(256)))
        path.write_bytes(data[: rng.randrange(end)] if rng.random() < 0.05 else data)
        outcomes.add(survives(path, target, repair if form == "gguf" else specdec.convert))
    assert False in outcomes


@pytest.mark.parametrize("dialect", ["llama.cpp", "dflash-draft"])
def test_changed_keys(small, tmp_path, dialect):
    drafter, target = small
    sound, rng = specdec.convert(drafter, target).output, random.Random(0)
    if dialect in dialects.WRITERS:
        sound = dialects.in_dialect(sound, tmp_path / "fork.gguf", dialect)
    prefix = header_of(sound).require("general.architecture", str)
    keys = [*header_of(sound).values, "general.alignment", *(f"{prefix}.{key}" for key in OPTIONAL_KEYS)]
    outcomes = set()
    for _ in range(ROUNDS):
        changes = {key: rng.choice(ODD_VALUES) for key in rng.sample(keys, rng.randint(1, 2))}
        outcomes.add(survives(rewrite_gguf(sound, tmp_path / "x.gguf", changes), target, repair))
    assert outcomes == {True, False}


@pytest.mark.parametrize("make", [variants.as_speculators, variants.as_dflash2, variants.as_dspark])
def test_changed_settings(small, make):
    drafter, target = small
    sound, rng = (make(drafter) / "config.json").read_text(), random.Random(0)
    outcomes = set()
    for _ in range(ROUNDS):
        config = json.loads(sound) | {
            "rope_scaling": {"rope_type": "yarn", "factor": 2, "mscale": 1, "mscale_all_dim": 1}
        }
        place = rng.choice([config, *(value for value in config.values() if isinstance(value, dict))])
        place[rng.choice([*place, "layer_types", "draft_vocab_size", "quantization_config"])] = rng.choice(ODD_JSON)
        write_json(drafter / "config.json", config)
        outcomes.add(survives(drafter, target, specdec.convert))
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    "claim",
    [
        struct.pack("<QQ", 2**60, 0),
        struct.pack("<QQQ", 0, 1, 2**60),
        struct.pack("<QQQIIQ", 0, 1, 0, 9, 8, 2**60),
        struct.pack("<QQQIIQ", 0, 1, 0, 9, 9, 1),
        struct.pack("<QQQI", 1, 0, 0, 2**31),
    ],
    ids=["tensors", "string", "list", "nesting", "dimensions"],
)
def test_huge_claims_are_refused(tmp_path, claim):
    (tmp_path / "x.gguf").write_bytes(b"GGUF\3\0\0\0" + claim + bytes(64))
    with pytest.raises(InputError, match="damaged"):
        inspect(tmp_path / "x.gguf")


def test_a_key_given_twice_is_refused(tmp_path):
    write_gguf(tmp_path / "x.gguf", {"key.a": scalar(1), "key.b": scalar(2)}, [])
    (tmp_path / "x.gguf").write_bytes((tmp_path / "x.gguf").read_bytes().replace(b"key.b", b"key.a"))
    with pytest.raises(InputError, match="two keys"):
        inspect(tmp_path / "x.gguf")
