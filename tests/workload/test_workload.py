"""Which prompts a sweep sends."""

import json
import tomllib
from dataclasses import replace
from functools import partial

import pytest

import specdec
from specdec.engines.exllama.worker import render_chat
from specdec.engines.options import parse_options
from specdec.errors import InputError
from specdec.search.sweep import prepared_sweep
from specdec.workload import workload
from specdec.workload.prompt_layouts import Prompt
from specdec.workload.prompts import sample_prompts
from tests.support.openai_server import stand_in

USER = {"role": "user", "content": "Hi"}


def test_a_long_file_is_sampled_across_its_categories():
    prompts = [Prompt((USER,), category) for category in "abcdef" for _ in range(80)]
    assert sorted(prompt.category for prompt in sample_prompts(prompts)) == sorted("abcdef" * 4)


CALL = {"id": "c1", "type": "function", "function": {"name": "open", "arguments": '{"file":"list.txt"}'}}
TOOL = {"name": "open", "description": "Open a file", "parameters": {"type": "object", "properties": {}}}
LOGGED = {
    "messages": [
        {"role": "system", "content": "You have tools.\n"},
        {"role": "user", "content": "What must I buy?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL], "reasoning_content": "Look it up."},
        {"role": "tool", "content": "  eggs\n", "tool_call_id": "c1"},
    ],
    "tools": [{"type": "function", "function": TOOL}],
    **{"tool_choice": "auto", "temperature": 0.7, "top_p": 0.8, "top_k": 20, "min_p": 0.05, "presence_penalty": 1.5},
}


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.jsonl").write_text(json.dumps(LOGGED | {"model": "big", "max_tokens": 32000}) + "\n")
    return tmp_path / "log.jsonl"


@pytest.fixture
def sweep(build, gguf_target, log):
    return partial(specdec.sweep, target=gguf_target, server=build.path, n_max=2, passes=2, prompts=log)


def last_request(build):
    return json.loads(build.path.with_name("requests").read_text().splitlines()[-1])


def test_an_agent_log_arrives_as_it_was_written(sweep, build):
    events = []
    with specdec.listening(events.append):
        result = sweep()
    assert last_request(build) == LOGGED | {"max_tokens": 128, "seed": 1, "cache_prompt": False}
    assert (result.workload.temperature, result.workload.top_k) == (0.7, 20)
    assert "Fields that are not sent: model, max_tokens." in [event.message for event in events]


def test_an_agent_log_reaches_a_running_server(log):
    with stand_in("vllm") as server:
        specdec.sweep(url=server.url, prompts=log, passes=2)
    assert all(repr(value) in repr(server.requests) for value in LOGGED.values())


def test_flags_overrule_a_log_and_are_saved(sweep, build, tmp_path):
    sweep(temperature=0, top_p=1, engine_flags=["--top-k", "40"], vary="min-p=0.2", save_recipe=tmp_path / "r.toml")
    sent = last_request(build)
    assert (sent["temperature"], sent["top_p"]) == (0, 1) and not sent.keys() & {"top_k", "min_p"}
    assert "--top-k 40" in " ".join(build.starts()[-1])
    assert tomllib.loads((tmp_path / "r.toml").read_text())["sweep"].items() >= {("temperature", 0), ("top_p", 1)}


def test_sampling_that_is_set_twice_is_refused():
    with pytest.raises(InputError, match="--top-k is set twice"):
        parse_options(top_k=20, engine_flags=["--top-k=40"])


def test_filler_goes_before_the_question_and_not_into_a_tools_result(log):
    (request,) = workload.Workload(parse_options(prompts=log, depth=50)).requests
    assert request.messages[1]["content"].startswith("Notes:") and [*request.messages[2:]] == LOGGED["messages"][2:]


def test_the_context_has_room_for_tools():
    tools = [{"type": "function", "function": TOOL | {"description": "x" * 9000}}]
    assert workload.Workload(parse_options(prompts=[LOGGED | {"tools": tools}])).context == 12288


def test_an_engine_names_what_it_can_not_replay(log):
    with pytest.raises(InputError, match="can't replay the tools in entry 1"):
        workload.Workload(parse_options(prompts=log)).fit("toy", {"stop"})
    work = workload.Workload(parse_options(prompts=log))
    work.fit("toy", {"tools"})
    assert [*work.requests[0].extras] == ["tools"] and "presence_penalty, tool_choice" in work.warnings[0]


def test_exllama_renders_tools_and_their_calls(log):
    (request,) = workload.Workload(parse_options(prompts=log)).requests
    template = "{{ tools[0].function.name }} {{ messages[2].tool_calls[0].function.arguments.file }}"
    assert render_chat(template, json.loads(json.dumps(request.chat_fields())), {}) == "open list.txt"


@pytest.mark.parametrize(("change", "starts"), [({}, 2), ({"tools": []}, 4), ({"top_k": 21}, 4)])
def test_a_journal_serves_only_the_same_requests(sweep, build, log, change, starts):
    def interrupt(event):
        if event.kind == "start" and event.message.endswith("pass 2"):
            raise KeyboardInterrupt

    with specdec.listening(interrupt), pytest.raises(KeyboardInterrupt):
        sweep()
    before = len(build.starts())
    log.write_text(json.dumps(LOGGED | change))
    sweep()
    assert len(build.starts()) - before == starts


def test_llama_server_takes_an_agent_log(llama_server, llama_tree, smol_gguf, log):
    template = llama_tree / "models" / "templates" / "Qwen-Qwen3-0.6B.jinja"
    flags = ["-t", "1", "--chat-template-file", str(template)]
    options = parse_options(prompts=log, target=smol_gguf, server=llama_server, max_tokens=8, engine_flags=flags)
    with prepared_sweep(options, False) as ready:
        (request,) = ready.workload.requests
        with ready.prepared.engine.start(ready.prepared.plan.settings[0]) as session:
            sent = [request, replace(request, extras={}), replace(request, extras={}, messages=request.messages[:2])]
            whole, without_tools, without_call = (session.generate(each).measurement.prompt_tokens for each in sent)
    assert whole > without_tools + 50 > without_call + 70
