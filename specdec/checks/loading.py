"""What llama.cpp's loader, or its first pass, insists on in a GGUF whose tensors have the right shapes."""

from collections.abc import Iterator
from itertools import pairwise

from specdec.checks.findings import Finding, Pair, Severity
from specdec.checks.fixes import GET_AGAIN, lacks_block_size, repair_fix
from specdec.formats import gguf_keys as keys
from specdec.formats import loader_keys
from specdec.formats.description import Drafter, Target
from specdec.formats.gguf_header import DEFAULT_ALIGNMENT
from specdec.formats.tensor_layout import narrow_vectors

_LONGEST_VALUE = 60


def header(pair: Pair) -> Iterator[Finding]:
    if pair.drafter.format == "gguf":
        for problem in _header_problems(pair.drafter):
            yield Finding("header", "error", f"{problem}, so llama.cpp won't run the file.", repair_fix(pair))
        for problem in _lasting_problems(pair.drafter):
            yield Finding("header", "error", f"{problem}, so llama.cpp won't run the file.", GET_AGAIN)


def vectors(pair: Pair) -> Iterator[Finding]:
    if pair.drafter.format == "gguf" and (narrow := narrow_vectors(pair.drafter)):
        message = f"{len(narrow)} vectors, such as {narrow[0]}, are stored in 16 bits: llama.cpp would abort."
        yield Finding("tensors", "error", message, repair_fix(pair))


def pre_tokenizer(pair: Pair) -> Iterator[Finding]:
    if name := doubtful_pre_tokenizer(pair.drafter, pair.target):
        severity: Severity = "error" if pair.is_for_pinned_build else "unchecked"
        message = (
            f"The pre-tokenizer {name!r} is not the target's. An engine that does not know it rejects the file, "
            "as the llama.cpp that specdec builds does."
        )
        yield Finding("header", severity, message, repair_fix(pair))


def doubtful_pre_tokenizer(drafter: Drafter, target: Target) -> str | None:
    """Forks have names of their own. The target's is safe, since the engine loads that too."""
    own, targets = drafter.gguf_values.get(keys.PRE_TOKENIZER), (target.tokenizer_values or {}).get(keys.PRE_TOKENIZER)
    if own is None or own == targets:
        return None
    name = str(own.decode())
    return None if not name or name in loader_keys.PRE_TOKENIZERS else name


def _lasting_problems(drafter: Drafter) -> Iterator[str]:
    """Those that a new header would not mend."""
    tokens = list(filter(None, drafter.vocabulary.tokens if drafter.vocabulary else ()))
    if len(set(tokens)) < len(tokens):
        yield "The tokenizer lists a token twice"
    if any(tensor.offset % DEFAULT_ALIGNMENT for tensor in drafter.tensors.values()):
        yield f"The tensors are not aligned to {DEFAULT_ALIGNMENT} bytes"
    stated = drafter.gguf_values.get("general.alignment")
    alignment = stated.decode() if stated else DEFAULT_ALIGNMENT
    for one, after in pairwise(sorted(drafter.tensors.values(), key=lambda tensor: (tensor.file, tensor.offset))):
        if one.file == after.file and after.offset != one.offset + one.size + -one.size % alignment:
            yield "The tensors do not lie where their sizes and the alignment put them"
            return


def _header_problems(drafter: Drafter) -> Iterator[str]:
    values = drafter.gguf_values
    if mistyped := [key for key, value in values.items() if loader_keys.retyped(key, value) != value]:
        yield f"The numbers under {', '.join(mistyped)} are stored in the wrong type"
    for key in loader_keys.refused_keys(drafter):
        yield f"{key or 'A key without a name'} can't be {values[key].decode()!r:.{_LONGEST_VALUE}}"
    if drafter.vocabulary:
        yield from (f"The tokenizer {fault}" for fault in loader_keys.tokenizer_faults(values))
    if "dflash.rope.dimension_sections" in values and not _has_sound_sections(drafter):
        yield f"The rope sections {list(drafter.rope.sections or ())!r:.{_LONGEST_VALUE}} are not four parts of a head"
    if lacks_block_size(drafter):
        yield "The DFlash2 head has no block size"
    if drafter.has_other_attention:
        return
    if drafter.sliding_window and drafter.has_window_pattern and not any(drafter.sliding_layers):
        yield "There is a sliding window, and no layer that slides"
    stated = values.get("dflash.attention.value_length")
    size = stated.decode() if stated else drafter.hidden_size // max(drafter.heads, 1)
    if size != drafter.head_size:
        yield f"Attention values are taken to be of size {size}, and keys of {drafter.head_size}"
    if keys.MTP_LAYERS in values and values[keys.MTP_LAYERS].decode():
        yield f"{keys.MTP_LAYERS} sets some of the drafter's layers aside as an MTP head"


def _has_sound_sections(drafter: Drafter) -> bool:
    sections = drafter.rope.sections or ()
    if len(sections) != 4 or min(sections) < 0:
        return False
    return not any(sections) or (any(sections[:3]) and sum(sections) <= drafter.head_size)
