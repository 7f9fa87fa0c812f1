"""The tables that the page and the Markdown share, as text."""

from collections.abc import Sequence
from dataclasses import dataclass

from specdec.catalog import NO_DRAFTING, is_lookup
from specdec.reports.summary import Breakdown, Row, Section

SYNTHETIC = "Synthetic result: the engine faked its acceptance, so these figures say nothing about the drafter."
ESTIMATES = "Estimated from short runs, not measured in full"
_NOTHING = "–"


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the others hold figures


def command_heading(section: Section, trial: str) -> str:
    if trial != section.recommended:
        return f"Best drafting trial, {trial}:"
    if trial == section.baseline and section.is_against_current:
        return "Recommended, as it runs now:"
    return "Recommended, without drafting:" if trial == NO_DRAFTING else f"Recommended, {trial}:"


def trials_table(section: Section) -> Table:
    headers = ["Trial", "n-max", "Tokens/s", "Speed-up", "95% interval", "Accepted / drafted", "Rate", "Mean length"]
    rows = [
        _trial_cells(row, "{:.2f}" if section.kind == "logs" else "{:.1f}")
        for row in section.trials
        if not row.estimated
    ]
    return _without_empty_columns(Table([*headers, "Prompt tokens/s", "Whole requests"], rows))


def breakdown_table(breakdown: Breakdown) -> Table:
    is_by_request = breakdown.by == "request"
    rows = [
        [
            group.label,
            f"{group.prompt_tokens if is_by_request else group.requests:,}",
            f"{group.accepted} / {group.drafted}",
            _figure(group.accepted / group.drafted if group.drafted else None, "{:.1%}"),
            _figure(group.tokens_per_second, "{:.1f}"),
        ]
        for group in breakdown.groups
    ]
    headers = ["Request", "Prompt tokens"] if is_by_request else ["Prompt tokens", "Requests"]
    return Table([*headers, "Accepted / drafted", "Rate", "Tokens/s"], rows)


def estimates_table(section: Section) -> Table | None:
    """Each series together, the most promising one first."""
    estimates = sorted((row for row in section.trials if row.estimated), key=lambda row: -(row.speedup or 0))
    series = list(dict.fromkeys(row.series for row in estimates))
    rows = [
        [
            f"{row.id} (estimated)",
            _n_max(row),
            _figure(row.speedup, "≈{:.2f}×"),
            _figure(row.mean_accepted_length, "≈{:.2f}"),
            _figure(row.estimated_round_cost, "≈{:.2f}"),
        ]
        for row in sorted(estimates, key=lambda row: (series.index(row.series), row.n_max or 0))
    ]
    headers = ["Setting", "n-max", "Speed-up", "Mean length", "Round's cost in plain tokens"]
    return _without_empty_columns(Table(headers, rows)) if rows else None


def categories_table(section: Section) -> Table | None:
    """For the best drafting trial."""
    best = section.row(section.best_drafting)
    if best is None or len(best.categories) < 2:
        return None
    rows = [
        [
            name or "other",
            _figure(figures.acceptance_rate, _rate_layout(best)),
            _figure(figures.tokens_per_second, "{:.1f}"),
            _figure(figures.speedup, "{:.2f}×"),
        ]
        for name, figures in best.categories.items()
    ]
    return _without_empty_columns(Table(["Category", "Acceptance", "Tokens/s", "Speed-up"], rows))


def comparison_table(sections: Sequence[Section]) -> Table:
    rows = []
    for section in sections:
        best, baseline = section.row(section.best_drafting), section.row(section.baseline)
        rows.append(
            [
                section.source,
                section.title,
                section.setup.get("Engine", _NOTHING),
                _verdict(section),
                best.id if best else _NOTHING,
                _figure(baseline.tokens_per_second if baseline else None, "{:.1f}"),
                _figure(best.tokens_per_second if best else None, "{:.1f}"),
                _figure(best.speedup if best else None, "{:.2f}×"),
                _interval(best) if best else _NOTHING,
            ]
        )
    headers = [
        "Result",
        "Target",
        "Engine",
        "Verdict",
        "Best drafting",
        "Baseline tokens/s",
        "Best tokens/s",
        "Speed-up",
    ]
    return Table([*headers, "95% interval"], rows, text_columns=5)


def _trial_cells(row: Row, speed_layout: str) -> list[str]:
    return [
        row.id,
        _n_max(row),
        "failed" if row.error and row.tokens_per_second is None else _figure(row.tokens_per_second, speed_layout),
        _figure(row.speedup, "{:.2f}×"),
        _interval(row),
        f"{row.accepted} / {row.drafted}" if row.drafted else _NOTHING,
        _figure(row.acceptance_rate, _rate_layout(row)),
        _figure(row.mean_accepted_length, "{:.2f}"),
        _figure(row.prompt_tokens_per_second, "{:.0f}"),
        _figure(row.whole_requests_speedup, "{:.2f}×"),
    ]


def _n_max(row: Row) -> str:
    return _figure(row.n_max, "{}") if row.n_max or not is_lookup(row.method) else "own"


def _verdict(section: Section) -> str:
    winner = f"{section.recommended} " if section.verdict == "faster" else ""
    against = f" ({winner}against {section.baseline})" if section.is_against_current else ""
    return section.verdict + against + (" (synthetic)" if section.synthetic else "")


def _rate_layout(row: Row) -> str:
    """The server sums the counts of a stack's methods."""
    return "{:.1%} mixed" if "+" in row.method else "{:.1%}"


def _interval(row: Row) -> str:
    low, high = row.speedup_interval or (0, 0)
    return _NOTHING if low == high else f"{low:.2f}–{high:.2f}"


def _figure(value: float | None, layout: str) -> str:
    return _NOTHING if value is None else layout.format(value)


def _without_empty_columns(table: Table) -> Table:
    kept = [index for index in range(len(table.headers)) if any(row[index] != _NOTHING for row in table.rows)]
    return Table([table.headers[index] for index in kept], [[row[index] for index in kept] for row in table.rows])
