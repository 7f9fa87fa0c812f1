"""What llama.cpp's loader, or its first pass, insists on in a GGUF whose tensors have the right shapes."""

from collections.abc import Iterator

from specdec.checks.findings import Finding, Pair
from specdec.checks.fixes import lacks_block_size, repair_fix
from specdec.formats import gguf_keys as keys
from specdec.formats.description import Drafter, Target
from specdec.formats.tensor_layout import narrow_vectors
from specdec.formats.tokenizer_families import FAMILIES


def header(pair: Pair) -> Iterator[Finding]:
    if pair.drafter.format == "gguf":
        for problem in _header_problems(pair.drafter):
            yield Finding("header", "error", f"{problem}, so llama.cpp won't run the file.", repair_fix(pair))


def vectors(pair: Pair) -> Iterator[Finding]:
    if pair.drafter.format == "gguf" and (narrow := narrow_vectors(pair.drafter)):
        message = f"{len(narrow)} vectors, such as {narrow[0]}, are stored in 16 bits: llama.cpp would abort."
        yield Finding("tensors", "error", message, repair_fix(pair))


def pre_tokenizer(pair: Pair) -> Iterator[Finding]:
    if name := doubtful_pre_tokenizer(pair.drafter, pair.target):
        message = f"The pre-tokenizer {name!r} is not the target's. An engine that does not know it rejects the file."
        yield Finding("header", "unchecked", message, repair_fix(pair))


def doubtful_pre_tokenizer(drafter: Drafter, target: Target) -> str | None:
    """Forks have names of their own. The target's is safe, since the engine loads that too."""
    own, targets = drafter.gguf_values.get(keys.PRE_TOKENIZER), (target.tokenizer_values or {}).get(keys.PRE_TOKENIZER)
    if own is None or targets is None or own == targets:
        return None
    name = str(own.decode())
    return None if name in ("", "default", *(family.pre for family in FAMILIES)) else name


def _header_problems(drafter: Drafter) -> Iterator[str]:
    values = drafter.gguf_values
    if mistyped := [key for key, value in values.items() if keys.retyped(key, value) != value]:
        yield f"The numbers under {', '.join(mistyped)} are stored in the wrong type"
    if drafter.vocabulary and not keys.has_whole_tokenizer(values):
        yield "The tokenizer lacks its kind or its merges"
    if "dflash.rope.dimension_sections" in values and (count := len(drafter.rope.sections or ())) != 4:
        yield f"There are {count} rope sections, not 4"
    if lacks_block_size(drafter):
        yield "The DFlash2 head has no block size"
    if drafter.has_other_attention:
        return
    stated = values.get("dflash.attention.value_length")
    size = stated.decode() if stated else drafter.hidden_size // max(drafter.heads, 1)
    if size != drafter.head_size:
        yield f"Attention values are taken to be of size {size}, and keys of {drafter.head_size}"
    if keys.MTP_LAYERS in values and values[keys.MTP_LAYERS].decode():
        yield f"{keys.MTP_LAYERS} sets some of the drafter's layers aside as an MTP head"
