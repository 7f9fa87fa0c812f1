"""A report as an HTML page, a forum post in Markdown, or CSV."""

import csv
import html
import io
import re
from collections.abc import Iterator

import jinja2

from specdec.quoting import markdown_text, visible
from specdec.reports import charts, tables
from specdec.reports.summary import Report, Section

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_CSV_FIGURES = (
    *("method", "n_max", "estimated", "requests", "tokens_per_second", "prompt_tokens_per_second", "speedup"),
    *("speedup_low", "speedup_high", "accepted", "drafted", "acceptance_rate", "mean_accepted_length", "error"),
)
_CSV_EXPLAINING = ("estimated_round_cost", "baseline", "reasons", "headline", "whole_requests_speedup")
# Where a cell may start: some locales split at semicolons or tabs, whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def _whole_flags(text: str) -> str:
    """As escaped HTML. A browser would end a line at any of a flag's dashes."""
    return re.sub(r"(?<!\S)--?[a-z][\w-]*", r'<span class="flag">\g<0></span>', html.escape(text))


def render_page(report: Report) -> str:
    """One page, with no script and nothing to load."""
    template = _TEMPLATES.get_template("report.html")
    return visible(template.render(report=report, charts=charts, tables=tables, whole_flags=_whole_flags))


def render_markdown(report: Report) -> str:
    blocks = []
    if len(report.sections) > 1:
        blocks += [
            "## Comparison",
            _markdown_table(tables.comparison_table(report.sections)),
            *map(markdown_text, report.warnings),
        ]
    for section in report.sections:
        blocks += _markdown_section(section, is_alone=len(report.sections) == 1)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _code_block(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}sh\n{visible(text)}\n{fence}"


def _markdown_section(section: Section, *, is_alone: bool) -> Iterator[str]:
    yield f"## {markdown_text(section.title)}" + ("" if is_alone else f" ({markdown_text(section.source)})")
    if section.synthetic:
        yield f"**{tables.SYNTHETIC}**"
    yield f"**Verdict: {section.verdict}.** {markdown_text(section.headline)}"
    yield markdown_text(" ".join(section.reasons))
    yield _markdown_table(tables.trials_table(section))
    if estimates := tables.estimates_table(section):
        yield f"{tables.ESTIMATES}:"
        yield _markdown_table(estimates)
    if categories := tables.categories_table(section):
        yield f"By category, for {markdown_text(section.best_drafting or '')}:"
        yield _markdown_table(categories)
    for breakdown in section.breakdowns:
        yield f"By {breakdown.by}, for {markdown_text(breakdown.trial)}:"
        yield _markdown_table(tables.breakdown_table(breakdown))
    failures = (f"{row.id} failed: {row.error}" for row in section.trials if row.error)
    yield "\n".join(f"- {markdown_text(note)}" for note in (*failures, *section.warnings))
    for trial, command in section.commands.items():
        yield markdown_text(tables.command_heading(section, trial))
        yield _code_block(command)
    if section.setup:
        yield _markdown_table(
            tables.Table(["Setup", ""], [list(item) for item in section.setup.items()], text_columns=2)
        )


def _markdown_table(table: tables.Table) -> str:
    rule = ["---" if index < table.text_columns else "---:" for index in range(len(table.headers))]
    lines = [table.headers, rule, *([markdown_text(cell) for cell in row] for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def render_csv(report: Report) -> str:
    """One row a trial, with unrounded figures."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    names = [*_CSV_FIGURES, *_CSV_EXPLAINING]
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
            if section.kind == "sweep":
                figures["whole_requests_speedup"] = section.whole_requests and section.whole_requests.speedup
            cells = [*shared, row.id, row.id == section.recommended, *(figures[name] for name in names)]
            writer.writerow(map(_csv_cell, cells))
    return text.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return _FORMULA.sub(r"\1'", visible(value)) if isinstance(value, str) else value
