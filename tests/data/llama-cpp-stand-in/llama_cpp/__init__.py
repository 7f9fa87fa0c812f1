"""llama-cpp-python's interface. It writes what it is asked to the file that STAND_IN_CALLS names."""

import os
from pathlib import Path

__version__ = "0.3.38"


def llama_supports_gpu_offload():
    return True


def record(*facts):
    with Path(os.environ["STAND_IN_CALLS"]).open("a") as file:
        print(*facts, file=file)


class Llama:
    def __init__(self, model_path, n_ctx, n_gpu_layers, n_batch=512, logits_all=False, draft_model=None):
        record(model_path, n_ctx, n_gpu_layers, n_batch)
        self._draft_model = draft_model

    def reset(self):
        pass

    def generate(self):
        for token in range(4):
            yield token
            if self._draft_model:
                self._draft_model([token])

    def create_chat_completion(self, **request):
        record(request, list(self.generate()))
        return {"choices": [{"message": {"content": "An answer."}}], "usage": {"prompt_tokens": 8}}
