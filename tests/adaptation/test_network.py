"""Our forward pass against the authors' package."""

import importlib
import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from transformers import Qwen3Config

from specdec.adaptation.trainable_drafter import TrainableDrafter
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD
from specdec.pairing.pairs import open_pair
from specdec.toolchain.llamacpp.source_tree import PIP
from tests.support.adapting import chat_with_states, tiny_drafter

WINDOW = {"use_sliding_window": True, "sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
SCALED = {"factor": 8.0, "original_max_position_embeddings": 64}
KINDS = {
    "full": {},
    "causal": {"is_causal": True},
    "sliding": WINDOW,
    "sliding both ways": WINDOW | {"is_causal": False},
    "dflash2": WINDOW | {"dflash2": True},
    "scales": {"settings": {"input_embedding_scale": 3.0, "output_multiplier": 0.5, "final_logit_softcapping": 2.0}},
    "linear": {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
    "yarn": {"rope_scaling": {"rope_type": "yarn", **SCALED}, "max_position_embeddings": 512},
    "llama3": {"rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **SCALED}},
}


@pytest.fixture(scope="session")
def authors(internet, tmp_path_factory):
    """The package pins its dependencies exactly, so it is installed without them, and apart."""
    folder = tmp_path_factory.mktemp("dflash")
    subprocess.run([*PIP, "install", "--quiet", "--no-deps", "--target", folder, "dflash==0.1.0"], check=True)
    sys.path.append(str(folder))
    return importlib.import_module("dflash.model")


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_many_blocks_at_once_are_the_authors_one_by_one(kind, authors, tiny_gguf, tmp_path):
    folder = tiny_drafter(tmp_path / "drafter", **KINDS[kind])
    config = json.loads((folder / "config.json").read_text())
    theirs = getattr(authors, config["architectures"][0])(Qwen3Config(**config)).eval()
    weights = load_file(folder / "model.safetensors")
    theirs.load_state_dict({name.replace("codebook", "codebook.weight"): w for name, w in weights.items()})

    trainable = TrainableDrafter(open_pair(folder, tiny_gguf), torch.device("cpu"), tmp_path)
    chat, states = chat_with_states(tmp_path, trainable.drafter, range(1000, 1040), 3)
    anchors, network, table, head = (
        [30, 3, 12, 13],
        trainable.original,
        trainable.rows(EMBEDDINGS),
        trainable.rows(HEAD),
    )
    blocks = trainable.run(network, chat, anchors, 7)
    logits = network.logits(blocks.hidden, head)

    for row, anchor in enumerate(anchors):
        block = table[[chat.tokens[anchor], *[16] * 7]] * config["dflash_config"].get("input_embedding_scale", 1)
        hidden = theirs(
            torch.arange(anchor + 8)[None], noise_embedding=block[None], target_hidden=states[None, :anchor]
        )
        hidden = hidden[:, 1:]
        torch.testing.assert_close(blocks.hidden[row], hidden[0], atol=1e-4, rtol=1e-4)
        expected = theirs.compute_logits(hidden, lambda values: values @ head.T)
        torch.testing.assert_close(logits[row], expected[0], atol=1e-4, rtol=1e-4)
        if kind == "dflash2":
            first = torch.tensor([chat.tokens[anchor]])
            path = theirs.candidate_selector.select(hidden, expected, first, 0)[0][0]
            previous = torch.cat([first, path[:-1]])
            candidates, scores = network.choices(blocks.hidden[row], logits[row], trainable.tokens, previous)
            assert candidates[range(7), scores.argmax(-1)].tolist() == path.tolist() != candidates[:, 0].tolist()
