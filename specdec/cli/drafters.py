"""The commands that get a drafter ready: fetch, convert, verify, repair and inspect."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec.catalog import LLAMA_CPP
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.errors import RefusedError
from specdec.keywords import Converting
from specdec.progress import format_size
from specdec.quoting import typed_line

if TYPE_CHECKING:
    from specdec.checks.findings import Verification
    from specdec.cli.terminal import Terminal
    from specdec.commands.fetch import Fetched
    from specdec.commands.inspect import Inspected
    from specdec.commands.repair import Repaired
    from specdec.conversion.drafter import Converted
    from specdec.pairing.search import FoundDrafters

_STYLES = {"error": "red", "warning": "yellow"}
SourceOption = Annotated[
    str | None, typer.Option(metavar="ORIGINAL", help="The safetensors drafter that a GGUF was made from.")
]


def fetch(
    drafter: Annotated[
        str | None,
        typer.Argument(
            metavar="[DRAFTER]", help="A path or owner/repo. Without it, the drafters that fit --target are listed."
        ),
    ] = None,
    target: options.TargetOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Download a drafter, or list the drafters that fit your model."""
    with session(as_json) as terminal:
        if drafter is None:
            terminal.show(specdec.fetch(None, target), partial(_render_candidates, target=str(target)))
        else:
            terminal.show(specdec.fetch(drafter, target), _render_fetched)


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
        terminal.fitted(f"No drafter was found for {found.target}. If you have one, name it with tune --drafter.")
    if found.unread:
        terminal.fitted(f"These could not be read: {', '.join(found.unread)}")
    if found.has_mtp:
        terminal.fitted(f"{found.target} has an MTP head of its own, which drafts without a second model.")
    else:
        terminal.fitted(f"{found.target} has no MTP head of its own.")
    if found.offer:
        terminal.prose(str(found.offer))
        terminal.line(f"    {typed_line(found.offer.command)}")
    terminal.fitted(f"To measure what may draft for it, n-grams too: {typed_line(['specdec', 'tune', target])}")


def _render_fetched(terminal: "Terminal", fetched: "Fetched") -> None:
    for role, model in (("Drafter", fetched.drafter), ("Target", fetched.target)):
        terminal.line(f"{role}: {model.reference}", "bold")
        for line in model.files or ["(its header only)"]:
            terminal.line(f"  {line}")


@options.with_flags(Converting)
def convert(
    command: typer.Context,
    drafter: options.DrafterArgument,
    target: options.TargetOption = None,
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="gguf or exl3. Default: exl3 for EXL3 models, else gguf.")
    ] = None,
    quant: Annotated[
        str | None, typer.Option(metavar="TYPE", help="GGUF: q8_0 (default), bf16, f16, f32, q4_k_m, q6_k and others.")
    ] = None,
    draft_vocab: Annotated[
        str | None,
        typer.Option(
            metavar="ROWS",
            help="GGUF: draft from fewer tokens, which is quicker: a number, auto, or a saved list (.json).",
        ),
    ] = None,
    prompts: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your prompts and their answers, to choose those tokens from.")
    ] = None,
    *,
    tap_shift: Annotated[
        int | None,
        typer.Option(
            metavar="0|1",
            help="EXL3: added to the numbers of the target's layers that it reads. Default: the config's, or 0.",
        ),
    ] = None,
    output: options.OutputOption = None,
    force: options.ForceOption = False,
    server: options.ServerOption = None,
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="EXL3: the Python that has ExLlamaV3. Default: specdec's own.")
    ] = None,
    save_recipe: options.SaveRecipeOption = None,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
    **flags: object,
) -> None:
    """Check a drafter and convert it to GGUF or EXL3, or copy a model's MTP layers to a file of their own."""
    with session(as_json) as terminal:
        terminal.show(specdec.convert(**options.keywords(command, terminal)), _render_converted)


def _render_converted(terminal: "Terminal", converted: "Converted") -> None:
    kind = converted.quant.upper() if converted.bits is None else f"{converted.bits:g}-bit EXL3"
    head = f" with a head of {converted.head.rows:,} rows" if converted.head else ""
    terminal.line(f"The {kind} drafter{head} ({format_size(converted.size_bytes)}) is at:")
    terminal.line(converted.output)


def verify(
    drafter: options.DrafterArgument,
    target: options.TargetOption = None,
    source: SourceOption = None,
    engine: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="ENGINE", help="llama.cpp, ik or exllamav3. Default: by your server and the files."
        ),
    ] = None,
    server: options.ServerOption = None,
    deep: Annotated[
        bool, typer.Option("--deep", help="Read all of the drafter's weights, for NaN and lost parts.")
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Check that a drafter fits a target, from headers and samples."""
    with session(as_json) as terminal:
        verification = specdec.verify(drafter, target, source=source, engine=engine, server=server, deep=deep)
        terminal.show(verification, _render_verification)
    if not verification.compatible:
        raise typer.Exit(RefusedError.exit_code)


def _render_verification(terminal: "Terminal", verification: "Verification") -> None:
    for index, result in enumerate(verification.files or [verification]):
        if index:
            terminal.line()
        _render_findings(terminal, result)
        if result.dialect:
            terminal.fitted(f"Dialect: {result.dialect}. Loads in: {', '.join(result.loads_in) or 'no known engine'}.")
        judged = f" for {result.target} in {result.engine}" if result.engine else ""
        terminal.fitted(f"{result.drafter}{judged}: {result.verdict}", "bold")
    if verification.verdict == "not ruled out":
        terminal.prose("No check failed, but the files can't prove the pair.")


def _render_findings(terminal: "Terminal", verification: "Verification") -> None:
    for finding in verification.findings:
        terminal.fitted(f"{finding.severity} [{finding.check}]: {finding.message}", _STYLES.get(finding.severity, ""))
        if finding.fix:
            terminal.fitted(f"  {finding.fix}")


def repair(
    drafter: options.DrafterArgument,
    target: options.TargetOption = None,
    source: SourceOption = None,
    engine: Annotated[str, typer.Option("--for", metavar="ENGINE", help="llama.cpp or ik.")] = LLAMA_CPP,
    self_contained: Annotated[
        bool,
        typer.Option("--self-contained", help="Copy in the target's embeddings and output layer, to split by tensor."),
    ] = False,
    output: options.OutputOption = None,
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Rewrite a drafter GGUF that was made for another fork, so that your engine loads it."""
    with session(as_json) as terminal:
        repaired = specdec.repair(
            drafter, target, source=source, engine=engine, self_contained=self_contained, output=output, force=force
        )
        terminal.show(repaired, _render_repaired)


def _render_repaired(terminal: "Terminal", repaired: "Repaired") -> None:
    terminal.line("Changes:" if repaired.changes else "No setting needed a change.", "bold")
    for change in repaired.changes:
        terminal.fitted(f"  {change}")
    _render_findings(terminal, repaired.verification)
    terminal.fitted(f"The drafter for {repaired.engine} ({format_size(repaired.size_bytes)}) is at:")
    terminal.line(repaired.output)


def inspect(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A drafter or a model, here or on Hugging Face.")],
    as_json: options.JsonOption = False,
) -> None:
    """Describe a drafter or a model, without reading its weights."""
    with session(as_json) as terminal:
        terminal.show(specdec.inspect(model), _render_inspected)


def _render_inspected(terminal: "Terminal", found: "Inspected") -> None:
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
