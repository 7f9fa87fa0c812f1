from typing import TYPE_CHECKING

from specdec.cli.boundary import session
from specdec.cli.engine import render_engine
from specdec.cli.options import JsonOption, ServerOption
from specdec.progress import format_size

if TYPE_CHECKING:
    from specdec.cli.terminal import Terminal
    from specdec.commands.doctor import Checkup
    from specdec.toolchain.hardware import Gpu


def doctor(server: ServerOption = None, as_json: JsonOption = False) -> None:
    """Show the hardware and the engines, with what to fix."""
    from specdec.commands.doctor import doctor as examine

    with session(as_json) as terminal:
        terminal.show(examine(server), _render)


def _render(terminal: "Terminal", checkup: "Checkup") -> None:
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
        render_engine(terminal, engine)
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
