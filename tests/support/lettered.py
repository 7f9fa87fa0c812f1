"""A target with a hundred tokens and its drafters, which llama-server starts in a fraction of a second."""

import string

import numpy as np
from gguf import GGMLQuantizationType

from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.formats.description import CONTROL, NORMAL
from specdec.formats.gguf_values import INT32, STRING, array, scalar
from tests.support import servers
from tests.support.models import SLIDING, header_of, make_drafter, tensor_bytes

TOKENS = ["<|end|>", "<|mask|>", *string.ascii_letters, *string.digits, *string.punctuation, "Ċ", "Ġ", "ab", "cd"]
TOKENIZER = {
    "tokenizer.ggml.model": scalar("gpt2"),
    "tokenizer.ggml.pre": scalar("gpt-2"),
    "tokenizer.ggml.tokens": array(STRING, TOKENS),
    "tokenizer.ggml.token_type": array(INT32, [CONTROL if token.startswith("<|") else NORMAL for token in TOKENS]),
    "tokenizer.ggml.merges": array(STRING, ["a b", "c d"]),
    "tokenizer.ggml.bos_token_id": scalar(0),
    "tokenizer.ggml.eos_token_id": scalar(0),
}
_HIDDEN, _DEPTH = 64, 4


def as_tensor(name, values):
    kind = GGMLQuantizationType.I64 if values.dtype == np.int64 else GGMLQuantizationType.F32
    data = values.tobytes() if values.dtype == np.int64 else values.astype("<f4").tobytes()
    return OutputTensor(name, values.shape, kind, len(data), [data])


def lettered_target(path, width=_HIDDEN):
    sizes = {"block_count": _DEPTH, "context_length": 512, "embedding_length": width, "feed_forward_length": width}
    sizes |= {"attention.head_count": 2, "attention.layer_norm_rms_epsilon": 1e-6}
    values = {"general.architecture": scalar("llama"), **{f"llama.{key}": scalar(v) for key, v in sizes.items()}}
    random = np.random.default_rng(0)
    arrays = {"token_embd": random.normal(0, 0.1, (len(TOKENS), width)), "output_norm": np.ones(width)}
    for layer in range(_DEPTH):
        arrays |= {f"blk.{layer}.{name}_norm": np.ones(width) for name in ("attn", "ffn")}
        for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            arrays[f"blk.{layer}.{name}"] = random.normal(0, 0.1, (width, width))
    values |= TOKENIZER
    write_gguf(path, values, [as_tensor(f"{name}.weight", weights) for name, weights in arrays.items()])
    return path


def lettered_drafter(folder, **changes):
    own = {"mask_token_id": 1, "target_layer_ids": [0, 2]}
    config = {"vocab_size": len(TOKENS), "num_target_layers": _DEPTH, "dflash_config": own, **SLIDING}
    return make_drafter(folder, **config | changes)


def with_cut_head(drafter, path, ids):
    """A copy of a drafter GGUF with a random head for these tokens."""
    header, random = header_of(drafter), np.random.default_rng(2)
    arrays = {"d2t": np.array(ids, np.int64), "output.weight": random.normal(0, 0.1, (len(ids), _HIDDEN))}
    if markov := header.tensors.get("markov_w2.weight"):
        arrays["markov_w2.weight"] = random.normal(0, 0.1, (len(ids), markov.shape[1]))
    kept = [
        OutputTensor(name, t.shape, GGMLQuantizationType[t.dtype], t.size, [tensor_bytes(drafter, t)])
        for name, t in header.tensors.items()
        if name not in arrays
    ]
    write_gguf(path, header.values, [*kept, *(as_tensor(*item) for item in arrays.items())])
    return path


def drafts(server, drafter, target):
    """Whether the server starts, answers, and drafts while it does."""
    flags = ["--spec-type", "draft-dflash", "-c", "256", "-np", "1", "--fit", "off", *servers.ONE_THREAD]
    request = {"prompt": [2, 3, 4, 5], "n_predict": 8, "temperature": 0, "ignore_eos": True}
    try:
        with servers.serving([server, "-m", target, "-md", drafter, *flags], seconds=30) as client:
            return client.post("/completion", json=request, timeout=30).json().get("timings", {}).get("draft_n", 0) > 0
    except (AssertionError, servers.httpx2.TransportError):
        return False
