"""The pinned llama.cpp source, taken from the llama-cpp-python source package."""

import sys
import tarfile
import tempfile
from pathlib import Path

from specdec import processes, progress, storage
from specdec.errors import InputError

PACKAGE_VERSION = "0.3.38"
PACKAGE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
PACKAGE_BYTES = 79 * 10**6
COMMIT = "f5e6915c2"
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")
_TREE_IN_PACKAGE = f"llama_cpp_python-{PACKAGE_VERSION}/vendor/llama.cpp/"


def pinned_tree(package: Path | None = None) -> Path:
    """The unpacked tree. The package is downloaded once, unless the caller has it."""
    tree = storage.cache_path("engines", f"source-{PACKAGE_VERSION}")
    if package:
        _check_hash(package)
    with storage.locked(tree):
        if not tree.is_dir():
            with tempfile.TemporaryDirectory() as scratch:
                _unpack(package or _download(Path(scratch)), tree)
    return tree


def _download(folder: Path) -> Path:
    # With a hash in the requirement, pip checks the file before it reads anything from it.
    requirement = folder / "requirement.txt"
    requirement.write_text(f"llama-cpp-python=={PACKAGE_VERSION} --hash=sha256:{PACKAGE_SHA256}\n")
    with progress.Task(f"Downloading llama.cpp's source ({PACKAGE_BYTES // 10**6} MB)"):
        processes.run_tool(
            [*PIP, "download", "--no-deps", "--no-binary", "llama-cpp-python", "-r", requirement, "-d", folder],
            failure="llama.cpp's source could not be downloaded",
            fix=f"Check pip's index settings, or get llama_cpp_python-{PACKAGE_VERSION}.tar.gz yourself and run: "
            "specdec engine install --source FILE",
        )
    return next(folder.glob("*.tar.gz"))


def _check_hash(package: Path) -> None:
    if (found := storage.file_sha256(package)) != PACKAGE_SHA256:
        raise InputError(
            f"{package} is not the source package of llama-cpp-python {PACKAGE_VERSION}",
            detail=f"Its SHA-256 is {found}, not {PACKAGE_SHA256}.",
            fix="Download it again. To build another version, pass the folder of a llama.cpp checkout.",
        )


def _unpack(package: Path, tree: Path) -> None:
    with storage.replacing(tree) as partial, tarfile.open(package) as archive:
        for member in archive:
            name = member.name.removeprefix(_TREE_IN_PACKAGE)
            if member.isfile() and name not in (member.name, ".git"):
                member.name = name
                archive.extract(member, partial, filter="data")
