"""The GPU memory and speed of training at Qwen3.6-27B's size: python -m benchmarks.adapt_training FOLDER

The drafter, the target's tables and the states are seeded noise, which takes about 6 GB in FOLDER.
"""

import json
import random
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
from gguf import GGMLQuantizationType as Type

from benchmarks import models
from specdec.adaptation import preflight
from specdec.adaptation.trainable_drafter import TrainableDrafter
from specdec.adaptation.training import Trainer
from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.gguf_values import STRING, array, scalar
from specdec.pairing.pairs import open_pair
from specdec.toolchain import hardware
from tests.support.adapting import chat_with_states
from tests.support.models import edit_json
from tests.support.published import PAIRS

PROMPT, ANSWER = 256, 512  # tokens
SECONDS = 10


def write_pair(folder: Path):
    config, shape = PAIRS["Qwen3.6"].drafter, models.DENSE_27B
    drafter = models.write_drafter(folder / "drafter", target=shape)
    edit_json(drafter / "config.json", **config)
    size = (config["vocab_size"], shape.hidden)
    sizes = {"block_count": shape.depth, "embedding_length": shape.hidden}
    values = {"general.architecture": scalar("qwen3")} | {f"qwen3.{key}": scalar(n) for key, n in sizes.items()}
    values["tokenizer.ggml.tokens"] = array(STRING, [str(token) for token in range(size[0])])
    tables = [models._noise("token_embd", size, Type.Q4_K), models._noise("output", size, Type.Q6_K)]
    write_gguf(folder / "target.gguf", values, tables)
    return open_pair(drafter, folder / "target.gguf")


def main(folder: Path) -> None:
    pair, draw, device = write_pair(folder), random.Random(0), torch.device("cuda")
    planned = preflight.training_needs(pair, ANSWER, on_gpu=True)
    print(f"{torch.cuda.get_device_name()}: {planned}")
    trainable = TrainableDrafter(pair, device, folder)
    words = draw.sample(range(pair.target.vocab_size), 30_000)

    def report(stage, **figures):
        """With the driver's own count, which has CUDA's context and torch's spare blocks in it."""
        memory = {"torch_peak_gb": torch.cuda.max_memory_reserved(), "card_gb": hardware.gpu_use()[0].used_bytes}
        print(json.dumps({"stage": stage, **{key: round(size / 1e9, 2) for key, size in memory.items()}, **figures}))
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    texts = (draw.choices(words, k=PROMPT + ANSWER) for _ in range(10))
    chats = [chat_with_states(folder, pair.drafter, text, PROMPT, i % 5 == 1)[0] for i, text in enumerate(texts)]
    trainable.accepted_length(trainable.original, chats[:1], 4)
    report("check")

    every_word = replace(chats[0], tokens=words)  # the head of a long run
    trainer = Trainer(trainable, [*chats, every_word], 4, low_rank=planned.low_rank)
    trainer.step(chats[:4], 1)
    start, steps, tokens = time.monotonic(), trainer.steps, trainer.tokens
    while time.monotonic() - start < SECONDS:
        trainer.step(draw.sample(chats, 4), 1)
    torch.cuda.synchronize()
    seconds = time.monotonic() - start
    drafted, read = trainer.tokens - tokens, (trainer.steps - steps) * 4 * (PROMPT + ANSWER)
    report("training", drafted_tokens_a_second=round(drafted / seconds), chat_tokens_a_second=round(read / seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
