"""Edit generated settings files, and read them back with other code than specdec's."""

import configparser
import random
import shlex

import pytest
import yaml

import specdec
from tests.support.results import make_result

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
    ("spec-ngram-mod-n-max",): ["48"],
}
DRAFTING = [
    {},
    {"spec-type": "ngram-mod"},
    {"spec-type": "draft-mtp", "draft-max": "2"},
    {"spec-type": "ngram-map-k4v,draft-mtp", "draft-p-min": "0.5"},
    {"md": "/old/d.gguf", "spec-type": "draft-dflash,ngram-mod", "spec-draft-n-max": "7"},
]
DRAFTING_KEYS = {"spec-draft-model", *(key for each in DRAFTING for key in each)}
MEASURED_WITH = ["-c", "4096", "-np", "1", "-t", "1", "-ngl", "5", "-ctk", "f16", "--mlock"]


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


@pytest.mark.parametrize(("name", "write", "read"), [("a.ini", as_ini, from_ini), ("a.yaml", as_swap, from_swap)])
def test_every_setting_but_the_drafting_is_unchanged(tmp_path, name, write, read):
    chance, result = random.Random(14), make_result(TARGET, engine_flags=MEASURED_WITH)
    for number in range(80):
        text = write(chance, some_settings(chance), some_entries(chance)) + chance.choice(["", "\n"])
        file, trial = tmp_path / f"{number}{name}", chance.choice(result.trials)
        file.write_text(text, newline=chance.choice(["\n", "\r\n"]))
        specdec.export(result, trial=trial.id, into=file)
        before, after = read(text), read(file.read_text())
        old, new = ({key: each["ours"].pop(key) for key in DRAFTING_KEYS & {*each["ours"]}} for each in (before, after))
        assert after == before, text
        assert [file.read_text().count(mark) for mark in ("#", "; why")] == [text.count("#"), text.count("; why")]

        types = {kind for kind in old.get("spec-type", "").split(",") if "ngram" in kind}
        types |= {"draft-dflash"} if trial.n_max else set()
        assert {*filter(None, new.pop("spec-type", "").split(","))} == types, text
        assert sorted(new.values()) == (["/models/d.gguf", str(trial.n_max)] if trial.n_max else []), text
        assert specdec.export(result, trial=trial.id, into=file).diff == ""
