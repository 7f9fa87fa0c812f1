"""A report as one HTML page, with no script and nothing to load."""

import html
import re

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


def _whole_flags(text: str) -> str:
    """As escaped HTML. A browser would end a line at any of a flag's dashes."""
    return re.sub(r"(?<!\S)--?[a-z][\w-]*", r'<span class="flag">\g<0></span>', html.escape(text))


def render_page(report: Report) -> str:
    template = _TEMPLATES.get_template("report.html")
    return visible(template.render(report=report, charts=charts, tables=tables, whole_flags=_whole_flags))
