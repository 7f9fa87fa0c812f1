"""specdec on Windows' own Python. Every path has a space and letters beyond ASCII."""

import json
import re
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
import pytest

import specdec
from specdec.engines.llamacpp.session import free_port
from tests.support import servers
from tests.support.models import DEMO, SMOL
from tests.windows.test_quoting import ODD_WORDS
from tests.windows.wine import windows_path

SHORT = ["--budget", "30s", "--max-tokens", 16, "--yes"]


@contextmanager
def ready(port):
    def answers():
        with suppress(httpx2.TransportError):
            return client.get("/health").is_success

    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as client:
        servers.wait_for(answers)
        yield client


def typed(wine, line):
    """The command that hands a line to cmd as it is. Wine's cmd reads no batch file as UTF-8."""
    return wine.python, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], shell=True))", line


def test_fetch_convert_and_verify(wine, hub, place, target):
    hub.publish("someone/drafter", DEMO)
    wine.variables |= {name: hub.env[name] for name in ("HF_ENDPOINT", "HF_HUB_OFFLINE")}
    printed, _ = wine.specdec("fetch", "someone/drafter", "--target", target)
    assert windows_path(place / "hub") in printed
    [fetched] = (place / "hub").rglob("model.safetensors")
    assert fetched.read_bytes() == (DEMO / "model.safetensors").read_bytes()

    drafter = place / "entwürfe 1" / "für smol.gguf"
    made = wine.specdec_json("convert", fetched.parent, "--target", target, "-o", drafter)
    assert made["output"] == windows_path(drafter)
    assert drafter.read_bytes() == Path(specdec.convert(fetched.parent, target).output).read_bytes()

    assert wine.specdec_json("verify", drafter, "--target", target, "--source", "someone/drafter")["compatible"]


def test_fetch_from_the_real_hub(wine, internet, place):
    wine.specdec("fetch", shutil.copytree(DEMO, place / "démo"), "--target", SMOL)
    [config] = (place / "hub").rglob("config.json")
    assert json.loads(config.read_bytes())["hidden_size"] == 576


def test_tune_export_and_report(wine, server_exe, target, place):
    drafter, result = shutil.copytree(DEMO, place / "démo"), place / "résultat 1.json"
    options = ["--drafter", drafter, "--server", server_exe, "-o", result, *SHORT]
    tuned = wine.specdec_json("tune", target, *options, "--", *servers.ONE_THREAD)
    assert [trial["error"] for trial in tuned["trials"] if trial["error"]] == []
    [drafting, *_] = (trial for trial in tuned["trials"] if trial["method"] == "dflash")

    line = wine.specdec("export", result, "--trial", drafting["id"])[0].strip()
    port = free_port()
    with wine.started(*typed(wine, f"{line} --port {port}")), ready(port) as client:
        assert servers.chat(client)["timings"]["draft_n_accepted"] > 0

    wine.specdec("report", result, "-o", page := place / "bericht ü.html")
    assert drafting["id"] in page.read_text()


def test_tune_reads_a_batch_file_and_the_process_that_it_starts(wine, server_exe, target, place):
    port = free_port()
    lines = [
        "@echo off",
        f'set "MODEL=%~dp0{target.name}"',
        "set LLAMA_ARG_CTX_SIZE=1024",
        f'"%~dp0{server_exe.name}" -m "%MODEL%" ^',
        f"  -t 1 -np 1 --port {port}",
    ]
    (script := place / "stärt it.bat").write_text("\n".join(lines), newline="\r\n")
    expected = {
        "arguments": ["-m", windows_path(target), "-t", "1", "-np", "1", "--port", str(port)],
        "environment": {"LLAMA_ARG_CTX_SIZE": "1024"},
    }
    from_file = wine.specdec_json("tune", "--from", script, "--dry-run")["entry"]
    assert {key: from_file[key] for key in expected} == expected

    with wine.started("cmd", "/c", script) as pid, ready(port):
        from_process = wine.specdec_json("tune", "--from", pid, "--dry-run")["entry"]
    assert all(from_process[key] == from_file[key] for key in ("program", "arguments"))
    assert from_process["environment"].items() >= from_file["environment"].items()  # it has inherited others

    tuned = wine.specdec_json("tune", "--from", script, "--drafter", DEMO, *SHORT)
    assert [trial["error"] for trial in tuned["trials"] if trial["error"]] == []
    assert "dflash" in {trial["method"] for trial in tuned["trials"]}


