"""Whatever llama-server rejects in a drafter's header, verify rejects."""

import os
import random
import re
import struct

import pytest

import specdec
from specdec.commands.repair import repair
from specdec.errors import InputError
from specdec.formats import loader_keys
from specdec.formats.gguf_values import BOOL, FLOAT32, INT32, STRING, UINT16, UINT32, Value, array, scalar
from tests.support import variants
from tests.support.dialects import as_strangers
from tests.support.findings import checks
from tests.support.lettered import TOKENS, drafts, lettered_drafter, lettered_target
from tests.support.models import header_of, rewrite_gguf
from tests.support.peer import differences

SAMPLE = None if os.environ.get("SPECDEC_TEST_EVERY_KEY") else 120
FAMILIES = {"dflash": lambda folder: folder, "dflash2": variants.as_dflash2, "dspark": variants.as_dspark}
VALUES = [
    None,
    *map(scalar, (0, 1, 3, 8, 2**31 - 1, 2**32 - 1, True, False, 0.0, -1.0, 0.5, 1e30, float("nan"), "", "bpe")),
    *(Value(kind, struct.pack(code, 1)) for kind, code in ((UINT16, "<H"), (INT32, "<i"), (10, "<Q"), (12, "<d"))),
    *(array(INT32, items) for items in ([], [1, 1], [1, 2], [-1, 2], [8, 0, 0, 0], [0, 0, 0, 8], [99, 0, 0, 0])),
    *(array(kind, [item] * 2) for kind, item in ((BOOL, False), (FLOAT32, 0.5), (STRING, "x"), (11, 1))),
    *(array(kind, [1] * len(TOKENS)) for kind in (UINT32, FLOAT32)),
    array(INT32, [1] * 600),
]
# Words that mean something to the loader under one key.
WORDS = {
    "tokenizer.ggml.model": "none llama bert t5 rwkv test plamo2 plamo3 gemma4 hybriddna whitespace",
    "tokenizer.ggml.pre": "default qwen2 kimi-k2 gemma4 jina-v2-code",
    "tokenizer.ggml.metaspace.prepend_scheme": "never first always",
    "dflash.rope.scaling.type": "none linear yarn longrope",
    "dflash.rope.section_order": "tyxz zyxt",
    "dflash.hidden_activation": "gelu swigluoai relu",
    "dflash.classifier.activation": "tanh",
    "general.name": "Phi-3 modern-bert",
}
# They are read only for other architectures, or only after a key that is tried.
NOT_REACHED = re.compile(r"posnet|convnext|features_length|hadamard\.(?!version|tied)")


@pytest.fixture
def target(tmp_path):
    return lettered_target(tmp_path / "target.gguf")


@pytest.fixture
def plain(target, tmp_path):
    return specdec.convert(lettered_drafter(tmp_path / "original"), target).output


def keys_of_the_loader(llama_tree):
    def code(file, start=""):
        text = (llama_tree / "src" / file).read_text()
        return "".join(re.findall(rf"(?ms)^void {start}.*?^}}", text)) if start else text

    read = code("llama-model.cpp", "llama_model_base::load_hparams") + code("llama-model-loader.cpp")
    read += code("llama-vocab.cpp", "llama_vocab::impl::load") + code("models/dflash.cpp", r"\w+::load_arch_hparams")
    spelt = dict(re.findall(r'(LLM_KV_\w+),\s+"([^"]+)"', code("llama-arch.cpp")))
    keys = {spelt[name].replace("%s", "dflash") for name in re.findall(r"LLM_KV_\w+", read) if name in spelt}
    return {key for key in keys if not NOT_REACHED.search(key)} | {"general.alignment", ""}


def is_accepted(drafter, target):
    try:
        return specdec.verify(drafter, target).compatible
    except InputError:
        return False


@pytest.mark.parametrize("family", FAMILIES)
def test_one_changed_key(llama_server, llama_tree, target, tmp_path, family):
    original = FAMILIES[family](lettered_drafter(tmp_path / "original"))
    sound = as_strangers(specdec.convert(original, target).output, tmp_path / "sound.gguf")
    assert is_accepted(sound, target)
    assert drafts(llama_server, sound, target)
    keys = keys_of_the_loader(llama_tree) | header_of(sound).values.keys()
    if family != "dflash":  # the others are read before the family is known
        keys = {key for key in keys if key.startswith(("dflash.", "lilicorr."))}
    changes = [(key, value) for key in sorted(keys) for value in (*VALUES, *map(scalar, WORDS.get(key, "").split()))]
    changes = [(key, value) for key, value in changes if value != header_of(sound).values.get(key)]
    accepted, missed = 0, []
    for key, value in random.Random(family).sample(changes, SAMPLE) if SAMPLE else changes:
        changed = rewrite_gguf(sound, tmp_path / "changed.gguf", {key: value})
        if is_accepted(changed, target):
            accepted += 1
            if not drafts(llama_server, changed, target):
                missed.append(f"{key} = {value and value.decode()!r:.40}")
                print("missed:", missed[-1], flush=True)
    print(f"{len(keys)} keys, {SAMPLE or len(changes)} changes, {accepted} of them accepted and started")
    assert accepted
    assert missed == []


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("tokenizer.ggml.model", scalar("bpe")),
        ("tokenizer.ggml.pre", scalar("a-fork's")),
        ("tokenizer.ggml.scores", array(FLOAT32, [0.0] * 10)),
        ("tokenizer.ggml.add_bos_token", scalar(1)),
        ("dflash.expert_count", scalar(8)),
        ("dflash.attention.kv_lora_rank", scalar(8)),
        ("prism.hadamard.version", scalar(1)),
    ],
)
def test_what_the_server_rejects_is_repaired_without_a_source(llama_server, plain, target, tmp_path, key, value):
    broken = as_strangers(plain, tmp_path / "x.gguf", {key: value})
    assert not drafts(llama_server, broken, target)
    assert checks(specdec.verify(broken, target)) == {"header"}
    repaired = repair(broken, target)
    assert repaired.changes
    assert differences(repaired.output, plain) == []


def test_a_configs_experts_that_the_server_overlooks_are_no_fault(llama_server, plain, target, tmp_path):
    experts = {"dflash.expert_count": scalar(8), "dflash.expert_used_count": scalar(2)}
    file = as_strangers(plain, tmp_path / "x.gguf", experts)
    assert drafts(llama_server, file, target)
    assert is_accepted(file, target)


def test_a_token_that_is_listed_twice(llama_server, plain, target, tmp_path):
    file = as_strangers(plain, tmp_path / "x.gguf", {"tokenizer.ggml.tokens": array(STRING, [TOKENS[1], *TOKENS[1:]])})
    assert not drafts(llama_server, file, target)
    assert checks(specdec.verify(file, target)) == {"header"}


def test_the_table_of_pre_tokenizers_is_the_engines(llama_tree):
    source = (llama_tree / "src" / "llama-vocab.cpp").read_text()
    assert set(re.findall(r'tokenizer_pre == "([^"]+)"', source)) == loader_keys.PRE_TOKENIZERS
