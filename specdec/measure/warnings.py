"""What makes a sweep's figures less trustworthy than they look."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, median

from specdec.catalog import NO_DRAFTING
from specdec.measure.measurements import Measurements, Run, total
from specdec.measure.telemetry import BUSY_SHARE
from specdec.results.result import Sample

_LOOP_WINDOW = 160
_STRETCH = 40  # characters
_LOOP_REPEATS = 3
_SHORT_ANSWER = 32
_MOSTLY_REASONING = 0.8
_SLOWDOWN = 0.1


def is_looping(text: str) -> bool:
    """Whether most of the answer says again what it has said, or it ends in one stretch said over and over."""
    stretches = [text[start : start + _STRETCH] for start in range(len(text) - _STRETCH)]
    if len(set(stretches)) < len(stretches) / 2:
        return True
    lines = Counter("".join(filter(str.isalnum, line)) for line in text.splitlines())  # whatever their punctuation
    if sum(len(line) * count for line, count in lines.items() if count > _LOOP_REPEATS) > len(text) / 3:
        return True
    for period in range(1, len(text) // _LOOP_REPEATS + 1):
        span = max(_LOOP_WINDOW, _LOOP_REPEATS * period)
        if span <= len(text) and text[-span:-period] == text[period - span :]:
            return True
    return False


def find_warnings(measurements: Measurements, places: Sequence[str], *, repeatable: bool) -> Iterator[str]:
    """`places` say where each prompt is in its file."""
    runs = [run for setting in measurements.measured() for run in measurements.runs[setting.id]]
    if whole := [sample for run in runs for sample in run.samples if not sample.stands_for]:
        yield from _answers(whole, places)
    yield from _busy_machine(runs)
    if any(run.throttled for run in runs):
        yield "The GPU throttled, from heat or its power supply."
    # Where the passes differ in their prompts, only plain decoding shows the machine's speed.
    steady = [each for each in measurements.measured() if each.method == NO_DRAFTING or not measurements.in_shares]
    yield from _slowing(measurements.comparison(steady).pass_effects.tolist() if steady else [])
    yield from _placement(measurements)
    if repeatable:
        yield from _changed_answers(measurements)


def _answers(samples: Sequence[Sample], places: Sequence[str]) -> Iterator[str]:
    if looping := dict.fromkeys(places[sample.prompt] for sample in samples if sample.looping):
        yield f"The answer to {', '.join(looping)} of the prompts repeats itself, which inflates acceptance."
    if (typical := median(sample.tokens for sample in samples)) < _SHORT_ANSWER:
        yield f"The answers are very short ({typical:.0f} tokens), so their speed says little about longer ones."
    share = sum(sample.reasoning_share * sample.tokens for sample in samples) / total(samples, "tokens")
    has_answered = 2 * sum(sample.reasoning_share < 1 for sample in samples) >= len(samples)  # or the verdict says it
    if share >= _MOSTLY_REASONING and has_answered:
        yield (
            f"About {share:.0%} of the measured tokens were reasoning, where acceptance can be far from the answer's. "
            "To measure answers, use --no-thinking or a larger --max-tokens."
        )


def _busy_machine(runs: Sequence[Run]) -> Iterator[str]:
    if (share := fmean(run.others_cpu_share for run in runs)) > BUSY_SHARE:
        yield f"The machine was busy: other programs used {share:.0%} of its CPU. Close them for truer figures."


def _slowing(pass_effects: Sequence[float]) -> Iterator[str]:
    half = len(pass_effects) // 2
    if half and (drop := 1 - math.exp(fmean(pass_effects[-half:]) - fmean(pass_effects[:half]))) > _SLOWDOWN:
        yield (
            f"The machine slowed by about {drop:.0%} during the sweep, as throttling or a shared host does. "
            "Speed-ups allow for that as far as all settings slowed alike."
        )


def _placement(measurements: Measurements) -> Iterator[str]:
    """Between trials it may differ, as a drafter takes room; that is a cost of drafting, and no flaw."""
    for name, runs in measurements.runs.items():
        places = dict.fromkeys(run.placement for run in runs if run.placement)
        if len(places) > 1:
            yield (
                f"The engine placed the target differently from start to start of {name} ({'; '.join(places)}). "
                "Something else took or freed GPU memory meanwhile: stop it, and measure again."
            )
            return


def _changed_answers(measurements: Measurements) -> Iterator[str]:
    plain: set[tuple[int, str]] = set()
    drafted: set[tuple[int, str]] = set()
    for setting in measurements.measured():
        answers = plain if setting.method == NO_DRAFTING else drafted
        whole = (sample for sample in measurements.samples(setting.id) if not sample.stands_for)
        answers.update((sample.prompt, sample.text_digest) for sample in whole)
    compared = dict(plain).keys() & dict(drafted).keys()
    if changed := compared & dict(drafted - plain).keys():
        yield (
            f"Greedy output differs with drafting on {len(changed)} of {len(compared)} prompts. "
            "Engines round differently when they check several tokens at once; read a few answers if it matters to you."
        )
