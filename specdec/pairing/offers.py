"""What to get for a model that has no drafter: a sibling's that can be moved, or a small model that can draft."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from specdec.checks.findings import AnyPair
from specdec.errors import SpecdecError
from specdec.formats.description import Drafter, Target
from specdec.formats.reader import read_drafter
from specdec.pairing.pairs import SMALLER_TO_DRAFT, pair_up, times_smaller, verify_pair
from specdec.pairing.siblings import MOVE_SECONDS, find_own_model, is_for_another_size, obstacles, runnable_copies
from specdec.progress import format_duration, format_size
from specdec.sources import names
from specdec.sources.published import PUBLISHED_TARGETS, SMALL_MODELS
from specdec.sources.reference import HubReference
from specdec.sources.resolve import open_source

_MOST_TRIED = 6  # each costs a few requests


class Offer(BaseModel):
    drafter: str  # a sibling's drafter, or a small model
    trained_for: str | None = None  # that sibling
    download_bytes: int
    seconds: float = 0  # of moving, at most
    command: list[str]

    def __str__(self) -> str:
        download = f"a download of {format_size(self.download_bytes)}" if self.download_bytes else "no download"
        if not self.trained_for:
            return f"A small model of the family can draft for it, with {download}:"
        time = f"up to {format_duration(self.seconds)}, and a few more to measure it"
        return f"The drafter of {self.trained_for} can be moved to it. That takes {download}, {time}:"


def offer_to_move(target: Target, drafters: Iterable[Drafter], nearby: Sequence[Path]) -> Offer | None:
    """The first that can be, of these `drafters` on this machine and then of the family's published ones."""
    for drafter in _and_published(drafters, target) if target.format == "gguf" else ():
        if drafter.format != "safetensors" or not is_for_another_size(pair := pair_up(drafter, target)):
            continue
        if any(obstacles(pair, None)) or not (own := find_own_model(pair, nearby)) or any(obstacles(pair, own)):
            continue
        # Beside the model, tune finds it.
        beside = Path() if target.source.repo else Path(target.source.reference).parent
        folder = beside / f"{Path(target.label).name.removesuffix('.gguf')}-DFlash"
        models = [drafter.source.reference, "--target", target.source.reference, "--trained-for", own.source.reference]
        return Offer(
            drafter=drafter.source.reference,
            trained_for=pair.trained_for,
            download_bytes=drafter.download_bytes + own.download_bytes,
            seconds=MOVE_SECONDS,
            command=["specdec", "adapt", *models, "-o", str(folder)],
        )
    return None


def offer_small_model(target: Target) -> Offer | None:
    for repo in _of_family(SMALL_MODELS, target):
        model = next(runnable_copies(repo, ()), None)
        if model and times_smaller(model, target) > SMALLER_TO_DRAFT and verify_pair(AnyPair(model, target)).compatible:
            command = ["specdec", "tune", target.source.reference, "--drafter", model.source.reference]
            return Offer(drafter=model.source.reference, download_bytes=model.download_bytes, command=command)
    return None


def _and_published(drafters: Iterable[Drafter], target: Target) -> Iterator[Drafter]:
    yield from drafters
    first_of = {model: repo for repo, model in reversed(PUBLISHED_TARGETS.items())}
    for model in _of_family(first_of, target):
        with suppress(SpecdecError):
            yield read_drafter(open_source(HubReference(first_of[model])))


def _of_family(models: Iterable[str], target: Target) -> list[str]:
    """Those of its generation come first, and the smallest of them. A name is only a hint: the tokenizer decides."""

    def shared_words(model: str) -> int:
        return max(names.shared_start(names.words(model), names.words(name)) for name in target.all_names)

    def size(model: str) -> list[float]:
        return [float(word) for word in names.words(model) if word[0].isdigit()]

    related = [model for model in models if shared_words(model)]
    return sorted(related, key=lambda model: (-min(shared_words(model), 2), size(model)))[:_MOST_TRIED]
