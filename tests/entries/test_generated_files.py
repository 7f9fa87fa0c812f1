"""Edit generated settings files, and read them back with other code than specdec's."""

import configparser
import random
import shlex

import pytest
import yaml

from specdec.entries.settings_file import open_settings
from tests.support.entries import with_drafting

TARGET = "/models/My Model.gguf"
# Each setting's spellings, and its values.
SETTINGS = {
    ("c", "ctx-size"): ["8192", "131072"],
    ("np", "parallel"): ["2", "4"],
    ("t", "threads"): ["8", "-1"],
    ("ngl", "n-gpu-layers"): ["99", "30"],
    ("ncmoe", "n-cpu-moe"): ["12"],
    ("ctk", "cache-type-k"): ["q8_0"],
    ("fa", "flash-attn"): ["on", "off"],
    ("ot", "override-tensor"): [r"blk\.(1|2)\.ffn=CPU"],
    ("temp",): ["0.6"],
    ("chat-template-kwargs",): ['{"enable_thinking": false}'],
    ("api-key",): ["it's secret"],
}
DRAFTING = [
    {},
    {"spec-type": "ngram-mod", "spec-ngram-mod-n-max": "48"},
    {"spec-type": "draft-mtp", "draft-max": "2"},
    {"spec-type": "ngram-map-k4v,draft-mtp", "draft-p-min": "0.5"},
    {"md": "/old/d.gguf", "spec-type": "draft-dflash,ngram-mod", "spec-draft-n-max": "7"},
]
SAME_KEYS = {"spec-draft-model": "md", "draft-max": "spec-draft-n-max", "draft-p-min": "spec-draft-p-min"}
WANTED = [
    {},
    {"spec-type": "ngram-mod", "spec-ngram-mod-n-max": "32"},
    {"md": "/models/My d.gguf", "spec-type": "draft-dflash", "spec-draft-n-max": "4"},
    {"md": "/old/d.gguf", "spec-type": "ngram-mod,draft-dflash", "spec-draft-n-max": "2", "spec-draft-p-min": "0.7"},
]


def some_settings(chance):
    return {chance.choice(keys): chance.choice(values) for keys, values in SETTINGS.items() if chance.random() < 0.4}


def some_entries(chance):
    entries = {}
    for name in chance.sample(["ours", "b", "c.2"], 3):
        model = {chance.choice(["m", "model"]): TARGET if name == "ours" else f"/{name}.gguf"}
        pairs = [*(model | some_settings(chance) | chance.choice(DRAFTING)).items()]
        entries[name] = dict(chance.sample(pairs, len(pairs)))
    return entries


def as_ini(chance, shared, entries):
    lines = []
    for name, pairs in ({"*": shared} | entries).items():
        lines += [chance.choice(["", "; note", "# c = 1"]), f"[{name}]"]
        lines += [
            key + chance.choice(["=", " = "]) + value + chance.choice(["", " ; why"]) for key, value in pairs.items()
        ]
    return "\n".join(lines)


def from_ini(text):
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=";")
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def flags_of(pairs):
    dashes = {key: "-" if len(key) < 4 or key == "ncmoe" else "--" for key in pairs}
    return [shlex.join([dashes[key] + key, value]) for key, value in pairs.items()]


def as_swap(chance, shared, entries):
    lines = ["# mine", "macros:", "  shared: |", "    " + " ".join(["--port ${PORT}", *flags_of(shared)]), "models:"]
    for name, pairs in entries.items():
        words = [chance.choice(["llama-server", "/opt/llama serve"]) + " ${shared}", *flags_of(pairs)]
        style, gap = chance.choice([("|", "\n      "), ("|", " \\\n      "), ("|-", " "), (">", "\n      "), ("", " ")])
        one_line = "'" + " ".join(words).replace("'", "''") + "'"
        lines += [
            f"  {name}:  # {name}",
            f"    cmd: {style}\n      {gap.join(words)}" if style else f"    cmd: {one_line}",
        ]
        lines += ["    ttl: 60"] * chance.randrange(2)
    return "\n".join(lines)


def from_swap(text):
    config = yaml.safe_load(text)
    found = {"*": config["macros"]}
    for name, model in config["models"].items():
        program, _, flags = model.pop("cmd").replace("\\\n", " ").partition("${shared}")
        words = shlex.split(flags)
        pairs = {flag.lstrip("-"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
        assert len(pairs) == len(words) / 2
        found[name] = pairs | model | {"program": program}
    return found


def take_drafting(pairs):
    keys = [key for key in pairs if key.startswith("spec-") or key in (*SAME_KEYS, "md")]
    return {SAME_KEYS.get(key, key): sorted(pairs.pop(key).split(",")) for key in keys}


@pytest.mark.parametrize(("name", "write", "read"), [("a.ini", as_ini, from_ini), ("a.yaml", as_swap, from_swap)])
def test_every_setting_but_the_drafting_is_unchanged(tmp_path, name, write, read):
    chance, file = random.Random(14), tmp_path / name
    for _ in range(80):
        text = write(chance, some_settings(chance), some_entries(chance)) + chance.choice(["", "\n"])
        file.write_text(text, newline=chance.choice(["\n", "\r\n"]))
        wanted = chance.choice(WANTED)
        changed = with_drafting(open_settings(file), "ours", " ".join(flags_of(wanted)))
        before, after = read(text), read(changed.text.replace("\r\n", "\n"))
        take_drafting(before["ours"])
        assert take_drafting(after["ours"]) == take_drafting({**wanted}), text
        assert after == before, text
        assert [changed.text.count(mark) for mark in ("#", "; why")] == [text.count("#"), text.count("; why")]
        assert with_drafting(changed, "ours", " ".join(flags_of(wanted))).text == changed.text
