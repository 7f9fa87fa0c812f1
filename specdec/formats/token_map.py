"""Read d2t, which says for each row of a cut head which of the target's tokens it stands for."""

import struct

from specdec.formats.description import Drafter
from specdec.formats.integrity import MAX_VOCABULARY


def read_token_map(drafter: Drafter) -> tuple[int, ...] | None:
    """None if the drafter has no such list, or not in a form that can be read."""
    tensor, rows = drafter.tensors.get("d2t"), drafter.draft_vocab_size
    if not tensor or drafter.damage or tensor.dtype != "I64" or tensor.size != 8 * rows or rows > MAX_VOCABULARY:
        return None
    stored = struct.unpack(f"<{rows}q", drafter.source.read(tensor.file, tensor.offset, tensor.size)) if rows else ()
    # A checkpoint holds each id's distance from its row.
    return stored if drafter.format == "gguf" else tuple(row + distance for row, distance in enumerate(stored))
