import pytest

from specdec.errors import InputError
from specdec.sources.intended_target import find_intended_targets
from specdec.sources.reference import HubReference, parse_reference
from specdec.sources.source import LocalSource, choose_gguf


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
        ("---\nbase_model: ../../etc\n: [\n---\n", []),
    ],
)
def test_the_target_in_a_model_card(tmp_path, card, expected):
    (tmp_path / "README.md").write_bytes(card.encode())
    assert [found.repo for found in find_intended_targets(LocalSource(tmp_path))] == expected
