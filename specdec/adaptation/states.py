"""Have a child process write the target's hidden states to disk. The target is unloaded as it ends."""

import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from specdec import processes, progress, storage
from specdec.adaptation.serving import Chat
from specdec.errors import RefusedError
from specdec.formats.description import Drafter
from specdec.toolchain.llamacpp import diagnosis
from specdec.toolchain.llamacpp.program import clean_environment

KEPT_OF_A_PROMPT = 2048  # the last tokens; an agent's whole history would fill the disk and the GPU
_READY, _WROTE = b"llama-states is ready", b"llama-states wrote a chat"
_NO_STATES = ("layer input tensor", "extract_layer_inputs")  # in llama.cpp's assertions


def first_kept(chat: Chat) -> int:
    return max(0, chat.prompt_length - KEPT_OF_A_PROMPT)


def bytes_a_token(drafter: Drafter) -> int:
    return 2 * len(drafter.target_layer_ids) * drafter.hidden_size


def states_file(folder: Path, chat: Chat) -> Path:
    return folder / f"{storage.short_digest(chat.prompt_length, chat.tokens)}.bf16"


@dataclass(frozen=True)
class StatesReader:
    program: Path
    target: Path
    flags: Sequence[str]
    drafter: Drafter
    folder: Path

    def read(self, chats: Sequence[Chat], *, anew: bool = False) -> float:
        """Write the states that are not there yet, and return the seconds that a token took."""
        missing = [chat for chat in chats if anew or not self._is_written(chat)]
        if not missing:
            return 0.0
        sizes = [len(chat.tokens) for chat in missing]
        kept = sum(sizes) - sum(map(first_kept, missing))
        storage.require_space(self.folder, kept * bytes_a_token(self.drafter))
        # llama.cpp names the layer whose input is read: one more than the authors' id.
        rows: list[Sequence[object]] = [[layer + 1 for layer in self.drafter.target_layer_ids]]
        rows += [[states_file(self.folder, chat).name, first_kept(chat), *chat.tokens] for chat in missing]
        (self.folder / "chats").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))

        command = [self.program, self.folder, "-m", self.target, *self.flags, "-c", str(max(sizes))]
        log, start, unwritten = [], time.monotonic(), iter(sizes)
        with (
            progress.Task("Reading the target's hidden states", sum(sizes)) as task,
            processes.spawned([*map(str, command)], stdout=subprocess.PIPE, env=clean_environment()) as child,
        ):
            assert child.stdout is not None
            for line in child.stdout:
                if line.startswith(_READY):
                    start = time.monotonic()
                elif line.startswith(_WROTE):
                    task.advance(next(unwritten))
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
        return (time.monotonic() - start) / sum(sizes)

    def _is_written(self, chat: Chat) -> bool:
        file, tokens = states_file(self.folder, chat), len(chat.tokens) - first_kept(chat)
        return file.exists() and file.stat().st_size == tokens * bytes_a_token(self.drafter)
