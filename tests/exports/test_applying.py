"""The entry that was measured gets the recommended drafting, and only once the new entry has served."""

import shlex

import pytest
from specdec.exports.setup import open_setup

import specdec
from specdec.errors import RefusedError
from specdec.exports.applying import apply_result
from specdec.toolchain.llamacpp import diagnosis
from tests.support import servers, tiny_models
from tests.support.projector import make_projector
from tests.support.results import drafting_by, make_result

NGRAMS = "--spec-type ngram-mod --spec-ngram-mod-n-max 32"
DFLASH = "-md /models/d.gguf --spec-type draft-dflash --spec-draft-n-max 4"
FILES = {
    "config.yaml": "macros:\n  run: {program} --port ${{PORT}}\n"
    "models:\n  a:\n    cmd: |\n      ${{run}} {flags}\n      {drafting}\n",
    "start.sh": "#!/bin/sh\n{program} {flags} \\\n\t{drafting} > server.log &\necho started\n",
}


def tuned(file, drafting, program="/opt/llama-server"):
    """What measuring the entry gives, if the trial with `drafting` wins."""
    with open_setup(file) as setup:
        result = make_result(setup.model, engine_flags=setup.flags, program=program)
    result.workload = result.workload.model_copy(update=dict(setup.sampling))
    if "-md" not in drafting:
        drafting_by(result, "mtp")
    current, start = result.trial("none"), [str(program), "-m", setup.model]
    current.id = result.recommendation.baseline = "current"
    current.command = [*start, *setup.drafting, *setup.flags]
    result.trial("dflash-4").command = [*start, *shlex.split(drafting), *setup.flags]
    return result


def written(folder, name, flags, drafting=NGRAMS, program="/opt/llama-server"):
    words = shlex.split(f"{flags} {drafting}")
    pairs = "".join(f"{key.lstrip('-')} = {value}\n" for key, value in zip(words[::2], words[1::2], strict=True))
    text = FILES.get(name, "[a]\n{pairs}").format(program=program, flags=flags, drafting=drafting, pairs=pairs)
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("name", [*FILES, "models.ini"])
@pytest.mark.parametrize("own", [NGRAMS, "--spec-type draft-mtp --spec-draft-p-min 0.5", "-md old.gguf"])
def test_the_measured_drafting_is_replaced_whole_and_nothing_else(gguf_target, tmp_path, name, own):
    (tmp_path / "old.gguf").touch()
    file = written(tmp_path, name, "-m target.gguf -c 8192 -np 2 --temp 0.6", own)
    result, before = tuned(file, DFLASH), file.read_text()
    applied = apply_result(result, file)
    assert (file.read_text(), applied.is_written, applied.warnings) == (before, False, [])
    with open_setup(file) as old:
        assert applied.diff == specdec.export(result, into=file, name=old.name).diff != ""
    with open_setup(file) as new:
        assert (new.program, new.model, new.flags, new.sampling) == (old.program, old.model, old.flags, old.sampling)
    drafting = dict(zip(new.drafting[::2], new.drafting[1::2], strict=True))
    assert sorted(drafting.values()) == ["/models/d.gguf", "4", "draft-dflash"]


def test_a_value_that_only_the_sweep_set_is_named(gguf_target, tmp_path):
    file = written(tmp_path, "models.ini", "-m target.gguf -c 8192")
    result = tuned(file, f"{DFLASH} -np 1")
    assert apply_result(result, file).warnings == [
        "The entry leaves --parallel to the server, and was measured with --parallel 1."
    ]


