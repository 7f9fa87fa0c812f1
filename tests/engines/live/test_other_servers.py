"""--url on stand-ins for vLLM, SGLang and TabbyAPI; addresses, keys and refusals."""

import socket

import pytest

import specdec
from specdec.engines.live import chat
from specdec.engines.live.connection import parse_address
from specdec.errors import ExternalError, InputError
from tests.support import cli
from tests.support.models import write_json
from tests.support.openai_server import ACCEPTED, BY_LENGTH, DRAFTED, ROUNDS, stand_in, vllm_metrics

SECRET = "open-sesame"
SGLANG_SETUP = {"version": "1.0.1", "speculative_algorithm": "DFLASH", "speculative_num_draft_tokens": 4}
SGLANG_FIGURES = {
    "spec_num_proposed_drafts": DRAFTED,
    "spec_num_correct_drafts": ACCEPTED,
    "spec_verify_ct": ROUNDS,
    "spec_correct_drafts_histogram": BY_LENGTH,
}
VLLM_FIGURES = {
    "num_draft_tokens": DRAFTED,
    "num_accepted_draft_tokens": ACCEPTED,
    "num_spec_steps": ROUNDS,
    "acceptance_histogram": BY_LENGTH,
}


@pytest.fixture
def measure(tmp_path):
    write_json(tmp_path / "prompts.json", ["Count."])
    return lambda *urls: specdec.sweep(url=list(urls), prompts=tmp_path / "prompts.json", passes=2)


@pytest.mark.parametrize(
    ("owner", "pages", "last_event", "method"),
    [
        ("vllm", {"/metrics": vllm_metrics()}, {}, "unknown"),
        (
            "vllm",
            {"/metrics": vllm_metrics(strangers=1)},
            {"metrics": {"speculative_decoding": VLLM_FIGURES}},
            "unknown",
        ),
        ("sglang", {"/server_info": SGLANG_SETUP}, {"sglext": {"spec_tokens_details": SGLANG_FIGURES}}, "dflash"),
    ],
    ids=["vllm-counters", "vllm-per-request", "sglang"],
)
def test_acceptance_is_read_where_a_server_reports_it(measure, owner, pages, last_event, method):
    with stand_in(owner, pages, last_event) as server:
        (trial,) = measure(server.url).trials
    assert (trial.method, trial.n_max, trial.acceptance_rate, trial.mean_accepted_length) == (method, 3, 5 / 12, 2.25)
    assert trial.accepted_at == [0.75, 0.25, 0.25]
    assert len({request["cache_salt"] for request in server.requests}) == len(server.requests)


def test_other_clients_drafts_are_not_taken_for_ours(measure):
    with stand_in("vllm", {"/metrics": vllm_metrics(strangers=1)}) as server:
        result = measure(server.url)
    assert result.trials[0].tokens_per_second and result.trials[0].acceptance_rate is None
    assert any("no other clients" in warning for warning in result.warnings)


def test_only_a_server_known_not_to_draft_is_the_baseline(measure):
    tabby = stand_in("tabbyAPI", {"/v1/model": {"id": "loaded"}})
    with tabby as silent, stand_in("vllm", {"/metrics": vllm_metrics(drafts=False)}) as plain:
        result = measure(silent.url, plain.url)
        with pytest.raises(InputError, match="It has: loaded"):
            measure(f"{silent.url}#acme/model")
    assert [(trial.id, trial.method) for trial in result.trials] == [("loaded", "unknown"), ("model", "none")]
    assert result.recommendation.baseline == "model"


def test_tabbyapis_acceptance_is_read_from_its_usage(measure):
    details = {"accepted_prediction_tokens": ACCEPTED, "rejected_prediction_tokens": DRAFTED - ACCEPTED}
    usage = {"prompt_tokens": 7, "completion_tokens": 10, "completion_tokens_details": details}
    with stand_in("tabbyAPI", {"/v1/model": {"id": "loaded"}}, {"usage": usage}) as server:
        result = measure(server.url)
    assert result.trials[0].acceptance_rate == pytest.approx(ACCEPTED / DRAFTED)
    assert "loaded does not count rounds, so the mean length is missing." in result.warnings


