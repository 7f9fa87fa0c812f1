"""Prompt files, and the built-in prompts."""

import json

import pytest

from specdec.errors import InputError
from specdec.tuning.prompts import Prompt, load_prompts

USER = {"role": "user", "content": "Hi"}


@pytest.mark.parametrize(
    "entry",
    [
        "Hi",
        {"prompt": "Hi"},
        {"messages": [USER, {"role": "assistant", "content": "Hello"}]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]},
        {"custom_id": "1", "body": {"messages": [USER]}},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]},
        {"question_id": 1, "turns": ["Hi", "And then?"]},
    ],
)
@pytest.mark.parametrize("name", ["p.json", "p.jsonl"])
def test_prompt_formats(tmp_path, entry, name):
    text = json.dumps([entry] * 2, indent=1) if name == "p.json" else f"{json.dumps(entry)}\n\n" * 2
    (tmp_path / name).write_text(text)
    assert load_prompts(tmp_path / name) == [Prompt((USER,))] * 2


@pytest.mark.parametrize(
    ("text", "named"),
    [('"Hi"\n{"prompt": \n', "line 2"), ('"Hi"\n{"other": 1}\n', "line 2"), ("[1]", "entry 1"), ("\n", "no prompts")],
)
def test_a_bad_prompt_is_named(tmp_path, text, named):
    (tmp_path / "p.jsonl").write_text(text)
    with pytest.raises(InputError, match=named):
        load_prompts(tmp_path / "p.jsonl")


def test_built_in_prompts_cover_the_kinds_of_text():
    assert {prompt.category for prompt in load_prompts(None)} > {"code", "maths", "chat", "summary", "japanese"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("p.json", json.dumps(["é", "日本"])), ("p.txt", "é\r\n\r\n日本\r\n")])
def test_prompt_files_as_people_save_them(tmp_path, encoding, name, text):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert [prompt.messages[0]["content"] for prompt in load_prompts(tmp_path / name)] == ["é", "日本"]
