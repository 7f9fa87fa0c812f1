from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec.cli.boundary import session
from specdec.cli.options import DrafterArgument, JsonOption, ServerOption, TargetOption
from specdec.errors import RefusedError

if TYPE_CHECKING:
    from specdec.checks.findings import Verification
    from specdec.cli.terminal import Terminal

_STYLES = {"error": "red", "warning": "yellow"}

SourceOption = Annotated[
    str | None, typer.Option(metavar="ORIGINAL", help="The safetensors drafter that a GGUF was made from.")
]


def verify(
    drafter: DrafterArgument,
    target: TargetOption = None,
    source: SourceOption = None,
    engine: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="ENGINE", help="llama.cpp, ik or exllamav3. Default: by your server and the files."
        ),
    ] = None,
    server: ServerOption = None,
    deep: Annotated[
        bool, typer.Option("--deep", help="Read all of the drafter's weights, for NaN and lost parts.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check that a drafter fits a target, from headers and samples."""
    with session(as_json) as terminal:
        verification = specdec.verify(drafter, target, source=source, engine=engine, server=server, deep=deep)
        terminal.show(verification, _render)
    if not verification.compatible:
        raise typer.Exit(RefusedError.exit_code)


def _render(terminal: "Terminal", verification: "Verification") -> None:
    for index, result in enumerate(verification.files or [verification]):
        if index:
            terminal.line()
        show_findings(terminal, result)
        if result.dialect:
            terminal.fitted(f"Dialect: {result.dialect}. Loads in: {', '.join(result.loads_in) or 'no known engine'}.")
        judged = f" for {result.target} in {result.engine}" if result.engine else ""
        terminal.fitted(f"{result.drafter}{judged}: {result.verdict}", "bold")
    if verification.verdict == "not ruled out":
        terminal.prose(
            "No check failed, but the files can't prove the pair. A run shows it: see specdec tune --drafter."
        )


def show_findings(terminal: "Terminal", verification: "Verification") -> None:
    for finding in verification.findings:
        terminal.fitted(f"{finding.severity} [{finding.check}]: {finding.message}", _STYLES.get(finding.severity, ""))
        if finding.fix:
            terminal.fitted(f"  {finding.fix}")
