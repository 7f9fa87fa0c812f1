"""Tell an earlier report, which may be replaced, from any other file."""

import re
from contextlib import suppress
from pathlib import Path

from specdec import storage
from specdec.errors import InputError
from specdec.textfiles import read_text

_MOST_BYTES = 20 * 10**6
# How each form starts, and its last lines. A post with the user's own words before or after it is theirs.
_SHAPES = (
    (r"<!doctype html>", r"<footer>Made by specdec [^\n]*\n</body>\n</html>"),
    (r"## Comparison\n\n\| .*(\n.*){2,}?\n\*\*Verdict: |## .*\n\n\*\*(Verdict|Synthetic result): ", r"\| .* \||- .*"),
    (r"source,target,engine,verdict,synthetic,trial,", r".+"),
)


def require_report_file(path: Path, fix: str = "Choose another output file, or add --force.") -> None:
    storage.require_writable(path)
    if path.exists() and path.stat().st_size and not _is_report(path):
        raise InputError(f"{path} exists and is not a report that specdec wrote", fix=fix)


def _is_report(path: Path) -> bool:
    with suppress(InputError):
        text = read_text(path, _MOST_BYTES).strip()
        return any(re.match(start, text) and re.search(rf"\n({end})\Z", text) for start, end in _SHAPES)
    return False
