"""The target's embeddings and output head, for a drafter that is to carry its own."""

import hashlib
from collections.abc import Mapping

from gguf import GGMLQuantizationType

from specdec.conversion.gguf.tensors import OutputTensor, Rows, converted, copied, with_own_mask
from specdec.errors import InputError
from specdec.formats import safetensors_header
from specdec.formats.description import Drafter, Target, Tensor
from specdec.formats.gguf_header import read_gguf
from specdec.formats.hf_config import read_config
from specdec.formats.integrity import blank_tensors, damaged
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD
from specdec.textfiles import read_json_object

_EMBEDDING_NAMES = tuple(
    f"{prefix}embed_tokens.weight"
    for prefix in ("model.", "model.language_model.", "language_model.model.", "thinker.model.", "")
)
_HEAD_NAMES = ("lm_head.weight", "language_model.lm_head.weight", "thinker.lm_head.weight")
_HADAMARD_LISTS = ("prism.hadamard.weight_names", "prism.hadamard.inverse_weight_names")
_SAMPLE_BYTES = 2**16


def borrowed_tables(drafter: Drafter, target: Target, *, head_only: bool = False) -> dict[str, Tensor]:
    """Where in the target's files the tables that the drafter lacks are. Only headers are read."""
    wanted = [name for name in ([HEAD] if head_only else [EMBEDDINGS, HEAD]) if name not in drafter.tensors]
    if not wanted:
        return {}
    found = _of_gguf(target) if target.format == "gguf" else _of_checkpoint(target)
    shape = (target.vocab_size, target.hidden_size)
    tables = {name: tensor for name in wanted if (tensor := found.get(name)) and tensor.shape == shape}
    if len(tables) < len(wanted):
        raise InputError(
            f"{target.label} has no {'' if head_only else 'embeddings and '}output head that specdec can copy",
            detail="The rows must be floats in safetensors, or of one of llama.cpp's GGUF types, "
            "without a separate scale or a Hadamard fold.",
            fix="Name another GGUF of the target, or its repository with the weights.",
        )
    return tables


def table_tensors(
    drafter: Drafter, target: Target, tables: Mapping[str, Tensor], matrix_type: GGMLQuantizationType, ids: Rows = None
) -> list[OutputTensor]:
    """A GGUF's tables are copied as they are, unless a row has to be replaced. `ids` are the head's rows."""
    for name in blank_tensors(target.source, tables, target.vocab_size):
        raise damaged(target.label, f"Its {name} ends in zeros, as an unfinished download leaves it.")
    rows = {HEAD: ids}
    return [
        copied(target.source, name, tensor, rows.get(name))
        if target.format == "gguf" and not (drafter.mask_embedding and name == EMBEDDINGS)
        else with_own_mask(drafter, converted(target.source, name, tensor, matrix_type, rows=rows.get(name)))
        for name, tensor in tables.items()
    ]


def fingerprint(target: Target, tables: Mapping[str, Tensor]) -> str:
    """Tells the tables of two fine-tunes apart, which their metadata does not."""
    samples = (target.source.read(t.file, t.offset, min(t.size, _SAMPLE_BYTES)) for t in tables.values())
    return hashlib.sha256(b"".join(samples)).hexdigest()[:16]


def _of_gguf(target: Target) -> dict[str, Tensor]:
    """Only tables whose rows mean the same in another file."""
    header = read_gguf(target.source)
    tensors = header.tensors
    folded = {name for key in _HADAMARD_LISTS for name in header.items(key, str)}
    stored_as = {EMBEDDINGS: EMBEDDINGS, HEAD: HEAD if HEAD in tensors else EMBEDDINGS}
    return {
        name: tensors[own]
        for name, own in stored_as.items()
        if own in tensors.keys() - folded
        and not tensors[own].dtype.startswith("TYPE_")
        and not any(stem.replace(".weight", ".scale") in tensors for stem in (name, own))
    }


def _of_checkpoint(target: Target) -> dict[str, Tensor]:
    source, files = target.source, target.weight_files
    if len(files) > 1 and safetensors_header.INDEX in source.files:  # spare the other shards' headers
        places = read_json_object(source.path(safetensors_header.INDEX))["weight_map"]
        files = tuple({places[name] for name in (*_EMBEDDING_NAMES, *_HEAD_NAMES) if name in places})
    tensors = safetensors_header.read_weights(source, files).tensors
    embeddings, head = (
        next((tensors[name] for name in names if name in tensors), None) for names in (_EMBEDDING_NAMES, _HEAD_NAMES)
    )
    if not head and read_config(source).get("tie_word_embeddings", True):
        head = embeddings
    found = {EMBEDDINGS: embeddings, HEAD: head}
    return {name: t for name, t in found.items() if t and t.dtype in safetensors_header.FLOAT_SIZES}
