"""The programs that really run a start file pass on just the arguments that specdec read, and those that it wrote."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from specdec.entries.change import Change
from specdec.entries.settings_file import open_settings
from specdec.toolchain.llamacpp.flags import words_of
from tests.support.entries import settings_with, with_drafting
from tests.windows.wine import Wine

OLD = "--spec-type ngram-mod --spec-ngram-mod-n-max 32"
# In turn: one changed, one dropped and two added; all dropped; all added.
DRAFTING = ["""--spec-type draft-dflash -md "/my 100% $d & (it's)/d.gguf" --spec-draft-n-max 4""", "", OLD]
VARIABLE = "GGML_OP_OFFLOAD_MIN_BATCH"
PRINTS = f"import json, os, sys; print('ARGUMENTS' + json.dumps([os.getenv('{VARIABLE}'), *sys.argv[1:]]))"

BASH = [
    f"""D=$(cd "$(dirname "${{BASH_SOURCE[0]}}")" && pwd); : "${{C:=512}}"; K='{{"a": 1}}'; K+=" "
[[ -d $D && ( -n $C ) ]] || {{ echo "no $D" >&2; exit 1; }}
cd "$D" && exec ./llama-server -m "$D/a b.gguf" {OLD} -c "$C" --x "$K" ${{C:+--jinja}} ${{NONE:+--mlock}} "$@" 2>&1""",
    """declare -a A=(
  -m 'a b.gguf'  # the model
  --spec-type ngram-mod
  --spec-ngram-mod-n-max 32  # longer is slower
)
B=(-c 512); B+=(--x "1  2" '')
./llama-server "${B[@]}" "${A[@]}"
""",
    f"A=({OLD} -m a.gguf)\n./llama-server ${{A[@]}} \\\n  -c 5\\\n12",
    "./llama-server \\\n  -m a.gguf \\\n  --spec-type \\\n  ngram-mod \\\n  --spec-ngram-mod-n-max 32\necho done",
    f"cd . &&  # or stop\n  ./llama-server -m a.gguf {OLD}",
]
POWERSHELL = [
    f"""<# -c 1 #> param([int]$Context = 512, [Parameter()][string]$Name = "it's `$5")
$ErrorActionPreference = 'Stop'; $t = 0.50
$here = Split-Path -Parent $MyInvocation.MyCommand.Path
$exe = Join-Path -Path $here -ChildPath llama-server
if (-not (Test-Path $exe)) {{ Write-Host "no $exe"; exit 1 }}
& $exe -m "$PSScriptRoot/a b.gguf" `
  {OLD} `
  -c $context --alias $Name --temp $t --top-p 0.90 -ts 1,2 --x '{{"a": ''1''}}' --y "${{t}}x$($t)" 2>&1""",
    """$port = if ($env:NO_SUCH_PORT) { $env:NO_SUCH_PORT } else { 81 }
