"""Put a model card beside a converted drafter."""

from pathlib import Path

from specdec import progress, storage
from specdec.conversion.card_text import SIGNATURE, render_card
from specdec.formats.description import Model
from specdec.pairing.pairs import Opened
from specdec.version import __version__


def write_model_card(models: Opened, converted: Path, quant: str) -> None:
    """A folder gets a README.md. A GGUF's card bears its name, since the folder may hold other models."""
    card = converted / "README.md" if converted.is_dir() else converted.with_name(f"{converted.stem}.README.md")
    if card.exists() and not (card.is_file() and SIGNATURE.encode() in card.read_bytes()):
        progress.note(f"{card} was not written by specdec, so it stays as it is.")
        return
    drafter, target = models.drafter, models.target
    facts = {
        "Original drafter": _origin(drafter),
        "Original's content": drafter.source.identity((*drafter.metadata_files, *drafter.weight_files)),
        "Trained for": models.trained_for or "not stated",
        "Converted for": _origin(target),
        "Type": quant,
        "Longest draft (n-max)": str(drafter.longest_draft),
        "Converter": f"specdec {__version__}",
    }
    if drafter.source.repo:
        del facts["Original's content"]
    bases = [repo for repo in (models.trained_for or target.source.repo, drafter.source.repo) if repo]
    storage.write_text(card, render_card(converted.name, "exl3" if converted.is_dir() else "gguf", bases, facts))


def _origin(model: Model) -> str:
    """Never a local path: the card is for publishing."""
    return f"{model.label} at {model.source.commit}" if model.source.commit else model.label
