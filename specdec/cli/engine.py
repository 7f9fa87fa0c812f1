from typing import TYPE_CHECKING, Annotated

import typer

from specdec.catalog import LLAMA_SERVER
from specdec.cli.boundary import session
from specdec.cli.options import JsonOption

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.engine import Engines, FoundEngine

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Install llama-server, or list the ones found.")


@app.command()
def install(
    source: Annotated[
        str | None, typer.Option(metavar="PATH", help="The pinned source package, or a llama.cpp checkout.")
    ] = None,
    prebuilt: Annotated[
        bool, typer.Option("--prebuilt", help="Download llama.cpp's official release; this needs no compiler.")
    ] = False,
    tag: Annotated[
        str | None, typer.Option("--tag", metavar="TAG", help="The release to download. Default: the latest.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Build llama-server once, or download it. A build uses CUDA or Metal where present."""
    from specdec.commands.engine import install_engine

    with session(as_json) as terminal:
        terminal.show(install_engine(source, prebuilt=prebuilt, tag=tag), render_engine)


@app.command("list")
def list_command(as_json: JsonOption = False) -> None:
    """List the llama-servers in the order in which specdec tries them."""
    from specdec.commands.engine import list_engines

    with session(as_json) as terminal:
        terminal.show(list_engines(), _render_all)


def render_engine(terminal: "Terminal", engine: "FoundEngine") -> None:
    terminal.line(engine.path, "bold")
    dflash = "runs DFlash" if engine.supports_dflash else "no DFlash"
    devices = ", ".join(engine.devices) or "CPU only"
    terminal.fitted(f"  {engine.origin}; {engine.name} {engine.version}; {devices}; {dflash}")


def _render_all(terminal: "Terminal", found: "Engines") -> None:
    for engine in found.engines:
        render_engine(terminal, engine)
    if not found.engines:
        terminal.fitted(f"No {LLAMA_SERVER} was found. Run: specdec engine install")
