"""Work out which model a drafter was trained for."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from specdec.sources.published import published_target
from specdec.sources.source import Source
from specdec.textfiles import read_text

_REPO = r"\w[\w.-]*/\w(?:[\w.-]*\w)?"
_DRAFTER_NAME = re.compile(r"dflash|dspark|eagle|draft|speculator", re.IGNORECASE)
# Only a model that the prose calls the target counts: cards also link to baselines and data sets.
_CALLED_TARGET = re.compile(
    r"(?:target(?: model)?(?: is)?|draft(?:er| model) for|paired with)[\s*`:\[]*"
    rf"(?:[^\]\n]*\]\(https://huggingface\.co/|https://huggingface\.co/|(?<=[`\[]))({_REPO})",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class IntendedTarget:
    repo: str
    how: str


def find_intended_targets(source: Source) -> list[IntendedTarget]:
    """The candidates from the best evidence there is. Anything but exactly one means "unsure"."""
    metadata, prose = read_card(source)
    bases = _base_models(metadata)
    evidence: tuple[tuple[str, list[str | None]], ...] = (
        ("base_model in its model card", [*bases]),
        ("the text of its model card", _CALLED_TARGET.findall(prose)),
        ("the table of published drafters", [published_target(source.repo or "")]),
        ("the published drafter that its card names as its base", [published_target(base) for base in bases]),
    )
    ambiguous: list[IntendedTarget] = []
    for how, names in evidence:
        repos = {name.lower(): name for name in names if name and not is_drafter_name(name)}
        found = [IntendedTarget(repo, how) for repo in repos.values()]
        if len(found) == 1 and (not ambiguous or found[0].repo in (other.repo for other in ambiguous)):
            return found
        ambiguous = ambiguous or found
    return ambiguous


def card_base_models(source: Source) -> list[str]:
    metadata, _ = read_card(source)
    return _base_models(metadata)


def is_drafter_name(name: str) -> bool:
    return _DRAFTER_NAME.search(name) is not None


def is_repo_name(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(_REPO, text, re.ASCII) is not None


def read_card(source: Source) -> tuple[dict[str, Any], str]:
    """Its metadata and its prose."""
    text = read_text(source.path("README.md")) if "README.md" in source.files else ""
    if text.lstrip().startswith("---\n") and "\n---" in text:  # or the library complains on standard error
        # ModelCard's parent: it does not reject a card for fields that are of no use here.
        from huggingface_hub import RepoCard
        from yaml import YAMLError

        with suppress(YAMLError, ValueError, TypeError, RecursionError):
            card = RepoCard(text)
            return vars(card.data), card.text
    return {}, text


def _base_models(metadata: dict[str, Any]) -> list[str]:
    named: Any = metadata.get("base_model")
    return list(filter(is_repo_name, named if isinstance(named, list) else [named]))
