"""Have a child process write the target's hidden states to disk. The target is unloaded as it ends."""

import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

from specdec import processes, progress, storage
from specdec.adaptation.serving import Chat
from specdec.errors import RefusedError
from specdec.formats.description import Drafter
from specdec.formats.weights import as_float32
from specdec.toolchain.llamacpp import diagnosis
from specdec.toolchain.llamacpp.program import clean_environment

KEPT_OF_A_PROMPT = 2048  # the last tokens; an agent's whole history would fill the disk and the GPU
_READY, _WROTE = b"llama-states is ready", b"llama-states wrote a chat"
_NO_STATES = ("layer input tensor", "extract_layer_inputs")  # in llama.cpp's assertions


def first_kept(chat: Chat) -> int:
    return max(0, chat.prompt_length - KEPT_OF_A_PROMPT)


def bytes_a_token(drafter: Drafter) -> int:
    return _stored_bytes(drafter.target_layer_ids, drafter.hidden_size)


def _stored_bytes(layers: Sequence[int], hidden_size: int) -> int:
    return 2 * len(layers) * hidden_size


def states_file(folder: Path, chat: Chat) -> Path:
    return folder / f"{storage.short_digest(chat.prompt_length, chat.tokens)}.bf16"


@dataclass(frozen=True)
class StatesReader:
    program: Path
    target: Path
    flags: Sequence[str]
    layers: tuple[int, ...]  # as the DFlash authors count them
    hidden_size: int
    folder: Path

    @property
    def bytes_a_token(self) -> int:
        return _stored_bytes(self.layers, self.hidden_size)

    def states(self, chat: Chat, rows: slice, place: int | None = None) -> NDArray[np.float32]:
        """A row for each token: of all layers side by side, or of the one at this `place` among them."""
        stored = np.memmap(states_file(self.folder, chat), np.uint16, "r")
        by_layer = stored.reshape(-1, len(self.layers), self.hidden_size)[rows]
        chosen = by_layer if place is None else by_layer[:, place]
        return as_float32(chosen.tobytes(), "BF16").reshape(len(chosen), -1)

    def read(self, chats: Sequence[Chat], *, anew: bool = False) -> float:
        """Write the states that are not there yet, and return the seconds that a token took.

        That is the median over the chats, since a GPU's first one takes many times as long.
        """
        missing = [chat for chat in chats if anew or not self._is_written(chat)]
        if not missing:
            return 0.0
        sizes = [len(chat.tokens) for chat in missing]
        kept = sum(sizes) - sum(map(first_kept, missing))
        self.folder.mkdir(exist_ok=True)
        storage.require_space(self.folder, kept * self.bytes_a_token)
        # llama.cpp names the layer whose input is read: one more than the authors' id.
        rows: list[Sequence[object]] = [[layer + 1 for layer in self.layers]]
        rows += [[states_file(self.folder, chat).name, first_kept(chat), *chat.tokens] for chat in missing]
        (self.folder / "chats").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))

        command = [self.program, self.folder, "-m", self.target, *self.flags, "-c", str(max(sizes))]
        log, start, paces = [], time.monotonic(), list[float]()
        with (
            progress.Task(f"Reading the hidden states of {self.target.name}", sum(sizes)) as task,
            processes.spawned([*map(str, command)], stdout=subprocess.PIPE, env=clean_environment()) as child,
        ):
            assert child.stdout is not None
            for line in child.stdout:
                if line.startswith(_READY):
                    start = time.monotonic()
                elif line.startswith(_WROTE):
                    size, now = sizes[len(paces)], time.monotonic()
                    paces.append((now - start) / size)
                    start = now
                    task.advance(size)
                else:
                    log.append(line.decode(errors="replace"))
            status = child.wait()
        if status and any(sign in line for line in log for sign in _NO_STATES):
            raise RefusedError(
                f"llama.cpp hands out no hidden states of {self.target.name}",
                fix="No DFlash drafter can be adapted to a model of this architecture.",
            )
        if status:
            raise diagnosis.explain(f"{self.program.name} {processes.describe_exit(status)}", "".join(log), status)
        return median(paces)

    def _is_written(self, chat: Chat) -> bool:
        file, tokens = states_file(self.folder, chat), len(chat.tokens) - first_kept(chat)
        return file.exists() and file.stat().st_size == tokens * self.bytes_a_token
