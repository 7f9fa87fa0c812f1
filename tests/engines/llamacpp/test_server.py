"""Sweeps on the real llama-server."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

import specdec
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError
from specdec.toolchain.llamacpp.binary import Binary
from specdec.workload.requests import Request
from tests.support import cli, servers
from tests.support.models import DATA, DEMO, SMOL, SWA, write_json
from tests.support.servers import ONE_THREAD

# The authors' dflash 0.1.0 at float32 on tests/data/prompts.json: greedy, up to 128 tokens.
AUTHORS_MEAN_LENGTH = {DEMO: {2: 1.782, 4: 1.962, 8: 2.026}, SWA: {2: 1.902, 4: 2.121, 8: 2.151}}


@pytest.fixture
def short_sweep(llama_server, smol_gguf, tmp_path):
    """The arguments of a sweep that takes seconds."""
    write_json(tmp_path / "prompts.json", ["Count from 1 to 20.", "Name ten fruits."])
    workload = ["--prompts", tmp_path / "prompts.json", "--max-tokens", 16, "--passes", 2]
    return ["sweep", DEMO, "--target", smol_gguf, "--server", llama_server, *workload]


@pytest.mark.parametrize("drafter", AUTHORS_MEAN_LENGTH, ids=["demo", "swa"])
@pytest.mark.parametrize("n_max", [2, 4, 8])
def test_accepted_length_is_within_3_percent_of_the_authors_code(llama_server, smol_gguf, drafter, n_max):
    converted = Path(specdec.convert(drafter, smol_gguf).output)
    engine = LlamaServer(Binary(llama_server, "test"), smol_gguf, ONE_THREAD, 4096)
    prompts = json.loads((DATA / "prompts.json").read_text())
    with engine.start(Setting("trial", "dflash", n_max, converted)) as session:
        counts = [session.generate(Request(({"role": "user", "content": p},), 128)).measurement for p in prompts]
    mean_length = 1 + sum(c.accepted for c in counts) / sum(c.rounds for c in counts)
    assert mean_length == pytest.approx(AUTHORS_MEAN_LENGTH[drafter][n_max], rel=0.03)
    assert all(sum(c.accepted_at) == c.accepted and len(c.accepted_at) == n_max for c in counts)


def test_the_printed_command_starts_a_server_that_drafts(short_sweep, tmp_path):
    saved = tmp_path / "result.json"
    # The variable would turn every trial's drafting off if it reached the server.
    env = {"LLAMA_ARG_SPEC_DRAFT_P_MIN": "1.1", "SPECDEC_HOME": str(tmp_path / "it's a home")}
    done = cli.specdec(*short_sweep, "--n-max", "2, 4", "-o", saved, "--", *ONE_THREAD, env=env)
    assert done.returncode == 0, done.stderr
    result = json.loads(saved.read_text())
    assert result["format"] == 1
    assert [(t["id"], t["method"], t["n_max"], t["error"]) for t in result["trials"]] == [
        ("none", "none", 0, None),
        ("dflash-2", "dflash", 2, None),
        ("dflash-4", "dflash", 4, None),
    ]
    for trial in result["trials"]:
        assert trial["speedup_interval"][0] <= trial["speedup"] <= trial["speedup_interval"][1]
        assert len({(s["prompt"], s["prompt_tokens"]) for s in trial["samples"]}) == 2  # no prompt was cached
        assert f"{trial['tokens_per_second']:.1f}" in done.stdout

    best = next(t for t in result["trials"] if t["id"] == result["recommendation"]["best_drafting"])
    printed = shlex.split(cli.specdec("export", saved, "--trial", best["id"], env=env).stdout, comments=True)
    assert "draft-dflash" in printed
    with servers.serving(printed) as client:
        assert servers.chat(client)["timings"]["draft_n_accepted"] > 0


def test_a_trial_that_drafts_nothing_is_a_failure(short_sweep):
    result = cli.specdec_json(*short_sweep, "--n-max", 2, "--", "--spec-draft-p-min", "1.1", *ONE_THREAD, status=3)
    failed = result["trials"][1]
    assert "nothing was drafted" in failed["error"]
    assert failed["tokens_per_second"] is failed["speedup"] is result["recommendation"]["best_drafting"] is None


def test_a_clamped_n_max_is_never_measured(llama_server, smol_gguf):
    engine = LlamaServer(Binary(llama_server, "test"), smol_gguf, ONE_THREAD, 4096)
    setting = Setting("trial", "dflash", 16, Path(specdec.convert(DEMO, smol_gguf).output))
    with pytest.raises(ExternalError, match="clamping to 15"), engine.start(setting):
        pass


def test_a_rejected_flag_is_explained(short_sweep):
    assert "rejected a flag" in cli.specdec_json(*short_sweep, "--", "--no-such-flag", status=3)["error"]["message"]


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_the_server_is_private_and_never_outlives_specdec(short_sweep, sent, status):
    with subprocess.Popen(cli.command(*short_sweep, "--", *ONE_THREAD), stderr=subprocess.DEVNULL) as process:
        (server,) = servers.wait_for(lambda: servers.servers_of(process.pid))
        addresses = servers.wait_for(lambda: {connection.laddr.ip for connection in server.net_connections()})
        process.send_signal(sent)
    assert (addresses, process.returncode) == ({"127.0.0.1"}, status)
    assert servers.wait_for(lambda: servers.has_ended(server), 10)


def test_a_recipe_runs_from_any_folder(llama_server, smol_gguf, tmp_path):
    folder = tmp_path / "my recipes"
    write_json(folder / "prompts.json", ["Count from 1 to 20."])
    (folder / "drafter").symlink_to(DEMO)
    (folder / "model.gguf").symlink_to(smol_gguf)
    (folder / "r.toml").write_text(
        f'drafter = "drafter"\ntarget = "{SMOL}"\ntarget_weights = "model.gguf"\n[convert]\nquant = "bf16"\n'
        '[sweep]\nn_max = [3]\nprompts = "prompts.json"\nmax_tokens = 12\npasses = 2\n'
    )
    result = cli.specdec_json("run", folder / "r.toml", "--server", llama_server, "--", *ONE_THREAD)
    assert [trial["id"] for trial in result["trials"]] == ["none", "dflash-3"]
    assert result["inputs"]["drafter"]["file"].endswith("-BF16.gguf")
    assert result["inputs"]["target"]["file"] == str(folder / "model.gguf")
