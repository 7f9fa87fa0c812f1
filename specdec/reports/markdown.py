"""A report as a forum post."""

import re
from collections.abc import Iterator

from specdec.quoting import markdown_text, visible
from specdec.reports import tables
from specdec.reports.summary import Report, Section


def render_markdown(report: Report) -> str:
    blocks = []
    if len(report.sections) > 1:
        blocks += [
            "## Comparison",
            _table(tables.comparison_table(report.sections)),
            *map(markdown_text, report.warnings),
        ]
    for section in report.sections:
        blocks += _section(section, is_alone=len(report.sections) == 1)
    return "\n\n".join(filter(None, blocks)) + "\n"


def code_block(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}sh\n{visible(text)}\n{fence}"


def _section(section: Section, *, is_alone: bool) -> Iterator[str]:
    yield f"## {markdown_text(section.title)}" + ("" if is_alone else f" ({markdown_text(section.source)})")
    if section.synthetic:
        yield f"**{tables.SYNTHETIC}**"
    yield f"**Verdict: {section.verdict}.** {markdown_text(section.headline)}"
    yield markdown_text(" ".join(section.reasons))
    yield _table(tables.trials_table(section))
    if estimates := tables.estimates_table(section):
        yield f"{tables.ESTIMATES}:"
        yield _table(estimates)
    if categories := tables.categories_table(section):
        yield f"By category, for {markdown_text(section.best_drafting or '')}:"
        yield _table(categories)
    failures = (f"{row.id} failed: {row.error}" for row in section.trials if row.error)
    yield "\n".join(f"- {markdown_text(note)}" for note in (*failures, *section.warnings))
    for trial, command in section.commands.items():
        yield markdown_text(tables.command_heading(section, trial))
        yield code_block(command)
    if section.setup:
        yield _table(tables.Table(["Setup", ""], [list(item) for item in section.setup.items()], text_columns=2))


def _table(table: tables.Table) -> str:
    rule = ["---" if index < table.text_columns else "---:" for index in range(len(table.headers))]
    lines = [table.headers, rule, *([markdown_text(cell) for cell in row] for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
