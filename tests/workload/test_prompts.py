"""Prompt files, and the built-in prompts."""

import json
import random
import subprocess
import sys
import tracemalloc

import pytest

from specdec.errors import InputError
from specdec.workload import prompt_files, prompts
from specdec.workload.prompt_layouts import Prompt
from specdec.workload.prompts import Reading, each_prompt, load_prompts, sample_prompts
from tests.support.models import ROOT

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


def test_built_in_prompts_cover_the_kinds_of_text():
    assert {prompt.category for prompt in load_prompts(None)} > {"code", "maths", "chat", "summary", "japanese"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("p.json", json.dumps(["é", "日本"])), ("p.txt", "é\r\n\r\n日本\r\n")])
def test_prompt_files_as_people_save_them(tmp_path, encoding, name, text):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert [prompt.messages[0]["content"] for prompt in load_prompts(tmp_path / name)] == ["é", "日本"]


def read(folder, name, text):
    """The last message of each prompt, and all that is said of the file."""
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    reading = Reading(folder / name)
    asked = [prompt.messages[-1]["content"] for prompt in reading.sample()]
    return asked, "\n".join([*reading.account(), *reading.warnings()])


@pytest.mark.parametrize(
    ("entry", "asked", "unused"),
    [
        ({"instruction": "When?", "context": "In May.", "response": "May"}, ["When?\n\nIn May."], ["response"]),
        ({"instruction": "Add", "input": "1, 2", "text": "Add 1, 2: 3"}, ["Add\n\n1, 2"], ["text"]),
        ({"instruction": "Add", "input": float("nan")}, ["Add"], []),
        ({"problem": "1+1?", "answer": "2"}, ["1+1?"], ["answer"]),
        ({"system_prompt": "Be brief.", "question": "Why?"}, ["Be brief.", "Why?"], []),
        ({"question": "Which?", "choices": ["red", "blue"]}, ["Which?\n\n1. red\n2. blue"], []),
        ({"role": "teacher", "prompt": "Explain"}, ["Explain"], ["role"]),
        ({"turns": [{"content": "One"}, {"content": "Two"}]}, ["One"], ["turns after the first"]),
        ({"request": {"messages": [USER | {"weight": 1}], "top_p": 7}}, ["Hi"], ["top_p", "a message's weight"]),
    ],
)
def test_a_layout_is_read_whole_or_its_rest_is_named(entry, asked, unused):
    (prompt,) = load_prompts([entry])
    assert ([message["content"] for message in prompt.messages], [*prompt.unused]) == (asked, unused)


