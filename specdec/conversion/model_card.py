"""Put a model card beside a converted drafter."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from specdec import own_files, progress
from specdec.checks.findings import Pair
from specdec.conversion.drafter import Converted
from specdec.conversion.gguf.draft_vocab import CutHead
from specdec.errors import InputError
from specdec.formats.description import Model
from specdec.quoting import markdown_text
from specdec.version import __version__


def write_model_card(pair: Pair, converted: Path, made: Converted) -> None:
    """A folder gets a README.md. A GGUF's card bears its name, since the folder may hold other models."""
    card = converted / "README.md" if converted.is_dir() else converted.with_name(f"{converted.stem}.README.md")
    drafter, target = pair.drafter, pair.target
    facts = {
        "Original drafter": _origin(drafter),
        "Original's content": drafter.source.identity(drafter.files),
        "Trained for": pair.trained_for or "not stated",
        "Converted for": _origin(target),
        "Type": made.quant,
        **({"Output head": _head_text(made.head)} if made.head else {}),
        "Longest draft (n-max)": str(drafter.longest_draft),
        "Converter": f"specdec {__version__}",
    }
    if drafter.source.repo:
        del facts["Original's content"]
    bases = [repo for repo in (pair.trained_for or target.source.repo, drafter.source.repo) if repo]
    try:
        own_files.write_text(card, _card_text(converted.name, "exl3" if converted.is_dir() else "gguf", bases, facts))
    except InputError as error:
        progress.note(f"{error.message}, so it stays as it is. To get a new card, remove it.")


def _head_text(head: CutHead) -> str:
    if head.chosen_from == "nothing":
        return f"Cut to {head.rows:,} of the target's rows, shared among all major scripts"
    return f"Cut to {head.rows:,} of the target's rows. They reveal words of the text that they were chosen from"


def _origin(model: Model) -> str:
    """Never a local path: the card is for publishing."""
    return f"{model.label} at {model.source.commit}" if model.source.commit else model.label


def _card_text(title: str, kind: str, base_models: Sequence[str], facts: Mapping[str, str]) -> str:
    """`kind` is gguf or exl3."""
    from huggingface_hub import ModelCardData

    metadata = ModelCardData(
        base_model=list(base_models) or None,
        base_model_relation="quantized" if len(base_models) > 1 else None,  # or the Hub takes it for a merge
        tags=["dflash", "speculative-decoding", "draft-model", kind],
    )
    lines = [
        f"---\n{metadata.to_yaml()}\n---",
        f"\n# {markdown_text(title)}\n",
        "A DFlash drafter for speculative decoding. It speeds up its target and generates nothing by itself.",
        "The original drafter's licence applies.\n",
        "| Provenance | |\n| --- | --- |",
        *(f"| {label} | {markdown_text(value)} |" for label, value in facts.items()),
    ]
    return "\n".join(lines) + "\n"
