from typing import Annotated, Any

import typer

import specdec
from specdec.cli import options
from specdec.cli.boundary import session


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def sweep(
    command: typer.Context,
    drafters: Annotated[
        list[str] | None, typer.Argument(metavar="DRAFTER", help="DFlash drafters. Other methods need none.")
    ] = None,
    target: options.TargetOption = None,
    target_weights: Annotated[
        str | None, _option("MODEL", "The weights to run, if they are not the target's own.")
    ] = None,
    n_max: Annotated[
        str | None, _option("LIST", "Draft lengths: 2,4,8 (the default), a range such as 1-15, or auto.")
    ] = None,
    methods: Annotated[
        str | None,
        _option(
            "LIST",
            "More to try: mtp, ngram, ngram-mod and llama.cpp's other kinds, or a stack such as dflash+ngram-mod. "
            "Default: mtp if present.",
        ),
    ] = None,
    draft_model: Annotated[
        list[str] | None, _option("MODEL", "A small model of the same family to draft with.")
    ] = None,
    eagle3: Annotated[list[str] | None, _option("GGUF", "An EAGLE-3 drafter.")] = None,
    quant: Annotated[str | None, _option("LIST", "The GGUF types to convert drafters to. Default: q8_0.")] = None,
    draft_vocab: Annotated[
        str | None, _option("LIST", "Output heads to compare: full (the default), a number of rows, or auto.")
    ] = None,
    bits: Annotated[
        float | None, _option("B", "ExLlamaV3: bits a weight for drafters, 1 to 8, or 16. Default: 4.")
    ] = None,
    causal: options.CausalOption = None,
    self_contained: Annotated[
        bool, typer.Option("--self-contained", help="Give drafters their own embeddings, for a split by tensor.")
    ] = False,
    vary: Annotated[
        list[str] | None,
        _option(
            "KEY=A,B",
            "Try each value of a setting: p-min, cache-type, draft-cache-type, split-mode, gpu-layers, "
            "n-cpu-moe (auto finds the least that fits) or any long engine flag.",
        ),
    ] = None,
    prompts: options.PromptsOption = None,
    system: Annotated[str | None, _option("TEXT", "A system prompt.")] = None,
    max_tokens: Annotated[int | None, _option("N", "The longest answer. Default: 128.")] = None,
    temperature: Annotated[
        float | None, _option("T", "Default: a logged request's own, or 0, which is greedy.")
    ] = None,
    top_p: Annotated[float | None, _option("P", "Default: a logged request's own, or 1.")] = None,
    top_k: Annotated[int | None, _option("K", "Default: a logged request's own, or the engine's.")] = None,
    min_p: Annotated[float | None, _option("P", "Default: a logged request's own, or the engine's.")] = None,
    thinking: options.ThinkingOption = None,
    depth: Annotated[int | None, _option("N", "Put about N tokens of filler before each prompt.")] = None,
    context: Annotated[int | None, _option("N", "The context size a request. Default: enough for the prompts.")] = None,
    concurrency: Annotated[int | None, _option("N", "Requests at the same time. Default: 1.")] = None,
    budget: Annotated[str | None, _option("TIME", "Stop measuring after this. Default: 10m.")] = None,
    passes: Annotated[int | None, _option("N", "Run every setting on every prompt exactly N times instead.")] = None,
    fresh: options.FreshOption = False,
    engine: Annotated[
        str | None, _option("NAME", "llama-server, exllamav3 or llama-cpp-python. Default: by format.")
    ] = None,
    server: Annotated[list[str] | None, _option("PATH", "The llama-server to use. Several are compared.")] = None,
    python: Annotated[
        list[str] | None, _option("PATH", "A Python with ExLlamaV3 or llama-cpp-python. Several are compared.")
    ] = None,
    url: Annotated[
        list[str] | None, _option("URL", "A running server: URL or URL#MODEL. Several are compared.", "--url")
    ] = None,
    from_file: options.FromOption = None,
    name: options.EntryOption = None,
    output: options.ResultOption = None,
    save_recipe: Annotated[
        str | None, _option("FILE", "Also write these options as a recipe, with its lock file.")
    ] = None,
    verbose: options.VerboseOption = False,
    yes: options.YesOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Measure ways of drafting on the real engine and recommend one."""
    from specdec.cli.result_tables import show_sweep

    arguments = {key: value for key, value in command.params.items() if key not in ("as_json", "verbose")}
    with session(as_json, verbose) as terminal:
        arguments |= {"engine_flags": options.engine_flags(command), "yes": terminal.consent(yes)}
        show_sweep(terminal, specdec.sweep(**arguments))