@pytest.mark.parametrize(
    ("name", "text", "asked", "said"),
    [
        ("p.json", json.dumps([USER, USER | {"content": "Bye"}]), ["Hi", "Bye"], "Read 2 prompts"),
        ("p.json", json.dumps([USER, {"role": "assistant", "content": "Yo"}, USER]), ["Hi"], "Read 1 prompt "),
        ("p.json", '{"prompts": ["Hi", "Bye"]}', ["Hi", "Bye"], "as JSON."),
        ("p.json", '// mine\n[\n "Hi",\n "Bye",\n]', ["Hi", "Bye"], "as JSON."),
        ("p.jsonl", '{\n "prompt": "Hi"\n}\n{\n "prompt": "Bye"\n}', ["Hi", "Bye"], "as JSON."),
        ("p.txt", '[\n "Hi",\n "Bye"\n]', ["Hi", "Bye"], "as JSON."),
        ("p.txt", '# mine\n{"prompt":"Hi"}\n{"prompt":"Bye"}', ["Hi", "Bye"], "as JSON Lines"),
        ("p.txt", '{"age": 3} Make this YAML.\nWhy?', ['{"age": 3} Make this YAML.', "Why?"], "as text"),
        ("p.txt", '["b", "a"] Sort this.', ['["b", "a"] Sort this.'], "as text"),
        ("p.txt", "# is a hash?\nWhy?", ["# is a hash?", "Why?"], "as text"),
        ("p.jsonl", '{"prompt": "Hi", "id": 1, "model": "m"}', ["Hi"], "not sent: id, model."),
    ],
)
def test_how_a_file_is_read_is_told(tmp_path, name, text, asked, said):
    found, account = read(tmp_path, name, text)
    assert found == asked and said in account


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        ("srv  update_slots: all slots are idle\nslot launch_slot_: id  0 | task 0 | processing task\n", "a log", 1),
        ('2026-01-01 INFO request: {"messages": [{"role": "user", "content": "Hello"}]}\n' * 3, "a log", 1),
        ('\n::1 - - [01/Jan/2026:10:00:00] "POST /v1/chat/completions" 200\n' * 2, "a log", 2),
        ("[INFO] Request 1 done\n[WARN] Request 2 was slow\n", "a log", 1),
        ('id\tprompt\tanswer\r\n1\t"Fix this:\nx = 1"\tDone\r\n2\tSay hello.\tHello\r\n'.encode("utf-16"), "table", 1),
        ("1\tSay hello.\n2\tCount to ten.\n", "table", 1),
        ("id;prompt\n1;Say hello.\n", "table", 1),
        ('Say hello.\n"Fix this.\nx = 1"\n', "several lines", 2),
        ("Fix this:\ndef f():\n    pass\n---\nAnd this:\ndef g():\n    pass\n", "several lines", 4),
        ("Fix this.\ndef f():\n    pass\n", "several lines", 3),
        ("Fix this.\n```python\nx +", "several lines", 2),
        ("Be brief.\nWhy?\n<|endoftext|>\nHow?", "several lines", 3),
        ("Fix:\nx +\n\nWhy?", "several lines", 1),
        ("Translate this.\nIt rains.\n\nShorten this.\nIt rains a lot.\n\nWhy?\n", "several lines", 1),
    ],
)
def test_text_that_does_not_hold_one_prompt_a_line_is_refused(tmp_path, text, cause, line):
    with pytest.raises(InputError, match=rf"(?s)one prompt a line\nLine {line} .*{cause}.*JSON"):
        read(tmp_path, "p.txt", text)


@pytest.mark.parametrize("log", sorted((ROOT / "tests/data").rglob("*-n*.log")), ids=lambda log: log.name)
def test_a_servers_log_is_not_taken_for_prompts(log, tmp_path):
    with pytest.raises(InputError, match="from a log"):
        read(tmp_path, "saved.txt", log.read_bytes())


@pytest.mark.parametrize(
    "text",
    [
        "Why?\nHow?\n\nWhen?\nWhere?\n",
        "Why?\n\nHow?\n\nWhen?\n\n",
        "\n\n".join("\n".join(f"Question {number} on {topic}?" for number in range(6)) for topic in "abc"),
        "    Why?\n    How?\n",
        "Why?\t\n How?\nWhen?\t\n",
        "1. write a poem\n2. write a song\n- and a joke\n",
        "Go on with this story:\nName three fruits:\n",
        "What happens at 12:00:00?\nFix parse_args: it fails\nWhat is a\ttab?\nWhy?\n2+2\n???\n",
        '"To be" is whose line?\nHow long is 12"?\n',
        "你好，请写一首诗\n日本の首都は？\n",
    ],
)
def test_ordinary_text_is_read_line_by_line(tmp_path, text):
    asked, account = read(tmp_path, "p.txt", text)
    assert asked == [line.strip() for line in text.splitlines() if line]
    assert "\n" not in account


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        ('{"prompt": ', "not valid JSON"),
        ('{"other": 1}', "no field"),
        ("1", "neither text"),
        ('{"conversations": []}', "no field"),
        ('{"messages": [{"role": "assistant", "content": "Yo"}]}', "no message from the user"),
        ('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', "image"),
        ('{"messages": [{"role": "narrator", "content": "Yo"}]}', "a role"),
        ('{"messages": [{"role": "assistant", "tool_calls": [{"id": 1}]}]}', "a tool call"),
        ('{"prompt": "Yo", "tools": [{"name": "read"}]}', "tools"),
        pytest.param("[" * 70 + "]" * 70, "nested", id="deep"),
        pytest.param("[" * 200_000 + "]" * 200_000, "nested", id="deeper"),
    ],
)
def test_an_odd_entry_is_named_and_costs_only_itself(tmp_path, odd, reason):
    asked, account = read(tmp_path, "p.jsonl", f'"Hi"\n\n{odd}\n"Bye"\n')
    assert asked == ["Hi", "Bye"] and reason in account.partition("line 3 (")[2]


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("p.json", "[1]", "entry 1"),
        ("p.jsonl", "\n", "no prompts"),
        ("p.json", '[\n"Hi"\n"Bye"]', "Line 3"),
        ("p.json", '["Hi", "By', "not valid JSON"),
        ("p.yaml", "- Hi", "YAML"),
        ("p.txt", "prompts:\n  - Hi", "YAML"),
        ("p.txt", "{\\rtf1\\ansi Hi}", "RTF"),
        ("p.md", "# Prompts", "Markdown"),
        ("server.log", "error: invalid argument", "a log"),
        ("p.CSV", "prompt\nHi", "a table"),
        ("train", b"PAR1\x15\x04", "Parquet"),
        ("p.jsonl", b"\x1f\x8b\x08", "compressed"),
        ("p.jsonl", "version https://git-lfs.github.com/spec/v1", "LFS"),
        ("p.txt", b"caf\xe9", "UTF-8"),
    ],
)
def test_what_can_not_be_read_is_named(tmp_path, name, text, named):
    with pytest.raises(InputError, match=named):
        read(tmp_path, name, text)


