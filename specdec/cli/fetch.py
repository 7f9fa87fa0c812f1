from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec.cli.boundary import session
from specdec.cli.options import JsonOption, TargetOption
from specdec.quoting import shell_line

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.fetch import Fetched
    from specdec.pairing.search import FoundDrafters


def fetch(
    drafter: Annotated[
        str | None,
        typer.Argument(
            metavar="[DRAFTER]", help="A path or owner/repo. Without it, the drafters that fit --target are listed."
        ),
    ] = None,
    target: TargetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Download a drafter, or list the drafters that fit your model."""
    with session(as_json) as terminal:
        if drafter is None:
            terminal.show(specdec.fetch(None, target), partial(_render_candidates, target=str(target)))
        else:
            terminal.show(specdec.fetch(drafter, target), _render)


def _render_candidates(terminal: "Terminal", found: "FoundDrafters", target: str) -> None:
    rows = [
        [
            drafter.name,
            "official" if drafter.official else "third party",
            drafter.method,
            drafter.format,
            ("needs specdec repair" if drafter.needs_repair else drafter.verification.verdict)
            + ("; made for a related model" if drafter.is_for_a_relative else ""),
        ]
        for drafter in found.drafters
    ]
    if rows:
        terminal.table(["drafter", "from", "method", "format", "fit"], rows)
    else:
        terminal.fitted(f"No drafter was found for {found.target}.")
    if found.unread:
        terminal.fitted(f"These could not be read: {', '.join(found.unread)}")
    if found.has_mtp:
        terminal.fitted(f"{found.target} has an MTP head of its own, which drafts without a second model.")
    else:
        terminal.fitted(f"{found.target} has no MTP head of its own.")
    terminal.fitted(f"To measure what may draft for it, n-grams too: {shell_line(['specdec', 'tune', target])}")


def _render(terminal: "Terminal", fetched: "Fetched") -> None:
    for role, model in (("Drafter", fetched.drafter), ("Target", fetched.target)):
        terminal.line(f"{role}: {model.reference}", "bold")
        for line in model.files or ["(its header only)"]:
            terminal.line(f"  {line}")
