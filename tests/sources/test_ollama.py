import hashlib
import json
import shlex

import numpy as np
import pytest

import specdec
from specdec.conversion.gguf.writer import write_gguf
from specdec.errors import InputError, RefusedError
from specdec.formats.gguf_values import scalar
from specdec.sources.reference import HubReference, parse_reference
from specdec.sources.resolve import open_source
from specdec.toolchain.llamacpp.diagnosis import explain
from tests.support.lettered import as_tensor
from tests.support.models import DEMO, header_of
from tests.support.serving_build import ServingBuild

MODEL = "application/vnd.ollama.image.model"
QUICK = {"n_max": 2, "passes": 2, "prompts": ["Hi"]}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    (tmp_path / "blobs").mkdir()
    return tmp_path


def blob(store, data):
    digest = hashlib.sha256(data).hexdigest()
    (store / "blobs" / f"sha256-{digest}").write_bytes(data)
    return f"sha256:{digest}"


def manifest(store, weights=b"GGUF", media_type=MODEL):
    layers = {"application/vnd.ollama.image.template": b"{{ .Prompt }}", media_type: weights}
    return {"layers": [{"mediaType": kind, "digest": blob(store, data)} for kind, data in layers.items()]}


def install(store, place, content, layout="manifests/registry.ollama.ai"):
    file = store / layout / place
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("name", "place", "shown"),
    [
        ("smollm2:135m", "library/smollm2/135m", "smollm2:135m"),
        ("SmolLM2", "library/smollm2/latest", "smollm2:latest"),
        ("me/tuned:v1", "me/tuned/v1", "me/tuned:v1"),
    ],
)
def test_a_name_means_the_installed_model(store, name, place, shown):
    install(store, place, manifest(store))
    source = open_source(name)
    assert (source.label, source.path(source.gguf).read_bytes()) == (shown, b"GGUF")
    assert open_source(source.reference).label == shown


def test_two_names_for_one_blob_stay_apart(store):
    for name in ("a", "longer"):
        install(store, f"library/{name}/v1", manifest(store))
    assert open_source("longer:v1").label == "longer:v1"


def test_the_later_layout_with_a_variant_for_each_runner(store):
    install(store, "library/m/v1", manifest(store, b"old"))
    variants = [manifest(store, b"mlx", "application/vnd.ollama.image.tensor"), manifest(store)]
    listed = [{"digest": f"sha256:{'0' * 64}"}, *({"digest": blob(store, json.dumps(v).encode())} for v in variants)]
    install(store, "library/m/v1", {"manifests": listed}, "manifests-v2/ollama.com")
    source = open_source("m:v1")
    assert (source.label, source.path(source.gguf).read_bytes()) == ("m:v1", b"GGUF")


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("smolm2:135m", {}, "Did you mean smollm2:135m"),
        ("gemma4:12b", {}, "ollama pull gemma4:12b"),
        ("smollm2:135m", {"layers": None}, "as one GGUF"),
        ("smollm2:135m", {"layers": [{"mediaType": MODEL, "digest": "../x"}]}, "damaged"),
        ("smollm2:135m", {"layers": [{"mediaType": MODEL, "digest": f"sha256:{'0' * 64}"}]}, "missing"),
    ],
)
def test_each_refusal(store, name, content, named):
    install(store, "library/smollm2/135m", content)
    with pytest.raises(InputError, match=named):
        open_source(name)


def test_the_hubs_names_stay_the_hubs(store):
    install(store, "a/b/latest", manifest(store))
    install(store, "a/b/Q8_0", manifest(store), "manifests/hf.co")
    assert all(
        isinstance(parse_reference(name), HubReference) for name in ("gpt2", "a/b", "a/b:Q8_0", "hf.co/a/b:Q8_0")
    )


def test_a_drafter_is_verified_against_an_installed_model(store, smol_gguf):
    digest = "a" * 64
    (store / "blobs" / f"sha256-{digest}").symlink_to(smol_gguf)
    install(store, "library/smollm2/135m", {"layers": [{"mediaType": MODEL, "digest": f"sha256:{digest}"}]})
    verification = specdec.verify(DEMO, "smollm2:135m")
    assert (verification.compatible, verification.target) == (True, "smollm2:135m")


@pytest.mark.parametrize(("architecture", "tensor"), [("gptoss", "blk.0.attn_norm"), ("gemma3", "v.blk.0.attn_q")])
def test_a_model_in_ollamas_own_layout_is_refused_before_a_start(store, build, gguf_target, architecture, tensor):
    values = {key.replace("llama.", f"{architecture}."): value for key, value in header_of(gguf_target).values.items()}
    values["general.architecture"] = scalar(architecture)
    write_gguf(store / "own.gguf", values, [as_tensor(f"{tensor}.weight", np.ones(64))])
    install(store, "library/big/20b", manifest(store, (store / "own.gguf").read_bytes()))
    with pytest.raises(RefusedError, match=r"(?s)llama.cpp can't load big:20b.*from the Hub"):
        specdec.sweep(target="big:20b", server=build.path, **QUICK)
    assert not build.starts()
    ollamas_own = ServingBuild(store / "ollama")
    assert specdec.sweep(target="big:20b", server=ollamas_own.path, **QUICK).trials


def test_a_blob_that_fails_to_load_is_not_blamed_on_the_build():
    blob, cause = "/m/blobs/sha256-12", "error loading model: wrong number of tensors\n"
    assert "from the Hub" in explain("it failed", f"{cause}failed to load model, '{blob}'").fix
    assert "Update" in explain("it failed", f"loading model '{blob}'\n{cause}failed to load draft model, 'd'").fix


def test_a_modelfile_builds_on_the_installed_model(store, build, gguf_target):
    install(store, "library/small/v1", manifest(store, gguf_target.read_bytes()))
    result = specdec.sweep(target="small:v1", server=build.path, **QUICK)
    assert "\nFROM small:v1\n" in specdec.export(result, "ollama", trial="none").text
    assert result.inputs["target"].file in specdec.export(result, "ik", trial="none").command


def test_a_model_that_was_measured_as_another_gguf_is_built_on_by_its_name(store, build, gguf_target):
    install(store, "library/big/20b", manifest(store))
    result = specdec.sweep(target=gguf_target, server=build.path, **QUICK)
    text = specdec.export(result, "ollama", trial="none", name="big:20b").text
    assert "\nFROM big:20b\n" in text and "must be that same model" in text
    assert f"\nFROM {gguf_target}\n" in specdec.export(result, "ollama", trial="none", name="new:v1").text


def test_a_model_is_not_measured_without_its_lora(store, build, gguf_target):
    content, lora = manifest(store, gguf_target.read_bytes()), blob(store, b"lora")
    install(store, "library/the-base/v1", content)
    content["layers"].append({"mediaType": "application/vnd.ollama.image.adapter", "digest": lora})
    install(store, "library/mine/v1", content)
    with pytest.raises(InputError, match="has a LoRA") as refusal:
        specdec.sweep(target="mine:v1", server=build.path, **QUICK)
    flags = shlex.split(refusal.value.fix.partition(" -- ")[2])
    assert flags == ["--lora", str(store / "blobs" / lora.replace(":", "-"))]
    result = specdec.sweep(target="mine:v1", server=build.path, engine_flags=flags, **QUICK)
    text = specdec.export(result, "ollama", trial="none").text
    assert "\nFROM mine:v1\n" in text and "--lora" not in text
    assert open_source(result.inputs["target"].file).label == "the-base:v1"
