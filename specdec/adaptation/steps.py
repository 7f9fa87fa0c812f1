"""The steps of training a drafter, in their order. Each records what it has done, and is skipped or resumed by that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import torch

from specdec import progress
from specdec.adaptation import output
from specdec.adaptation.answers import collect, recorded_chats
from specdec.adaptation.job import Job
from specdec.adaptation.preflight import TrainingNeeds, require_memory, training_needs
from specdec.adaptation.result import Outcome, TrainingRecord, mean_length
from specdec.adaptation.serving import Chat
from specdec.adaptation.states import StatesReader, first_kept
from specdec.adaptation.trainable_drafter import TrainableDrafter
from specdec.adaptation.training import Trainer
from specdec.adaptation.work import Work
from specdec.errors import ExternalError, OutOfMemoryError, RefusedError
from specdec.formats.reader import read_drafter
from specdec.progress import format_size
from specdec.sources.source import LocalSource

_COLLECTING_SHARE, _LEAST_TRAINING_SHARE = 0.62, 0.2  # of the budget
_CHECKED_CHATS, _CHECKED_TOKENS, _TOLERANCE = 4, 64, 0.1
_HELD_OUT_EVERY, _MOST_HELD_OUT = 3, 16  # of the general chats
_Outcome = TypeVar("_Outcome")


def training_device(job: Job) -> tuple[torch.device, TrainingNeeds]:
    """The GPU, if torch has one and the training fits it."""
    longest_answer = job.split.general[0].max_tokens
    if torch.cuda.is_available():
        needs, free = training_needs(job.pair, longest_answer, on_gpu=True), torch.cuda.mem_get_info()[0]
        if needs.memory_bytes <= free:
            return torch.device("cuda"), needs
        sizes = f"{format_size(needs.memory_bytes)} of the GPU's memory, and {format_size(free)} is free"
        progress.warn(f"Training needs {sizes}, so it runs on the CPU.")
    elif job.serving.binary.uses_gpu:
        progress.warn("The engine uses a GPU, but torch sees none with CUDA or ROCm, so it trains on the CPU.")
    needs = training_needs(job.pair, longest_answer, on_gpu=False)
    require_memory(needs.memory_bytes, "train")
    return torch.device("cpu"), needs


@dataclass
class Steps:
    job: Job
    work: Work
    needs: TrainingNeeds
    device: torch.device
    budget: float
    most_states_bytes: int

    @property
    def adapted(self) -> Path:
        """The working copy of the new drafter."""
        return self.work.folder / "adapted"

    @cached_property
    def reader(self) -> StatesReader:
        return self.job.reader(self.job.pair.drafter.target_layer_ids, self.work.folder)

    def run(self) -> Outcome:
        job, work = self.job, self.work
        if "check" not in work.done:
            work.record("check", self._check())
        if "answered" not in work.done:
            self._answer(work.done["check"])
        if "trained" not in work.done:
            chats = recorded_chats(work)
            self.reader.read(chats)
            record = self._on_device(lambda trainable: self._train(trainable, chats))
            work.record("trained", record.model_dump())
        new = replace(job, pair=replace(job.pair, drafter=read_drafter(LocalSource(self.adapted))))
        before, after = job.measure(work, "original"), new.measure(work, "adapted")
        return Outcome(self.adapted, before, after, training=TrainingRecord(**work.done["trained"]))

    def _check(self) -> float:
        """Refuse to train on states that are not the server's. It returns the seconds that a token's states took."""
        job = self.job
        requests = [replace(r, max_tokens=min(r.max_tokens, _CHECKED_TOKENS)) for r in job.split.general]
        original = job.drafting(self.work, "original")
        with progress.Task("Checking the states against the server"):
            with job.serving.start(original) as session:
                counted = [session.counted_chat(request) for request in requests[:_CHECKED_CHATS]]
            chats = [chat for chat, _ in counted]
            pace = self.reader.read(chats, anew=True)
            ours = self._on_device(lambda trainable: trainable.accepted_length(trainable.original, chats, job.n_max))
        served = mean_length([count for _, count in counted])
        figures = f"a mean accepted length of {ours:.2f}, and the server counts {served:.2f}"
        if abs(ours / served - 1) > _TOLERANCE:
            raise RefusedError(
                "the drafter does not behave here as it does on the server, so training would mislead it",
                detail=f"On {len(chats)} chats the target's hidden states give {figures}.",
                fix="Leave out engine flags that change drafting, or use the server of: specdec engine install",
            )
        progress.note(f"The target's hidden states give {figures}.")
        return pace

    def _answer(self, states_pace: float) -> None:
        """Until the answers and their states will have had their share of the budget, or of the disk."""

        def share_used(chats: Sequence[Chat], growth: float) -> float:
            seconds = self.work.spent + growth * states_pace * sum(len(chat.tokens) for chat in chats)
            size = growth * self.reader.bytes_a_token * sum(len(chat.tokens) - first_kept(chat) for chat in chats)
            return max(seconds / (_COLLECTING_SHARE * self.budget), size / self.most_states_bytes)

        collect(self.job.serving, self.work, self.job.split.training, share_used)
        if all(chat.is_general for chat in recorded_chats(self.work)):
            raise ExternalError("the target gave no answer to learn from", fix="Try the prompts with specdec sweep.")
        self.work.record("answered", self.budget)

    def _train(self, trainable: TrainableDrafter, chats: Sequence[Chat]) -> TrainingRecord:
        work = self.work
        if "training seconds" not in work.done:
            work.record("training seconds", max(self.budget - work.spent, _LEAST_TRAINING_SHARE * self.budget))
        general = [chat for chat in chats if chat.is_general]
        held_out = general[::_HELD_OUT_EVERY][:_MOST_HELD_OUT]
        learnt = [chat for chat in chats if chat not in held_out]
        trainer = Trainer(trainable, learnt, self.job.n_max, low_rank=self.needs.low_rank)
        trainer.train(work.done["training seconds"], work.checkpoint)
        kept = trainer.share_to_keep(held_out)
        output.write_drafter(self.job.pair.drafter, trainer.changes(kept), self.adapted)
        return TrainingRecord(
            device=self.device.type,
            low_rank=self.needs.low_rank,
            answers=len(chats) - len(general),
            general_answers=len(general),
            answer_tokens=sum(chat.answer_length for chat in chats),
            steps=trainer.steps,
            kept=kept,
            seconds=work.spent,
        )

    def _on_device(self, job: Callable[[TrainableDrafter], _Outcome]) -> _Outcome:
        """The drafter and the server take turns on the GPU."""
        try:
            outcome = job(TrainableDrafter(self.job.pair, self.device, self.reader.folder))
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError("the GPU's memory ran out", fix="Stop what else holds it, and run again.") from error
        torch.cuda.empty_cache()
        return outcome