$a = @(
  '-m', 'a b.gguf'  # the model
  '--port', $port
  '--spec-type', 'ngram-mod',
  '--spec-ngram-mod-n-max', 32  # longer is slower
)
$b = '-c', 512
$b += '--jinja'
./llama-server @b $a""",
    "$a = @('--spec-type', 'ngram-mod', '-m', 'a', '--spec-ngram-mod-n-max', '32')\n"
    "$a += '--jinja'\n& './llama-server' @a",
    """$a = "-m", "`"a b.gguf`"", "-c 512", '--spec-type', 'ngram-mod'
Start-Process "$PSScriptRoot/llama-server" -Wait -NoNewWindow -ArgumentList $a""",
    """Start-Process -FilePath "$PSScriptRoot/llama-server" -Args "-m a.gguf -c 512" -Wait""",
    f"param($Context = 512); echo y |\n  ./llama-server -m a.gguf -c $Context {OLD}",
]
BATCH = [
    """@echo off
setlocal EnableDelayedExpansion
rem -c 1 & more
:: -c 2
set "Model=C:\\a & b\\m.gguf"
set MORE=-c 512 ^
  --x a^&b
if not exist "%~f0" (
  echo no file ^(sorry^)
  exit /b 1
)
llama-server.exe -m "%MODEL%" !more! ^
  --spec-type ngram-mod ^
  --y "{\\"a\\": 1}" --z 5%% %* ^
  --spec-ngram-mod-n-max 32
""",
    f'@cd /d "%~dp0" && llama-server.exe {OLD} -m C:\\m.gguf -ts 1,2 --x "" 2>&1\n',
    f'start "my server" /b /wait llama-server.exe -m "C:\\a b.gguf" {OLD}\n',
]
COMPOSE = [
    f"""x-base: &base
  image: ghcr.io/ggml-org/llama.cpp:${{TAG:-server}}
  volumes: [./models:/models:ro, "cache:/cache"]
services:
  web: {{image: nginx}}
  llm:
    <<: *base
    env_file: [more.env, {{path: missing.env, required: false}}]
    environment: {{LLAMA_ARG_FLASH_ATTN: on, OWN: "$$x ${{EMPTY-a}}${{EMPTY:-b}}${{C:+c}}", C: }}
    command: >
      -m /models/a.gguf -c $C
      {OLD} --x '{{"a": ${{NONE:-${{C}}}}}}'
volumes: {{cache: }}
""",
    """services:
  llm:
    image: llama.cpp
    environment: [A=1=2, C]
    command:
    - -m
    - /a b.gguf  # the model
    - --spec-type
    - ngram-mod
    - "--spec-ngram-mod-n-max"
    - '32'  # longer is slower
    restart: always
""",
    "services:\n  llm:\n    image: llama.cpp\n    command: [--spec-type, ngram-mod, -m, '${QUOTED}']\n",
    f"services:\n  llm:\n    image: llama.cpp\n    command: -m /a.gguf\n      {OLD}\n",
    "services:\n  base: {image: nginx, environment: [A=1]}\n"
    "  llm:\n    extends: base\n    image: llama.cpp\n    environment:\n      LLAMA_ARG_MODEL: /a.gguf\n",
]


def named_by(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


def versions_of(file, text):
    """Its entry, as it is written and after each change."""
    settings = settings_with(file, text)
    yield settings.entry(None)
    for drafting in DRAFTING:
        settings.save_as(with_drafting(settings, None, drafting))
        settings = open_settings(file)
        assert sorted(settings.entry(None).drafting) == sorted(shlex.split(drafting))
        assert settings.text.count("#") == text.count("#")
        yield settings.entry(None)
    settings.save_as(settings.with_change(settings.names[-1], Change(variables={VARIABLE: "4"})))
    entry = open_settings(file).entry(None)
    assert entry.environment[VARIABLE] == "4"
    yield entry


def passed_by(entry):
    return [entry.environment.get(VARIABLE), *words_of(entry.arguments)]


def printed_by(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL)
    assert "ARGUMENTS" in done.stdout, done
    return json.loads(done.stdout.partition("ARGUMENTS")[2].splitlines()[0])


@pytest.fixture
def folder(tmp_path):
    (program := tmp_path / "llama-server").write_text(f"#!{sys.executable} -S\n{PRINTS}\n")
    program.chmod(0o755)
    return tmp_path


@pytest.mark.parametrize("text", BASH, ids=range(len(BASH)))
def test_bash(folder, text):
    for entry in versions_of(folder / "a.sh", text):
        assert printed_by(["bash", folder / "a.sh"], folder) == passed_by(entry)


@pytest.mark.parametrize("text", POWERSHELL, ids=range(len(POWERSHELL)))
def test_powershell(folder, text):
    entries = []
    for number, entry in enumerate(versions_of(folder / "a.ps1", text.replace("\n", "\r\n"))):
        entries.append(passed_by(entry))
        shutil.copy(folder / "a.ps1", folder / f"{number}.ps1")
    command = [named_by("SPECDEC_TEST_PWSH"), "-NoProfile", "-File"]
    assert [printed_by([*command, f"{number}.ps1"], folder) for number in range(len(entries))] == entries


@pytest.mark.parametrize("text", BATCH, ids=range(len(BATCH)))
def test_cmd(tmp_path, text):
    for entry in versions_of(tmp_path / "a.bat", text.replace("\n", "\r\n")):
        if not (prepared := os.environ.get("SPECDEC_TEST_WINDOWS")):
            continue
        wine = Wine(Path(prepared).absolute())
        wine.make_program(tmp_path / "llama-server.exe", PRINTS)
        wine.run("cmd", "/c", "a.bat <nul >printed 2>errors", cwd=tmp_path)
        printed = (tmp_path / "printed").read_text()
        assert json.loads(printed.partition("ARGUMENTS")[2]) == passed_by(entry)


@pytest.mark.parametrize("text", COMPOSE, ids=range(len(COMPOSE)))
def test_compose(tmp_path, text):
    (tmp_path / ".env").write_text("# mine\nexport C=512 # tokens\nEMPTY=\nQUOTED='/a $b #c.gguf'\n")
    (tmp_path / "more.env").write_text('OWN=0\nLLAMA_ARG_THREADS="${C}"\nGGML_X = a b\n')
    (tmp_path / "compose.override.yaml").write_text("services:\n  llm:\n    environment: [LLAMA_ARG_N_PARALLEL=2]\n")
    for entry in versions_of(tmp_path / "compose.yaml", text):
        if not (compose := os.environ.get("SPECDEC_TEST_COMPOSE")):
            continue
        printed = subprocess.check_output([compose, "config", "--format", "json"], cwd=tmp_path, text=True)
        config = json.loads(printed.replace("$$", "$"))
        service, volumes = config["services"]["llm"], config.get("volumes", {})
        assert words_of(entry.arguments) == (service["command"] or [])
        assert {**entry.environment, **entry.flag_variables} == service["environment"]
        mounts = [
            (volumes.get(each["source"], {}).get("name", each["source"]), each["target"])
            for each in service.get("volumes", [])
        ]
        assert [(mount.source, mount.target) for mount in entry.container.mounts] == mounts
        assert entry.container.image == service["image"]


def test_systemd(folder):
    """Its own dump of a unit shows how it split the command. Variables are filled in only at the start."""
    text = f"""[Service]
ExecStart=-{folder}/llama-server -m "/a b.gguf" \\
# -c 1 \\
  --x '{{"a": 1}}' --y 5%% --z a\\sb\\x41 --unit %N \\
  {OLD}
Restart=always
"""
    for entry in versions_of(folder / "a.service", text):
        assert words_of(entry.arguments)[:10] == shlex.split(
            """-m '/a b.gguf' --x '{"a": 1}' --y 5% --z 'a bA' --unit a"""
        )
        if not (analyze := os.environ.get("SPECDEC_TEST_SYSTEMD_ANALYZE")):
            continue
        command = [analyze, "verify", "--man=no", folder / "a.service"]
        assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b""
        environment = os.environ | {"SYSTEMD_LOG_LEVEL": "debug"}
        dump = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
        line = dump.partition("Command Line: ")[2].splitlines()[0]
        assert [word.replace("\\$", "$").replace("$$", "$") for word in shlex.split(line)[1:]] == words_of(
            entry.arguments
        )
