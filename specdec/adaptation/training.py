"""Fine-tune a drafter on the target's own answers, for a given time."""

import math
import random
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from specdec import progress, storage
from specdec.adaptation.network import DOWN, UP, Network, Weights
from specdec.adaptation.preflight import PLACES, RANK
from specdec.adaptation.serving import Chat
from specdec.adaptation.trainable_drafter import TrainableDrafter
from specdec.errors import ExternalError
from specdec.formats.tensor_layout import HEAD

_RATE = 6.0  # a step, as a share of a tensor's own size, times the hidden size
_LOW_RANK_RATE = 4  # times as high
_WARM_UP = 0.03
_CHATS_A_STEP, _TOKENS_AN_ANCHOR = 4, 4
_WHOLE_BLOCKS_EVERY = 6  # steps; or the drafter would forget the places beyond n-max
_MOST_EPOCHS = 8  # each with a new choice of anchors
_KEPT_SHARES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4)  # of what training changed
_MOST_LOST = 0.01  # on general text. Some thousand tokens tell a loss only to within about as much
_HEAD_SHARE = 8  # the loss is over the chats' tokens, and at least one row in so many
_SAVE_SECONDS, _SAVING_SHARE = 60, 0.05  # the most between two checkpoints, and of the time for writing them
_FROZEN = ("selector_predecessor.weight", "selector_successor.weight")


