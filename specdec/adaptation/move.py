"""The steps of moving a drafter to another model of its family. Each is skipped or resumed by what it has recorded."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from specdec import progress, storage
from specdec.adaptation import output, regression
from specdec.adaptation.answers import collect, recorded_chats
from specdec.adaptation.job import Job
from specdec.adaptation.moved_drafter import write_moved
from specdec.adaptation.regression import Example, Matrix
from specdec.adaptation.result import FitRecord
from specdec.adaptation.serving import Chat
from specdec.adaptation.states import StatesReader, first_kept
from specdec.adaptation.work import Work
from specdec.catalog import AUTO
from specdec.conversion.gguf.head import choose_head
from specdec.conversion.gguf.tensors import token_ids
from specdec.errors import ExternalError
from specdec.formats.description import Drafter, Target
from specdec.formats.weights import float_rows
from specdec.sources.names import shared_start

_PILOT_TOKENS, _PILOT_SHARE = 4000, 0.04  # that the layers are chosen on; of the budget, for writing them
_MOST_CANDIDATES = 16
_HELD_OUT_EVERY, _MOST_HELD_OUT = 5, 16  # chats
_TOKENS_AN_INPUT = 10  # more text gains little
_TOKENS_AT_ONCE = 2048


def layers_alike(drafter: Drafter, own_depth: int, target: Target) -> list[int]:
    """Those at the same relative depths. llama.cpp seldom hands out the last one's output."""
    last = target.depth - 2
    alike = {round((layer + 1) * target.depth / own_depth) - 1 for layer in drafter.target_layer_ids}
    return sorted({max(min(layer, last), 0) for layer in alike})


