"""Run each benchmark beside its peer, and print a table of the goals. Needs about 25 GB of disk; 5 GB with --quick."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import models, rounds
from benchmarks.timing import Cost, compare
from specdec.formats.reader import read_target
from specdec.sources.resolve import open_source
from specdec.toolchain.llamacpp import source_tree
from tests.support.models import DEMO, SMOL
from tests.support.peer import differences

Row = tuple[str, str, str, str, bool | None]  # what, specdec, the peer, the goal, whether it is met

SPECDEC = (sys.executable, "-m", "specdec")
MEMORY_GOAL = 400 * 10**6
_COPY = "import shutil, sys; shutil.copyfile(*sys.argv[1:])"
_OPEN = "import gguf, sys; [gguf.GGUFReader(path) for path in sys.argv[1:]]"
_BARE_TYPER = "import typer; app = typer.Typer(rich_markup_mode=None); app.command('x')(lambda: None); app()"


def shown(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s, {cost.peak_bytes / 1e6:.0f} MB"


def faster(what: str, ours: Cost, peer: str, theirs: Cost, goal: int | None) -> Row:
    ratio = theirs.seconds / ours.seconds
    verdict = f"{ratio:.1f}× as fast" + (f" (goal {goal}×)" if goal else "")
    return what, shown(ours), f"{peer}: {shown(theirs)}", verdict, ratio >= goal if goal else None


def lean(what: str, cost: Cost) -> Row:
    return what, shown(cost), "", f"at most {MEMORY_GOAL // 10**6} MB", cost.peak_bytes <= MEMORY_GOAL


def converting(name: str, drafter: Path, target: Path, work: Path, repeats: int, *, has_goals: bool) -> Iterator[Row]:
    script = source_tree.pinned_tree() / "convert_hf_to_gguf.py"
    files = {who: work / f"{who}.gguf" for who in ("ours", "theirs", "copy")}
    for quant, goal in (("bf16", 5), ("q8_0", 3)):
        peer_options = ("--target-model-dir", target, "--outtype", quant, "--outfile", files["theirs"])
        commands = {
            "ours": (*SPECDEC, "convert", drafter, "--target", target, "--quant", quant, "-o", files["ours"]),
            "theirs": (sys.executable, script, drafter, *peer_options),
            "copy": (sys.executable, "-S", "-c", _COPY, drafter / "model.safetensors", files["copy"]),
        }
        costs, what = compare(commands, repeats, files), f"convert {name} to {quant}"
        if differing := differences(files["ours"], files["theirs"]):
            sys.exit(f"{what}: the two converters differ in {differing}")
        yield faster(what, costs["ours"], "llama.cpp's converter", costs["theirs"], goal if has_goals else None)
        if has_goals:
            yield lean(what, costs["ours"])
        if has_goals and quant == "bf16":
            limit = 2 * costs["copy"].seconds + 1
            copying = f"copying the file: {costs['copy'].seconds:.2f} s"
            yield what, shown(costs["ours"]), copying, f"at most {limit:.2f} s", costs["ours"].seconds <= limit


def repairing(name: str, drafter: Path, target: Path, output: Path) -> Row:
    command = (*SPECDEC, "repair", drafter, "--target", target, "--for", "ik", "-o", output)
    cost = compare({"ours": command}, 1, {"ours": output})["ours"]
    output.unlink()
    return lean(f"repair {name}", cost)


def everything(work: Path, repeats: int, *, quick: bool) -> Iterator[Row]:
    costs = compare({"ours": (*SPECDEC, "--help"), "bare": (sys.executable, "-c", _BARE_TYPER, "--help")}, 11, {})
    limit = 2 * costs["bare"].seconds
    bare = f"a bare Typer program: {shown(costs['bare'])}"
    yield "specdec --help", shown(costs["ours"]), bare, f"at most {limit:.2f} s", costs["ours"].seconds <= limit

    smol = read_target(open_source(SMOL)).source.path("config.json").parent
    yield from converting("the demo", DEMO, smol, work, repeats, has_goals=False)

    folder, gguf = models.write_target(source_tree.pinned_tree(), work / "target")
    yield from converting("1 GB", models.write_drafter(work / "drafter"), folder, work, repeats, has_goals=True)
    ours = work / "ours.gguf"
    commands = {
        "ours": (*SPECDEC, "verify", ours, "--target", gguf),
        "theirs": (sys.executable, "-c", _OPEN, ours, gguf),
    }
    costs = compare(commands, repeats, {})
    yield faster("verify two GGUFs", costs["ours"], "gguf's reader", costs["theirs"], 10)
    yield repairing("1 GB (as Q8_0)", ours, gguf, work / "repaired.gguf")
    if quick:
        return

    large = models.write_drafter(work / "drafter", widening=14)
    for quant in ("bf16", "q8_0"):
        command = (*SPECDEC, "convert", large, "--target", folder, "--quant", quant, "-o", ours)
        yield lean(f"convert 11 GB to {quant}", compare({"ours": command}, 1, {"ours": ours})["ours"])
    shutil.rmtree(large)
    yield repairing("11 GB (as Q8_0)", ours, gguf, work / "repaired.gguf")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each timed command")
    parser.add_argument("--quick", action="store_true", help="leave out the 11 GB drafter")
    arguments = parser.parse_args()
    print("| What | specdec | Peer | Against the goal | Met |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        for *cells, met in everything(Path(work), arguments.repeats, quick=arguments.quick):
            print("|", " | ".join([*cells, {True: "yes", False: "no", None: ""}[met]]), "|", flush=True)
    with tempfile.TemporaryDirectory() as work:
        print("", *rounds.measure(Path(work)), sep="\n")


main()
