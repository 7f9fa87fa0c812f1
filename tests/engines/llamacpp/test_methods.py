"""Methods, options, workloads and failures, on the real llama-server."""

import json
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

import specdec
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError, InputError
from specdec.toolchain.llamacpp.binary import Binary
from specdec.workload.requests import Request
from tests.support import cli, servers, tiny_models
from tests.support.models import DEMO, SWA, write_json
from tests.support.servers import ONE_THREAD

COUNT = "Count from 1 to 20."
REPEAT = "Copy this exactly: the quick brown fox jumps over the lazy dog near the old river bank."


@pytest.fixture
def prompts(tmp_path):
    write_json(
        tmp_path / "prompts.json", [{"prompt": COUNT, "category": "count"}, {"prompt": REPEAT, "category": "copy"}]
    )
    return tmp_path / "prompts.json"


@pytest.fixture
def sweep(llama_server, prompts):
    def run(drafter, target, **options):
        quick = {"prompts": prompts, "max_tokens": 16, "passes": 2, "n_max": "3", "engine_flags": ONE_THREAD}
        result = specdec.sweep(drafter, target, server=llama_server, **quick | options)
        assert [trial.error for trial in result.trials] == [None] * len(result.trials)
        return result

    return run


def test_drafters_quants_and_ngram_side_by_side(sweep, smol_gguf):
    ready = specdec.convert(SWA, smol_gguf).output
    result = sweep([DEMO, ready], smol_gguf, quant="q8_0,BF16", methods="ngram")
    assert [trial.id for trial in result.trials] == ["none", "dflash-q8_0-3", "dflash-bf16-3", "dflash-3", "ngram-3"]
    for trial in result.trials[1:]:
        assert trial.acceptance_rate > 0
        assert len(trial.accepted_at) == 3
        assert set(trial.categories) == {"count", "copy"}
        assert trial.peak_ram_bytes > smol_gguf.stat().st_size
    assert any("very short" in warning for warning in result.warnings)


def test_a_small_model_drafts_for_a_larger_one(sweep, smol_gguf, with_converter):
    result = sweep(None, "HuggingFaceTB/SmolLM2-360M-Instruct", draft_model=smol_gguf, max_tokens=10)
    assert result.trial("draft-3").mean_accepted_length > 1.5


def test_an_mtp_head_is_detected_and_run(sweep, smol_gguf, tmp_path):
    result = sweep(None, tiny_models.with_mtp_head(tmp_path / "mtp.gguf", smol_gguf))
    assert [trial.id for trial in result.trials] == ["none", "mtp-3"]
    assert all(sample.drafted > sample.rounds > 0 for sample in result.trial("mtp-3").samples)


def test_experts_on_the_cpu_at_a_long_context(sweep, smol_gguf, tmp_path):
    model = tiny_models.mixture_of_experts(tmp_path / "moe.gguf", smol_gguf)
    result = sweep(None, model, draft_model=model, vary={"n-cpu-moe": ["auto", 3]}, depth=5000)
    assert [trial.settings["n-cpu-moe"] for trial in result.trials] == [0, 3, 0, 3]
    assert result.trials[-1].command[-2:] == ["--n-cpu-moe", "3"]
    assert all(5000 < sample.prompt_tokens < 5100 for sample in result.trials[0].samples)


def test_concurrent_sampled_requests_with_varied_options(sweep, smol_gguf):
    vary = {"p-min": [0, 0.6], "cache-type": ["q8_0"]}
    result = sweep(DEMO, smol_gguf, concurrency=3, temperature=0.8, system="Be brief.", thinking=False, vary=vary)
    plain, free, choosy = result.trials
    assert (plain.id, plain.settings, choosy.id) == ("none", {"cache-type": "q8_0"}, "dflash-3,p-min=0.6")
    assert result.engine.flags[:4] == ["-c", "12288", "-np", "3"]
    assert choosy.acceptance_rate > free.acceptance_rate
    accepted, rounds = (sum(getattr(sample, count) for sample in free.samples) for count in ("accepted", "rounds"))
    assert free.mean_accepted_length == pytest.approx(1 + accepted / rounds)
    assert len({sample.text_digest for sample in plain.samples}) > 2


