"""Moving a drafter to a sibling of its model."""

import json
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import specdec
from specdec.adaptation.moved_drafter import write_moved
from specdec.adaptation.trainable_drafter import TrainableDrafter
from specdec.conversion.gguf.target import runnable_target
from specdec.errors import InputError, RefusedError
from specdec.formats.gguf_values import STRING, array, scalar
from specdec.formats.reader import read_target
from specdec.formats.weights import float_rows
from specdec.pairing.pairs import open_pair
from specdec.sources.resolve import open_source
from tests.support import cli
from tests.support.adapting import steps_until_killed, tiny_drafter
from tests.support.lettered import TOKENS, lettered_drafter, lettered_target
from tests.support.models import DEMO, SMOL_REPO, header_of, rewrite_gguf


@pytest.fixture(scope="session")
def sibling_gguf(smol_gguf):
    return runnable_target(read_target(open_source("HuggingFaceTB/SmolLM2-360M-Instruct")))


@pytest.fixture
def family(tmp_path):
    """A drafter, its model, and a wider model, in one folder."""
    (folder := tmp_path / "models").mkdir()
    drafter = lettered_drafter(folder / "drafter")
    (drafter / "README.md").write_text("---\nbase_model: org/Letters-1B\n---\n")
    return drafter, lettered_target(folder / "Letters-1B.gguf"), lettered_target(folder / "Letters-7B.gguf", 512)


def test_a_move_without_torch_that_is_killed_in_each_step(
    llama_server, smol_gguf, sibling_gguf, tmp_path, home, monkeypatch
):
    original, out = shutil.copytree(DEMO, tmp_path / "original"), tmp_path / "moved"
    (original / "README.md").write_text(f"---\nlicense: mit\nbase_model: {SMOL_REPO}\n---\n")
    paths = {"drafter": original, "target": sibling_gguf, "trained_for": smol_gguf, "server": llama_server}
    job = {name: str(path) for name, path in paths.items()} | {"output": str(out), "max_tokens": 16, "budget": "45s"}
    job["engine_flags"] = ["-t", "1"]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def killed_in(step, signs=0):
        return steps_until_killed(job, step, signs, has_torch=False)

    def recorded():
        (journal,) = home.glob("*/adapting/*/journal.jsonl")
        return [json.loads(line)[0] for line in journal.read_text().splitlines() if line]

    assert killed_in("Collecting", 1) == ["Collecting"]
    assert recorded()
    assert killed_in("Reading", 1) == ["Collecting", "Reading"]
    assert killed_in("Choosing") == ["Reading", "Reading", "Choosing"]
    assert killed_in("Fitting")[:3] == ["Reading", "Reading", "Choosing"]
    assert killed_in("Writing the moved", 1) == ["Fitting", "Writing"]
    assert killed_in("Measuring the original", 1) == ["Fitting", "Writing", "Writing", "Measuring"]
    assert len(recorded()) == len(set(recorded()))
    assert not out.exists()

    with monkeypatch.context() as patch, specdec.listening((events := []).append):
        patch.setitem(sys.modules, "torch", None)
        result = specdec.adapt(**job)
    assert {event.message.split()[0] for event in events if event.kind == "start"} == {"Writing", "Measuring"}
    assert (result.training, result.trained_for) == (None, smol_gguf.name)
    assert result.after.mean_accepted_length > 1.1
    assert not list(home.glob("*/adapting/*"))

    card = (out / "README.md").read_text()
    assert all(part in card for part in ("license: mit", "| original |", smol_gguf.name, sibling_gguf.name))
    assert "user's text" not in card
    assert specdec.verify(out, sibling_gguf).compatible
    assert not specdec.verify(out, smol_gguf).compatible
    cut = specdec.convert(out, sibling_gguf, draft_vocab=4096).output
    assert header_of(cut).tensors["output.weight"].shape == (4096, 960)
    assert specdec.verify(cut, sibling_gguf, source=out).compatible


