"""N-grams, stacks and a server that remembers, on the real llama-server."""

import shlex

import pytest

import specdec
from specdec.errors import RefusedError
from tests.support import servers
from tests.support.models import DEMO
from tests.support.servers import ONE_THREAD, serving

FILE = """def total(items):
    result = 0
    for item in items:
        result += item.price * item.count
    return result
"""
EDIT = f"Rename total to cost in this file, and write out the whole file.\n\n```python\n{FILE}```"
NEW_TEXT = ["Why is the sky blue? Explain at length.", "Describe how bread is made.", "Tell me about the Roman army."]
# Shorter than ngram-mod's own 24 and 48 tokens, so that brief answers are enough for it to draft from.
BRIEF = [*ONE_THREAD, "--spec-ngram-mod-n-match", "12", "--spec-ngram-mod-n-min", "4", "--spec-ngram-mod-n-max", "16"]
TOKENS = 28


def drafted(trial):
    return sum(sample.drafted for sample in trial.samples)


def test_a_stack_is_swept_exported_and_started(llama_server, smol_gguf):
    quick = {"prompts": [EDIT], "max_tokens": 32, "n_max": 2, "passes": 2, "engine_flags": BRIEF}
    result = specdec.sweep(DEMO, smol_gguf, server=llama_server, methods="dflash+ngram-mod,ngram-mod", **quick)
    assert [trial.id for trial in result.trials] == ["none", "dflash-2", "ngram-mod+dflash-2", "ngram-mod"]
    _, alone, stack, ngrams = result.trials
    assert (stack.method, stack.stack, stack.accepted_at) == ("dflash", ["ngram-mod"], None)
    assert stack.mean_accepted_length > alone.mean_accepted_length > 1
    sample = ngrams.samples[0]
    steps = sample.timed_tokens - sample.accepted
    assert sample.rounds < steps and ngrams.mean_accepted_length == pytest.approx(sample.timed_tokens / steps)
    assert ngrams.mean_accepted_length > 1.2

    command = shlex.split(specdec.export(result, trial=stack.id).text, comments=True)
    with serving(command) as client:
        timings = servers.chat(client, messages=[{"role": "user", "content": EDIT}], max_tokens=32)["timings"]
    assert (timings["draft_n"], timings["draft_n_accepted"]) == (stack.samples[0].drafted, stack.samples[0].accepted)
    for server in ("ik", "ollama", "tabbyapi", "vllm", "sglang"):
        with pytest.raises(RefusedError, match=r"can't express drafting by ngram-mod\+dflash"):
            specdec.export(result, server, trial=stack.id)


def test_padding_gives_no_answer_away(llama_server, smol_gguf):
    quick = {"prompts": NEW_TEXT, "max_tokens": TOKENS, "passes": 2, "engine_flags": BRIEF}
    result = specdec.sweep(target=smol_gguf, server=llama_server, methods="ngram-mod", concurrency=2, **quick)
    trial = result.trial("ngram-mod")
    assert (len(trial.samples), drafted(trial), trial.mean_accepted_length) == (8, 0, 1)
    assert not result.has_too_many_failures and result.verdict.outcome != "faster"


def test_a_running_server_gets_each_prompt_once(llama_server, smol_gguf):
    command = [llama_server, "-m", smol_gguf, "-c", "1024", "-np", "2", "--spec-type", "ngram-mod", *BRIEF]
    with serving(command) as client:
        quick = {"url": str(client.base_url), "max_tokens": TOKENS, "passes": 2}
        first = specdec.sweep(prompts=NEW_TEXT, concurrency=2, **quick)
        again = specdec.sweep(prompts=NEW_TEXT[:1], **quick)
    with serving(command) as client:
        (restarted,) = specdec.sweep(prompts=NEW_TEXT[:1], **quick | {"url": str(client.base_url)}).trials
    (trial,) = first.trials
    assert (trial.method, drafted(trial), trial.mean_accepted_length) == ("ngram-mod", 0, 1)
    assert [sample.prompt for sample in trial.samples] == [0, 1, 2]
    assert drafted(again.trials[0]) and again.trials[0].has_seen_prompts
    assert not (trial.has_seen_prompts or restarted.has_seen_prompts or drafted(restarted))