@pytest.mark.parametrize("seed", range(12))
def test_a_file_reads_alike_wherever_its_blocks_end(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(prompt_files, "_BLOCK", chance.randint(300, 400))
    texts = ["a" + "".join(chance.choices('é日😀 "\\\n]},', k=chance.randint(0, 9))) + "z" for _ in range(200)]
    entries = [{"prompt": text, "n": -1.5e-30, "flag": False} for text in texts]
    style = {"ensure_ascii": seed % 2 == 0}
    lines = "\r\n".join(json.dumps(entry, **style) for entry in entries)
    text = [lines, json.dumps(entries, **style), json.dumps(entries, indent=1, **style)][seed % 3]
    (tmp_path / "p.json").write_bytes(text.encode(chance.choice(["utf-8", "utf-16"])))
    assert [prompt.messages[0]["content"] for prompt in each_prompt(tmp_path / "p.json")] == texts


def test_a_file_that_fits_the_pool_is_sampled_from_all_its_prompts():
    entries = [{"prompt": f"Q{number}", "category": str(number // 80)} for number in range(480)]
    assert load_prompts(entries) == sample_prompts([*each_prompt(entries)])


def test_a_large_file_is_sampled_from_end_to_end_in_little_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(prompts, "_POOL_BYTES", 10**5)
    monkeypatch.setattr(prompt_files, "_BLOCK", 2**14)
    (tmp_path / "p.txt").write_text("".join(f"{number} {'x' * 200}\n" for number in range(20_000)))
    tracemalloc.start()
    reading = Reading(tmp_path / "p.txt")
    numbers = [int(prompt.messages[0]["content"].split()[0]) for prompt in reading.sample()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(numbers)) == 24 and {number // 5000 for number in numbers} == {0, 1, 2, 3}
    assert peak < 10**6 and "Read 20,000 prompts" in next(reading.account())


@pytest.mark.skipif(sys.platform != "linux", reason="it caps the address space")
@pytest.mark.parametrize(
    ("name", "start", "size", "named"),
    [
        ("p.txt", "", 3 * 10**9, "too large"),
        ("p.txt", "Hi\n" + "x" * 9 * 10**6, 0, "line 2"),
        ("p.json", '["Hi", "' + "x" * 9 * 10**6, 0, "too long"),
        ("p.json", "[" * 10**6, 0, "nesting"),
    ],
    ids=["file", "line", "entry", "nesting"],
)
def test_a_limit_refuses_within_a_gigabyte(tmp_path, name, start, size, named):
    with (tmp_path / name).open("w") as file:
        file.write(start)
        file.truncate(size or len(start))
    command = [sys.executable, "-m", "specdec", "sweep", "--prompts", tmp_path / name]
    done = subprocess.run(["sh", "-c", 'ulimit -v 1000000; "$@"', "sh", *command], capture_output=True, text=True)
    assert done.returncode == 2 and named in " ".join(done.stderr.split())
