"""Recipes, locks and results that the release wrote still work, and the same sweeps still run the same trials."""

import hashlib
import json
import shutil
import tomllib
import typing
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import specdec
from tests.release.recording import RECORDING, STORED, assert_as_released, field_names, neutral, without_additions
from tests.support import cli
from tests.support.exllama import StandIn, wide_drafter, wide_target
from tests.support.models import DEMO, SMOL, SWA, write_json
from tests.support.servers import ONE_THREAD, serving
from tests.support.tiny_models import with_mtp_head

SERVERS = ["llama-server", "router-ini", "llama-swap", "ik", "tabbyapi", "ollama", "vllm", "sglang"]
SHORT = "--prompts prompts.json --max-tokens 12 --passes 2"
ON_LLAMA_SERVER = {
    "drafter": f"demo -t smol.gguf --n-max 2,4 {SHORT} --server old",
    "quants": f"demo swa -t smol.gguf --quant q8_0,bf16 --n-max 3 {SHORT} --server old",
    "vary": f"demo -t smol.gguf --n-max 3 --vary p-min=0,0.1 --vary cache-type=q8_0 {SHORT} --server old",
    "mtp": f"-t mtp.gguf --n-max 3 {SHORT} --server old",
    "ngram": "-t smol.gguf --methods ngram --n-max 3 --prompts copy.txt --max-tokens 16 --passes 2 --server old",
    "builds": "-t mtp.gguf --passes 2 --server old --server new",
    "ik": f"-t mtp.gguf --methods mtp --n-max 3 {SHORT} --server ik",
}
RESULTS = [*ON_LLAMA_SERVER, "url", "exllama", "recipe"]
# It describes itself as ik_llama.cpp, and hands MTP to the real llama-server.
IK = """#!/bin/sh
[ "$1" = --help ] && exec printf '%s\\n' --port --run-time-repack '--spec-type SPEC[:k=v,...]' 'types: none, mtp'
exec old/llama-server $(echo "$@" | sed 's/mtp:n_max=/draft-mtp --spec-draft-n-max /; s/--log-disable//')
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DEMO, "demo", ignore=shutil.ignore_patterns("README.md"))
    write_json(tmp_path / "prompts.json", ["Count from 1 to 20."])
    return tmp_path


def trials_of(result):
    kept = ("id", "method", "n_max", "settings", "drafter", "command", "error")
    return [{key: trial[key] for key in kept} for trial in result["trials"]]


def swept(line):
    printed = cli.specdec_json("sweep", "-o", "result.json", *line.split())
    assert json.loads(Path("result.json").read_text()) == printed
    return printed


def assert_like_stored(name, printed, places):
    result, file = neutral(printed, places), STORED / f"{name}.json"
    if RECORDING and not file.exists():
        file.write_text(json.dumps(result, separators=(",", ":")) + "\n")
    stored = json.loads(file.read_text())
    assert trials_of(result) == trials_of(stored)
    for each in (result, stored):
        each["hardware"]["gpus"] = []
    assert without_additions(field_names(result), field_names(stored)) == field_names(stored)
    assert without_additions(result["workload"], stored["workload"]) == stored["workload"]


@pytest.mark.parametrize("name", ON_LLAMA_SERVER)
def test_sweeps_on_llama_server(name, here, llama_server, smol_gguf):
    for build in ("old", "new", "ik"):
        (here / build).mkdir()
    for build in ("old", "new"):
        (here / build / "llama-server").symlink_to(llama_server)
    (here / "ik" / "llama-server").write_text(IK)
    (here / "ik" / "llama-server").chmod(0o755)
    (here / "smol.gguf").symlink_to(smol_gguf)
    (here / "copy.txt").write_text("Copy this exactly: the quick brown fox jumps over the lazy dog near the river.")
    shutil.copytree(SWA, "swa")
    with_mtp_head(here / "mtp.gguf", smol_gguf)
    assert_like_stored(name, swept(f"{ON_LLAMA_SERVER[name]} -- -t 1"), {here: "/models"})


def test_a_sweep_of_a_running_server(here, llama_server, smol_gguf):
    (here / "smol.gguf").symlink_to(smol_gguf)
    drafting = ["-md", specdec.convert("demo", "smol.gguf").output, "--spec-type", "draft-dflash"]
    with serving([llama_server, "-m", "smol.gguf", "-c", "512", *drafting, "--metrics", *ONE_THREAD]) as client:
        places = {here: "/models", f":{client.base_url.port}": ":8080"}
        assert_like_stored("url", swept(f"--url {client.base_url} {SHORT}"), places)


def test_a_sweep_on_exllama(here, smol_folder, monkeypatch):
    StandIn(here / "site", monkeypatch).be(better=1)
    wide_target(smol_folder, here / "wide")
    wide_drafter(here / "drafter")
    assert_like_stored("exllama", swept(f"drafter -t wide --bits 4 --n-max 4 {SHORT}"), {here: "/models"})


def assert_rebuilds_as_locked(name, line):
    recipe, lock = Path(f"{name}.toml"), Path(f"{name}.lock")
    verb, *arguments = line.split()
    cli.specdec_json(verb, "demo", "-t", SMOL, "--save-recipe", recipe, *arguments)
    if RECORDING and not (STORED / lock).exists():
        cli.specdec_json("run", recipe, "--folder", "recorded")
        shutil.copy(recipe, STORED)
        shutil.copy(lock, STORED)
    assert recipe.read_text() == (STORED / recipe).read_text()
    shutil.copy(STORED / lock, lock)
    specdec.cache(clear="drafters,sweeps")
    outputs = cli.specdec_json("run", recipe, "--locked")["outputs"]
    made = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in map(Path, outputs)}
    assert made == tomllib.loads((STORED / lock).read_text())["outputs"]


@pytest.mark.parametrize("quant", ["bf16", "q8_0"])
def test_a_conversions_lock_rebuilds_the_same_bytes(quant, here, smol_folder):
    assert_rebuilds_as_locked(quant, f"convert --quant {quant}")


def test_a_sweeps_lock_still_holds(here, llama_server, with_converter, smol_folder, monkeypatch):
    monkeypatch.setenv("SPECDEC_LLAMA_SERVER", str(llama_server))
    assert_rebuilds_as_locked("sweep", f"sweep --n-max 2 --vary p-min=0 {SHORT} -- -t 1")
    result = json.loads(Path("out/sweep/result.json").read_text())
    assert_like_stored("recipe", result, {here: "/models", llama_server: "/opt/llama-server"})


@pytest.mark.parametrize("name", RESULTS)
def test_a_stored_result_opens_whole(name):
    kind = TypeAdapter(typing.get_type_hints(specdec.sweep)["return"])
    stored = json.loads((STORED / f"{name}.json").read_text())
    assert without_additions(kind.dump_python(kind.validate_python(stored), mode="json"), stored) == stored


def exported(file, server, trial):
    try:
        return specdec.export(file, server, trial=trial).model_dump(mode="json")
    except specdec.SpecdecError as refusal:
        return {"exit_code": refusal.exit_code, "message": refusal.message}


@pytest.mark.parametrize("name", RESULTS)
def test_exports_of_a_stored_result(name):
    """The last trial, as the recommended one seldom drafts on a CPU."""
    file = STORED / f"{name}.json"
    last = json.loads(file.read_text())["trials"][-1]["id"]
    exports = {server: exported(file, server, last) for server in SERVERS}
    assert_as_released(f"exports/{name}", exports | {"recommended": exported(file, "llama-server", None)})


@pytest.mark.parametrize("name", RESULTS)
def test_reports_of_a_stored_result(name, tmp_path):
    forms = {}
    for form in ("md", "csv"):
        report = specdec.report(STORED / f"{name}.json", output=tmp_path / f"report.{form}")
        forms[form] = (tmp_path / f"report.{form}").read_text(encoding="utf-8")
    assert_as_released(
        f"reports/{name}", forms | {"json": report.model_dump(mode="json", exclude={"specdec", "output"})}
    )


def test_the_command_line_prints_the_same():
    file = STORED / "drafter.json"
    assert cli.specdec_json("export", file) == specdec.export(file).model_dump(mode="json")
    assert cli.specdec_json("report", file) == specdec.report(file).model_dump(mode="json")
