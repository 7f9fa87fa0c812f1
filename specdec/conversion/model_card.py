"""Put a model card beside a converted drafter."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from specdec import own_files, progress
from specdec.checks.findings import Pair
from specdec.conversion.drafter import Converted
from specdec.conversion.gguf.draft_vocab import CutHead
from specdec.errors import InputError
from specdec.formats.description import Model
from specdec.quoting import markdown_text
from specdec.version import __version__

_PROSE = (
    "A DFlash drafter for speculative decoding. It speeds up its target and generates nothing by itself.\n"
    "The original drafter's licence applies."
)


def write_model_card(pair: Pair, converted: Path, made: Converted) -> None:
    """A folder gets a README.md. A GGUF's card bears its name, since the folder may hold other models."""
    card = converted / "README.md" if converted.is_dir() else converted.with_name(f"{converted.stem}.README.md")
    drafter, target = pair.drafter, pair.target
    facts = {
        "Original drafter": origin_of(drafter),
        "Original's content": drafter.source.identity(drafter.files),
        "Trained for": pair.trained_for or "not stated",
        "Converted for": origin_of(target),
        "Type": made.quant,
        **({"Output head": _head_text(made.head)} if made.head else {}),
        "Longest draft (n-max)": str(drafter.longest_draft),
        "Converter": f"specdec {__version__}",
    }
    if drafter.source.repo:
        del facts["Original's content"]
    bases = [repo for repo in (pair.trained_for or target.source.repo, drafter.source.repo) if repo]
    relation = "quantized" if len(bases) > 1 else None  # or the Hub takes it for a merge
    tags = ["exl3" if converted.is_dir() else "gguf"]
    text = card_text(converted.name, _PROSE, facts, tags=tags, base_model=bases or None, base_model_relation=relation)
    try:
        own_files.write_text(card, text)
    except InputError as error:
        progress.note(f"{error.message}, so it stays as it is. To get a new card, remove it.")


def _head_text(head: CutHead) -> str:
    if head.chosen_from == "nothing":
        return f"Cut to {head.rows:,} of the target's rows, shared among all major scripts"
    return f"Cut to {head.rows:,} of the target's rows. They reveal words of the text that they were chosen from"


def origin_of(model: Model) -> str:
    """Never a local path: the card is for publishing."""
    return f"{model.label} at {model.source.commit}" if model.source.commit else model.label


def card_text(title: str, prose: str, facts: Mapping[str, str], *, tags: Sequence[str] = (), **metadata: Any) -> str:
    """Of any drafter that specdec writes. `metadata` has the Hub's fields; those that are None are left out."""
    from huggingface_hub import ModelCardData

    front = ModelCardData(tags=["dflash", "speculative-decoding", "draft-model", *tags], **metadata)
    lines = [
        f"---\n{front.to_yaml()}\n---",
        f"\n# {markdown_text(title)}\n",
        f"{prose}\n",
        "| Provenance | |\n| --- | --- |",
        *(f"| {label} | {markdown_text(value)} |" for label, value in facts.items()),
    ]
    return "\n".join(lines) + "\n"
