"""The commands that look after this machine: doctor, engine and cache."""

from typing import TYPE_CHECKING, Annotated

import typer

import specdec
from specdec.catalog import LLAMA_SERVER
from specdec.cli import options
from specdec.cli.boundary import session
from specdec.progress import format_size

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.cache import Cache
    from specdec.commands.doctor import Checkup
    from specdec.commands.engine import Engines, FoundEngine
    from specdec.toolchain.hardware import Gpu

engine_app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Install llama-server, or list the ones found."
)


def doctor(server: options.ServerOption = None, as_json: options.JsonOption = False) -> None:
    """Show the hardware and the engines, with what to fix."""
    with session(as_json) as terminal:
        terminal.show(specdec.doctor(server), _render_checkup)


def _render_checkup(terminal: "Terminal", checkup: "Checkup") -> None:
    machine = checkup.hardware
    terminal.fitted(f"specdec {checkup.specdec} on {machine.system}, with its cache in {checkup.cache}")
    cpu = _known(
        ("{}", machine.cpu),
        ("{} threads", machine.cpu_threads),
        ("up to {} MHz", machine.cpu_max_clock_mhz),
        ("governor {}", machine.cpu_governor),
        ("{} of memory", format_size(machine.memory_bytes)),
    )
    terminal.fitted(f"CPU: {cpu}")
    for gpu in [*map(_gpu_line, machine.gpus)] or ["none found"]:
        terminal.fitted(f"GPU: {gpu}")
    if installed := [f"{name} {version}" for name, version in checkup.packages.items() if version]:
        terminal.fitted(f"Optional packages: {', '.join(installed)}")
    terminal.line()
    for engine in checkup.engines:
        _render_engine(terminal, engine)
    if checkup.engines:
        terminal.line()
    for advice in checkup.findings:
        style = "yellow" if advice.severity == "warning" else ""
        terminal.fitted(f"{advice.severity} [{advice.check}]: {advice.message}", style)
        terminal.fitted(f"  {advice.fix}")
    if all(advice.severity == "note" for advice in checkup.findings):
        terminal.line("Ready to measure.", "bold")


def _gpu_line(gpu: "Gpu") -> str:
    return _known(
        ("{}", gpu.name),
        ("{}", format_size(gpu.memory_bytes) if gpu.memory_bytes else None),
        ("driver {}", gpu.driver),
        ("up to {} MHz", gpu.max_clock_mhz),
        ("memory up to {} MHz", gpu.max_memory_clock_mhz),
        ("power limit {} W", gpu.power_limit_watts),
    )


def _known(*facts: tuple[str, object]) -> str:
    return ", ".join(wording.format(value) for wording, value in facts if value)


@engine_app.command()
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
    as_json: options.JsonOption = False,
) -> None:
    """Build llama-server once, or download it. A build uses CUDA or Metal where present."""
    from specdec.commands.engine import install_engine

    with session(as_json) as terminal:
        terminal.show(install_engine(source, prebuilt=prebuilt, tag=tag), _render_engine)


@engine_app.command("list")
def list_command(as_json: options.JsonOption = False) -> None:
    """List the llama-servers in the order in which specdec tries them."""
    from specdec.commands.engine import list_engines

    with session(as_json) as terminal:
        terminal.show(list_engines(), _render_engines)


def _render_engine(terminal: "Terminal", engine: "FoundEngine") -> None:
    terminal.line(engine.path, "bold")
    dflash = "runs DFlash" if engine.supports_dflash else "no DFlash"
    devices = ", ".join(engine.devices) or "CPU only"
    terminal.fitted(f"  {engine.origin}; {engine.name} {engine.version}; {devices}; {dflash}")


def _render_engines(terminal: "Terminal", found: "Engines") -> None:
    for engine in found.engines:
        _render_engine(terminal, engine)
    if not found.engines:
        terminal.fitted(f"No {LLAMA_SERVER} was found. Run: specdec engine install")


def cache(
    clear: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="Delete a kind, or all. Exported settings keep working; commands that sweeps printed may not.",
        ),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Show or free what specdec stores."""
    with session(as_json) as terminal:
        terminal.show(specdec.cache(clear or ()), _render_cache)


def _render_cache(terminal: "Terminal", found: "Cache") -> None:
    terminal.line(found.folder, "bold")
    terminal.table(("kind", "size", "holds"), [(k.name, format_size(k.size_bytes), k.holds) for k in found.kinds])
    if found.freed_bytes:
        terminal.line(f"Freed {format_size(found.freed_bytes)}.")
    if found.kept_bytes:
        terminal.fitted(f"Exported settings use {format_size(found.kept_bytes)} in {found.kept_folder}, which stays.")
    terminal.fitted("Downloads are in the Hugging Face cache: see `hf cache --help`.")
