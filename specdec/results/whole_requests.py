"""The gain on whole requests. Drafting can slow the reading of a prompt, and an answer that loops flatters it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from specdec.results.result import Gain, Sample, Trial
from specdec.results.statistics import WORTHWHILE_SPEEDUP, Comparison, Observation


def request_gains(trials: Sequence[Trial], baseline: Trial) -> dict[str, Gain]:
    """Of each trial that ran, against the baseline. All of them help to estimate the noise."""
    working = [trial for trial in trials if not trial.error]
    if not all(map(_has_its_starts, working)):
        return {trial.id: _gain_from_table(trial, trial.speedup, baseline) for trial in working if trial.speedup}
    prompt_share = sum(s.prompt_tokens for s in baseline.samples) / sum(s.whole_tokens for s in baseline.samples)
    comparison = Comparison([start for trial in working for start in _starts(trial, prompt_share)])
    return {
        trial.id: Gain(
            speedup=comparison.ratio(trial.id, baseline.id), interval=comparison.interval(trial.id, baseline.id)
        )
        for trial in working
    }


def gain_between(trial: Trial, other: Trial) -> Gain | None:
    """By the passes of these two alone: drafting differs from prompt to prompt far more than plain decoding does."""
    if other.speedup not in (None, 1) and not (_has_its_starts(trial) and _has_its_starts(other)):
        return None  # a table alone is about its baseline
    return request_gains([other, trial], other).get(trial.id)


def gain_through(trial: Trial, middle: Trial, baseline: Trial) -> Gain | None:
    """Where the baseline left the passes early, `middle` ties the two together. Errors add in quadrature."""
    if middle is trial or middle is baseline:
        return gain_between(trial, baseline)
    if len(baseline.speed_by_start) >= len(trial.speed_by_start):
        # A few passes of two settings can agree by luck, while the third shows how noisy the machine is.
        gains = gain_between(trial, baseline), request_gains([baseline, middle, trial], baseline).get(trial.id)
        return min(filter(None, gains), key=lambda gain: gain.lowest, default=None)
    first, second = gain_between(middle, baseline), gain_between(trial, middle)
    if not (first and second and first.interval and second.interval):
        return gain_between(trial, baseline)
    speedup = first.speedup * second.speedup
    errors = math.log(first.interval[1] / first.speedup), math.log(second.interval[1] / second.speedup)
    factor = math.exp(math.hypot(*errors))
    return Gain(speedup=speedup, interval=(speedup / factor, speedup * factor))


def is_probable(gain: Gain) -> bool:
    """The inner half of its interval lies above 1, which chance alone does about once in ten."""
    return gain.speedup * gain.lowest > 1 and gain.speedup >= WORTHWHILE_SPEEDUP


def _gain_from_table(trial: Trial, answer_speedup: float, baseline: Trial) -> Gain:
    """A shared result may have been cut down to its table."""
    speedup = answer_speedup
    if trial.request_seconds and baseline.request_seconds:
        speedup = min(baseline.request_seconds / trial.request_seconds, answer_speedup)
    if trial.speedup_interval is None:
        return Gain(speedup=speedup, interval=None)
    low, high = (bound * speedup / answer_speedup for bound in trial.speedup_interval)
    return Gain(speedup=speedup, interval=(low, high))


def _has_its_starts(trial: Trial) -> bool:
    is_timed = _speed(trial.samples) > 0 and all(speed > 0 for speed in trial.speed_by_start)
    counts = ((s.prompt_tokens, s.prompt_seconds, s.timed_tokens, s.stands_for, s.seconds) for s in trial.samples)
    is_sane = all(min(each) >= 0 for each in counts)
    return is_timed and is_sane and len({sample.start for sample in trial.samples}) == len(trial.speed_by_start)


def _starts(trial: Trial, prompt_share: float) -> Iterator[Observation]:
    """Answer tokens a second, where each also pays for `prompt_share` tokens of a prompt."""
    without_loops = _speed([sample for sample in trial.samples if not sample.looping])
    discount = min(without_loops / _speed(trial.samples), 1) or 1
    by_start: dict[int, list[Sample]] = defaultdict(list)
    for sample in trial.samples:
        by_start[sample.start].append(sample)
    for (start, samples), speed in zip(by_start.items(), trial.speed_by_start, strict=True):
        reading = sum(s.prompt_seconds for s in samples) / max(sum(s.prompt_tokens for s in samples), 1)
        yield Observation(trial.id, start, -math.log(1 / (speed * discount) + prompt_share * reading))


def _speed(samples: Sequence[Sample]) -> float:
    seconds = sum(sample.seconds for sample in samples)
    return sum(sample.timed_tokens for sample in samples) / seconds if seconds else 0
