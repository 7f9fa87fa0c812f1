"""Choose the reader for a source's format."""

import struct
from collections.abc import Mapping

from specdec.formats.description import Drafter, Sidecar, Target, Tensor
from specdec.formats.gguf_drafter import read_gguf_drafter
from specdec.formats.gguf_header import read_gguf
from specdec.formats.hf_config import is_drafter_architecture, read_config
from specdec.formats.hf_drafter import is_hf_drafter, read_hf_drafter
from specdec.formats.integrity import MAX_VOCABULARY
from specdec.formats.safetensors_header import read_weights
from specdec.formats.sidecars import sidecar_kind
from specdec.formats.targets import read_gguf_target, read_hf_target, read_sidecar
from specdec.sources.source import Source


def read_any_drafter(source: Source) -> Drafter | Sidecar:
    if source.gguf and (kind := sidecar_kind(header := read_gguf(source))):
        return read_sidecar(source, header, kind)
    return read_drafter(source)


def read_drafter(source: Source) -> Drafter:
    """One of DFlash's family."""
    return read_gguf_drafter(source) if source.gguf else read_hf_drafter(source)


def read_model(source: Source) -> Drafter | Target:
    """A drafter or a target, whichever the files hold."""
    if source.gguf:
        header = read_gguf(source)
        if kind := sidecar_kind(header):
            return read_sidecar(source, header, kind)
        is_drafter = is_drafter_architecture(header.require("general.architecture", str))
    else:
        is_drafter = is_hf_drafter(source, read_config(source))
    return read_drafter(source) if is_drafter else read_target(source)


def read_target(source: Source) -> Target:
    return read_gguf_target(source) if source.gguf else read_hf_target(source)


def stored_tensors(drafter: Drafter | Sidecar) -> Mapping[str, Tensor]:
    """An EXL3 matrix is stored as several: packed integers, and their scales."""
    return read_weights(drafter.source, drafter.weight_files).tensors if drafter.format == "exl3" else drafter.tensors


def read_token_map(drafter: Drafter) -> tuple[int, ...] | None:
    """d2t: the target's token for each row of a cut head. None if there is no such list that can be read."""
    tensor, rows = drafter.tensors.get("d2t"), drafter.draft_vocab_size
    if not tensor or drafter.damage or tensor.dtype != "I64" or tensor.size != 8 * rows or rows > MAX_VOCABULARY:
        return None
    stored = struct.unpack(f"<{rows}q", drafter.source.read(tensor.file, tensor.offset, tensor.size)) if rows else ()
    # A checkpoint holds each id's distance from its row.
    return stored if drafter.format == "gguf" else tuple(row + distance for row, distance in enumerate(stored))
