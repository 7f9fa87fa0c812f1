"""Find the Python that --python names."""

import shutil
import sys
from pathlib import Path

from specdec import storage
from specdec.errors import InputError


def find_python(name: str | Path | None) -> Path:
    """A program, or an environment's folder. Links are not followed: that would leave the environment."""
    if not name:
        return Path(sys.executable)
    place = storage.user_path(name).absolute()
    for program in (place / "bin" / "python", place / "Scripts" / "python", place / "python", place, name):
        if found := shutil.which(str(program)):
            return Path(found).absolute()
    raise InputError(f"{name} (--python) is not a Python", fix="Give the path of a python, or of its environment.")
