"""The geometry of the page's charts. The template draws it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from specdec.reports.summary import Section

WIDTH, HEIGHT = 460, 250
LEFT, RIGHT, TOP, BOTTOM = 46, 448, 12, 210
_INSET = 22
_MOST_TICKS = 16
_MOST_LINES = 6
_DODGE = 5  # keeps the points of several series apart


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str
    span: tuple[float, float] | None = None
    estimated: bool = False


@dataclass(frozen=True)
class Chart:
    series: dict[str, list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    x_title: str
    reference: float | None = None  # the height of the baseline


def speed_chart(section: Section) -> Chart | None:
    """An interval is the speed-up's, scaled by the baseline's speed."""
    baseline = section.row(section.baseline)
    plain = baseline.tokens_per_second if baseline else None
    series: dict[str, list[Point]] = {}
    for row in sorted(section.trials, key=lambda row: row.n_max or 0):
        speed = plain * row.speedup if row.estimated and plain and row.speedup else row.tokens_per_second
        if not speed or row.n_max is None or (not row.n_max and (row is baseline or section.kind == "logs")):
            continue
        low, high = row.speedup_interval or (0, 0)
        span = (low * plain, high * plain) if plain and low < high < math.inf else None
        label = f"{row.id}: {speed:.1f} tokens/s" + (", estimated" if row.estimated else "")
        series.setdefault(row.series, []).append(Point(row.n_max, speed, label, span, row.estimated))
    points = [point for line in series.values() for point in line]
    if not points:
        return None
    fastest = max(plain or 0, *(point.y for point in points))
    # One wild interval is cut off, or it would flatten everything else.
    highest = min(max(fastest, *(point.span[1] for point in points if point.span), 0), 1.5 * fastest)
    step = _round_step(highest / 5)
    ticks = {index * step: f"{index * step:g}" for index in range(int(highest / step) + 2)}
    return _laid_out(series, ticks, "n-max (drafted tokens a round)", plain)


def position_chart(section: Section) -> Chart | None:
    rows = sorted((row for row in section.trials if row.accepted_at), key=lambda row: -(row.tokens_per_second or 0))
    series = {
        row.id: [
            Point(k, share, f"{row.id}, token {k}: {share:.1%}") for k, share in enumerate(row.accepted_at or (), 1)
        ]
        for row in rows[:_MOST_LINES]
    }
    ticks = {quarter / 4: f"{quarter / 4:.0%}" for quarter in range(5)}
    return _laid_out(series, ticks, "position in the draft", None) if series else None


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 2.5, 5, 10, 20) if factor * power >= least)


def _laid_out(
    series: Mapping[str, Sequence[Point]], y_ticks: Mapping[float, str], title: str, reference: float | None
) -> Chart:
    xs = sorted({point.x for line in series.values() for point in line})

    def across(x: float) -> float:
        share = (x - xs[0]) / (xs[-1] - xs[0]) if len(xs) > 1 else 0.5
        return round(LEFT + _INSET + share * (RIGHT - LEFT - 2 * _INSET), 1)

    def up(y: float) -> float:
        return round(BOTTOM - min(y / max(y_ticks), 1) * (BOTTOM - TOP), 1)

    def placed(point: Point, index: int) -> Point:
        shift = (index - (len(series) - 1) / 2) * min(_DODGE, _INSET / len(series))
        span = (up(point.span[0]), up(point.span[1])) if point.span else None
        return replace(point, x=round(across(point.x) + shift, 1), y=up(point.y), span=span)

    return Chart(
        {name: [placed(point, index) for point in line] for index, (name, line) in enumerate(series.items())},
        [(across(x), f"{x:g}") for x in xs[:: -(-len(xs) // _MOST_TICKS)]],
        [(up(y), label) for y, label in y_ticks.items()],
        title,
        None if reference is None else up(reference),
    )
