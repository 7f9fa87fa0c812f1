"""Write the adapted drafter in its original's layout, with a card."""

import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from specdec import own_files, storage
from specdec.adaptation.moved_drafter import WEIGHTS
from specdec.adaptation.result import Adapted
from specdec.checks.findings import Pair
from specdec.conversion.model_card import card_text, origin_of
from specdec.errors import InputError
from specdec.formats.description import Drafter
from specdec.formats.hf_config import CONFIG, read_config
from specdec.formats.safetensors_header import INDEX
from specdec.sources.intended_target import read_card
from specdec.version import __version__

if TYPE_CHECKING:
    from torch import Tensor

_CARD = "README.md"
_SIGNATURE = "<!-- Written by specdec adapt. -->"
_LEGAL = re.compile(r"(licen[sc]e|notice|copying)[^/]*", re.IGNORECASE)
_LICENCE_FIELDS = ("license", "license_name")
_TRAINED = "A DFlash drafter for speculative decoding, fine-tuned on its target's answers to one user's prompts."
_MOVED = """A DFlash drafter for speculative decoding, moved from the model that it was trained for to another.
It holds the first model's embeddings and part of its output head, so that model's licence applies too."""
_PRIVATE = """**These weights have seen that user's text, and may give parts of it away.**
Share them only as you would share the prompts and their answers."""


def require_place(folder: Path, names: Sequence[str], *, force: bool) -> None:
    """A new or empty folder, an output that a kill left unfinished, or with `force` a whole one."""
    storage.require_writable(folder / _CARD)
    if not folder.exists() or all(file.name.endswith(".partial") for file in folder.iterdir()):
        return
    is_own = (folder / _CARD).is_file() and _SIGNATURE.encode() in (folder / _CARD).read_bytes()
    if not is_own or ((folder / CONFIG).exists() and not force):
        fix = "Choose another folder, or add --force to replace it." if is_own else "Name a new or an empty folder."
        raise InputError(f"{folder} exists already", fix=fix)
    for name in () if force else (_CARD, *names):
        own_files.require_replaceable(folder / name, "Choose another folder, or add --force to replace it.")
    for file in _other_weights(folder, names):
        own_files.require_replaceable(file, "It would be loaded with the new drafter. Move it, or use another folder.")


def file_names(drafter: Drafter, *, is_moved: bool = False) -> list[str]:
    """Of the output, but for its card."""
    source = drafter.source
    legal = [name for name in source.files if _LEGAL.fullmatch(name)]
    if is_moved:
        return [CONFIG, WEIGHTS, *legal]
    has_code = "auto_map" in read_config(source)  # other programs load it; specdec never does
    beside = [name for name in source.files if name == INDEX or (has_code and name.endswith(".py"))]
    return list(dict.fromkeys((*drafter.files, *legal, *(name for name in beside if "/" not in name))))


def copy_legal_files(drafter: Drafter, folder: Path) -> None:
    for name in filter(_LEGAL.fullmatch, drafter.source.files):
        shutil.copyfile(drafter.source.path(name), folder / name)


def _other_weights(folder: Path, names: Sequence[str]) -> list[Path]:
    """Those that no file of the new drafter replaces."""
    return [file for file in (*folder.glob("*.safetensors"), *folder.glob(INDEX)) if file.name not in names]


def write_drafter(drafter: Drafter, changes: Iterable[tuple[str, "Tensor"]], folder: Path) -> None:
    """A copy of the original's files, with the changes added to the tensors where they lie."""
    import torch

    source, types = drafter.source, {"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32}
    with storage.replacing(folder) as partial:
        partial.mkdir()
        for name in file_names(drafter):
            shutil.copyfile(source.path(name), partial / name)
        for name, change in changes:
            tensor = drafter.tensors[name]
            stored = torch.frombuffer(
                bytearray(source.read(tensor.file, tensor.offset, tensor.size)), dtype=types[tensor.dtype]
            )
            stored += change.flatten().cpu()
            with (partial / tensor.file).open("r+b") as file:
                file.seek(tensor.offset)
                file.write(stored.view(torch.uint8).numpy().data)
        storage.remove(folder)


def publish(adapted: Path, pair: Pair, result: Adapted, *, force: bool) -> None:
    """An earlier output is replaced, and what the user has put beside it stays."""
    folder, names = Path(result.output), [file.name for file in adapted.iterdir()]
    try:
        require_place(folder, names, force=force)  # again, after so long
    except InputError as error:
        error.detail = "The work is kept: the same command with another -o only writes the drafter."
        raise
    # The card marks the folder as an output, and the config, which comes last, makes it a drafter.
    (folder / CONFIG).unlink(missing_ok=True)
    own_files.write_text(folder / _CARD, _card(pair, result), force=force)
    for file in _other_weights(folder, names):
        own_files.remove(file)
    for file in sorted(adapted.iterdir(), key=lambda file: file.name == CONFIG):
        with own_files.writing(folder / file.name, force=force) as partial:
            shutil.copyfile(file, partial)


def _card(pair: Pair, result: Adapted) -> str:
    source, before, after = pair.drafter.source, result.before, result.after
    original, _ = read_card(source)
    licence = {key: original[key] for key in _LICENCE_FIELDS if isinstance(original.get(key), str)}
    # A moved drafter's lineage would be taken to mean that it is for its first model.
    bases = [repo for repo in ((pair.target.source.repo,) if result.fit else (source.repo, pair.trained_for)) if repo]
    lineage: dict[str, Any] = {"base_model": bases, "base_model_relation": "finetune"} if bases else {}
    first = f"on {result.trained_for}" if result.fit else "before"
    facts = {
        "Original drafter": origin_of(pair.drafter),
        "Original's licence, which applies": ", ".join(licence.values()) or "not stated in a card",
        **({"Moved from": str(result.trained_for)} if result.fit else {}),
        "Adapted to": origin_of(pair.target),
        f"Mean accepted length at n-max {result.n_max}, on held-out prompts": (
            f"{before.mean_accepted_length:.2f} {first}, {after.mean_accepted_length:.2f} after"
        ),
        "The same on general prompts": (
            f"{before.general_mean_accepted_length:.2f} {first}, {after.general_mean_accepted_length:.2f} after"
        ),
        "Trainer": f"specdec {__version__}",
    }
    prose = [f"{_SIGNATURE}\n{_MOVED if result.fit else _TRAINED}", *[_PRIVATE] * result.own_prompts]
    return card_text(Path(result.output).name, "\n\n".join(prose), facts, **lineage, **licence)
