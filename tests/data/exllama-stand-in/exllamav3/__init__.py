"""ExLlamaV3's interface without a GPU, with the faults that STAND_IN asks for. It writes what it is asked to a file."""

import json
import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace

from torch import told

CacheLayer_quant = "quantised"
ComboSampler = dict


def record(*words):
    with Path(told["folder"], "calls").open("a") as file:
        print(*words, file=file)


class Config(SimpleNamespace):
    @staticmethod
    def from_directory(folder):
        config = Config(name=Path(folder).name, eos_token_id_list=[2])
        if own := json.loads(Path(folder, "config.json").read_text()).get("dflash_config"):
            config.shift = 1 if told.get("ignores_tap_shift") else own.get("tap_shift", 1)
            config.target_layer_ids = [layer + config.shift for layer in own["target_layer_ids"]]
        return config


class Model(SimpleNamespace):
    @staticmethod
    def from_config(config, component):
        return Model(config=config, modules=[SimpleNamespace(device="cuda:0")])

    def load(self, **limits):
        print("Libraries print while they load.")
        record("load", self.config.name)

    def unload(self):
        record("unload", self.config.name)


def Cache(model, max_num_tokens, k_bits=16, **shape):
    record("cache", model.config.name, k_bits)
    return SimpleNamespace(max_num_tokens=max_num_tokens)


class Tokenizer:
    @staticmethod
    def from_config(config):
        return Tokenizer()

    def encode(self, text, encode_special_tokens):
        return SimpleNamespace(shape=(1, len(text) // 4), text=repr(text))


Job = SimpleNamespace


class Generator(SimpleNamespace):
    jobs = ()

    def enqueue(self, job):
        record("job", self.num_draft_tokens, self.max_batch_size, self.cache.max_num_tokens, job)
        self.jobs = (*self.jobs, job)

    def num_remaining_jobs(self):
        return len(self.jobs)

    def iterate(self):
        job, self.jobs, n = self.jobs[0], self.jobs[1:], self.num_draft_tokens or 0
        fault = told.get("faults", {}).get(str(n))
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if fault == "hang":
            time.sleep(600)
        if fault == "memory":
            return [{"job": job, "stage": "error", "eos": True, "error": RuntimeError("CUDA out of memory.")}]
        is_better = n and getattr(self.draft_model and self.draft_model.config, "shift", 0) == told.get("better", 0)
        job.draft_stats = [(0, n, accepted) for accepted in (0, 1, 2 if is_better else 1)] if n else []
        counts = {"prompt_tokens": job.input_ids.shape[1], "new_tokens": 6, "full_completion": "An answer."}
        times = {"time_prefill": 0.01, "time_generate": 0.1 if is_better else 0.2}
        return [{"job": job, "stage": "streaming", "eos": True, **counts, **times}]
