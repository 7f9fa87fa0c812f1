import pytest

from specdec.errors import InputError
from specdec.sources import names
from specdec.sources.gguf_names import BLOCK_DRAFTERS, choose_gguf
from specdec.sources.intended_target import find_intended_targets
from specdec.sources.reference import HubReference, parse_reference
from specdec.sources.source import LocalSource


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpt2", ("gpt2",)),
        (" a/b.5-c ", ("a/b.5-c",)),
        ("a/b@refs/pr/1", ("a/b", "refs/pr/1")),
        ("a/b:Q4_K_M", ("a/b", None, "", "Q4_K_M")),
        ("a/b@v1:Q4_K_M", ("a/b", "v1", "", "Q4_K_M")),
        ("a/b:Q4_K_M@v1", ("a/b", "v1", "", "Q4_K_M")),
        ("a/b/sub/x.gguf", ("a/b", None, "sub/x.gguf")),
        ("a/b/x.gguf@v1", ("a/b", "v1", "x.gguf")),
        ("a/b@v1/x.gguf", ("a/b", "v1", "x.gguf")),
        ("https://huggingface.co/a/b/", ("a/b",)),
        ("hf.co/a/b:Q8_0", ("a/b", None, "", "Q8_0")),
        ("https://huggingface.co/a/b/tree/main", ("a/b", "main")),
        ("https://huggingface.co/a/b/resolve/v1/x%20y.gguf?download=true", ("a/b", "v1", "x y.gguf")),
        ("https://huggingface.co/a/b/blob/refs%2Fpr%2F2/x.gguf", ("a/b", "refs/pr/2", "x.gguf")),
    ],
)
def test_hub_names(text, expected):
    assert parse_reference(text) == HubReference(*expected)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("./gone", "does not exist"),
        ("models/x.gguf", "does not exist"),
        ("https://example.invalid/a/b", "not the Hugging Face Hub"),
        ("a/b/../c", "neither"),
        ("a/b@../x", "neither"),
        ("two words", "neither"),
        ("", "empty"),
    ],
)
def test_bad_names(text, named):
    with pytest.raises(InputError, match=named):
        parse_reference(text)


def test_an_existing_path_wins(tmp_path, monkeypatch):
    (tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert parse_reference("a/b", tmp_path) == parse_reference("~/a/b") == tmp_path / "a" / "b"


def test_choosing_among_quants():
    split = tuple(f"Q8_0/m-Q8_0-0000{i}-of-00002.gguf" for i in (1, 2))
    files = ("m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m-Q4_K.gguf", "m-Q4_K_M.gguf", *split)
    chosen = [choose_gguf(files, "a/b", quant=quant) for quant in ("f16", "Q4_K", "q8_0")]
    assert chosen == ["m-F16.gguf", "m-Q4_K.gguf", split[0]]
    for quant, named in ((None, "several"), ("Q2_K", "no Q2_K")):
        with pytest.raises(InputError, match=named):
            choose_gguf(files, "a/b", quant=quant)


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("---\nbase_model: a/b\n---\n", ["a/b"]),
        ("---\r\nbase_model:\r\n- a/b\r\n- a/c\r\n---\r\n", ["a/b", "a/c"]),
        ("---\nbase_model: [a/b, a/c]\n---\nIt needs the target model `a/c`.", ["a/c"]),
        ("---\nbase_model: z-lab/Qwen3.5-9B-DFlash\n---\n", ["Qwen/Qwen3.5-9B"]),
        ("---\nbase_model: someone/Other-DFlash\n---\n", []),
        ("A drafter for [B](https://huggingface.co/a/b). We beat [C](https://huggingface.co/a/c).", ["a/b"]),
        ("It must be paired with [a/b.5](https://huggingface.co/a/b.5).", ["a/b.5"]),
        ("The target and/or `a/b`; see https://huggingface.co/a/c", []),
        ("---\n- a list\n---\nA drafter for `a/b`.", ["a/b"]),
        ("---\nbase_model: a/b\ntags: [[1]]\nmodel-index: 3\n---\n{{ 1 / 0 }}", ["a/b"]),
        ("---\nbase_model: ../../etc\n: [\n---\n", []),
    ],
)
def test_the_target_in_a_model_card(tmp_path, card, expected):
    (tmp_path / "README.md").write_bytes(card.encode())
    assert [found.repo for found in find_intended_targets(LocalSource(tmp_path))] == expected


BESIDE = (
    "m-Q4_K_M.gguf",
    "m-Q8_0.gguf",
    "dflash-m-Q8_0.gguf",
    "dflash-m-BF16.gguf",
    "mtp-m-Q8_0.gguf",
    "eagle3-m-Q8_0.gguf",
)


@pytest.mark.parametrize(
    ("files", "quant", "prefer", "expected"),
    [
        (BESIDE, "Q8_0", (), "m-Q8_0.gguf"),
        (BESIDE, "Q8_0", BLOCK_DRAFTERS, "dflash-m-Q8_0.gguf"),
        (BESIDE, None, ("eagle3",), "eagle3-m-Q8_0.gguf"),
        (("m-MTP-Q8_0.gguf", "MTP/mtp-m-Q8_0.gguf"), None, (), "m-MTP-Q8_0.gguf"),
        (("dspark-m.gguf",), None, (), "dspark-m.gguf"),
        (("m-DFlash-Q4_0.gguf", "dflash-m-Q8_0.gguf"), "Q4_0", BLOCK_DRAFTERS, "m-DFlash-Q4_0.gguf"),
    ],
)
def test_drafters_beside_a_model(files, quant, prefer, expected):
    assert choose_gguf(files, "a/b", quant=quant, prefer=prefer) == expected


@pytest.mark.parametrize(("quant", "prefer"), [("BF16", ()), ("Q4_K_M", BLOCK_DRAFTERS)])
def test_a_missing_quant_is_not_taken_from_the_other_side(quant, prefer):
    with pytest.raises(InputError, match=f"no {quant}"):
        choose_gguf(BESIDE, "a/b", quant=quant, prefer=prefer)


def test_a_mistyped_file_is_told_its_neighbour(tmp_path):
    (tmp_path / "model-Q4_K_M.gguf").touch()
    with pytest.raises(InputError, match=r"Did you mean .*model-Q4_K_M\.gguf"):
        parse_reference("model-q4_km.gguf", tmp_path)
    with pytest.raises(InputError, match="Check the path"):
        parse_reference("other.gguf", tmp_path)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dflash-Qwen3.6-27B-Q8_0.gguf", "z-lab/Qwen3.6-27B-DFlash"),
        ("a/b/dflash-Qwen3.8-27B-BF16.gguf", "z-lab/Qwen3.8-27B-DFlash2"),
        ("dspark-Qwen3-14B-Q8_0.gguf", "deepseek-ai/dspark_qwen3_14b_block7"),
        ("mtp-Qwen3.6-27B-Q8_0.gguf", None),
    ],
)
def test_the_published_drafter_behind_a_file(name, expected):
    assert names.published_drafter([name]) == expected


def test_the_names_to_search_by():
    given = [
        "bartowski/Qwen_Qwen3-32B-GGUF",
        "Qwen_Qwen3-32B-Q4_K_M.gguf",
        "model.gguf",
        "Qwen/Qwen3-32B-Base",
        "a/Tune-7B",
    ]
    assert names.search_texts(given) == ["qwen3 32b", "tune 7b"]
