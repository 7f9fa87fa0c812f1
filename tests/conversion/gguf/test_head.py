"""Drafters with a cut head: their bytes, their rows, and what is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from gguf import GGMLQuantizationType

import specdec
from specdec.conversion.gguf.tensors import OutputTensor, encode
from specdec.conversion.gguf.writer import write_gguf
from specdec.errors import InputError
from specdec.formats.gguf_values import STRING, array
from tests.support import variants
from tests.support.heads import ids_in, rows_of
from tests.support.hub import use_in_process
from tests.support.lettered import TOKENS, as_tensor, lettered_drafter, lettered_target
from tests.support.models import DEMO, ROOT, header_of, rewrite_gguf, save_weights, tensor_bytes, write_json

IDS = [0, 1, 5, 6, 40, 99]
HEAD = "output.weight"


@pytest.fixture
def target(tmp_path):
    return lettered_target(tmp_path / "target.gguf")


@pytest.fixture
def drafter(tmp_path):
    return lettered_drafter(tmp_path / "drafter")


@pytest.fixture
def rows(tmp_path):
    write_json(tmp_path / "rows.json", IDS)
    return tmp_path / "rows.json"


def with_tensors(source, path, *added):
    header = header_of(source)
    kept = [
        OutputTensor(name, t.shape, GGMLQuantizationType[t.dtype], t.size, [tensor_bytes(source, t)])
        for name, t in header.tensors.items()
    ]
    write_gguf(path, header.values, [*kept, *added])
    return path


def quantised(name, shape):
    data = encode(np.random.default_rng(3).normal(0, 1, shape).astype(np.float32).ravel(), GGMLQuantizationType.Q8_0)
    return OutputTensor(name, shape, GGMLQuantizationType.Q8_0, len(data), [data])


@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize("is_converted", [False, True])
def test_the_rows_are_the_targets_bit_for_bit(drafter, target, rows, tmp_path, is_tied, is_converted):
    if not is_tied:
        target = with_tensors(target, tmp_path / "untied.gguf", quantised(HEAD, (len(TOKENS), 64)))
    whole = specdec.convert(drafter, target).output
    cut = specdec.convert(whole if is_converted else drafter, target, draft_vocab=rows).output
    assert ids_in(cut) == IDS
    assert np.array_equal(rows_of(cut, HEAD), rows_of(target, "token_embd.weight" if is_tied else HEAD)[IDS])
    assert all(np.array_equal(rows_of(cut, name), rows_of(whole, name)) for name in header_of(whole).tensors)
    assert specdec.verify(cut, target, source=drafter).compatible


@pytest.mark.parametrize("is_converted", [False, True])
def test_dsparks_markov_rows_are_cut_with_the_head_and_both_can_be_cut_again(drafter, target, rows, is_converted):
    whole = specdec.convert(variants.as_dspark(drafter), target).output
    once = specdec.convert(whole if is_converted else drafter, target, draft_vocab=rows).output
    write_json(rows, IDS[3:])
    twice = specdec.convert(once, target, draft_vocab=rows).output
    for cut, ids in ((once, IDS), (twice, IDS[3:])):
        assert np.array_equal(rows_of(cut, "markov_w2.weight"), rows_of(whole, "markov_w2.weight")[ids])
        assert np.array_equal(rows_of(cut, "markov_w1.weight"), rows_of(whole, "markov_w1.weight"))
        assert np.array_equal(rows_of(cut, HEAD), rows_of(target, "token_embd.weight")[ids])


def test_a_drafter_with_a_head_of_its_own_is_cut_from_that(drafter, target, rows):
    ids, own = np.arange(0, 100, 5), np.arange(20 * 64).reshape(20, 64) % 251.0
    variants.as_speculators(drafter, head=(ids, own))
    with pytest.raises(InputError, match="names the token 1, which"):
        specdec.convert(drafter, target, draft_vocab=rows)
    write_json(rows, [5, 40])
    cut = specdec.convert(drafter, target, quant="f32", draft_vocab=rows).output
    assert ids_in(cut) == [5, 40]
    assert np.array_equal(rows_of(cut, HEAD).view("<f4"), own[[1, 8]])


def test_rows_that_do_not_stand_alone_are_refused(drafter, target, rows, tmp_path):
    scaled = with_tensors(target, tmp_path / "scaled.gguf", as_tensor("output.scale", np.full(1, 2.0)))
    fold = {"prism.hadamard.inverse_weight_names": array(STRING, ["token_embd.weight"])}
    for odd in (scaled, rewrite_gguf(target, tmp_path / "folded.gguf", fold)):
        with pytest.raises(InputError, match="no output head that specdec can copy"):
            specdec.convert(drafter, odd, draft_vocab=rows, output=tmp_path / "cut.gguf")
    assert not (tmp_path / "cut.gguf").exists()


def test_of_a_remote_target_the_other_tensors_are_not_downloaded(drafter, target, rows, hub, monkeypatch, tmp_path):
    bulk, head = as_tensor("blk.0.bulk.weight", np.zeros(8 * 10**6)), quantised(HEAD, (len(TOKENS), 64))
    large = with_tensors(target, tmp_path / "large.gguf", bulk, head)
    use_in_process(hub, monkeypatch, tmp_path / "hf")
    hub.publish("lab/Letters-GGUF", **{"model.gguf": large.read_bytes()})
    cut = specdec.convert(drafter, "lab/Letters-GGUF", draft_vocab=rows).output
    assert np.array_equal(rows_of(cut, HEAD), rows_of(large, HEAD)[IDS])
    assert hub.bytes_sent() < bulk.size / 2


def test_the_rows_can_come_from_safetensors(original, tiny_target, rows):
    table = np.arange(49152 * 64).reshape(-1, 64) % 251.0
    save_weights(tiny_target / "model.safetensors", {"model.embed_tokens.weight": table})
    cut = specdec.convert(original, tiny_target, quant="f32", draft_vocab=rows).output
    assert np.array_equal(rows_of(cut, HEAD).view("<f4"), table[IDS])


def test_a_text_chooses_the_same_rows_every_time_and_its_list_gives_the_same_bytes(smol_gguf, tmp_path):
    text, events = ROOT / "recipes" / "demo" / "answers.jsonl", []
    with specdec.listening(events.append):
        first = specdec.convert(DEMO, smol_gguf, draft_vocab=4096, prompts=text, output=tmp_path / "first.gguf")
    assert 0.7 < first.head.coverage < 0.9
    assert any(f"cover only {first.head.coverage:.1%} of held-out text" in event.message for event in events)
    assert "reveal words of the text" in (tmp_path / "first.README.md").read_text()
    assert json.loads(Path(first.head.list_file).read_text()) == ids_in(first.output)

    (turned := tmp_path / "turned.jsonl").write_bytes(b"".join(text.read_bytes().splitlines(keepends=True)[::-1]))
    for name, options in {"again": (4096, turned), "listed": (first.head.list_file, None)}.items():
        output = tmp_path / f"{name}.gguf"
        specdec.convert(DEMO, smol_gguf, draft_vocab=options[0], prompts=options[1], output=output)
        assert output.read_bytes() == Path(first.output).read_bytes()

    chosen = specdec.convert(DEMO, smol_gguf, draft_vocab="auto", prompts=text).head
    assert chosen.coverage >= 0.98 and chosen.rows < 49152


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"draft_vocab": 5}, "special or byte tokens"),
        ({"draft_vocab": 100}, "It has only 100"),
        ({"draft_vocab": "32k"}, "not a number of rows"),
        ({"draft_vocab": 99, "to": "exl3"}, "is for gguf"),
        ({"prompts": "text.json"}, "only choose the rows"),
    ],
)
def test_a_mistake_is_named(drafter, target, options, problem):
    with pytest.raises(InputError, match=problem):
        specdec.convert(drafter, target, **options)
