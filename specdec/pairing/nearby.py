"""Find what may draft for a target among the models that are on this machine already."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from specdec.errors import SpecdecError
from specdec.formats.description import Drafter, Sidecar, Target
from specdec.formats.reader import read_model
from specdec.pairing.pairs import pair_up_any, verify_pair
from specdec.sources import hub_cache, names, ollama
from specdec.sources.gguf_names import gguf_candidates
from specdec.sources.resolve import open_source
from specdec.sources.source import LocalSource

_MOST_READ = 24  # each costs a header
_SMALLER = 5  # how many times smaller than its target a draft model must be to pay


def models_nearby(target: Target) -> Iterator[Drafter | Target]:
    """The drafters that fit it, and much smaller models with a vocabulary of its size. Known by their content."""
    size = sum(map(target.source.size, target.weight_files))
    places = [place for place in dict.fromkeys(_places(target)) if 0 < _size(place) < size]
    for place in sorted(places, key=_size)[:_MOST_READ]:
        with suppress(SpecdecError, OSError):  # a stranger among the files is no fault of this run
            model = read_model(open_source(place))
            if isinstance(model, Drafter | Sidecar):
                if verify_pair(pair_up_any(model, target)).compatible:
                    yield model
            elif model.format == target.format and _is_small_relative(model, target):
                yield model


def _places(target: Target) -> Iterator[Path]:
    """Whatever lies beside it; and in the stores of the Hub's client and of Ollama, what bears its family's name."""
    if isinstance(target.source, LocalSource):
        folder = target.source.folder if target.source.gguf else target.source.folder.resolve().parent
        with suppress(OSError):
            yield from (folder / name for name in gguf_candidates(file.name for file in folder.glob("*.gguf")))
            yield from (config.parent for config in folder.glob("*/config.json"))
    family = {names.words(name)[:1] for name in target.all_names}
    stored = {**hub_cache.gguf_files(), **ollama.weights_by_name()}
    yield from (place for name, place in stored.items() if names.words(name)[:1] in family)


def _size(place: Path) -> int:
    files = place.glob("*.safetensors") if place.is_dir() else [place]
    return sum(file.stat().st_size for file in files if file.is_file())


def _is_small_relative(model: Target, target: Target) -> bool:
    """Weights are compared in proportion only, and whatever their type."""
    own, whole = (each.depth * each.hidden_size**2 for each in (model, target))
    return _SMALLER * own < whole and math.isclose(model.vocab_size, target.vocab_size, rel_tol=0.01)