def test_a_script_keeps_its_layout(gguf_target, tmp_path):
    file = written(tmp_path, "start.sh", "-m target.gguf")
    specdec.export(tuned(file, DFLASH), into=file)
    assert file.read_text() == (
        "#!/bin/sh\n/opt/llama-server -m target.gguf \\\n\t--spec-type draft-dflash \\\n"
        "\t-md /models/d.gguf \\\n\t--spec-draft-n-max 4 > server.log &\necho started\n"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("start.sh", f"DRAFT='{NGRAMS}'\nllama-server -m target.gguf $DRAFT\n"),
        ("a.yaml", "models:\n  a:\n    env: [LLAMA_ARG_SPEC_TYPE=ngram-mod]\n    cmd: llama-server -m target.gguf\n"),
    ],
)
def test_drafting_from_a_variable_is_not_left_beside_the_new(gguf_target, tmp_path, name, text):
    (file := tmp_path / name).write_text(text)
    with pytest.raises(RefusedError, match="A macro or a variable sets --spec-"):
        apply_result(tuned(file, DFLASH), file, write=True)
    assert file.read_text() == text


@pytest.mark.parametrize("advice", [{"trial": "current", "verdict": "no-gain"}, {"verdict": "inconclusive"}])
def test_nothing_changes_unless_another_trial_has_won(gguf_target, tmp_path, advice):
    file = written(tmp_path, "models.ini", "-m target.gguf")
    result, before = tuned(file, DFLASH), file.read_text()
    result.recommendation = result.recommendation.model_copy(update=advice)
    assert not apply_result(result, file, write=True).diff and file.read_text() == before
    assert not specdec.export(result, into=file, name="a", trial="current").diff


@pytest.fixture(scope="module")
def tiny(smol_gguf, tmp_path_factory):
    return tiny_models.with_mtp_head(tmp_path_factory.mktemp("tiny") / "tiny.gguf", smol_gguf)


MTP = "--spec-type draft-mtp --spec-draft-n-max 4"


@pytest.mark.parametrize("name", [*FILES, "models.ini"])
def test_an_entry_is_written_once_it_has_served(llama_server, tiny, tmp_path, monkeypatch, name):
    make_projector(tmp_path / "mmproj.gguf")
    flags = f"-m {tiny} -t 1 -c 1536 -np 3 --mmproj mmproj.gguf --api-key own --log-file {tmp_path / 'own.log'}"
    file = written(tmp_path, name, flags, program=llama_server)
    result, before, logs = tuned(file, MTP, llama_server), file.read_text(), []
    monkeypatch.setattr(diagnosis, "require_as_asked", logs.append)
    applied = apply_result(result, file, write=True)
    assert applied.proof == "The new entry started, and answered with all 3 slots busy, and to an image."
    assert (tmp_path / f"{name}.1.bak").read_text() == before and "draft-mtp" in file.read_text()
    assert not (tmp_path / "own.log").exists()
    assert logs[-1].partition("stop processing")[0].count("processing task") == 3 and "draft acceptance" in logs[-1]
    assert not apply_result(result, file, write=True).diff
    if name == "models.ini":
        file.write_text(file.read_text().replace("mmproj.gguf", str(tmp_path / "mmproj.gguf")))
        monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "none"))
        with servers.serving([llama_server, "--models-preset", file, "--host", "127.0.0.1"]) as client:
            assert servers.chat(client, model="a")["timings"]["draft_n"] > 0


@pytest.mark.parametrize(
    ("drafting", "image_side", "said"),
    [(f"{MTP} -md /no/head.gguf", 64, "llama-server exited"), (MTP, 512, "given an image, llama-server refused")],
)
def test_an_entry_that_does_not_serve_is_not_written(llama_server, tiny, tmp_path, drafting, image_side, said):
    make_projector(tmp_path / "mmproj.gguf", image_side)
    file = written(tmp_path, "config.yaml", f"-m {tiny} -t 1 -c 256 -np 1 -mm mmproj.gguf", program=llama_server)
    before = file.read_text()
    with pytest.raises(RefusedError, match=said):
        apply_result(tuned(file, drafting, llama_server), file, write=True)
    assert file.read_text() == before and not list(tmp_path.glob("*.bak"))
