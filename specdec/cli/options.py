"""The arguments that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from specdec.cli.flag_hints import Own, advice
from specdec.keywords import Flag, Function, flags_of, signature_with
from specdec.quoting import visible

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal

_ENGINE_FLAGS = "engine_flags"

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
ServerOption = Annotated[str | None, typer.Option(metavar="PATH", help="The llama-server (or llama) program to use.")]
OutputOption = Annotated[
    str | None, typer.Option("--output", "-o", metavar="OUT", help="A file or folder. Default: specdec's cache.")
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
ResultOption = Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Save the result as JSON.")]
FromOption = Annotated[
    str | None,
    typer.Option(
        "--from", metavar="SERVER", help="The file that starts your server, or its address or process id as it runs."
    ),
]
EntryOption = Annotated[
    str | None, typer.Option("--name", metavar="ENTRY", help="Which model's entry, if that has several.")
]
SaveRecipeOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="Also save this command as a recipe for `specdec run`.")
]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Start anew; don't resume an interrupted run.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", help="Show where each engine log is.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only show how the server is started.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Agree to an engine build and to large downloads.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


class EngineFlagsCommand(TyperCommand):
    """A command whose words after `--` go to the engine."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta[_ENGINE_FLAGS] = args[cut + 1 :]
        commands = ctx.parent.command.commands.items()
        flags = {name: each.own_flags(ctx) for name, each in commands if isinstance(each, EngineFlagsCommand)}
        if not ctx.resilient_parsing and (mistake := advice(str(self.name), flags, args[:cut], args[cut + 1 :])):
            ctx.fail(visible(mistake))
        return super().parse_args(ctx, args[:cut])

    def own_flags(self, ctx: Any) -> Own:
        options = [each for each in self.get_params(ctx) if isinstance(each, TyperOption)]
        return {flag: not each.is_flag for each in options for flag in (*each.opts, *each.secondary_opts)}

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- ENGINE FLAGS]"]


def with_flags(table: type) -> Callable[[Function], Function]:
    """Give a command a flag for each row of the table, at the `*` of its signature."""

    def decorate(command: Function) -> Function:
        rows = {name: flag for name, flag in flags_of(table).items() if name != _ENGINE_FLAGS}
        added = {name: (_option(name, flag, command.__name__), flag.unset) for name, flag in rows.items()}
        vars(command)["__signature__"] = signature_with(command, added)
        return command

    return decorate


def _option(name: str, flag: Flag, command: str) -> Any:
    word = name.replace("_", "-")
    spelling = f"--{word}/--no-{word}" if flag.in_python == bool | None else f"--{word}"
    return Annotated[flag.plain_type | None, typer.Option(spelling, metavar=flag.metavar, help=flag.help_for(command))]


def keywords(command: typer.Context, terminal: "Terminal") -> dict[str, Any]:
    """What was typed, for the Python function of the same name."""
    given = {name: value for name, value in command.params.items() if name not in ("as_json", "verbose")}
    if _ENGINE_FLAGS in command.meta:
        given[_ENGINE_FLAGS] = command.meta[_ENGINE_FLAGS]
    return {name: value for name, value in given.items() if value is not None} | {"yes": terminal.consent(given["yes"])}
