"""Find the Python that --python names, and say how to add an extra to one."""

import shutil
import sys
from pathlib import Path

from specdec import storage
from specdec.errors import InputError
from specdec.quoting import typed_line

# As in pyproject.toml. They are named one by one, since specdec may have come from an address and have no folder.
EXTRAS = {
    "hf": ["protobuf", "sentencepiece", "torch>=2.6", "transformers>=4.57"],
    "adapt": ["torch>=2.6"],
    "exl3": ["exllamav3>=1.1"],
    "llama-cpp-python": ["llama-cpp-python>=0.3"],
}


def install_line(extra: str, python: str | Path = sys.executable) -> str:
    return typed_line([str(python), "-m", "pip", "install", *EXTRAS[extra]])


def find_python(name: str | Path | None) -> Path:
    """A program, or an environment's folder. Links are not followed: that would leave the environment."""
    if not name:
        return Path(sys.executable)
    place = storage.user_path(name).absolute()
    for program in (place / "bin" / "python", place / "Scripts" / "python", place / "python", place, name):
        if found := shutil.which(str(program)):
            return Path(found).absolute()
    raise InputError(f"{name} (--python) is not a Python", fix="Give the path of a python, or of its environment.")