def test_cmd_passes_on_the_words_of_a_printed_command(wine, place):
    program = wine.make_program(place / "show me.exe", "import json, sys; print(json.dumps(sys.argv[1:]))")
    script = "import json, sys; from specdec.quoting import typed_line; print(json.dumps(typed_line(sys.argv[1:])))"
    line = json.loads(wine.run(wine.python, "-c", script, program, *ODD_WORDS)[0])
    assert json.loads(wine.run(*typed(wine, line))[0]) == ODD_WORDS


def test_cmd_sets_the_variable_of_a_printed_command(wine, place):
    program = wine.make_program(place / "show.exe", "import os; print(repr(os.getenv('GGML_X')))")
    script = "import json, sys; from specdec.quoting import typed_line; print(json.dumps(typed_line(sys.argv[1:])))"
    line = json.loads(wine.run(wine.python, "-c", script, "env", "GGML_X=4", program)[0])
    assert wine.run(*typed(wine, line))[0].strip() == "'4'"


def test_doctor_quotes_its_advice(wine, server_exe):
    printed, _ = wine.specdec("doctor", "--server", server_exe)
    assert windows_path(server_exe) in printed
    assert '"torch>=2.6"' in printed


def test_an_error_spells_a_name_in_a_pipe_and_in_json(wine, place):
    missing = place / "nö.gguf"
    printed, complained = wine.specdec("inspect", missing, "--json", status=2)
    assert printed.isascii()
    assert windows_path(missing) in json.loads(printed)["error"]["message"]
    assert windows_path(missing) in complained


def test_a_file_that_a_server_holds_open_is_kept_and_named(wine, target, place):
    specdec.convert(DEMO, target, output=(drafter := place / "in use.gguf"))
    before = drafter.read_bytes()
    hold = "import subprocess, sys; held = open(sys.argv[-1], 'rb'); sys.exit(subprocess.call(sys.argv[1:]))"
    convert = [wine.python, "-m", "specdec", "convert", DEMO, "--target", target, "--quant", "f16", "--force"]
    _, complained = wine.run(wine.python, "-c", hold, *convert, "-o", drafter, status=3)
    assert re.search(rf"{re.escape(windows_path(drafter))}\s+If a program .* has the file open", complained)
    assert drafter.read_bytes() == before
    assert not list(place.glob("*.partial"))


@pytest.mark.parametrize("ending", ["pass", "psutil.Process().kill()"])
def test_a_grandchild_ends_with_the_block_or_with_specdec(wine, place, ending):
    """As a package manager's shim, or the router, starts a server."""
    mark = f"{place.parent.parent.name}-{place.parent.name}"
    grandchild = "import time; print(flush=True); time.sleep(100)"
    child = f"import subprocess, sys; subprocess.call([sys.executable, '-c', {grandchild!r}, {mark!r}])"
    script = (
        "import psutil, subprocess, sys\n"
        "from specdec import processes\n"
        f"with processes.spawned([sys.executable, '-c', {child!r}], stdout=subprocess.PIPE) as child:\n"
        "    print(child.stdout.readline(), flush=True)\n"
        "    sys.stdin.read()\n"
        f"    {ending}\n"
    )

    def marked():
        return [each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or [])]

    with wine.start(wine.python, "-c", script) as parent:
        assert parent.stdout.readline(), parent.stderr.read()
        [running] = marked()
    assert servers.wait_for(lambda: servers.has_ended(running), 30)
