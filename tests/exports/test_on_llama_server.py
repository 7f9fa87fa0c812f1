"""Exports start the real server, and its log agrees with the sweep."""

import json
import shlex
import subprocess

import pytest

import specdec
from specdec.entries.settings_file import open_settings
from specdec.errors import ExternalError
from specdec.exports.smoke_test import try_serving
from specdec.reports.from_logs import log_figures
from specdec.reports.logs import read_log
from specdec.results.result import Served
from specdec.results.result_file import remember_as_measured_here
from specdec.toolchain.llamacpp import diagnosis
from tests.support import servers, tiny_models
from tests.support.entries import TEMPLATES, entry_file, with_drafting
from tests.support.models import DEMO, SMOL, write_json
from tests.support.projector import make_projector

MTP = "--spec-type draft-mtp --spec-draft-n-max 4"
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
    line = specdec.export(folder / "result.json", trial=f"dflash-{N_MAX}").text.splitlines()[-1]
    with servers.serving(["sh", "-c", f'exec {line} --metrics "$@"', "sh"]) as client:
        assert draft_positions(client) == N_MAX


def test_the_exported_ini_drafts_at_its_n_max_in_a_real_router(swept, llama_server, monkeypatch, tmp_path):
    result, folder, _ = swept
    preset = folder / "my presets.ini"
    preset.write_text(
        f"[*]\nmetrics = true\n\n[daily]\nm = {result.inputs['target'].file} ; mine\nspec-type = draft-mtp\n"
    )
    drafting = f"-md {shlex.quote(result.trials[1].drafter)} --spec-type draft-dflash --spec-draft-n-max {N_MAX}"
    preset.write_text(with_drafting(open_settings(preset), "daily", drafting).text)
    remember_as_measured_here(result)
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


@pytest.fixture(scope="module")
def tiny(smol_gguf, tmp_path_factory):
    return tiny_models.with_mtp_head(tmp_path_factory.mktemp("tiny") / "tiny.gguf", smol_gguf)


@pytest.mark.parametrize("name", TEMPLATES)
def test_an_edited_entry_is_tried_with_all_slots_and_an_image(llama_server, tiny, tmp_path, monkeypatch, name):
    make_projector(tmp_path / "mmproj.gguf")
    flags = f"-m {tiny} -t 1 -c 1536 -np 3 --mmproj mmproj.gguf --api-key own --log-file {tmp_path / 'own.log'}"
    new, logs = with_drafting(open_settings(entry_file(tmp_path / name, flags, llama_server)), None, MTP), []
    monkeypatch.setattr(diagnosis, "require_as_asked", logs.append)
    proof = try_serving(new.entry(None), str(llama_server), Served(context=512, slots=3, sampling={"top_k": 40}))
    assert proof.endswith("512 tokens of context a slot, and answered with all 3 slots busy, and to an image.")
    assert not (tmp_path / "own.log").exists()
    assert logs[-1].partition("stop processing")[0].count("processing task") == 3 and "draft acceptance" in logs[-1]


@pytest.mark.parametrize(
    ("flags", "image_side", "said"),
    [
        ("-md /no/head.gguf", 64, "llama-server exited"),
        ("", 512, "given an image, llama-server refused"),
        ("--temp 0.2", 64, "temperature goes from 0.8 to 0.2"),
    ],
)
def test_an_entry_that_does_not_serve_as_the_old_one_is_found_out(
    llama_server, tiny, tmp_path, flags, image_side, said
):
    make_projector(tmp_path / "mmproj.gguf", image_side)
    flags = f"-m {tiny} -t 1 -c 256 -np 1 -mm mmproj.gguf {MTP} {flags}"
    entry = open_settings(entry_file(tmp_path / "config.yaml", flags, llama_server)).entry(None)
    with pytest.raises(ExternalError, match=said):
        try_serving(entry, None, Served(context=256, slots=1, sampling={"temperature": 0.8}))
