"""A program that runs llama-cpp-python for specdec: one JSON line each way.

The user's own Python runs it, so it imports nothing of specdec's and keeps to old syntax.
"""

from __future__ import annotations

import inspect
import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from typing import Any


class Recorder:
    """Stands between the model and its token loop and drafter, since the library counts and times neither."""

    def load(self, arguments: dict[str, Any], n_max: int) -> None:
        from llama_cpp import Llama
        from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

        self._lookup = LlamaPromptLookupDecoding(num_pred_tokens=n_max)
        self._model = Llama(**arguments, draft_model=self._draft if n_max else None)
        self._generate, self._model.generate = self._model.generate, self._timed
        # The log of loading explains failures; from here on, logging would only cost time.
        self._model.verbose = False
        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)

    def answer(self, **request: Any) -> dict[str, Any]:
        self._tokens: list[int] = []
        self._times: list[float] = []
        self._drafts: list[tuple[int, list[int]]] = []
        self._model.reset()  # or it would reuse the last prompt
        reply = self._model.create_chat_completion(**request, repeat_penalty=1.0)
        return {
            "text": reply["choices"][0]["message"]["content"] or "",
            "prompt_tokens": reply["usage"]["prompt_tokens"],
            "prompt_seconds": self._times[1] - self._times[0],
            "seconds": self._times[-1] - self._times[1],
            "tokens": self._tokens,
            "drafts": self._drafts,
        }

    def _timed(self, *arguments: Any, **options: Any) -> Iterator[int]:
        self._times.append(time.perf_counter())
        for token in self._generate(*arguments, **options):
            self._times.append(time.perf_counter())
            self._tokens.append(int(token))
            yield token

    def _draft(self, context: Any) -> Any:
        draft = self._lookup(context)
        if len(draft):
            self._drafts.append((len(self._tokens), draft.tolist()))
        return draft


def describe() -> dict[str, Any]:
    import llama_cpp

    return {
        "version": llama_cpp.__version__,
        "uses_gpu": bool(llama_cpp.llama_supports_gpu_offload()),
        "arguments": list(inspect.signature(llama_cpp.Llama).parameters),
    }


def main() -> None:
    # The library's C code prints too, so the answers get the real output and all else goes to the log.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    recorder = Recorder()
    calls: dict[str, Any] = {"describe": describe, "load": recorder.load, "answer": recorder.answer}
    for line in sys.stdin:
        name, arguments = json.loads(line)
        answers.write(json.dumps(calls[name](**arguments)) + "\n")


if __name__ == "__main__":
    main()