@pytest.mark.parametrize("dflash2", [False, True])
def test_the_zeros_change_nothing_that_it_computes(dflash2, tiny_gguf, tmp_path):
    own = open_pair(tiny_drafter(tmp_path / "drafter", dflash2=dflash2), tiny_gguf)
    wider = replace(own.target, hidden_size=96, depth=6)
    projection = float_rows(own.drafter.source, own.drafter.tensors["fc.weight"])
    (folder := tmp_path / "moved").mkdir()
    write_moved(own, wider, [1, 3], np.pad(projection, [(0, 0), (0, 64)]), [5, 900, 2000], folder)

    moved = replace(open_pair(folder, tiny_gguf), target=wider)
    old, new = (TrainableDrafter(pair, torch.device("cpu"), tmp_path) for pair in (own, moved))
    states, tokens = torch.randn(6, 192, generator=torch.Generator().manual_seed(0)), [7, 16, 16, 16]

    def logits(trainable, width, rows):
        hidden = trainable.original(
            states[:, :width], trainable.rows("token_embd.weight", tokens)[None], torch.tensor([6])
        )
        return trainable.original.logits(hidden, trainable.rows("output.weight", rows))

    assert new.tokens.tolist() == [5, 900, 2000]
    torch.testing.assert_close(logits(new, 192, None), logits(old, 128, [5, 900, 2000]), atol=0.01, rtol=0.02)


def test_what_can_not_be_moved_is_refused_before_any_work(family, tmp_path, home):
    drafter, own, wider = family

    def refused(error, message, target, **options):
        with pytest.raises(error, match=message):
            specdec.adapt(drafter, target, output=tmp_path / "out", **options)
        assert not list(home.glob("*/adapting/*"))

    refused(RefusedError, "Its width is 64", lettered_target(tmp_path / "narrow.gguf", 32), trained_for=own)
    other = rewrite_gguf(wider, tmp_path / "other.gguf", {"tokenizer.ggml.tokens": array(STRING, TOKENS[::-1])})
    refused(RefusedError, "tokenizers differ", other, trained_for=own)
    renamed = {key.replace("llama", "mamba"): value for key, value in header_of(wider).values.items()}
    closed = rewrite_gguf(wider, tmp_path / "closed.gguf", renamed | {"general.architecture": scalar("mamba")})
    refused(RefusedError, "no hidden states of a mamba", closed, trained_for=own)
    refused(RefusedError, "size 64", wider, trained_for=wider)
    refused(InputError, "--prompts", own)
    own.unlink()
    refused(InputError, "--trained-for", wider)


def test_fetch_offers_the_move_and_adapt_asks_before_it_downloads_the_sibling(family, hub, tmp_path):
    drafter, own, wider = family
    offer = specdec.fetch(target=wider).offer
    assert (offer.trained_for, offer.download_bytes) == ("org/Letters-1B", 0)
    models = [str(drafter), "--target", str(wider), "--trained-for", str(own)]
    assert offer.command == ["specdec", "adapt", *models, "-o", str(wider.with_name("Letters-7B-DFlash"))]
    assert shlex.join(offer.command) in cli.specdec("fetch", "--target", wider).stdout
    assert specdec.fetch(target=own).offer is None

    hub.publish("org/Letters-1B-GGUF", **{"Letters-1B-Q8_0.gguf": (weights := own.read_bytes())})
    own.unlink()
    assert cli.specdec_json("fetch", "--target", wider, env=hub.env)["offer"]["download_bytes"] == len(weights)
    done = cli.specdec("adapt", drafter, "--target", wider, "-o", tmp_path / "out", env=hub.env)
    assert done.returncode
    assert all(words in " ".join(done.stderr.split()) for words in ("needs its own model", "--trained-for"))


def test_tune_times_a_drafter_of_that_shape_before_it_offers_the_move(llama_server, smol_gguf, sibling_gguf, tmp_path):
    (folder := tmp_path / "models").mkdir()
    shutil.copytree(DEMO, folder / "drafter")
    (folder / "SmolLM2-135M-Instruct.gguf").symlink_to(smol_gguf)
    (target := folder / "SmolLM2-360M-Instruct.gguf").symlink_to(sibling_gguf)
    tuning = specdec.tune(target, server=llama_server, budget="10s", max_tokens=8, engine_flags=["-t", "1"])
    assert Path(tuning.offer.drafter).name == "drafter"
    assert tuning.prospect.n_max in (2, 4)
    assert str(tuning.prospect) in " ".join([tuning.purpose, *tuning.notes])
