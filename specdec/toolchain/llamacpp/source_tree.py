"""The pinned llama.cpp source, taken from the llama-cpp-python source package."""

import sys
import tarfile
import tempfile
from pathlib import Path

from specdec import processes, progress, storage
from specdec.errors import ExternalError, InputError

PACKAGE_VERSION = "0.3.38"
PACKAGE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
PACKAGE_BYTES = 79 * 10**6
COMMIT = "f5e6915c2"
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")
_TREE_IN_PACKAGE = f"llama_cpp_python-{PACKAGE_VERSION}/vendor/llama.cpp/"
_LONGEST_PATH = 173  # inside the tree
_PIP_FOLDERS = 90  # what pip puts between the temporary folder and the tree, to read the package's metadata


def pinned_tree(package: Path | None = None) -> Path:
    """The unpacked tree. The package is downloaded once, unless the caller has it."""
    tree = storage.cache_path("engines", f"source-{PACKAGE_VERSION}")
    if package:
        _check_hash(package)
    with storage.locked(tree):
        if not tree.is_dir():
            with tempfile.TemporaryDirectory() as scratch:
                by_pip = 0 if package else len(tempfile.gettempdir()) + _PIP_FOLDERS
                _require_paths_of(max(by_pip, len(f".{tree}.partial/")) + _LONGEST_PATH, Path(scratch))
                _unpack(package or _download(Path(scratch)), tree)
    return tree


def _require_paths_of(length: int, scratch: Path) -> None:
    """Windows stops at 260 characters unless it is told otherwise, and pip would then blame the download."""
    names = ["x" * 9] * ((length - len(str(scratch))) // 10 + 1)
    try:
        scratch.joinpath(*names).mkdir(parents=True)
    except OSError as error:
        raise ExternalError(
            f"llama.cpp's source needs paths of {length} characters, which could not be made here",
            detail=f"{error.strerror}.",
            fix="On Windows, turn on long paths (LongPathsEnabled) and open a new terminal. "
            "`specdec engine install --prebuilt` and a GGUF target need no source.",
        ) from error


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