def test_llama_swap_points_to_the_server_behind_it(measure):
    behind = {"/upstream/big/v1/models": {"data": [{"id": "big.gguf", "owned_by": "llamacpp"}]}}
    with stand_in("llama-swap", behind) as server:
        assert any("/upstream/MODEL" in warning for warning in measure(server.url).warnings)
        measure(f"{server.url}/upstream/big")
    assert server.requests[-1]["cache_prompt"] is False


def asked_of(server):
    return [request["messages"][-1]["content"] for request in server.requests]


def test_a_server_that_may_remember_gets_prompts_that_it_has_not_had():
    prompts = [f"Question {number}?" for number in range(30)]
    with stand_in("other") as server:
        sweeps = [specdec.sweep(url=server.url, prompts=prompts) for _ in range(2)]
        assert sorted(text for text in asked_of(server) if text in prompts) == sorted(prompts)
        sweeps.append(specdec.sweep(url=server.url.replace("127.0.0.1", "localhost"), prompts=prompts[:2]))
    found = [(sweep.workload.prompts, sweep.trials[0].has_seen_prompts) for sweep in sweeps]
    assert found == [(24, False), (6, False), (2, True)]


def test_an_answer_that_a_later_turn_held_counts_as_seen():
    turns = [{"role": role, "content": role} for role in ("user", "assistant")] + [{"role": "user", "content": "And?"}]
    with stand_in("other") as server:
        specdec.sweep(url=server.url, prompts=[{"messages": turns}])
        assert specdec.sweep(url=server.url, prompts=["user"]).trials[0].has_seen_prompts


def test_only_the_server_that_had_the_prompts_has_seen_them(measure):
    with stand_in("other") as used, stand_in("other") as new, stand_in("vllm") as forgetful:
        measure(used.url, forgetful.url)
        trials = measure(used.url, new.url, forgetful.url).trials
    assert [trial.has_seen_prompts for trial in trials] == [True, False, False]


def test_a_restart_is_noticed_where_the_server_shows_it(measure):
    setup = {"speculative_algorithm": "NGRAM", "random_seed": 1}
    with stand_in("sglang", {"/server_info": setup}) as server:
        assert [measure(server.url).trials[0].has_seen_prompts for _ in range(2)] == [False, True]
        setup["random_seed"] = 2
        assert not measure(server.url).trials[0].has_seen_prompts


def test_a_restart_that_does_not_show_can_be_told(measure):
    with stand_in("other") as server:
        measure(server.url)
        assert any("specdec cache --clear sent" in warning for warning in measure(server.url).warnings)
        specdec.cache(clear="sent")
        assert not measure(server.url).trials[0].has_seen_prompts


def test_ollama_is_asked_not_to_think_in_its_own_way_and_what_it_ignores_is_named():
    prompts = [{"prompt": "Count.", "repeat_penalty": 1.1, "stop": "."}]
    with stand_in("library", {"/": "Ollama is running", "/api/version": {"version": "0.40.0"}}) as server:
        result = specdec.sweep(url=server.url, prompts=prompts, passes=2, thinking=False, top_k=20)
        assert server.requests[-1]["reasoning_effort"] == "none"
        plain = specdec.sweep(url=server.url, prompts=["Count."], passes=2)
        assert "reasoning_effort" not in server.requests[-1]
    assert (result.engine.name, result.engine.version) == ("Ollama", "0.40.0")
    assert (result.notes, plain.notes) == (["model ignores repeat_penalty, top_k, and used its own settings."], [])


