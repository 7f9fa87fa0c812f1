"""A tiny random projector, in Gemma 3's layout, with which the real llama-server shows a tiny target an image."""

import numpy as np
from gguf import GGUFWriter

from tests.support.tiny_models import HIDDEN

_WIDTH, _PATCH = 32, 8


def make_projector(path, side=64):
    """An image becomes (side / 32) ** 2 tokens."""
    writer = GGUFWriter(path, "clip")
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_string("clip.projector_type", "gemma3")
    sizes = {"image_size": side, "patch_size": _PATCH, "embedding_length": _WIDTH, "feed_forward_length": _WIDTH}
    for key, size in (sizes | {"projection_dim": HIDDEN, "block_count": 1, "attention.head_count": 1}).items():
        writer.add_uint32(f"clip.vision.{key}", size)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    for key in ("mean", "std"):
        writer.add_array(f"clip.vision.image_{key}", [0.5] * 3)
    square = ("attn_q", "attn_k", "attn_v", "attn_out", "ffn_up", "ffn_down")
    shapes = {f"v.blk.0.{name}": (_WIDTH, _WIDTH) for name in square}
    shapes |= dict.fromkeys(("v.blk.0.ln1", "v.blk.0.ln2", "mm.soft_emb_norm"), (_WIDTH,))
    shapes |= {"v.patch_embd": (_WIDTH, 3, _PATCH, _PATCH), "v.position_embd": ((side // _PATCH) ** 2, _WIDTH)}
    random = np.random.default_rng(0)
    for name, shape in (shapes | {"mm.input_projection": (_WIDTH, HIDDEN)}).items():
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.1, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
