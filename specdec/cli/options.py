"""The arguments that several commands share."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from specdec.cli.flag_hints import Own, mistakes
from specdec.quoting import visible

_ENGINE_FLAGS = "specdec.engine_flags"

DrafterArgument = Annotated[
    str,
    typer.Argument(
        metavar="DRAFTER", help="A folder, a file, owner/repo[@revision][:QUANT] or a huggingface.co address."
    ),
]
TargetOption = Annotated[
    str | None,
    typer.Option(
        "--target", "-t", metavar="TARGET", help="The model to speed up. Default: the one that the drafter names."
    ),
]
CausalOption = Annotated[
    bool | None,
    typer.Option("--causal/--no-causal", help="Attention inside a drafted block. Default: as the drafter was trained."),
]
ServerOption = Annotated[str | None, typer.Option(metavar="PATH", help="The llama-server, or llama, to use.")]
OutputOption = Annotated[
    str | None, typer.Option("--output", "-o", metavar="OUT", help="A file or folder. Default: specdec's cache.")
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
ResultOption = Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Save the result as JSON.")]
FromOption = Annotated[
    str | None,
    typer.Option("--from", metavar="SETTINGS", help="A llama-swap file, a router's INI or a saved command line."),
]
EntryOption = Annotated[str | None, typer.Option("--name", metavar="ENTRY", help="Its entry, if it has several.")]
PromptsOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Text with one prompt a line, JSON, JSON Lines or a log of requests. Default: built-in ones.",
    ),
]
ThinkingOption = Annotated[
    bool | None, typer.Option("--thinking/--no-thinking", help="Default: as the chat template has it.")
]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Don't go on from an interrupted sweep.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", help="Name the engine's log of each start.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Agree to an engine build and to large downloads.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


class EngineFlagsCommand(TyperCommand):
    """A command whose words after `--` go to the engine."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta[_ENGINE_FLAGS] = args[cut + 1 :]
        commands = ctx.parent.command.commands.items()
        flags = {name: each.own_flags(ctx) for name, each in commands if isinstance(each, EngineFlagsCommand)}
        if not ctx.resilient_parsing and (mistake := next(mistakes(str(self.name), flags, args[:cut]), None)):
            ctx.fail(visible(mistake))
        return super().parse_args(ctx, args[:cut])

    def own_flags(self, ctx: Any) -> Own:
        options = [each for each in self.get_params(ctx) if isinstance(each, TyperOption)]
        return {flag: not each.is_flag for each in options for flag in (*each.opts, *each.secondary_opts)}

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ENGINE FLAGS]"]


def engine_flags(context: typer.Context) -> list[str]:
    return list(context.meta[_ENGINE_FLAGS])
