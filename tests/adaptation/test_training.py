"""Training and its output, on states of noise."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from specdec import progress
from specdec.adaptation import training
from specdec.adaptation.output import write_drafter
from specdec.adaptation.preflight import training_needs
from specdec.adaptation.trainable_drafter import TrainableDrafter
from specdec.adaptation.training import Trainer
from specdec.checks.findings import Pair
from specdec.errors import ExternalError
from specdec.formats.hf_drafter import read_hf_drafter
from specdec.pairing.pairs import open_pair
from specdec.sources.source import LocalSource
from tests.support.adapting import chat_with_states, tiny_drafter
from tests.support.models import write_json
from tests.support.published import PAIRS

CPU = torch.device("cpu")


@pytest.fixture
def drafter_and_chats(tiny_gguf, tmp_path):
    def make(**changes):
        trainable = TrainableDrafter(open_pair(tiny_drafter(tmp_path / "drafter", **changes), tiny_gguf), CPU, tmp_path)
        cycles = ([1000 + (start + place) % 3 for place in range(24 + start)] for start in range(4))
        return trainable, [chat_with_states(tmp_path, trainable.drafter, tokens, 4)[0] for tokens in cycles]

    return make


@pytest.mark.parametrize(("low_rank", "dflash2"), [(False, False), (True, False), (True, True)])
def test_the_written_drafter_is_the_one_that_learnt(low_rank, dflash2, drafter_and_chats, tiny_gguf, tmp_path):
    trainable, chats = drafter_and_chats(dflash2=dflash2, shards=2, dtype="F32")
    trainer = Trainer(trainable, chats, 4, low_rank=low_rank)
    for _ in range(40):
        trainer.step(chats[:2], 0.1)
    write_drafter(trainable.drafter, trainer.changes(1), tmp_path / "out")

    written = TrainableDrafter(open_pair(tmp_path / "out", tiny_gguf), CPU, tmp_path)
    trained, reread = (trainable.run(net, chats[0], [5, 9], 4).hidden for net in (trainer.network, written.original))
    torch.testing.assert_close(reread, trained, atol=1e-3, rtol=1e-3)
    assert trainable.accepted_length(trainable.original, chats[:1], 4) == 1
    assert written.accepted_length(written.original, chats[:1], 4) > 1.3
    assert written.drafter.tensors == trainable.drafter.tensors
    assert written.drafter.source.files == trainable.drafter.source.files


def test_general_chats_teach_nothing_but_to_stay_as_it_was(drafter_and_chats, tmp_path):
    trainable, _ = drafter_and_chats()
    chat, _ = chat_with_states(tmp_path, trainable.drafter, range(1000, 1030), 4, is_general=True)
    trainer = Trainer(trainable, [chat], 4, low_rank=False)

    def distance():
        old, new = (trainable.run(net, chat, range(4, 29), 4).hidden for net in (trainable.original, trainer.network))
        return float((new - old).detach().norm())

    trainer.network.updates["output_norm.weight"].data *= 1.5
    disturbed = distance()
    for _ in range(30):
        trainer.step([chat], 0.05)
    assert distance() < disturbed / 1.2


@pytest.mark.parametrize("low_rank", [False, True])
def test_less_of_a_change_is_kept_where_it_harms_general_text(low_rank, drafter_and_chats, tiny_gguf, tmp_path):
    trainable, chats = drafter_and_chats(dtype="F32")
    other, _ = chat_with_states(tmp_path, trainable.drafter, [1010 + place % 3 for place in range(30)], 4)

    def trained(trainable, learnt, steps):
        trainer = Trainer(trainable, [*chats, other], 4, low_rank=low_rank)
        for _ in range(steps):
            trainer.step(learnt, 0.1)
        return trainer

    write_drafter(trainable.drafter, trained(trainable, chats[:2], 40).changes(1), tmp_path / "general")
    general = TrainableDrafter(open_pair(tmp_path / "general", tiny_gguf), CPU, tmp_path)
    harmless, harmful = (trained(general, learnt, 40).share_to_keep(chats[:2]) for learnt in (chats[:2], [other]))
    assert harmful < harmless == 0.9


def test_interrupted_training_ends_with_the_same_weights(drafter_and_chats, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SAVE_SECONDS", 0)
    trainable, chats = drafter_and_chats()

    def interrupt(event):
        if event.kind == "advance" and event.done > 400:
            raise KeyboardInterrupt

    whole, first, second = (Trainer(trainable, chats, 4, low_rank=False) for _ in range(3))
    whole.train(10**6, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt), progress.listening(interrupt):
        first.train(10**6, tmp_path / "parts")
    events = []
    with progress.listening(events.append):
        second.train(10**6, tmp_path / "parts")
    assert sum(event.kind == "advance" for event in events) == whole.steps - first.steps > 0
    torch.testing.assert_close(second.network.updates, whole.network.updates, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kept", [0, 0.5], ids=["empty", "zeros-inside"])
def test_a_damaged_checkpoint_is_trained_anew(drafter_and_chats, tmp_path, kept):
    trainable, chats = drafter_and_chats()
    first, second = (Trainer(trainable, chats[:1], 4, low_rank=False) for _ in range(2))
    first.train(10**6, checkpoint := tmp_path / "checkpoint")
    data = checkpoint.read_bytes()
    middle = int(len(data) * kept)
    checkpoint.write_bytes(data[:middle] + bytes(4096) + data[middle + 4096 :] if kept else b"")
    events = []
    with progress.listening(events.append):
        second.train(10**6, checkpoint)
    assert sum(event.kind == "advance" for event in events) == first.steps
    assert any("damaged" in event.message for event in events)


def test_a_full_disk_under_the_checkpoint_is_named(drafter_and_chats, tmp_path):
    resource = pytest.importorskip("resource")
    trainer = Trainer(*drafter_and_chats(), 4, low_rank=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
    try:
        with pytest.raises(ExternalError, match=r"(?s)checkpoint.*File too large.*Free some space"):
            trainer.train(1e-3, tmp_path / "checkpoint")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_the_output_has_the_originals_licence_and_types_and_none_of_its_other_files(
    drafter_and_chats, tiny_gguf, tmp_path
):
    drafter_and_chats()
    for name in ("LICENSE", "notes.txt", "train.py"):
        (tmp_path / "drafter" / name).write_text(name)
    drafter = open_pair(tmp_path / "drafter", tiny_gguf).drafter
    write_drafter(drafter, [("output_norm.weight", torch.ones(64))], tmp_path / "out")
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"LICENSE", "config.json", "model.safetensors"}
    old, new = (load_file(tmp_path / name / "model.safetensors") for name in ("drafter", "out"))
    torch.testing.assert_close(new, old | {"norm.weight": old["norm.weight"] + 1}, atol=0, rtol=0)


def test_a_drafter_of_real_size_gets_low_rank_updates_and_fits_a_12_gb_card(tiny_gguf, tmp_path):
    """docs/benchmarks.md has what it took on a GPU, with shorter prompts than the estimate allows for."""
    write_json(tmp_path / "config.json", PAIRS["Qwen3.6"].drafter)
    large = read_hf_drafter(LocalSource(tmp_path), needs_weights=False)
    small = open_pair(tiny_drafter(tmp_path / "small"), tiny_gguf)
    needs = training_needs(Pair(large, replace(small.target, vocab_size=large.vocab_size)), 512, on_gpu=True)
    assert needs.low_rank
    assert 8.4e9 < needs.memory_bytes < 10e9
    assert not training_needs(small, 512, on_gpu=True).low_rank
