"""Put Windows' own Python, the dependencies and a Wine prefix into a folder: python -m tests.windows.prepare DIR"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.support.models import ROOT
from tests.windows.wine import Wine

PYTHON_VERSION = "3.12"
# pip judges a requirement's conditions by the system that it runs on, and numpy 2 calls functions that Wine 8 lacks.
ALSO_NEEDED = ["colorama", "numpy<2"]
TEMPORARY_FILES = r"C:\Zoë 模型\temp"


def run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def install_python(folder):
    source = ["--platform", "win-64", "--channel", "conda-forge"]
    run("micromamba", "create", "--quiet", "--yes", "--no-pyc", "--prefix", folder, *source, f"python={PYTHON_VERSION}")
    (folder / "DLLs" / "_wmi.pyd").unlink()  # it crashes under Wine 8, and Python does without it


def install_dependencies(folder):
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wheels = ["--platform", "win_amd64", "--python-version", PYTHON_VERSION, "--only-binary=:all:"]
    place = ["--no-compile", "--target", folder / "Lib" / "site-packages"]
    run(sys.executable, "-m", "pip", "install", "--quiet", *wheels, *place, *needed, *ALSO_NEEDED)


def add_random_numbers(folder):
    """pydantic needs a library that Wine 8 lacks. This one passes its one function on to an older equivalent."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "exports.def").write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        run("as", "/dev/null", "-o", "empty.o", cwd=scratch)
        run("objcopy", "--output-target", "pe-x86-64", "empty.o", cwd=scratch)
        library = folder / "bcryptprimitives.dll"
        run("ld", "-m", "i386pep", "--shared", "-e", "0", "empty.o", "exports.def", "-o", library, cwd=scratch)


def make_prefix(wine):
    wine.run("winecfg", "-v", "win10")
    wine.linux_path(TEMPORARY_FILES).mkdir(parents=True, exist_ok=True)
    for name in ("TEMP", "TMP"):
        wine.run("reg", "add", r"HKCU\Environment", "/v", name, "/d", TEMPORARY_FILES, "/f")


def main(folder):
    if missing := [name for name in ("wine", "micromamba", "ld") if not shutil.which(name)]:
        sys.exit(f"The tests of Windows need these on PATH: {', '.join(missing)}")
    shutil.rmtree(folder / "python", ignore_errors=True)
    install_python(folder / "python")
    install_dependencies(folder / "python")
    add_random_numbers(folder / "python")
    make_prefix(Wine(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
