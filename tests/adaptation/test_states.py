"""The reader of hidden states, on real models."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from specdec.adaptation import states
from specdec.adaptation.serving import Chat
from specdec.errors import InputError, RefusedError
from specdec.formats.gguf_values import scalar
from specdec.pairing.pairs import open_pair
from specdec.toolchain.llamacpp import install
from tests.support.adapting import tiny_drafter
from tests.support.models import DEMO, SMOL, header_of, rewrite_gguf


def reader_for(drafter, target, server, folder, *flags):
    program = install.states_reader(server, False)
    read = open_pair(drafter, target).drafter
    return states.StatesReader(program, target, ["-t", "1", *flags], read.target_layer_ids, read.hidden_size, folder)


def test_the_states_of_an_f16_gguf_are_transformers_own(llama_server, smol_gguf, tmp_path, monkeypatch):
    repo, revision = SMOL.split("@")
    text = "The lighthouse keeper climbed the stairs each evening, lit the lamp and wrote the weather into his book. "
    tokens = AutoTokenizer.from_pretrained(repo, revision=revision)(3 * text).input_ids
    model = AutoModelForCausalLM.from_pretrained(repo, revision=revision, dtype=torch.float32)
    with torch.no_grad():
        hidden = model.model(torch.tensor([tokens]), output_hidden_states=True).hidden_states
    expected = torch.stack([hidden[layer + 1][0] for layer in (1, 10, 19, 27)], dim=1)

    monkeypatch.setattr(states, "KEPT_OF_A_PROMPT", 10)
    chats = [Chat(tokens, 5), Chat(tokens, 45)]  # the second loses its first 35, which reach into the second batch
    reader_for(DEMO, smol_gguf, llama_server, tmp_path, "-b", "32").read(chats)
    for chat, wanted in zip(chats, (expected, expected[35:]), strict=True):
        stored = torch.from_numpy(np.fromfile(states.states_file(tmp_path, chat), np.int16))
        found = stored.view(torch.bfloat16).view_as(wanted).float()
        assert ((found - wanted).norm(dim=-1) / wanted.norm(dim=-1)).max() < 0.02


def test_a_cut_off_file_is_written_anew_and_a_whole_one_is_not(llama_server, tiny_gguf, tmp_path):
    reader = reader_for(tiny_drafter(tmp_path / "drafter"), tiny_gguf, llama_server, tmp_path)
    chats = [Chat([1000, 1001, 1002], 1), Chat([1003, 1004, 1005], 1)]
    reader.read(chats)
    cut, whole = (states.states_file(tmp_path, chat) for chat in chats)
    content, written = cut.read_bytes(), whole.stat().st_mtime_ns
    cut.write_bytes(content[:100])
    reader.read(chats)
    assert (cut.read_bytes(), whole.stat().st_mtime_ns) == (content, written)


def test_a_target_that_hands_out_no_states_is_refused(llama_server, tiny_gguf, tmp_path):
    """llama.cpp runs RND1 with a Qwen3 mixture's tensors, and taps none of its layers."""
    values = {}
    for key, value in header_of(tiny_gguf).values.items():
        if key.startswith("qwen3moe."):
            values |= {key: None, key.replace("qwen3moe", "rnd1"): value}
    target = rewrite_gguf(tiny_gguf, tmp_path / "rnd1.gguf", values | {"general.architecture": scalar("rnd1")})
    reader = reader_for(tiny_drafter(tmp_path / "drafter"), target, llama_server, tmp_path)
    with pytest.raises(RefusedError, match="hands out no hidden states of rnd1"):
        reader.read([Chat([1000, 1001, 1002], 1)])


def test_a_server_without_the_reader_needs_consent_to_a_build(tmp_path):
    with pytest.raises(InputError, match=r"Reading hidden states takes a build(.|\n)*--yes"):
        install.states_reader(tmp_path / "llama-server", False)
