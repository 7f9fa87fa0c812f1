"""report: a page, a forum post or a spreadsheet, from results and logs."""

from collections.abc import Sequence
from pathlib import Path

from specdec import own_files, storage
from specdec.errors import InputError
from specdec.numbering import numbered_apart
from specdec.reports.from_logs import logs_section
from specdec.reports.from_sweep import differences, sweep_section
from specdec.reports.log_lines import starts_as_log
from specdec.reports.logs import read_log
from specdec.reports.privacy import last_part
from specdec.reports.rendering import render_csv, render_markdown, render_page
from specdec.reports.summary import Report
from specdec.results.permissions import granted
from specdec.results.result import SweepResult
from specdec.results.result_file import last_result, read_result, starts_as_result
from specdec.textfiles import encodable
from specdec.version import __version__

_RENDERERS = {"html": render_page, "md": render_markdown, "csv": render_csv}
_ALIASES = {"htm": "html", "markdown": "md"}
Input = str | Path | SweepResult


def report(
    inputs: Input | Sequence[Input] | None = None,
    *,
    output: str | Path | None = None,
    to: str | None = None,
    unredacted: bool = False,
    force: bool = False,
    allow: str | Sequence[str] = (),
) -> Report:
    """Summarise sweeps' results and servers' logs. `output` gets the form that `to`, or else its suffix, names.

    Without inputs, it takes the last result that was measured.
    """
    inputs = last_result() if inputs is None else inputs
    given = [inputs] if isinstance(inputs, Input) else list(inputs)
    named = (storage.user_path(item) for item in given if not isinstance(item, SweepResult))
    paths = list({file.resolve(): file for path in named for file in _files(path)}.values())
    permitted = granted(allow)
    destination = storage.user_path(output) if output else None
    form = _form(to or (destination.suffix[1:] if destination else "md"))
    if destination:
        storage.require_writable(destination)
        storage.require_not_input(destination, paths)

    stored = [path for path in paths if _is_result(path)]
    objects = [item for item in given if isinstance(item, SweepResult)]
    results = [(_label(path, paths), read_result(path)) for path in stored]
    results += zip(numbered_apart(["result"] * len(objects), " "), objects, strict=True)
    logs = [(path, read_log(path)) for path in paths if path not in stored]
    sections = [sweep_section(result, label, permitted, redact=not unredacted) for label, result in results]
    sections += [logs_section(logs, redact=not unredacted)] if logs else []
    made = Report(specdec=__version__, sections=sections, warnings=differences([result for _, result in results]))
    if destination:
        own_files.write_text(destination, render(made, form), force=force)
        made.output = str(output)
    return made


def render(made: Report, to: str) -> str:
    return _RENDERERS[_form(to)](made)


def _form(name: str) -> str:
    form = _ALIASES.get(name.lower(), name.lower())
    if form not in _RENDERERS:
        raise InputError(
            f"a report can't be written as {name!r}", fix="End the output's name in .html, .md or .csv, or use --to."
        )
    return form


def _is_result(path: Path) -> bool:
    """Docker names its logs .json too."""
    return starts_as_result(path) or (path.suffix.lower() == ".json" and not starts_as_log(path))


def _files(path: Path) -> list[Path]:
    inside = (file for pattern in ("*.json", "*.log", "*.log.gz") for file in path.glob(pattern))
    files = sorted(inside) if path.is_dir() else [path] if path.is_file() else []
    if not files:
        problem = "holds no .json or .log files" if path.is_dir() else "is not a file"
        raise InputError(
            f"{path} {problem}", fix=storage.did_you_mean(path) or "Name a sweep's result or a server's log."
        )
    return files


def _label(path: Path, paths: Sequence[Path]) -> str:
    """Recipes all call their result result.json, so it takes folders to tell them apart: as few as will do."""
    own, others = _names_upward(path), [_names_upward(other) for other in paths if other != path]
    depth = next((n for n in range(1, len(own)) if all(names[:n] != own[:n] for names in others)), len(own))
    return encodable("/".join(reversed(own[:depth])))


def _names_upward(path: Path) -> list[str]:
    return [path.name, *(last_part(str(folder)) for folder in path.parent.resolve().joinpath(path.name).parents[:-1])]
