"""What llama-swap puts around an entry: other names, filters of requests, and neighbours."""

import re

import pytest

from tests.support.entries import settings_with

FILTERED = """\
macros: {warmth: 0.4}
models:
  a:
    cmd: llama-server
    aliases: [small]
    filters:
      stripParams: "top_p, chat_template_kwargs.effort"
      setParams: {temperature: "${warmth}", "top_k?": 7, max_tokens: 9000, chat_template_kwargs.enable_thinking: false}
      setParamsByID:
        "${MODEL_ID}:think": {temperature: 1, chat_template_kwargs: {enable_thinking: true}}
"""
MODELS = "models:\n" + "".join(f"  {name}: {{cmd: llama-server}}\n" for name in "abcd")


@pytest.mark.parametrize(
    ("name", "temperature", "thinking"), [(None, 0.4, False), ("small", 0.4, False), ("a:think", 1, True)]
)
def test_each_name_of_an_entry_has_its_filters(tmp_path, name, temperature, thinking):
    entry = settings_with(tmp_path / "a.yaml", FILTERED).entry(name)
    expected = {"temperature": temperature, "chat_template_kwargs": {"enable_thinking": thinking}}
    assert (entry.name, entry.filters.applied({})) == ("a", expected | {"top_k": 7})
    own = {"temperature": 2, "top_p": 0.5, "top_k": 3, "chat_template_kwargs": {"effort": "high"}}
    assert entry.filters.applied(own) == expected | {"top_k": 3}


@pytest.mark.parametrize(
    ("groups", "neighbours"),
    [
        ("", ["", "", "", ""]),
        ("groups: {g: {members: [a, b]}}", ["", "", "", ""]),
        ("groups: {g: {swap: false, members: [a, b]}}", ["b", "a", "", ""]),
        ("groups: {g: {exclusive: false, members: [a, b]}}", ["c, d", "c, d", "a, b", "a, b"]),
        ("groups: {g: {persistent: true, members: [a]}, h: {members: [b]}}", ["b, c, d", "a", "a", "a"]),
        ("routing: {router: {settings: {groups: {g: {swap: false, members: [a, d]}}}}}", ["d", "", "", "a"]),
        ("matrix: {sets: {all: a & b & c & d}}", ["b, c, d", "a, c, d", "a, b, d", "a, b, c"]),
    ],
)
def test_the_entries_that_may_be_loaded_at_the_same_time_are_named(tmp_path, groups, neighbours):
    settings = settings_with(tmp_path / "a.yaml", MODELS + groups)
    notes = ["".join(settings.entry(name).notes) for name in "abcd"]
    assert ["".join(re.findall(r"beside (.*?)\.", note)) for note in notes] == neighbours
