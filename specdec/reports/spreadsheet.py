"""A report as CSV: one row a trial, with unrounded figures."""

import csv
import io
import re

from specdec.quoting import visible
from specdec.reports.summary import Report

_FIGURES = (
    *("method", "n_max", "estimated", "requests", "tokens_per_second", "prompt_tokens_per_second", "speedup"),
    *("speedup_low", "speedup_high", "accepted", "drafted", "acceptance_rate", "mean_accepted_length", "error"),
)
_EXPLAINING = ("estimated_round_cost", "baseline", "reasons", "headline", "whole_requests_speedup")
# Where a cell may start: some locales split at semicolons or tabs, whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def render_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    names = [*_FIGURES, *_EXPLAINING]
    writer.writerow(["source", "target", "engine", "verdict", "synthetic", "trial", "recommended", *names])
    for section in report.sections:
        shared = [section.source, section.title, section.setup.get("Engine"), section.verdict, section.synthetic]
        for row in section.trials:
            low, high = row.speedup_interval or (None, None)
            figures = row.model_dump() | {"speedup_low": low, "speedup_high": high}
            figures |= {
                "baseline": section.baseline,
                "reasons": " ".join(section.reasons),
                "headline": section.headline,
            }
            figures["whole_requests_speedup"] = section.whole_requests and section.whole_requests.speedup
            cells = [*shared, row.id, row.id == section.recommended, *(figures[name] for name in names)]
            writer.writerow(map(_cell, cells))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return _FORMULA.sub(r"\1'", visible(value)) if isinstance(value, str) else value
