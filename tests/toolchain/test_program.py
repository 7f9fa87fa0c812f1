"""What a build can run, and the one program `llama`."""

import os
import shlex
from functools import partial
from pathlib import Path

import pytest

import specdec
from specdec.checks.build_features import CAUSAL, CUT_HEAD, FEATURES
from specdec.errors import ExternalError
from specdec.formats.reader import read_drafter
from specdec.sources.resolve import open_source
from specdec.toolchain.llamacpp import binary, install, program
from specdec.toolchain.llamacpp.drafting import llama_flags, method_of
from tests.support import servers
from tests.support.fake_builds import GPU_LISTING, fake_build, numbered, one_program
from tests.support.models import DEMO, SLIDING, edit_json, make_drafter
from tests.support.serving_build import ServingBuild


@pytest.mark.parametrize(
    ("answer", "dflash2", "cut_head"),
    [
        (numbered(10454), False, False),
        ("version: 10107 (abc)\n--port N\n--spec-type draft-dflash", False, False),
        (numbered(10660), True, None),
        (numbered(11312), True, True),
        (numbered(0), None, None),
        (numbered(1), None, None),
        (numbered(0, ",draft-dflash2"), True, True),
        (numbered(10454) + "selector_hidden", True, False),
        (numbered(0) + "DFlash using d2t", None, True),
    ],
)
def test_what_a_build_has(answer, dflash2, cut_head, tmp_path):
    server = binary.named_server(fake_build(tmp_path, answer))
    assert (server.features["dflash2"], server.features[CUT_HEAD]) == (dflash2, cut_head)
    assert ("dflash2" in server.methods) == (dflash2 is not False)


def test_the_libraries_count_as_the_program(tmp_path):
    server = fake_build(tmp_path / "bin", numbered(0))
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libllama.so").touch()
    (tmp_path / "lib" / "libllama-common.so.0").write_bytes(b"\0dflash.attention.causal\0")
    assert binary.named_server(server).features[CAUSAL]


def test_the_real_server_holds_every_sign(llama_server):
    server = binary.named_server(llama_server)
    assert all(server._holds(feature.sign) for feature in FEATURES.values() if feature.sign)
    assert server.shortfalls(FEATURES) == []


def test_dflash2_runs_as_dflash():
    assert "draft-dflash" in llama_flags("dflash2", 4, "drafter.gguf")
    assert (method_of("draft-dflash"), method_of("draft-dflash2")) == ("dflash", "dflash2")


@pytest.mark.parametrize(("number", "severities"), [(10454, ["warning"]), (0, ["unchecked"]), (11312, [])])
def test_verify_names_what_a_build_would_ignore(number, severities, original, tiny_target, tmp_path):
    edit_json(tiny_target / "config.json", architectures=["Gemma4ForCausalLM"])
    result = specdec.verify(original, tiny_target, server=fake_build(tmp_path / "build", numbered(number)))
    found = [finding for finding in result.findings if finding.check == "engine"]
    assert [finding.severity for finding in found] == severities
    assert all("causal attention; scaled embeddings" in finding.message for finding in found)


def test_a_sweep_names_what_its_build_ignores(gguf_target, tmp_path):
    old = ServingBuild(tmp_path / "old", numbered(10454) + "--spec-draft-n-max N")
    old.path.write_text(
        old.path.read_text().replace("\nexec", '\n[ "$1" = --version ] && exec echo "version: 10454 (a)"\nexec')
    )
    drafter = make_drafter(tmp_path / "drafter", vocab_size=32, **SLIDING)
    sweep = partial(specdec.sweep, drafter, gguf_target, server=old.path, n_max=2, passes=2, prompts=["Hi"])
    for causal, is_warned in ((None, True), (False, False)):
        assert any("ignores the drafter's causal" in text for text in sweep(causal=causal).warnings) == is_warned
    with pytest.raises(ExternalError, match="too old to load a drafter with an output head of its own"):
        sweep(self_contained=True)


def test_a_build_that_cant_load_the_drafter_is_refused_or_passed_over(tmp_path, monkeypatch):
    old = fake_build(tmp_path / "old", numbered(10454) + GPU_LISTING)
    with pytest.raises(ExternalError, match=r"too old to load a drafter with a cut head\n.*b11312"):
        binary.find_server(old, False, needs={CUT_HEAD})
    monkeypatch.setenv("PATH", str(old.parent))
    monkeypatch.setattr(install, "built_servers", lambda: [fake_build(tmp_path / "own", numbered(12000))])
    assert binary.find_server(None, False, needs={CUT_HEAD}).origin == program.OWN_BUILD
    # A GPU is worth more than what it ignores, which is said.
    chosen = binary.find_server(None, False, needs={CAUSAL})
    assert chosen.path == old
    assert "ignores the drafter's causal attention" in binary.warnings(chosen, {CAUSAL})[-1]


def test_among_equals_the_build_that_ignores_nothing_is_chosen(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(fake_build(tmp_path / "old", numbered(10454)).parent))
    monkeypatch.setattr(install, "built_servers", lambda: [fake_build(tmp_path / "own", numbered(12000))])
    assert [binary.find_server(None, False, needs=needs).origin for needs in ((), {CAUSAL})] == [
        "PATH",
        program.OWN_BUILD,
    ]


def test_llama_is_found_wherever_llama_server_is(tmp_path, monkeypatch):
    llama = one_program(tmp_path / "bin", fake_build(tmp_path / "inner", numbered(12000)))
    monkeypatch.setenv("PATH", str(llama.parent))
    for name in (None, llama, llama.parent, "llama", "llama serve"):
        assert binary.find_server(name, False).command == [str(llama), "serve"]


def test_another_projects_llama_is_no_engine(tmp_path, monkeypatch):
    fake_build(tmp_path, "usage: llama [-h] {model,stack}").rename(tmp_path / "llama")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert binary.unnamed_servers() == []


def test_a_program_is_found_without_its_suffix(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "EXECUTABLE_SUFFIX", ".exe")
    server = fake_build(tmp_path, numbered(12000)).rename(tmp_path / "llama-server.exe")
    for name in (tmp_path, tmp_path / "llama-server", server):
        assert binary.named_server(name).path == server


@pytest.fixture(params=["stand-in", "real"])
def llama(request, llama_server, tmp_path):
    if request.param == "stand-in":
        return one_program(tmp_path / "bin", llama_server)
    return Path(os.environ.get("SPECDEC_TEST_LLAMA_APP") or pytest.skip("SPECDEC_TEST_LLAMA_APP names no llama"))


def test_llama_sweeps_quantises_and_serves_its_export(llama, smol_gguf, monkeypatch):
    monkeypatch.setenv(binary.SERVER_VARIABLE, str(llama))
    workload = {"prompts": ["Count from 1 to 20."], "max_tokens": 8, "passes": 2, "engine_flags": servers.ONE_THREAD}
    result = specdec.sweep(DEMO, smol_gguf, n_max=3, quant="q4_k_m", **workload)
    assert [trial.tokens_per_second > 0 for trial in result.trials] == [True, True]
    tensors = read_drafter(open_source(result.inputs["drafter"].file)).tensors
    assert "Q4_K" in {tensor.dtype for tensor in tensors.values()}
    line = specdec.export(result, trial="dflash-3").text.splitlines()[-1]
    assert shlex.split(line)[:2] == [str(llama), "serve"]
    with servers.serving(shlex.split(line)) as client:
        reply = client.post("/completion", json={"prompt": "Count from 1 to 20:", "n_predict": 8}).json()
    assert reply["timings"]["draft_n"] > 0
