"""Which settings a sweep may try."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from specdec import progress
from specdec.errors import InputError
from specdec.tuning.protocol import NO_DRAFTING, Candidate, Option, Setting

AUTO: Literal["auto"] = "auto"
Lengths = list[int] | Literal["auto"] | None

_DEFAULT_N_MAX = (2, 4, 8)
_FIRST_RUNGS = (1, 3, 7)
_MAX_SETTINGS = 400
_UNIT_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_RANGE = re.compile(r"([1-9]\d{0,2})(?:-([1-9]\d{0,2}))?")


@dataclass(frozen=True)
class Plan:
    settings: Sequence[Setting]
    # For --n-max auto: the settings that differ in n-max alone, shortest first. Only some of them get measured.
    ladders: Sequence[Sequence[Setting]] = field(default=())

    def opening(self) -> list[Setting]:
        """The settings that are measured whatever the first results say."""
        skipped = {s.id for ladder in self.ladders for s in ladder[:-1] if s.n_max not in _FIRST_RUNGS}
        return [setting for setting in self.settings if setting.id not in skipped]


def parse_n_max(given: str | Sequence[int] | None) -> Lengths:
    if given is None:
        return None
    text = (given if isinstance(given, str) else ",".join(map(str, given))).strip(", ").lower()
    if text == AUTO:
        return AUTO
    ranges = [_RANGE.fullmatch(word) for word in re.split(r"[,;\s]+", text)]
    spans = [range(int(found[1]), int(found[2] or found[1]) + 1) if found else () for found in ranges]
    if not all(spans):
        raise InputError(
            f"{given!r} is not a list of draft lengths",
            fix="Write --n-max 2,4,8 or 1-15 or auto. No drafting is always measured.",
        )
    return sorted({n for span in spans for n in span})


def parse_budget(given: str | float | None) -> float | None:
    if given is None:
        return None
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", str(given).strip().lower())
    if not found or found[2] not in _UNIT_SECONDS or not float(found[1]):
        raise InputError(f"{given!r} is not a length of time", fix="Write --budget 90s, 10m or 1h.")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


def parse_variations(texts: Sequence[str]) -> dict[str, list[Option]]:
    """From `KEY=A,B`. Values that hold commas themselves are separated by `|`."""
    variations: dict[str, list[Option]] = {}
    for text in texts:
        key, _, rest = text.partition("=")
        values = [value.strip() for value in rest.split("|" if "|" in rest else ",")]
        if not key.strip("- ") or not all(values):
            raise InputError(f"{text!r} is not a setting with its values", fix="Write --vary p-min=0,0.5,0.75.")
        variations.setdefault(key.strip("- ").replace("_", "-"), []).extend(map(_typed, values))
    return variations


def _typed(text: str) -> Option:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    return text


def require_reachable(lengths: Lengths, longest: int) -> None:
    if isinstance(lengths, list) and max(lengths) > longest:
        raise InputError(
            f"this drafter can't draft {max(lengths)} tokens",
            detail=f"Its block holds {longest} beside the anchor token, and the engine would cut a longer draft short.",
            fix=f"Use an n-max from 1 to {longest}.",
        )


def make_plan(candidates: Sequence[Candidate], lengths: Lengths, vary: Mapping[str, Sequence[Option]]) -> Plan:
    """No drafting and every candidate at every length, each under every combination of the varied options."""
    shared = {key: values for key, values in vary.items() if not _concerns_drafting(key)}
    settings = [Setting(NO_DRAFTING + suffix, NO_DRAFTING, 0, None, options) for suffix, options in _combine(shared)]
    for_ngram = {key: values for key, values in vary.items() if key in shared or key.startswith("spec-ngram")}
    ladders = [
        [
            Setting(
                f"{candidate.name}-{n}{suffix}",
                candidate.method,
                n,
                candidate.drafter,
                {**candidate.options, **options},
            )
            for n in _lengths(candidate, lengths)
        ]
        for candidate in candidates
        for suffix, options in _combine(for_ngram if candidate.method == "ngram" else vary)
    ]
    settings += itertools.chain(*ladders)
    if len(settings) > _MAX_SETTINGS:
        raise InputError(
            f"these options make {len(settings)} settings", fix=f"Vary fewer at once: {_MAX_SETTINGS} is the limit."
        )
    return Plan(settings, ladders if lengths == AUTO else ())


def _lengths(candidate: Candidate, lengths: Lengths) -> Sequence[int]:
    if lengths is None:
        return sorted({min(n, candidate.longest) for n in _DEFAULT_N_MAX})
    if lengths == AUTO:
        return range(1, candidate.longest + 1)
    if not candidate.method.startswith(("dflash", "dspark")) or max(lengths) <= candidate.longest:
        return lengths
    require_reachable(lengths[:1], candidate.longest)
    progress.note(f"{candidate.name} drafts at most {candidate.longest} tokens, so its longer settings are left out.")
    return [n for n in lengths if n <= candidate.longest]


def _concerns_drafting(key: str) -> bool:
    return key in ("p-min", "tap-shift") or "draft" in key or key.startswith("spec-")


def _combine(vary: Mapping[str, Sequence[Option]]) -> Iterator[tuple[str, dict[str, Option]]]:
    """Each combination, with the part of a trial's id that tells it from the others."""
    choices = {key: list({str(value): value for value in values}.values()) for key, values in vary.items()}
    for values in itertools.islice(itertools.product(*choices.values()), _MAX_SETTINGS + 1):
        options = dict(zip(choices, values, strict=True))
        yield "".join(f",{key}={value}" for key, value in options.items() if len(choices[key]) > 1), options
