"""Repaired, self-contained and other kinds of drafter on the real llama-server."""

import json

import numpy as np
import pytest

import specdec
from specdec.commands.repair import repair
from specdec.conversion.gguf.drafter import GgufOptions, write_gguf_drafter
from specdec.formats.gguf_values import INT32, array
from specdec.formats.weights import as_float32
from specdec.pairing.pairs import open_pair
from tests.support import dialects, servers, variants
from tests.support.findings import checks
from tests.support.models import DATA, DEMO, SMOL, header_of, rewrite_gguf, tensor_bytes, write_json

PROMPTS = json.loads((DATA / "prompts.json").read_text())[:2]


@pytest.fixture(scope="module")
def drafts(llama_server, smol_gguf):
    def drafted_and_accepted(drafter, method="dflash"):
        drafting = ["-md", drafter, "--spec-type", f"draft-{method}", "--spec-draft-n-max", "4"]
        with servers.serving([llama_server, "-m", smol_gguf, "-c", "512", *servers.ONE_THREAD, *drafting]) as client:
            timings = [servers.chat(client, messages=[{"role": "user", "content": p}])["timings"] for p in PROMPTS]
        counts = tuple(sum(each[key] for each in timings) for key in ("draft_n", "draft_n_accepted"))
        print(drafter, counts)
        return counts

    return drafted_and_accepted


@pytest.fixture(scope="module")
def direct(smol_gguf, tmp_path_factory):
    return specdec.convert(DEMO, smol_gguf, output=tmp_path_factory.mktemp("direct")).output


@pytest.fixture(scope="module")
def expected(drafts, direct):
    counts = drafts(direct)
    assert counts[1] >= 10
    return counts


@pytest.mark.parametrize("dialect", dialects.WRITERS)
def test_a_dialect_is_rejected_then_drafts_like_a_direct_conversion(
    drafts, direct, expected, smol_gguf, tmp_path, dialect
):
    broken = dialects.in_dialect(direct, tmp_path / "fork.gguf", dialect)
    with pytest.raises(AssertionError, match="the server exited"):
        drafts(broken)
    assert "dialect" in checks(specdec.verify(broken, smol_gguf))
    assert drafts(repair(broken, smol_gguf, source=DEMO if dialect == "lucebox Qwen" else None).output) == expected


def test_a_self_contained_drafter_drafts_as_well(drafts, expected, smol_gguf):
    assert drafts(write_gguf_drafter(open_pair(DEMO, smol_gguf), GgufOptions(self_contained=True))) == expected
    # From safetensors the tables are quantised too, which may turn a near tie.
    from_checkpoint = write_gguf_drafter(open_pair(DEMO, SMOL), GgufOptions(self_contained=True))
    assert drafts(from_checkpoint)[1] == pytest.approx(expected[1], abs=2)


@pytest.mark.parametrize(
    ("method", "make"),
    [
        ("dflash", variants.as_speculators),
        ("dflash", variants.as_interleaved),
        ("dflash2", lambda folder: variants.as_dflash2(folder, variants.INERT)),
        ("dspark", lambda folder: variants.as_dspark(folder, variants.INERT, sample_from_anchor=False)),
    ],
    ids=["speculators", "interleaved", "dflash2", "dspark"],
)
def test_the_same_network_in_another_form_drafts_the_same(drafts, expected, smol_gguf, tmp_path, method, make):
    converted = specdec.convert(make(variants.copy_of(DEMO, tmp_path / "drafter")), smol_gguf).output
    assert open_pair(converted, smol_gguf).drafter.method == method
    assert specdec.verify(converted, smol_gguf).compatible
    assert drafts(converted, method) == expected


def test_a_reduced_vocabulary(drafts, expected, smol_gguf, tmp_path):
    table = header_of(smol_gguf).tensors["token_embd.weight"]
    ids = np.setdiff1d(np.arange(49152), [3, 4, 5, 6, 7, 8, 9, 10])  # unused markers: every later id moves
    head = as_float32(tensor_bytes(smol_gguf, table), table.dtype).reshape(table.shape)[ids]
    drafter = variants.as_speculators(variants.copy_of(DEMO, tmp_path / "drafter"), head=(ids, head))
    assert drafts(specdec.convert(drafter, smol_gguf).output)[1] == pytest.approx(expected[1], abs=2)


@pytest.mark.parametrize(
    ("method", "make"),
    [
        ("dflash", lambda folder: folder),
        ("dflash2", lambda folder: variants.as_dflash2(folder, variants.INERT)),
        ("dspark", lambda folder: variants.as_dspark(folder, 0.5, sample_from_anchor=False)),
    ],
    ids=["dflash", "dflash2", "dspark"],
)
def test_a_head_without_rows_that_are_never_used_drafts_as_the_whole_one(
    drafts, expected, smol_gguf, tmp_path, method, make
):
    drafter = make(variants.copy_of(DEMO, tmp_path / "drafter"))
    write_json(rows := tmp_path / "rows.json", [0, 1, 2, *range(11, 49152)])  # every later token moves to another row
    if method == "dspark":  # its Markov head is strong enough to change the drafts
        inert, expected = expected, drafts(specdec.convert(drafter, smol_gguf).output, method)
        assert expected != inert and expected[1]
    assert drafts(specdec.convert(drafter, smol_gguf, draft_vocab=rows).output, method) == expected


def test_a_sixth_of_the_head_keeps_most_drafts(drafts, direct, expected, smol_gguf):
    text = DEMO.with_name("answers.jsonl")
    assert drafts(specdec.convert(direct, smol_gguf, draft_vocab=8192, prompts=text).output)[1] >= 0.75 * expected[1]


def test_reading_the_last_layer_ends_the_server_as_verify_says(drafts, direct, smol_gguf, tmp_path):
    file = rewrite_gguf(direct, tmp_path / "x.gguf", {"dflash.target_layers": array(INT32, [2, 11, 20, 30])})
    assert checks(specdec.verify(file, smol_gguf)) == {"hidden-states"}
    with pytest.raises((AssertionError, servers.httpx2.TransportError)):
        drafts(file)
