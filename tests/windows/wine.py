"""Run Windows' programs under Wine, from the folder that `prepare` fills."""

import io
import json
import os
import subprocess
import zipfile
from contextlib import contextmanager
from importlib import resources
from pathlib import Path, PureWindowsPath

from tests.support.models import ROOT

_HOLDER = """
import subprocess, sys
from specdec import processes

with processes.spawned(sys.argv[1:], stdout=subprocess.DEVNULL) as child:
    print(child.pid, flush=True)
    sys.stdin.read()
"""


def windows_path(path):
    """Wine shows this machine's files as drive Z."""
    return str(PureWindowsPath("Z:/", *Path(path).parts[1:]))


class Wine:
    def __init__(self, folder):
        self.python, self.prefix = folder / "python" / "python.exe", folder / "prefix"
        self.variables = {}  # those that Windows' programs get besides

    @property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        own = {
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",  # no downloads, and no entries in our menus
            "LC_ALL": "C.UTF-8",  # for file names. Windows' programs get code page 1252
            "PYTHONPATH": windows_path(ROOT),
            "HF_HUB_DISABLE_SYMLINKS": "1",  # Wine claims to make them, and makes none
        }
        return inherited | own | self.variables

    def linux_path(self, path):
        path = PureWindowsPath(path)
        return (self.prefix / "dosdevices" / path.drive.lower()).resolve().joinpath(*path.parts[1:])

    def start(self, *command, cwd=None):
        """With pipes, since under Wine 8 Python refuses a file as its output."""
        words = [windows_path(word) if isinstance(word, Path) else str(word) for word in command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(["wine", *words], env=self.environment, cwd=cwd, **pipes)

    def run(self, *command, status=0, cwd=None):
        """Its output and its errors."""
        process = self.start(*command, cwd=cwd)
        try:
            printed, complained = (text.decode(errors="replace") for text in process.communicate(timeout=600))
        finally:
            process.kill()
        assert process.returncode == status and "Traceback" not in complained, printed + complained
        return printed, complained

    @contextmanager
    def started(self, *command):
        """Run a program and its children for the length of the block. Gives its process id on Windows."""
        with self.start(self.python, "-c", _HOLDER, *command) as holder:
            yield int(holder.stdout.readline())

    def specdec(self, *arguments, **options):
        return self.run(self.python, "-m", "specdec", *arguments, **options)

    def specdec_json(self, verb, *arguments, **options):
        return json.loads(self.specdec(verb, "--json", *arguments, **options)[0])

    def make_program(self, path, script):
        """An .exe that runs `script` in a child, made as pip makes one."""
        launcher = resources.files("pip._vendor.distlib").joinpath("t64.exe").read_bytes()
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr("__main__.py", script)
        path.write_bytes(launcher + f'#!"{windows_path(self.python)}"\n'.encode() + packed.getvalue())
        return path