def test_our_clock_leaves_out_the_tokens_that_came_with_the_prompt():
    def event(tokens):
        return {"choices": [{"delta": {"content": "x"}}], "usage": {"prompt_tokens": 5, "completion_tokens": tokens}}

    counts = chat.read_stream([(2.0, event(3)), (2.5, event(23))]).measurement
    assert (counts.prompt_seconds, counts.timed_tokens, counts.seconds) == (2.0, 20, 0.5)
    with pytest.raises(ExternalError, match="all at once"):
        chat.read_stream([(2.0, event(3)), (2.0, event(23))])


def test_each_host_gets_only_its_own_key(measure, monkeypatch):
    monkeypatch.setenv("SPECDEC_API_KEY", SECRET + "\n")
    monkeypatch.setenv("SPECDEC_API_KEY_3", "third")
    with stand_in("a") as first, stand_in("b") as second, stand_in("c") as third, stand_in("d") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        measure(first.url, second.url, third.url)
        first.pages["/v1/models"] = (307, f"{proxy.url}/v1/models")
        with pytest.raises(ExternalError, match="redirects"):
            measure(first.url)
    seen = [server.authorisations for server in (first, second, third, proxy)]
    assert seen == [{f"Bearer {SECRET}"}, {None}, {"Bearer third"}, set()]


def test_a_password_in_the_address_is_used_and_not_kept(measure):
    with stand_in("other") as server:
        result = measure(server.url.replace("//", f"//me:{SECRET}@"))
    assert server.authorisations == {"Basic bWU6b3Blbi1zZXNhbWU="}
    assert SECRET not in result.model_dump_json()


@pytest.mark.parametrize(
    "fault", [{"pages": {"/v1/models": (500, f"bad key {SECRET}")}}, {"last_event": {"error": f"bad key {SECRET}"}}]
)
def test_a_key_that_the_server_repeats_is_hidden(fault):
    with stand_in("other", **fault) as server:
        done = cli.specdec("sweep", "--url", server.url, "--json", env={"SPECDEC_API_KEY": SECRET})
    assert done.returncode == 3
    assert "bad key ***" in done.stderr and SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize("page", ["<html>", [], {"data": None}, {"data": ["name"]}, {"data": []}, (404, "")])
def test_something_else_at_the_address_is_explained(measure, page):
    with stand_in("other", {"/v1/models": page}) as server, pytest.raises(ExternalError, match=server.url):
        measure(server.url)


def test_a_server_that_is_down_is_explained(measure):
    with socket.socket() as ours, pytest.raises(ExternalError, match=r"can't be reached|stopped answering"):
        ours.bind(("127.0.0.1", 0))  # held, and not listening
        measure(f"127.0.0.1:{ours.getsockname()[1]}")


@pytest.mark.parametrize(
    ("text", "root", "model"),
    [
        (" box:8080 ", "http://box:8080", None),
        ("https://Box/llm/v1/chat/completions#org/a%20b:Q4", "https://box/llm", "org/a b:Q4"),
        ("http://me:pw@[::1]:8080/v1/", "http://[::1]:8080", None),
    ],
)
def test_addresses_as_people_paste_them(text, root, model):
    address = parse_address(text)
    assert (address.root, address.model) == (root, model)
    assert "pw" not in repr(address)


@pytest.mark.parametrize(
    "text", ["", "ftp://me:{}@box", "http://box?key={}", "http://me:1#{}@box", "http://me:1/{}@box", "http://me:{}"]
)
def test_a_malformed_address_is_refused_without_repeating_it(text):
    with pytest.raises(InputError) as refusal:
        parse_address(text.format(SECRET))
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    "option",
    [{"n_max": "4"}, {"vary": {"p-min": [0.5]}}, {"engine_flags": ["-fa"]}, {"drafter": "a/b"}, {"context": 9}],
)
def test_a_setting_that_cant_be_changed_is_refused_before_any_request(option):
    with stand_in("other") as server, pytest.raises(InputError, match="changes nothing"):
        specdec.sweep(url=server.url, **option)
    assert not server.authorisations
