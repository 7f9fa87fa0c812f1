"""The steps of adapting, in their order. Each records what it has done, and is skipped or resumed by that."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

import torch

from specdec import progress
from specdec.adaptation import output
from specdec.adaptation.preflight import TrainingNeeds
from specdec.adaptation.result import Acceptance, Adapted, Count, TrainingRecord, compare, mean_length
from specdec.adaptation.serving import Chat, Serving
from specdec.adaptation.split import Split
from specdec.adaptation.states import StatesReader, bytes_a_token, first_kept
from specdec.adaptation.trainable_drafter import TrainableDrafter
from specdec.adaptation.training import Trainer
from specdec.adaptation.work import Work
from specdec.checks.findings import Pair
from specdec.conversion.gguf.drafter import GgufOptions, write_gguf_drafter
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError, OutOfMemoryError, RefusedError
from specdec.formats.reader import read_drafter
from specdec.sources.source import LocalSource

_COLLECTING_SHARE, _LEAST_TRAINING_SHARE = 0.62, 0.2  # of the budget
_CHECKED_CHATS, _CHECKED_TOKENS, _TOLERANCE = 4, 64, 0.1
_PLAIN = Setting("none", "none", 0)
_Outcome = TypeVar("_Outcome")


@dataclass
class Steps:
    pair: Pair
    split: Split
    serving: Serving
    reader: StatesReader
    work: Work
    needs: TrainingNeeds
    device: torch.device
    budget: float
    n_max: int
    most_states_bytes: int

    @property
    def adapted(self) -> Path:
        """The working copy of the new drafter."""
        return self.work.folder / "adapted"

    def run(self, folder: Path) -> Adapted:
        work = self.work
        original = self._drafting(self.pair)
        if "check" not in work.done:
            work.record("check", self._check(original))
        if "answered" not in work.done:
            self._answer(work.done["check"])
        if "trained" not in work.done:
            chats = self._chats()
            self.reader.read(chats)
            record = self._on_device(lambda trainable: self._train(trainable, chats))
            work.record("trained", record.model_dump())
        before = self._measure("original", original)
        new_pair = replace(self.pair, drafter=read_drafter(LocalSource(self.adapted)))
        after = self._measure("adapted", self._drafting(new_pair, work.folder / "adapted.gguf"))

        cut = len(self.split.held_out)
        held_out, general = compare(before[:cut], after[:cut]), compare(before[cut:], after[cut:])
        return Adapted(
            output=str(folder),
            drafter=self.pair.drafter.label,
            target=self.pair.target.label,
            n_max=self.n_max,
            before=Acceptance(mean_accepted_length=held_out.before, general_mean_accepted_length=general.before),
            after=Acceptance(mean_accepted_length=held_out.after, general_mean_accepted_length=general.after),
            held_out=held_out,
            general=general,
            training=TrainingRecord(**work.done["trained"]),
        )

    def _drafting(self, pair: Pair, file: Path | None = None) -> Setting:
        drafter = write_gguf_drafter(pair, GgufOptions(), file, force=bool(file))
        return Setting("drafting", pair.drafter.method, self.n_max, drafter)

    def _check(self, original: Setting) -> float:
        """Refuse to train on states that are not the server's. It returns the seconds that a token's states took."""
        requests = [replace(r, max_tokens=min(r.max_tokens, _CHECKED_TOKENS)) for r in self.split.general]
        with progress.Task("Checking the states against the server"):
            with self.serving.start(original) as session:
                counted = [session.counted_chat(request) for request in requests[:_CHECKED_CHATS]]
            chats = [chat for chat, _ in counted]
            pace = self.reader.read(chats, anew=True)
            ours = self._on_device(lambda trainable: trainable.accepted_length(trainable.original, chats, self.n_max))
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
        work, slots, allowed = self.work, self.serving.slots, _COLLECTING_SHARE * self.budget
        waiting = deque(each for each in enumerate(self.split.training) if f"chat {each[0]}" not in work.done)
        chats = self._chats()
        running: dict[Future[Chat], int] = {}
        failures: list[ExternalError] = []

        def share_used() -> float:
            """The running requests count as finished."""
            growth = 1 + len(running) / max(len(chats), slots)
            seconds = work.spent + growth * states_pace * sum(len(chat.tokens) for chat in chats)
            size = growth * bytes_a_token(self.pair.drafter) * sum(len(c.tokens) - first_kept(c) for c in chats)
            return max(seconds / allowed, size / self.most_states_bytes)

        # The pool ends last: its threads wait for a server that Ctrl-C must end first.
        with (
            ThreadPoolExecutor(slots) as pool,
            self.serving.start(_PLAIN) as session,
            progress.Task("Collecting the target's answers", 1000) as task,
        ):
            while True:
                while waiting and len(running) < slots and (not chats or share_used() < 1):
                    number, (request, is_general) = waiting.popleft()
                    running[pool.submit(session.chat, request, is_general)] = number
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    number = running.pop(future)
                    try:
                        chats.append(future.result())
                        work.record(f"chat {number}", asdict(chats[-1]))
                    except ExternalError as error:  # such as a prompt that is too long
                        if not session.is_alive or len(failures) > len(chats) + slots:
                            raise
                        failures.append(error)
                task.reach(int(1000 * min(1, max(share_used(), len(chats) / len(self.split.training)))))
        if failures:
            progress.warn(f"{len(failures)} of the prompts got no answer: {failures[0].message}. {failures[0].detail}")
        if all(chat.is_general for chat in self._chats()):
            raise ExternalError("the target gave no answer to learn from", fix="Try the prompts with specdec sweep.")
        work.record("answered", self.budget)

    def _chats(self) -> list[Chat]:
        chats = (self.work.done.get(f"chat {number}") for number in range(len(self.split.training)))
        return [chat for chat in (Chat(**fields) for fields in chats if fields) if chat.answer_length > 1]

    def _train(self, trainable: TrainableDrafter, chats: Sequence[Chat]) -> TrainingRecord:
        work = self.work
        if "training seconds" not in work.done:
            work.record("training seconds", max(self.budget - work.spent, _LEAST_TRAINING_SHARE * self.budget))
        trainer = Trainer(trainable, chats, self.n_max, low_rank=self.needs.low_rank)
        trainer.train(work.done["training seconds"], work.checkpoint)
        output.write_drafter(self.pair.drafter, trainer.changes(), self.adapted)
        general = sum(chat.is_general for chat in chats)
        return TrainingRecord(
            device=self.device.type,
            low_rank=self.needs.low_rank,
            answers=len(chats) - general,
            general_answers=general,
            answer_tokens=sum(chat.answer_length for chat in chats),
            steps=trainer.steps,
            seconds=work.spent,
        )

    def _on_device(self, job: Callable[[TrainableDrafter], _Outcome]) -> _Outcome:
        """The drafter and the server take turns on the GPU."""
        try:
            outcome = job(TrainableDrafter(self.pair, self.device, self.reader.folder))
        except torch.OutOfMemoryError as error:
            raise OutOfMemoryError("the GPU's memory ran out", fix="Stop what else holds it, and run again.") from error
        torch.cuda.empty_cache()
        return outcome

    def _measure(self, name: str, setting: Setting) -> list[Count | None]:
        """For each held-out prompt, and then each general one. None: the server refused it."""
        requests = {f"{name} {i}": request for i, request in enumerate((*self.split.held_out, *self.split.general))}
        if missing := [key for key in requests if key not in self.work.done]:
            with (
                progress.Task(f"Measuring the {name} drafter", len(missing)) as task,
                self.serving.start(setting) as session,
            ):
                for key in missing:
                    try:
                        self.work.record(key, session.counted_chat(requests[key])[1])
                    except ExternalError as error:
                        if not session.is_alive:
                            raise
                        progress.warn(f"A prompt is left out of the measurement: {error.message}. {error.detail}")
                    task.advance()
        return [self.work.done.get(key) for key in requests]
