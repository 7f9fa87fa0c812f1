"""Files that stand for more than they look."""

import time

import pytest

import specdec
from specdec.errors import InputError
from tests.support.entries import settings_with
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
    "spaces.ini": ("a = b" + " " * 900_000 + "c\n[" + " " * 900_000, "read as a router's INI"),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_settings_file_beyond_a_limit_is_left_alone(tmp_path, name):
    text, message = SETTINGS[name]
    (file := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        specdec.export(make_result(), into=file)
    assert file.read_text() == text


def test_thousands_of_entries_in_groups_are_read_at_once(tmp_path):
    names = [f"m{number}" for number in range(4000)]
    models = "".join(f"  {name}:\n    cmd: llama-server -m /{name}.gguf\n" for name in names)
    text = f"models:\n{models}groups:\n  all: {{exclusive: false, members: [{', '.join(names[1:])}]}}\n"
    began = time.process_time()
    assert "beside m0." in settings_with(tmp_path / "many.yaml", text).entry("m7").notes[0]
    assert time.process_time() - began < 3