class Trainer:
    def __init__(self, trainable: TrainableDrafter, chats: Sequence[Chat], n_max: int, *, low_rank: bool) -> None:
        self._trainable, self._chats, self._n_max = trainable, chats, n_max
        self.steps = self.tokens = 0
        updates, rates = _first_updates(trainable.original, low_rank)
        self.network = replace(trainable.original, updates=updates)
        groups = [{"params": [tensor.requires_grad_()], "peak": rates[name]} for name, tensor in updates.items()]
        self._optimiser = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)

        used = torch.tensor(sorted({token for chat in chats for token in chat.tokens}), device=trainable.device)
        is_kept = torch.isin(trainable.tokens, used)
        is_kept[: len(is_kept) // _HEAD_SHARE] = True  # tokenizers give common tokens low ids
        self._head, self._head_tokens = (
            trainable.rows(HEAD, is_kept.nonzero()[:, 0].tolist()),
            trainable.tokens[is_kept],
        )
        self._column = torch.full((int(max(used.max(), trainable.tokens.max())) + 1,), -1, device=trainable.device)
        self._column[self._head_tokens] = torch.arange(len(self._head), device=trainable.device)

    def train(self, seconds: float, checkpoint: Path) -> None:
        """Until the time is over or more would only learn the chats by heart. It goes on from `checkpoint`."""
        done = self._load(checkpoint) if checkpoint.exists() else 0.0
        most_steps = math.ceil(_MOST_EPOCHS * len(self._chats) / _CHATS_A_STEP)
        order = islice(self._shuffled(), self.steps * _CHATS_A_STEP, None)
        interval = seconds / 10
        counted = saved = time.monotonic()
        with progress.Task("Training the drafter", 1000) as task:
            while done < 1:
                self.step(list(islice(order, _CHATS_A_STEP)), min(max(done, 1e-3) / _WARM_UP, 1 - done))
                now = time.monotonic()
                done, counted = done + max((now - counted) / seconds, 1 / most_steps), now
                if done >= 1 or now - saved > min(interval, _SAVE_SECONDS):
                    self._save(checkpoint, done)
                    saved = time.monotonic()
                    interval = max(interval, (saved - now) / _SAVING_SHARE)
                task.reach(min(1000, int(1000 * done)))

    def step(self, chats: Sequence[Chat], rate: float) -> None:
        self.steps += 1
        draw = random.Random(self.steps)
        length = self._n_max if self.steps % _WHOLE_BLOCKS_EVERY else self._trainable.drafter.longest_draft
        for chat in chats:
            places = range(chat.prompt_length, len(chat.tokens) - 1)
            count = min(PLACES, len(places) / _TOKENS_AN_ANCHOR * (self._n_max + 1)) / (length + 1)
            anchors = draw.sample(places, math.ceil(count))
            self._loss(chat, anchors, length).backward()  # type: ignore[no-untyped-call]
            self.tokens += len(anchors) * length
        torch.nn.utils.clip_grad_norm_(self.network.updates.values(), 1.0)
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * rate
        self._optimiser.step()
        self._optimiser.zero_grad()

    @torch.no_grad()
    def share_to_keep(self, general: Sequence[Chat]) -> float:
        """The most of the change that leaves it as good on these chats, which it was not trained on."""

        def length(network: Network) -> float:
            of_head = (self._n_max, self._head, self._head_tokens)
            runs = [run for chat in general for run in self._trainable.accepted_runs(network, chat, *of_head)]
            return 1 + sum(runs) / max(len(runs), 1)

        with progress.Task("Choosing how much of the change to keep"):
            least = (1 - _MOST_LOST) * length(self._trainable.original)
            return next((kept for kept in _KEPT_SHARES if length(self._partly(kept)) >= least), _KEPT_SHARES[-1])

    def _partly(self, kept: float) -> Network:
        weights, updates = self.network.weights, dict(self.network.updates)
        for name, update in self.network.updates.items():
            if name in weights:
                updates[name] = torch.lerp(weights[name].float(), update, kept)
            elif name.endswith(UP):
                updates[name] = kept * update
        return replace(self.network, updates=updates)

    @torch.no_grad()
    def changes(self, kept: float) -> Iterator[tuple[str, Tensor]]:
        """What to add to each of the original's tensors."""
        updates = self.network.updates
        for name, weight in self.network.weights.items():
            if name in updates:
                yield name, kept * (updates[name] - weight)
            elif name + DOWN in updates:
                yield name, (kept * updates[name + UP]) @ updates[name + DOWN]

    def _loss(self, chat: Chat, anchors: Sequence[int], length: int) -> Tensor:
        blocks = self._trainable.run(self.network, chat, anchors, length)
        logits = self.network.logits(blocks.hidden, self._head)
        columns = self._column[blocks.truth]
        if chat.is_general:  # here the drafter is only to stay as it was
            with torch.no_grad():
                original = self._trainable.original
                wanted = original.logits(self._trainable.run(original, chat, anchors, length).hidden, self._head)
            losses = -(wanted.softmax(-1) * logits.log_softmax(-1)).sum(-1)
        else:
            losses = functional.cross_entropy(
                logits.flatten(0, 1), columns.flatten(), ignore_index=-1, reduction="none"
            )
            losses = losses.view_as(columns)
        # A place counts by what it adds to the expected accepted length (D-PACE's weights, smoothed by a half).
        reached = ((1 + torch.exp(-losses.detach())) / 2).cumprod(dim=1) * blocks.is_inside
        weights = reached.flip(1).cumsum(dim=1).flip(1)
        if self._trainable.drafter.selector:
            candidates, scores = self.network.choices(blocks.hidden, logits, self._head_tokens, blocks.previous)
            losses = losses - (scores.log_softmax(-1) * (candidates == blocks.truth[..., None])).sum(-1)
        return (losses * weights).sum()

    def _shuffled(self) -> Iterator[Chat]:
        draw = random.Random(0)
        while True:
            yield from draw.sample(self._chats, len(self._chats))

    def _save(self, checkpoint: Path, done: float) -> None:
        counts = {"done": done, "steps": self.steps, "tokens": self.tokens}
        try:
            with storage.replacing(checkpoint) as partial, partial.open("wb") as file:
                torch.save({"updates": self.network.updates, "optimiser": self._optimiser.state_dict(), **counts}, file)
        except (OSError, RuntimeError) as error:  # torch answers a failed write with an error of its own
            raise ExternalError(
                f"the checkpoint of training can't be written in {checkpoint.parent}",
                detail=f"{error.__context__ or error}.",
                fix="Free some space. The same command then goes on from the last checkpoint.",
            ) from error

    @torch.no_grad()
    def _load(self, checkpoint: Path) -> float:
        if not _is_whole(checkpoint):
            progress.note("The checkpoint of the interrupted run is damaged, so training starts anew.")
            return 0.0
        saved = torch.load(checkpoint, "cpu", weights_only=True)
        for name, tensor in self.network.updates.items():
            tensor.copy_(saved["updates"][name])
        self._optimiser.load_state_dict(saved["optimiser"])
        self.steps, self.tokens = saved["steps"], saved["tokens"]
        return float(saved["done"])


def _is_whole(checkpoint: Path) -> bool:
    """It is a zip file, whose checksums torch writes and does not read."""
    with suppress(zipfile.BadZipFile, EOFError, ValueError, OSError), zipfile.ZipFile(checkpoint) as archive:
        return archive.testzip() is None
    return False


def _first_updates(network: Network, low_rank: bool) -> tuple[Weights, dict[str, float]]:
    """Updates that change nothing yet, and a learning rate for each. Wider and smaller weights need lower rates."""
    updates: Weights = {}
    rates: dict[str, float] = {}
    noise = torch.Generator().manual_seed(0)
    for name, weight in network.weights.items():
        if name in _FROZEN:
            continue
        share = _RATE / network.drafter.hidden_size
        rate = share * float(weight.float().square().mean().sqrt())
        if low_rank and weight.ndim == 2:
            rows, columns = weight.shape
            updates[name + DOWN] = (torch.randn(RANK, columns, generator=noise) / columns**0.5).to(weight.device)
            updates[name + UP] = torch.zeros(rows, RANK, device=weight.device)
            rates |= {name + DOWN: _LOW_RANK_RATE * share / columns**0.5, name + UP: _LOW_RANK_RATE * rate}
        else:
            updates[name], rates[name] = weight.to(torch.float32, copy=True), rate / (1 if weight.ndim == 2 else 10)
    return updates, rates
