"""Commands as specdec prints them on Windows."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from specdec import quoting
from specdec.entries.formats.windows_text import windows_words

ODD_WORDS = ["torch>=2.6", "a&b|c^d", '{"say": "x & y"}', "C:\\my models\\", "a,b;(c)", "", "it's", "Zoë 模型"]


@pytest.fixture(autouse=True)
def on_windows(monkeypatch):
    monkeypatch.setattr(quoting, "os", SimpleNamespace(name="nt"))


def test_a_command_line_reads_back_as_its_words():
    words = [*ODD_WORDS, "C:\\models\\", r"\\host\share", r"a\"b"]
    assert list(windows_words(quoting.shell_line(words))) == words


def test_only_what_a_shell_might_act_on_is_quoted():
    words = ["C:\\Zoë\\python.exe", "-m", "pip", "install", "torch>=2.6"]
    assert quoting.shell_line(words) == 'C:\\Zoë\\python.exe -m pip install "torch>=2.6"'


@pytest.mark.parametrize(("shell", "passing"), [("pwsh.exe", "Windows"), ("powershell.exe", "Legacy")])
def test_powershell_passes_on_the_words_of_a_printed_command(shell, passing, tmp_path, monkeypatch):
    """In its legacy mode, PowerShell 7 passes arguments as version 5 does, which drops an empty one."""
    if not (powershell := os.environ.get("SPECDEC_TEST_PWSH")):
        pytest.skip("set SPECDEC_TEST_PWSH to a pwsh")
    monkeypatch.setattr(quoting, "_windows_shell", lambda: shell)
    (program := tmp_path / "my python").symlink_to(sys.executable)
    words = [*filter(None, ODD_WORDS), "$HOME `n $(1)", "it’s", "@a", "#b"]
    line = quoting.typed_line([str(program), "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *words])
    (script := tmp_path / "typed.ps1").write_text(f"$PSNativeCommandArgumentPassing = '{passing}'\n{line}\n")
    assert json.loads(subprocess.check_output([powershell, "-NoProfile", "-File", script])) == words


def test_powershell_sets_the_variable_of_a_printed_command(tmp_path, monkeypatch):
    monkeypatch.setattr(quoting, "_windows_shell", lambda: "pwsh.exe")
    line = quoting.typed_line(["env", "GGML_X=4", sys.executable, "-c", "import os; print(os.getenv('GGML_X'))"])
    assert line.startswith("$env:GGML_X=4; ")
    if powershell := os.environ.get("SPECDEC_TEST_PWSH"):
        (script := tmp_path / "typed.ps1").write_text(line)
        assert subprocess.check_output([powershell, "-NoProfile", "-File", script], text=True).strip() == "4"
