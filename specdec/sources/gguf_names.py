"""Choose among GGUFs by their names, as llama.cpp does: a model, its quant, and the drafters that lie beside it."""

import re
from collections.abc import Iterable

from specdec.catalog import DFLASH, EAGLE3, MTP
from specdec.errors import InputError

SPLIT_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$", re.IGNORECASE)
BLOCK_DRAFTERS = (DFLASH, "dspark")
DRAFTER_PREFIXES = (*BLOCK_DRAFTERS, MTP, EAGLE3)


class SeveralFilesError(InputError):
    """A name fits several GGUFs."""

    choices: tuple[str, ...] = ()


def gguf_candidates(files: Iterable[str]) -> list[str]:
    """The GGUFs that are models: no vision projectors or importance matrices, and one name for a split file."""
    return [
        name
        for name in files
        if name.lower().endswith(".gguf")
        and not re.search("mmproj|imatrix[^/-]*$", name.lower())
        and not ((part := SPLIT_PART.search(name)) and int(part[1]) > 1)
    ]


def drafter_prefix(name: str) -> str | None:
    """The method that a name such as `mtp-model.gguf` starts with."""
    prefix, dash, _ = name.rpartition("/")[2].lower().partition("-")
    return prefix if dash and prefix in DRAFTER_PREFIXES else None


def without_prefix(name: str) -> str:
    """The name of the model that such a drafter is for."""
    return name.rpartition("/")[2].partition("-")[2]


def choose_gguf(
    files: tuple[str, ...], label: str, *, file: str = "", quant: str | None = None, prefer: tuple[str, ...] = ()
) -> str | None:
    """The GGUF that a reference means, or None if it means the folder's config and safetensors.

    `prefer` holds the prefixes of the drafters that are wanted. Without any, a model is wanted.
    """
    if file:
        return None if file.endswith((".safetensors", ".json")) else SPLIT_PART.sub(r"-00001-of-\2.gguf", file)
    every = _preferred(gguf_candidates(files), prefer)
    if not quant and (not every or ("config.json" in files and any(name.endswith(".safetensors") for name in files))):
        return None
    tag = re.compile(rf"(?<![a-z0-9]){re.escape(quant or '')}(?![a-z0-9_])", re.IGNORECASE)
    matching = [name for name in every if not quant or tag.search(name)]
    if len(matching) == 1:
        return matching[0]
    choices = matching or every
    among = " among its drafters" if prefer and any(map(drafter_prefix, choices)) else ""
    error = SeveralFilesError(
        f"{label} has {'several' if matching else 'no'} {quant + ' ' if quant else ''}GGUF files{among}",
        detail="\n".join(choices[:30]),
        fix=f"Name one, such as {label}/{choices[0]}" if choices else f"Leave out :{quant}, or name a GGUF repository.",
    )
    error.choices = tuple(matching)
    raise error


def _preferred(files: list[str], prefer: tuple[str, ...]) -> list[str]:
    if any(drafter_prefix(name) in prefer for name in files):
        # `model-DFlash.gguf` beside `dflash-model.gguf` is a drafter too, but `model-MTP.gguf` is a whole model.
        telling = [method for method in prefer if method != MTP]
        return [
            name
            for name in files
            if drafter_prefix(name) in prefer or any(method in name.rpartition("/")[2].lower() for method in telling)
        ]
    return [name for name in files if not drafter_prefix(name)] or files