def test_auto_follows_made_up_acceptance(sweep, smol_gguf, tmp_path):
    model = tiny_models.mixture_of_experts(tmp_path / "moe.gguf", smol_gguf)
    flags = [*ONE_THREAD, "--spec-synth-rates", "1,1"]
    result = sweep(None, model, draft_model=model, n_max="auto", passes=None, budget=1, engine_flags=flags)
    assert result.synthetic
    lengths = {trial.n_max: trial.mean_accepted_length for trial in result.trials[1:]}
    lengths |= {estimate.n_max: estimate.estimated_accepted_length for estimate in result.estimates}
    assert lengths == {n: pytest.approx(min(n, 2) + 1, abs=0.3) for n in range(1, 17)}
    assert result.recommendation.trial not in {estimate.id for estimate in result.estimates}


def test_a_failed_write_does_not_lose_the_sweep(sweep, smol_gguf, tmp_path):
    model, folder, events = tiny_models.with_mtp_head(tmp_path / "mtp.gguf", smol_gguf), tmp_path / "out", []

    def block_the_folder(event):
        if event.message.startswith("Measuring"):
            folder.touch()

    with specdec.listening(block_the_folder), pytest.raises(InputError, match="be written"):
        sweep(None, model, output=folder / "result.json")
    folder.unlink()
    with specdec.listening(events.append):
        sweep(None, model, output=folder / "result.json")
    assert (folder / "result.json").is_file()
    assert not [event for event in events if event.message.startswith("Measuring")]


@contextmanager
def started(llama_server, smol_gguf, prompts):
    arguments = ["sweep", DEMO, "-t", smol_gguf, "--server", llama_server, "--prompts", prompts, "--json"]
    command = cli.command(*arguments, "--max-tokens", 24, "--n-max", "2,4", "--passes", 2, "--", *ONE_THREAD)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        yield process


def read_until(process, text):
    assert any(text in line for line in process.stderr)


def test_an_interrupted_sweep_resumes(llama_server, smol_gguf, prompts, home):
    with started(llama_server, smol_gguf, prompts) as process:
        read_until(process, "dflash-4, pass 2")
        process.send_signal(signal.SIGINT)
        assert "same command" in process.stderr.read()
    assert process.returncode == 130
    with started(llama_server, smol_gguf, prompts) as process:
        output, log = process.communicate()
    assert (log.count("Measuring"), log.count("pass 1")) == (3, 0)
    assert [len(trial["speed_by_start"]) for trial in json.loads(output)["trials"]] == [2, 2, 2]
    assert not list(home.glob("*/sweeps/*"))


@pytest.mark.parametrize(("victim", "failed"), [("dflash-2", [False, True, False]), ("none", [False] * 3)])
def test_a_killed_server_costs_its_own_trial_at_most(llama_server, smol_gguf, prompts, victim, failed):
    with started(llama_server, smol_gguf, prompts) as process:
        read_until(process, f"{victim}, pass 1")
        (server,) = servers.wait_for(lambda: servers.servers_of(process.pid))
        servers.wait_for(lambda: server.cpu_times().user > 0.5)
        server.kill()
        trials = json.loads(process.communicate()[0])["trials"]
    assert process.returncode == 0
    assert ["killed" in (trial["error"] or "") for trial in trials] == failed
    assert [trial["speedup"] is None for trial in trials] == failed


def test_a_hung_server_is_given_up(llama_server, smol_gguf):
    request = Request(({"role": "user", "content": COUNT},), 2000)
    with (
        LlamaServer(Binary(llama_server, "test"), smol_gguf, [*ONE_THREAD, "--ignore-eos"], 4096).start(
            Setting("none", "none", 0)
        ) as session,
        pytest.raises(ExternalError, match="hung"),
    ):
        session.generate(replace(request, timeout=0.3))
