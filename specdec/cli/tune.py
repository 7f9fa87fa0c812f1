from typing import Annotated

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session


def tune(
    command: typer.Context,
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="A GGUF, a folder, owner/repo[:QUANT] or an Ollama name.")
    ] = None,
    from_file: options.FromOption = None,
    name: options.EntryOption = None,
    apply: Annotated[bool, typer.Option("--apply", help="Change that entry, if it then serves faster.")] = False,
    drafter: Annotated[
        list[str] | None,
        typer.Option("--drafter", metavar="DRAFTER", help="Try this one. Default: those that are found."),
    ] = None,
    prompts: options.PromptsOption = None,
    budget: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="For measuring. Default: 200s; more for several drafters or a slow model."),
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="The longest answer. Default: 192.")] = None,
    temperature: Annotated[
        float | None, typer.Option(metavar="T", help="Default: a logged request's own, or the server's.")
    ] = None,
    thinking: options.ThinkingOption = None,
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", help="Requests at a time. Default: one, and then one a slot.")
    ] = None,
    fresh: options.FreshOption = False,
    server: options.ServerOption = None,
    output: options.ResultOption = None,
    verbose: options.VerboseOption = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Find the fastest way to run a model, and prove it. Start here."""
    from specdec.cli.result_tables import show_tuning

    arguments = {key: value for key, value in command.params.items() if key not in ("as_json", "verbose")}
    with session(as_json, verbose) as terminal:
        arguments |= {"engine_flags": options.engine_flags(command), "yes": terminal.consent(yes)}
        show_tuning(terminal, specdec.tune(**arguments), from_file)