@dataclass
class Move:
    own: Job  # the drafter on the model that it was trained for
    new: Job
    work: Work
    budget: float

    @property
    def moved(self) -> Path:
        """The working copy of the new drafter."""
        return self.work.folder / "moved"

    def run(self) -> FitRecord:
        work = self.work
        if "layers" not in work.done:
            self._answer_for_pilot()
            work.record("layers", self._choose_layers())
        layers, pace = work.done["layers"]
        if "answered" not in work.done:
            self._answer(len(layers), pace)
            work.record("answered", self.budget)
        if "fitted" not in work.done:
            work.record("fitted", self._fit(layers).model_dump())
        for name in ("own", "pilot", "new"):
            storage.remove(work.folder / name)
        return FitRecord(**work.done["fitted"])

    @property
    def _writer(self) -> Job:
        """Either model's text will do, and the smaller writes faster."""
        return min(self.own, self.new, key=lambda job: job.pair.target.size_bytes)

    @cached_property
    def _own_reader(self) -> StatesReader:
        return self.own.reader(self.own.pair.drafter.target_layer_ids, self.work.folder / "own")

    @cached_property
    def _own_projection(self) -> Matrix:
        drafter = self.own.pair.drafter
        return float_rows(drafter.source, drafter.tensors["fc.weight"])

    def _answer_for_pilot(self) -> None:
        def share_used(chats: Sequence[Chat], growth: float) -> float:
            share = max(growth * _tokens(chats) / _PILOT_TOKENS, self.work.spent / (_PILOT_SHARE * self.budget))
            return share if len(chats) * growth >= _HELD_OUT_EVERY else 0

        if "piloted" not in self.work.done:
            collect(self._writer.serving, self.work, self.new.split.reading, share_used)
            self.work.record("piloted", True)

    def _choose_layers(self) -> tuple[list[int], float]:
        """With the seconds that both models took to read a token."""
        chats, target = recorded_chats(self.work), self.new.pair.target
        while len(chats) > _HELD_OUT_EVERY and _tokens(chats) > _PILOT_TOKENS:
            chats.pop()
        if len(chats) < 2:
            raise ExternalError("the model gave too few answers to learn from", fix="Try it with specdec sweep.")
        start = layers_alike(self.own.pair.drafter, self.own.pair.target.depth, target)
        among = sorted({*start, *range(0, target.depth - 1, -(-target.depth // _MOST_CANDIDATES))})
        reader = self.new.reader(among, self.work.folder / "pilot")
        pace = self._own_reader.read(chats, anew=True) + reader.read(chats, anew=True)

        most = _PILOT_TOKENS // _HELD_OUT_EVERY  # of a chat
        rows = [(chat, slice(max(first, _tokens([chat]) - most), None)) for chat, first in _openings_once(chats)]
        wanted = [self._wanted(chat, part) for chat, part in rows]
        held_out = sum(map(len, wanted[-max(len(chats) // _HELD_OUT_EVERY, 1) :]))

        def states_of(layer: int) -> Matrix:
            return np.concatenate([reader.states(chat, part, among.index(layer)) for chat, part in rows])

        with progress.Task("Choosing the layers to read"):
            return regression.choose_layers(start, among, states_of, np.concatenate(wanted), held_out), pace

    def _answer(self, layers: int, reading_pace: float) -> None:
        """Until there is enough text, or reading and fitting it will use up the budget or half of the free disk."""
        inputs, outputs = layers * self.new.pair.target.hidden_size, self.own.pair.drafter.hidden_size
        on_disk = shutil.disk_usage(self.work.folder).free // 2 // (2 * inputs + self._own_reader.bytes_a_token)
        most_tokens, speed = min(_TOKENS_AN_INPUT * inputs, on_disk), _operations_a_second()

        def share_used(chats: Sequence[Chat], growth: float) -> float:
            tokens, read = growth * _tokens(chats), growth * sum(len(chat.tokens) for chat in chats)
            to_come = read * reading_pace + regression.operations_to_fit(inputs, outputs, int(tokens)) / speed
            return max((self.work.spent + to_come) / self.budget, tokens / most_tokens)

        if share_used(recorded_chats(self.work), 1) < 1:
            collect(self._writer.serving, self.work, self.new.split.reading, share_used)

    def _fit(self, layers: list[int]) -> FitRecord:
        chats, reader = recorded_chats(self.work), self.new.reader(layers, self.work.folder / "new")
        self._own_reader.read(chats)
        reader.read(chats)
        learnt = [(chat, slice(first, None)) for chat, first in _openings_once(chats)]
        places = range(1, len(chats), _HELD_OUT_EVERY)[:_MOST_HELD_OUT]
        held_out = [learnt.pop(place) for place in reversed(places)]

        def examples(rows: Sequence[tuple[Chat, slice]]) -> Iterator[Example]:
            batch: list[Example] = []
            for number, (chat, part) in enumerate(rows, 1):
                batch.append((reader.states(chat, part), self._wanted(chat, part)))
                if number == len(rows) or sum(len(wanted) for _, wanted in batch) >= _TOKENS_AT_ONCE:
                    yield np.concatenate([each[0] for each in batch]), np.concatenate([each[1] for each in batch])
                    batch = []

        by_layer = np.split(next(examples(learnt))[0], len(layers), axis=1)
        sums = regression.Sums(np.concatenate([*map(regression.column_scales, by_layer)]), len(self._own_projection))
        tokens = sum(_tokens([chat]) - part.start for chat, part in learnt)
        with progress.Task("Fitting the drafter to the new model", tokens) as task:
            for inputs, wanted in examples(learnt):
                sums.add(inputs, wanted)
                task.advance(len(wanted))
            projection, ridge, agreement = sums.fit(lambda: examples(held_out))
        del sums
        projection *= np.linalg.norm(self._own_projection) / np.linalg.norm(projection)  # a size that suits training
        with storage.replacing(self.moved) as partial:
            partial.mkdir()
            write_moved(self.own.pair, self.new.pair.target, layers, projection, self._head_tokens(chats), partial)
            output.copy_legal_files(self.own.pair.drafter, partial)
            storage.remove(self.moved)
        return FitRecord(layers=layers, ridge=ridge, tokens=tokens, agreement=agreement, seconds=self.work.spent)

    def _wanted(self, chat: Chat, rows: slice) -> Matrix:
        return self._own_reader.states(chat, rows) @ self._own_projection.T

    def _head_tokens(self, chats: Sequence[Chat]) -> Sequence[int]:
        """A whole head would be much of the file. So it gets the common tokens of all scripts, and the answers'."""
        pair = self.own.pair
        if "d2t" in pair.drafter.tensors:
            return token_ids(pair.drafter)
        with progress.listening(lambda event: None):  # its advice is for convert
            head = choose_head(replace(pair, drafter=replace(pair.drafter, vocab_size=pair.target.vocab_size)), AUTO)
        written = {token for chat in chats for token in chat.tokens[chat.prompt_length :]}
        return sorted({*head.ids, *written}) if head else range(pair.target.vocab_size)


def _tokens(chats: Sequence[Chat]) -> int:
    """Those whose states are kept."""
    return sum(len(chat.tokens) - first_kept(chat) for chat in chats)


def _openings_once(chats: Sequence[Chat]) -> Iterator[tuple[Chat, int]]:
    """Each with its first state that counts: a template's opening would weigh as much as all that follows."""
    for number, chat in enumerate(chats):
        shared = shared_start(chat.tokens[: chat.prompt_length], chats[0].tokens) if number else 0
        yield chat, max(shared - first_kept(chat), 0)


def _operations_a_second() -> float:
    matrix, began = np.ones((2048, 2048), np.float32), time.perf_counter()
    matrix @ matrix
    return 2 * len(matrix) ** 3 / (time.perf_counter() - began)
