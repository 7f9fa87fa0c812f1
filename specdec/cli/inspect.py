from typing import TYPE_CHECKING, Annotated

import typer

from specdec.cli.boundary import session
from specdec.cli.options import JsonOption
from specdec.progress import format_size

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.inspect import Inspected


def inspect(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A drafter or a model, here or on Hugging Face.")],
    as_json: JsonOption = False,
) -> None:
    """Describe a drafter or a model, without reading its weights."""
    with session(as_json) as terminal:
        from specdec.commands.inspect import inspect as describe

        terminal.show(describe(model), _render)


def _render(terminal: "Terminal", found: "Inspected") -> None:
    terminal.fitted(f"{found.reference}: a {found.role}, {format_size(found.size_bytes)} of weights", "bold")
    facts = found.model_dump(exclude={"name", "reference", "role", "size_bytes", "details"}) | found.details
    shown = {name: value for name, value in facts.items() if value not in (None, [], {})}
    terminal.table(("", ""), [(f"  {name.replace('_', ' ')}", _text(value)) for name, value in shown.items()])


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {item}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)
