"""A drafter on a device, with the target's tables and states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from specdec.adaptation.network import Network
from specdec.adaptation.serving import Chat
from specdec.adaptation.states import first_kept, states_file
from specdec.checks.findings import Pair
from specdec.conversion.gguf.metadata import default_causality
from specdec.conversion.gguf.tables import borrowed_tables
from specdec.conversion.gguf.tensors import token_ids
from specdec.formats import description
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD, required_shapes
from specdec.formats.weights import as_float32, float_rows
from specdec.sources.source import Source

_ROWS_AT_ONCE, _ANCHORS_AT_ONCE = 4096, 32


@dataclass(frozen=True)
class Blocks:
    """What a network made of some blocks of a chat, at each drafted place."""

    hidden: Tensor
    previous: Tensor  # the target's token before the place
    truth: Tensor  # the target's token there
    is_inside: Tensor  # False beyond the chat's end


class TrainableDrafter:
    def __init__(self, pair: Pair, device: torch.device, states: Path) -> None:
        drafter, target = pair.drafter, pair.target
        self.drafter, self.device, self._states = drafter, device, states
        self._dtype = torch.float32 if device.type == "cpu" else torch.bfloat16
        self._tables = {name: (drafter.source, t) for name, t in drafter.tensors.items()}
        self._tables |= {name: (target.source, t) for name, t in borrowed_tables(drafter, target).items()}
        self._scale = drafter.embedding_scale or target.embedding_scale or 1
        names = [name for name in required_shapes(drafter) if name not in ("d2t", HEAD)]
        self.original = Network(drafter, {name: self.rows(name) for name in names})
        self.tokens = torch.tensor(token_ids(drafter) or range(target.vocab_size), device=device)  # of the head's rows
        assert drafter.mask_token_id is not None
        if own := drafter.mask_embedding:
            self._mask = torch.tensor(as_float32(own.data, own.dtype)).to(device, self._dtype)
        else:
            self._mask = self.rows(EMBEDDINGS, [drafter.mask_token_id])[0]

    def rows(self, name: str, chosen: Sequence[int] | None = None) -> Tensor:
        return read_rows(*self._tables[name], chosen, self.device, self._dtype)

    def run(self, network: Network, chat: Chat, anchors: Sequence[int], length: int) -> Blocks:
        """Draft `length` tokens after each of the chat's tokens at `anchors`."""
        first, size = first_kept(chat), len(self.drafter.target_layer_ids) * self.drafter.hidden_size
        stored = np.fromfile(states_file(self._states, chat), np.int16, (max(anchors) - first) * size)
        states = torch.from_numpy(stored).view(torch.bfloat16).view(-1, size).to(self.device)
        blocks = self._mask.repeat(len(anchors), length + 1, 1)
        blocks[:, 0] = self.rows(EMBEDDINGS, [chat.tokens[anchor] for anchor in anchors])
        places = torch.tensor(anchors, device=self.device)[:, None] + torch.arange(length + 1, device=self.device)
        tokens = torch.tensor(chat.tokens, device=self.device)[places.clamp(max=len(chat.tokens) - 1)]
        hidden = network(states, blocks * self._scale, places[:, 0] - first)
        return Blocks(hidden[:, 1:], tokens[:, :-1], tokens[:, 1:], places[:, 1:] < len(chat.tokens))

    @torch.no_grad()
    def accepted_runs(self, network: Network, chat: Chat, n_max: int, head: Tensor, tokens: Tensor) -> list[int]:
        """How many tokens a draft gets right, from each place of the answer. `tokens` are those of the head's rows."""
        as_served = (bool(default_causality(self.drafter)),) * self.drafter.depth
        network = replace(network, drafter=replace(self.drafter, causal_layers=as_served))
        anchors, runs = range(chat.prompt_length, len(chat.tokens) - 2), []
        for start in range(0, len(anchors), _ANCHORS_AT_ONCE):
            blocks = self.run(network, chat, anchors[start : start + _ANCHORS_AT_ONCE], n_max)
            logits = network.logits(blocks.hidden, head)
            candidates, scores = network.choices(blocks.hidden, logits, tokens, blocks.previous)
            drafts = candidates.gather(-1, scores.argmax(-1, keepdim=True))[..., 0]
            runs += (drafts == blocks.truth).cumprod(dim=1).sum(dim=1).tolist()
        return runs

    def accepted_length(self, network: Network, chats: Sequence[Chat], n_max: int) -> float:
        """What llama-server should count for these chats, worked out from their states."""
        head, rounds, accepted = self.rows(HEAD), 0, 0
        for chat in chats:
            runs = self.accepted_runs(network, chat, n_max, head, self.tokens)
            at = 0
            while at < len(runs):
                run = min(runs[at], len(runs) - at)  # the answer's last token is the target's own
                rounds, accepted, at = rounds + 1, accepted + run, at + run + 1
        return 1 + accepted / max(rounds, 1)


def read_rows(
    source: Source, tensor: description.Tensor, chosen: Sequence[int] | None, device: torch.device, dtype: torch.dtype
) -> Tensor:
    """Rows of a stored tensor of any type, or all of it. Only a few are ever in main memory as floats."""
    wanted = range(tensor.shape[0]) if chosen is None else chosen
    rows = torch.empty(len(wanted), *tensor.shape[1:], device=device, dtype=dtype)
    for start in range(0, len(wanted), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        rows[part] = torch.from_numpy(float_rows(source, tensor, wanted[part]))
    return rows
