"""Exports start the real server, and its log agrees with the sweep."""

import json
import shlex
import subprocess

import pytest

import specdec
from specdec.reports.from_logs import log_figures
from specdec.reports.logs import read_log
from tests.support import servers
from tests.support.models import DEMO, SMOL, write_json

N_MAX = 5  # not the server's default
SYSTEM_PROMPT = "Answer in the style of a lighthouse keeper."


@pytest.fixture(scope="module")
def swept(llama_server, smol_gguf, tmp_path_factory):
    """A real sweep with spaces in every path, by a server that keeps a copy of its log."""
    folder = tmp_path_factory.mktemp("publish") / "Ann's models (new)"
    write_json(folder / "prompts.json", ["Count from 1 to 20.", "Name the days of the week, then the months."])
    (folder / "my model.gguf").symlink_to(smol_gguf)
    server, log = folder / "llama-server", folder / "server.log"
    server.write_text(
        f'#!/bin/bash\n[[ "$*" == *--port* ]] && exec > >(trap "" TERM; exec tee -a {shlex.quote(str(log))}) 2>&1\n'
        f'exec {shlex.quote(str(llama_server))} "$@"\n'
    )
    server.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECDEC_HOME", str(folder / "a cache"))
        result = specdec.sweep(
            DEMO,
            SMOL,
            target_weights=folder / "my model.gguf",
            n_max=[N_MAX],
            prompts=folder / "prompts.json",
            system=SYSTEM_PROMPT,
            max_tokens=20,
            passes=2,
            server=server,
            engine_flags=servers.ONE_THREAD,
            output=folder / "result.json",
        )
    return result, folder, read_log(log)


def draft_positions(client, **options):
    """The server counts acceptance for as many positions as it drafts."""
    body = {"prompt": "Count from 1 to 20:", "n_predict": 40, "temperature": 0, **options}
    assert client.post("/completion", json=body).json()["timings"]["draft_n"] > 0
    metrics = client.get("/metrics", params=options).text
    return metrics.count("\nllamacpp:spec_decode_num_accepted_tokens_per_pos_total{")


def test_the_exported_command_drafts_at_its_n_max(swept):
    _, folder, _ = swept
    line = specdec.export(folder / "result.json", trial=f"dflash-{N_MAX}").text.strip()
    with servers.serving(["sh", "-c", f'exec {line} --metrics "$@"', "sh"]) as client:
        assert draft_positions(client) == N_MAX


def test_the_exported_ini_drafts_at_its_n_max_in_a_real_router(swept, llama_server, monkeypatch, tmp_path):
    result, folder, _ = swept
    preset = folder / "my presets.ini"
    preset.write_text(
        f"[*]\nmetrics = true\n\n[daily]\nm = {result.inputs['target'].file} ; mine\nspec-type = draft-mtp\n"
    )
    specdec.export(result, "router-ini", trial=f"dflash-{N_MAX}", into=preset)
    specdec.export(result, "router-ini", trial=f"dflash-{N_MAX}", into=preset, name="new one")
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path))
    with servers.serving([llama_server, "--models-preset", preset, "--host", "127.0.0.1"]) as client:
        assert [draft_positions(client, model=name) for name in ("daily", "new one")] == [N_MAX, N_MAX]


def test_the_servers_log_gives_the_sweeps_figures(swept):
    result, _, runs = swept
    for trial in result.trials:
        starts = [run for run in runs if (run.n_max or 0) == trial.n_max]
        assert len(starts) == 2
        # Each start begins with a warm-up, which the sweep does not count.
        measured = [run.requests[-result.workload.prompts :] for run in starts]
        speeds = [log_figures("", "", 0, requests).tokens_per_second for requests in measured]
        assert speeds == pytest.approx(trial.speed_by_start, rel=1e-3)
        row = log_figures("", "", 0, [request for requests in measured for request in requests])
        assert row.prompt_tokens_per_second == pytest.approx(trial.prompt_tokens_per_second, rel=1e-3)
        assert (row.acceptance_rate, row.mean_accepted_length) == (trial.acceptance_rate, trial.mean_accepted_length)
        assert row.accepted_at == trial.accepted_at


def test_a_real_logs_report_names_the_setting_and_no_path_or_prompt(swept):
    _, folder, _ = swept
    report = specdec.report([folder / "result.json", folder / "server.log"])
    assert {(row.method, row.n_max) for row in report.sections[1].trials} == {("none", 0), ("dflash", N_MAX)}
    text = json.dumps(report.model_dump())
    assert "my model.gguf" in text
    assert not any(private in text for private in ("Ann", "a cache", "lighthouse", "Count from"))


def test_a_missing_model_is_not_blamed_on_the_pair(llama_server, tmp_path):
    with (log := tmp_path / "server.log").open("w") as output:
        subprocess.run([llama_server, "-m", tmp_path / "gone.gguf"], stdout=output, stderr=output, timeout=60)
    (row,) = specdec.report(log).sections[0].trials
    assert "could not open a model's file" in row.error
