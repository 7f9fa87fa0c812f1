"""A report as one HTML page, with no script and nothing to load."""

import jinja2

from specdec.quoting import visible
from specdec.reports import charts, tables
from specdec.reports.summary import Report

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render_page(report: Report) -> str:
    return visible(_TEMPLATES.get_template("report.html").render(report=report, charts=charts, tables=tables))
