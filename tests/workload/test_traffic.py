"""What servers and chat programs keep, and the load that it shows."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import specdec
from specdec.errors import InputError
from specdec.workload.prompt_layouts import EXTRAS
from specdec.workload.prompts import Reading, load_prompts
from specdec.workload.replay_guard import gives_away
from specdec.workload.requests import RequestOptions
from specdec.workload.traffic import TrafficLoad, load_of
from specdec.workload.workload import Workload
from tests.support.entries import paced_entry
from tests.support.lettered import lettered_drafter, lettered_target

USER = {"role": "user", "content": "Is it raining?"}
SCHEMA = {"type": "object", "properties": {"town": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Look it up", "parameters": SCHEMA}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"town": "Åre"}'}}
TEMPLATED = "<|im_start|>user\n  Is it raining?<|im_end|>\n<|im_start|>assistant\n"
ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    "tools": [{"name": "weather", "description": "Look it up", "input_schema": SCHEMA}],
    "temperature": 0.5,
    "messages": [
        USER,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": {"town": "Åre"}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Snow"}]},
    ],
}
RESPONSES = {
    "instructions": "Be brief.",
    "tools": [{"type": "function", **FUNCTION}, {"type": "web_search"}],
    "temperature": 0.5,
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Is it raining?"}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "c1", "output": "Snow"},
    ],
}
OLLAMA = {
    "tools": [{"type": "function", "function": FUNCTION}],
    "options": {"temperature": 0.5, "num_ctx": 8192},
    "messages": [
        {"role": "system", "content": "Be brief."},
        USER,
        {
            "role": "assistant",
            "tool_calls": [{"id": "c1", "function": {"name": "weather", "arguments": {"town": "Åre"}}}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "Snow"},
    ],
}


def capture(body, path="/v1/chat/completions", answer=""):
    request, answer = (base64.b64encode(text.encode()).decode() for text in (json.dumps(body), answer))
    return {"id": 1, "req_path": path, "req_headers": {"X-Token": "secret"}, "req_body": request, "resp_body": answer}


def told(reading):
    return "\n".join([*reading.account(), *reading.warnings()])


@pytest.mark.parametrize("wrap", [dict, capture])
@pytest.mark.parametrize("body", [ANTHROPIC, RESPONSES, OLLAMA], ids=["anthropic", "responses", "ollama"])
def test_an_agents_request_reads_alike_in_each_api(body, wrap):
    (prompt,) = load_prompts([wrap({"model": "m", **body})])
    assert [message | {"content": message["content"] or ""} for message in prompt.messages] == [
        {"role": "system", "content": "Be brief."},
        USER,
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "Snow", "tool_call_id": "c1"},
    ]
    assert prompt.settings == {"tools": [{"type": "function", "function": FUNCTION}], "temperature": 0.5}


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (capture({"input": "Hi"}, "/v1/embeddings"), "other than an answer"),
        (capture({"messages": [USER]}, "/v1/messages/count_tokens"), "other than an answer"),
        (capture({"prompt": [1, 2]}, "/completion"), "token ids"),
        (capture({}) | {"req_body": "cut off"}, "a capture that is damaged"),
        ({"model": "m", "input": "And then?", "previous_response_id": "r1"}, "earlier turns"),
        ({"model": "m", "input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "image"),
        (ANTHROPIC | {"messages": [{"role": "user", "content": [{"type": "image", "source": {}}]}]}, "image"),
        ({"model": "m", "messages": [USER | {"images": ["aGk="]}]}, "image"),
        ({"model": "m", "prompt": "def f(", "suffix": "return"}, "middle"),
    ],
)
def test_what_can_not_be_replayed_is_left_out(entry, reason):
    reading = Reading(["Hi", entry])
    assert len(reading.sample()) == 1 and reason in told(reading).partition("entry 2 (")[2]


def test_open_webuis_export_gives_the_branch_that_is_shown(tmp_path):
    folded = '<details type="reasoning" done="true">\n> Hmm.\n</details>\nNo.'
    tree = {
        "a": USER | {"parentId": "e"},  # damaged, so that it goes round
        "old": {"role": "assistant", "content": "Yes.", "parentId": "a"},
        "c": {"role": "assistant", "content": folded, "parentId": "a"},
        "d": {"role": "user", "content": "Sure?", "parentId": "c"},
        "e": {"role": "assistant", "content": "Quite.", "parentId": "d", "usage": {"completion_tokens": 300}},
    }
    chat = {
        "title": "Rain",
        "params": {"system": "Be brief.", "top_k": 5},
        "history": {"currentId": "e", "messages": tree},
    }
    (tmp_path / "chat-export.json").write_text(json.dumps([{"id": "1", "chat": chat}, chat]))
    prompt, legacy = load_prompts(tmp_path / "chat-export.json")
    assert [message["content"] for message in prompt.messages] == ["Be brief.", "Is it raining?", "No.", "Sure?"]
    assert (prompt.settings, prompt.answer_tokens, legacy) == ({"top_k": 5}, 300, prompt)


def test_a_folder_of_saved_files(tmp_path):
    (tmp_path / "a letter.md").write_bytes("Fix this:\r\n\r\n    x = 1\r\n".encode("utf-16"))
    (tmp_path / "b.jsonl").write_text('"One"\n"Two"\n')
    (tmp_path / "c secret.png").write_bytes(b"\x89PNG\0")
    (tmp_path / "d secret.json").write_text('{"prompt": "cut')
    (tmp_path / ".DS_Store").write_text("x")
    (tmp_path / "inner").mkdir()
    reading = Reading(tmp_path)
    assert [prompt.messages[0]["content"] for prompt in reading.sample()] == ["Fix this:\n\n    x = 1", "One", "Two"]
    assert "file 3, 4 (" in told(reading) and "secret" not in told(reading)


def test_ollamas_request_log(tmp_path):
    chat = {"model": "m", "messages": [USER], "think": False, "format": "json", "options": {"num_predict": 40}}
    bodies = {"api_chat": chat, "api_generate": {"model": "m", "prompt": TEMPLATED, "raw": True}}
    for route, body in bodies.items():
        (tmp_path / f"20260102T030405.123456789Z-000001_{route}_body.json").write_text(json.dumps(body))
        (tmp_path / f"20260102T030405.123456789Z-000001_{route}_request.sh").write_text("#!/bin/sh\ncurl")
    workload = Workload(RequestOptions(prompts=tmp_path))
    first, second = workload.requests
    assert first.extras == {
        "chat_template_kwargs": {"enable_thinking": False},
        "response_format": {"type": "json_object"},
    }
    assert (second.templated_text, workload.warnings) == (TEMPLATED, [])
    assert load_of(workload.prompts) == TrafficLoad(max_tokens=40)


@pytest.fixture
def log(tmp_path):
    later = f"{TEMPLATED}No.<|im_end|>\n<|im_start|>user\nSure?<|im_end|>\n<|im_start|>assistant\n"
    texts = [TEMPLATED, later, TEMPLATED.replace("raining", "snowing"), "[\n  1,\n  2\n]", "See <__media_aB3__>"]
    for number, text in enumerate(texts):
        (tmp_path / f"{number:012}.txt").write_text(text)
    return tmp_path


def test_a_logged_prompt_is_sent_as_it_was_written(log):
    workload = Workload(RequestOptions(prompts=log))
    first, later, other = workload.requests
    path, body = first.path_and_body()
    assert (path, body["prompt"], "messages" in body) == ("/v1/completions", TEMPLATED, False)
    assert "file 4 (token ids" in told(workload.reading) and "file 5 (content that is not" in told(workload.reading)
    assert [gives_away(sent, first) for sent in (first, later, other)] == [True, True, False]
    assert load_prompts(log / "000000000000.txt") == workload.prompts[:1]


@pytest.mark.parametrize("option", [{"system": "Be brief."}, {"thinking": False}, {"depth": 100}])
def test_what_needs_the_template_is_refused_for_a_logged_prompt(log, option):
    with pytest.raises(InputError, match="has been through the chat template"):
        Workload(RequestOptions(prompts=log, **option)).record()


def test_an_engine_that_would_template_it_again_is_refused(log):
    with pytest.raises(InputError, match=r"file 1 .* is templated already"):
        Workload(RequestOptions(prompts=log)).fit("this engine", EXTRAS)


class Proxy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        page = self.server.pages.get(self.path.partition("?")[0], 404)
        self.send_response(page if isinstance(page, int) else 200)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy():
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.pages, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def serve(proxy, ends, milliseconds, models="m"):
    """Requests that ended at these seconds, with answers of 100, 200 and so on tokens."""
    rows = []
    for number, end in enumerate(ends, 1):
        row = {"id": number, "timestamp": f"2026-01-02T03:04:{end:02}+01:00", "duration_ms": milliseconds}
        rows.insert(0, row | {"model": models[number % len(models)], "resp_status_code": 200, "has_capture": True})
        stream = f'data: {{"usage":{{"completion_tokens":{100 * number}}}}}\n\ndata: [DONE]'
        proxy.pages[f"/api/captures/{number}"] = capture(
            {"messages": [USER | {"content": f"Why {number}?"}]}, answer=stream
        )
    proxy.pages["/api/metrics/activity"] = {"data": rows}


@pytest.mark.parametrize(
    ("ends", "milliseconds", "models", "concurrency"),
    [
        ([2, 4, 7, 9, 12, 14], 2500, "m", 1),
        ([10, 10, 11, 20, 21, 21], 6000, "m", 3),
        ([10, 10, 20, 20, 30, 30], 6000, "mn", 1),
        ([1, 1, 1, 1, 2, 2], 200, "m", None),  # whole seconds can't tell
    ],
)
def test_captures_tell_the_load(proxy, ends, milliseconds, models, concurrency):
    serve(proxy, ends, milliseconds, models)
    assert load_of(Workload(RequestOptions(prompts=proxy.url)).prompts) == TrafficLoad(500, concurrency)


@pytest.mark.parametrize(
    ("ends", "flags", "measured"),
    [
        ([10, 10, 20, 20], {}, (400, 2)),
        ([10, 20, 30, 40], {}, (400, None)),
        ([10, 10, 20, 20], {"max_tokens": 40, "concurrency": 1}, (40, None)),
    ],
)
def test_tune_measures_that_load_unless_flags_set_another(proxy, tmp_path, ends, flags, measured):
    serve(proxy, ends, 5000)
    model = lettered_target(tmp_path / "model.gguf")
    file, _ = paced_entry(tmp_path, model, "-c 16000 -np 4")
    drafter = lettered_drafter(tmp_path / "drafter", block_size=4)
    tuned = specdec.tune(from_file=file, drafter=drafter, prompts=proxy.url, budget="1h", **flags)
    assert (tuned.workload.max_tokens, tuned.load and tuned.load.requests) == measured
    assert tuned.entry.must_gain_under_load == bool(tuned.load)


def test_captures_are_fetched_once_and_only_when_they_are_read(proxy, monkeypatch):
    monkeypatch.setenv("SPECDEC_API_KEY", "key")
    serve(proxy, [1, 2], 100)
    del proxy.pages["/api/captures/1"]
    options = RequestOptions(prompts=f"{proxy.url}/v1#my%20model")
    assert proxy.asked == []
    assert len(load_prompts(options.prompts)) == len(load_prompts(options.model_copy().prompts)) == 1
    assert len(proxy.asked) == 3 and proxy.asked[0] == ("/api/metrics/activity?limit=999&model=my+model", "Bearer key")


@pytest.mark.parametrize(
    ("page", "said"),
    [
        (302, "redirects"),
        (401, "SPECDEC_API_KEY"),
        (404, "log-prompts-dir"),
        ([], "not list"),
        ({"data": []}, "no req"),
    ],
)
def test_an_address_without_captures_gets_one_message(proxy, page, said):
    proxy.pages["/api/metrics/activity"] = page
    with pytest.raises(InputError, match=said):
        Workload(RequestOptions(prompts=proxy.url))
    assert len(proxy.asked) == 1


@pytest.mark.parametrize("form", ["http://me:secret@{}", "http://{}/?key=secret", "http://me:a/secret@{}"])
def test_a_secret_in_the_address_is_refused_and_not_repeated(proxy, form):
    with pytest.raises(InputError, match="plain address") as refusal:
        RequestOptions(prompts=form.format(proxy.url.removeprefix("http://")))
    assert "secret" not in str(refusal.value)


def test_a_limit_that_says_little_sets_no_length():
    assert load_of(load_prompts([{"prompt": "Hi", "max_tokens": 32000}])) == TrafficLoad()
    assert load_of(load_prompts([{"prompt": "Hi", "max_tokens": 20}, "Why?", "How?"])) == TrafficLoad()


@pytest.mark.parametrize(
    ("name", "advice"),
    [("start.sh", "--log-prompts-dir DIR"), ("models.ini", "log-prompts-dir = DIR"), ("config.yaml", "HOST:PORT#mine")],
)
def test_tune_says_how_to_collect_them_for_the_server_at_hand(tmp_path, name, advice):
    file, build = paced_entry(tmp_path, lettered_target(tmp_path / "model.gguf"), "-c 16000", name)
    drafter, events = lettered_drafter(tmp_path / "drafter", block_size=4), []
    with specdec.listening(events.append):
        specdec.tune(from_file=file, drafter=drafter, server=build.path, budget="1s")
    assert sum(advice in event.message for event in events) == 1
