"""Files that stand for more than they look."""

import json

import pytest

import specdec
from specdec.errors import InputError
from tests.support.results import make_result

ENTRY = "models:\n  m:\n    cmd: llama-server -m /m.gguf ${a0}\n"
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
MACROS = "macros:\n" + "".join(f"  a{n}: {f'${{a{n + 1}}}' * 50}\n" for n in range(7))
MANY_COMMANDS = f"macros:\n  a: {'x ' * 40_000}\nmodels:\n" + "".join(f"  m{n}:\n    cmd: ${{a}}\n" for n in range(99))
SETTINGS = {
    "aliases.yaml": (ALIASES + ENTRY, "with its aliases"),
    "circle.yaml": ("a: &a [*a]\n" + ENTRY, "with its aliases"),
    "deep.yaml": ("a: " + "[" * 500 + "]" * 500, "nested more than 50"),
    "macros.yaml": (MACROS + ENTRY, "a command expands"),
    "own-name.yaml": ("macros:\n  a0: ${a0}\n" + ENTRY, "more than 8 deep"),
    "commands.yaml": (MANY_COMMANDS, "commands expand"),
    "large.yaml": ("#" * 2_000_001, "too large"),
    "large.ini": ("#" * 2_000_001, "too large"),
    "spaces.ini": ("a = b" + " " * 900_000 + "c\n[" + " " * 900_000, "not a router's INI"),
}
RESULTS = {
    "deep": (make_result().model_dump_json()[:-1] + ', "x":' + "[" * 600 + "]" * 600 + "}", "nested more than 20"),
    "lists": (json.dumps({"trials": [[]] * 500_000}), "holds more than"),
    "values": (json.dumps({"trials": [0] * 3_000_002}), "holds more than"),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_settings_file_beyond_a_limit_is_left_alone(tmp_path, name):
    text, message = SETTINGS[name]
    (file := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        specdec.export(make_result(), into=file)
    assert file.read_text() == text


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_beyond_a_limit_is_refused(tmp_path, name):
    text, message = RESULTS[name]
    (file := tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=message):
        specdec.report(file)


def test_a_model_given_as_a_result_is_not_read(tmp_path):
    with (file := tmp_path / "model.gguf").open("wb") as model:
        model.truncate(60 * 10**6)
    with pytest.raises(InputError, match="too large"):
        specdec.export(file)
