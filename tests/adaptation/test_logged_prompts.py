"""From the log of a real llama-server through tune and adapt."""

import specdec
from specdec.workload.prompts import load_prompts
from tests.support import servers
from tests.support.adapting import tiny_drafter, varied_prompts

SECRET = "zanzibar"


def test_logged_prompts_are_replayed_token_for_token_and_reach_no_output(tiny_gguf, llama_server, tmp_path):
    log, drafter = tmp_path / "log", tiny_drafter(tmp_path / "drafter")
    command = [str(llama_server), "-m", str(tiny_gguf), "-c", "512", *servers.ONE_THREAD, "--log-prompts-dir", str(log)]
    with servers.serving(command) as client:
        chats = [[{"role": "user", "content": f"{SECRET} {prompt}"}] for prompt in varied_prompts(20)]
        sizes = {servers.chat(client, messages=chat, max_tokens=4)["usage"]["prompt_tokens"] for chat in chats}
    assert all(f"user\n{SECRET}" in prompt.messages[0]["content"] for prompt in load_prompts(log))

    shared = {"prompts": log, "server": llama_server, "max_tokens": 8}
    flags = [*servers.ONE_THREAD, "-c", "512", "-np", "1"]
    result = tmp_path / "result.json"
    tuned = specdec.tune(tiny_gguf, drafter=drafter, budget="3s", engine_flags=flags, output=result, **shared)
    assert {sample.prompt_tokens for trial in tuned.trials for sample in trial.samples} <= sizes
    assert tuned.trials[0].samples

    output = tmp_path / "adapted"
    adapted = specdec.adapt(drafter, tiny_gguf, budget="2s", engine_flags=servers.ONE_THREAD, output=output, **shared)
    assert adapted.training.answers and adapted.held_out.prompts

    specdec.report(result, output=tmp_path / "report.html")
    written = [result, tmp_path / "report.html", *output.iterdir()]
    assert not [file for file in written if SECRET.encode() in file.read_bytes()]
