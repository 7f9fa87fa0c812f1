"""Pairs of the published sizes, here and on a Hub, from their headers alone."""

import re

import pytest

import specdec
from specdec.formats import hidden_states
from tests.support.cli import specdec_json
from tests.support.findings import checks
from tests.support.hub import Padded
from tests.support.models import header_of, write_json
from tests.support.published import PAIRS, hollow_conversion, hollow_drafter, hollow_gguf, hollow_target, not_all_zeros


def header_size(path):
    if path.suffix == ".gguf":
        return min(t.offset for t in header_of(path).tensors.values() if t.file == path.name)
    with path.open("rb") as file:
        return 8 + int.from_bytes(file.read(8), "little") if path.suffix == ".safetensors" else path.stat().st_size


def publish(hub, repo, *paths):
    """Returns the size of their headers."""
    files = {}
    for path in paths:
        with path.open("rb") as file:
            start = file.read(header_size(path))
        files[path.name] = start if path.suffix == ".json" else Padded(start, path.stat().st_size)
    hub.publish(repo, **files)
    return sum(map(header_size, paths))


def without(path, key, output):
    header = header_of(path)
    values = {name: value for name, value in header.values.items() if name != key}
    hollow_gguf(output, values, {name: tensor.shape for name, tensor in header.tensors.items()})
    return not_all_zeros(output, header_of(output).tensors.values())


@pytest.mark.parametrize("name", PAIRS)
def test_a_correct_pair_raises_nothing(llama_tree, tmp_path, name):
    pair = PAIRS[name]
    drafter, target = hollow_drafter(pair, tmp_path / "drafter"), hollow_target(pair, llama_tree, tmp_path / "target")
    write_json(tmp_path / "config" / "config.json", pair.target)
    converted = hollow_conversion(drafter, target, tmp_path / "drafter.gguf")
    with_source = specdec.verify(converted, target, source=drafter)
    assert with_source.complete
    for verification in (with_source, specdec.verify(drafter, target), specdec.verify(drafter, tmp_path / "config")):
        assert checks(verification) == checks(verification, "warning") == set()


@pytest.mark.parametrize(
    ("name", "key", "check"),
    [("Qwen3.6", "dflash.rope.dimension_sections", "mrope"), ("Gemma", "dflash.embedding_scale", "embedding-scale")],
)
def test_what_the_target_needs_of_a_drafter(llama_tree, tmp_path, name, key, check):
    target = hollow_target(PAIRS[name], llama_tree, tmp_path / "target")
    converted = hollow_conversion(hollow_drafter(PAIRS[name], tmp_path / "drafter"), target, tmp_path / "a.gguf")
    assert checks(specdec.verify(without(converted, key, tmp_path / "b.gguf"), target)) == {check}


def test_an_equal_hidden_size_is_not_enough(tmp_path):
    write_json(tmp_path / "config" / "config.json", PAIRS["Qwen3.5"].target)
    found = checks(specdec.verify(hollow_drafter(PAIRS["Qwen3"], tmp_path / "drafter"), tmp_path / "config"))
    assert found == {"depth", "layer-ids", "vocabulary"}


@pytest.mark.parametrize("form", ["gguf", "safetensors"])
def test_a_remote_pair_costs_its_headers(hub, llama_tree, tmp_path, form):
    pair = PAIRS["Qwen3.6"]
    drafter = hollow_drafter(pair, tmp_path / "drafter", shards=3)
    target = hollow_target(pair, llama_tree, tmp_path / "target", parts=12)
    files = [hollow_conversion(drafter, target, tmp_path / "d.gguf")] if form == "gguf" else [*drafter.iterdir()]
    headers = publish(hub, "some/drafter", *files) + publish(hub, "some/target", *target.parent.iterdir())
    total = sum(path.stat().st_size for path in (*files, *target.parent.iterdir()))
    assert specdec_json("verify", "some/drafter", "--target", "some/target", env=hub.env)["compatible"]
    print(f"{hub.bytes_sent():,} bytes sent for {headers:,} of headers and {total:,} of files")
    assert total > 10**10
    assert headers <= hub.bytes_sent() <= 2 * headers + 2 * 10**6


def test_the_table_of_hidden_states_is_the_engines(llama_tree):
    source = llama_tree / "src"
    graphs = {file: file.read_text() for file in (source / "models").glob("*.cpp")}
    spelt = dict(re.findall(r'\{ (LLM_ARCH_\w+),\s+"([^"]+)"', (source / "llama-arch.cpp").read_text()))
    cases = re.findall(r"((?:\s*case LLM_ARCH_\w+:)+)\s*return new (\w+)\(", (source / "llama-model.cpp").read_text())
    classes = re.findall(
        r"(?s)struct (llama_model_\w+) : public (\w+) \{(.*?)\n\};", (source / "models/models.h").read_text()
    )

    def architectures_with(text):
        found = {c for code in graphs.values() if text in code for c in re.findall(r"(\w+)::build_arch_graph", code)}
        for name, base, body in classes:
            borrowed = re.findall(r"using graph *= (\w+)::", body) if "build_arch_graph" in body else [base]
            found |= {name} if found.intersection(borrowed) else set()
        return {spelt[name] for labels, c in cases if c in found for name in re.findall(r"LLM_ARCH_\w+", labels)}

    assert architectures_with("t_layer_inp[") == hidden_states.EXPOSED
    assert architectures_with("t_layer_inp[n_layer]") == hidden_states.LAST_EXPOSED
