"""--url on a real llama-server and a real router."""

import json

import pytest

import specdec
from specdec.engines.live import chat
from specdec.engines.live.connection import Connection, parse_address
from specdec.errors import ExternalError, InputError
from specdec.workload.requests import Request
from tests.support import cli
from tests.support.models import DEMO, write_json
from tests.support.servers import ONE_THREAD, serving

KEY = "correct-horse-battery"


@pytest.fixture
def workload(tmp_path):
    write_json(tmp_path / "prompts.json", ["Count from 1 to 20.", "Name ten fruits."])
    return {"prompts": tmp_path / "prompts.json", "max_tokens": 16, "passes": 2}


@pytest.fixture
def plain(llama_server, smol_gguf):
    return [llama_server, "-m", smol_gguf, "-c", "1024", *ONE_THREAD]


def test_acceptance_equals_a_managed_sweeps(llama_server, smol_gguf, workload, monkeypatch):
    swept = specdec.sweep(DEMO, smol_gguf, server=llama_server, n_max=[4], engine_flags=ONE_THREAD, **workload)
    managed = swept.trial("dflash-4")
    with serving([*managed.command, "--metrics", "--api-key", KEY]) as client:
        with pytest.raises(ExternalError, match="SPECDEC_API_KEY"):
            specdec.sweep(url=str(client.base_url), **workload)
        monkeypatch.setenv("SPECDEC_API_KEY", KEY)
        result = specdec.sweep(url=f"{client.base_url}/v1/", **workload)
    (live,) = result.trials
    assert (live.method, live.n_max) == ("dflash", 4)
    assert live.acceptance_rate == managed.acceptance_rate > 0
    assert (live.mean_accepted_length, live.accepted_at) == (managed.mean_accepted_length, managed.accepted_at)
    assert live.peak_ram_bytes is None  # the server is a child of this process, but specdec did not start it
    assert "f5e6915c2" in result.engine.version
    assert KEY not in result.model_dump_json()


def test_two_presets_of_a_router_are_compared(llama_server, smol_gguf, workload, tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "no-other-models"))
    shared = f"model = {smol_gguf}\nthreads = 1\nctx-size = 1024\n"
    drafting = f"spec-draft-model = {specdec.convert(DEMO, smol_gguf).output}\nspec-type = draft-dflash\n"
    (tmp_path / "presets.ini").write_text(f"[plain]\n{shared}[drafted]\n{shared}{drafting}")
    flags = [word for name, value in workload.items() for word in (f"--{name.replace('_', '-')}", value)]
    with serving([llama_server, "--models-preset", tmp_path / "presets.ini"]) as client:
        url = str(client.base_url)
        with pytest.raises(InputError, match=r"It has: .*drafted"):
            specdec.sweep(url=url)
        saved = tmp_path / "result.json"
        done = cli.specdec("sweep", "--url", f"{url}#drafted", "--url", f"{url}#plain", *flags, "-o", saved)
    assert done.returncode == 0, done.stderr
    result = json.loads(saved.read_text())
    drafted, plain = result["trials"]
    assert [(t["id"], t["method"]) for t in (drafted, plain)] == [("drafted", "dflash"), ("plain", "none")]
    assert result["recommendation"]["baseline"] == "plain"
    assert drafted["acceptance_rate"] > 0 and drafted["speedup"] > 0
    # Without --metrics nothing counts its rounds, and they are not made up.
    assert drafted["mean_accepted_length"] is None
    assert "--metrics" in done.stdout


def test_a_stream_without_timings_gives_the_same_counts(plain):
    body = chat.chat_body(Request(({"role": "user", "content": "Name ten fruits."},), 8), "any")
    with serving(plain) as client:
        connection = Connection(parse_address(str(client.base_url)), "SPECDEC_API_KEY")
        events = list(connection.events("/v1/chat/completions", body, 300))
        connection.close()
    theirs = chat.read_stream(events).measurement
    ours = chat.read_stream((at, {**event, "timings": None}) for at, event in events).measurement
    assert (ours.prompt_tokens, ours.tokens, ours.timed_tokens) == (theirs.prompt_tokens, 8, theirs.timed_tokens)
