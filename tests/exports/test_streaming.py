"""Streaming is set by a variable, not a flag. It goes wherever the setting goes, or the setting is refused."""

import subprocess

import pytest
import yaml

import specdec
from specdec.entries.change import Change
from specdec.entries.settings_file import open_settings
from specdec.errors import InputError, RefusedError
from specdec.exports.table import SERVERS
from tests.exports.test_applying import SHORT
from tests.support.entries import paced_entry, settings_with
from tests.support.results import make_result

NAME = "GGML_OP_OFFLOAD_MIN_BATCH"
STREAMS = Change(variables={NAME: "4"})
SWAP = "models:\n  a:\n    cmd: llama-server -m a.gguf\n"


def streaming_result(**more):
    return make_result(settings={"stream-batch": 4}, **more)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.yaml", SWAP, SWAP.replace("    cmd", f'    env: ["{NAME}=4"]\n    cmd')),
        ("a.yaml", f"{SWAP}    env: [A=1]\n", f'{SWAP}    env: ["{NAME}=4", A=1]\n'),
        ("a.yaml", f"{SWAP}    env: []\n", f'{SWAP}    env: ["{NAME}=4"]\n'),
        ("a.yaml", f"{SWAP}    env:\n    - A=1  # mine\n", f'{SWAP}    env:\n    - "{NAME}=4"\n    - A=1  # mine\n'),
        ("a.sh", "\ufeffllama-server -m a.gguf", f"\ufeffexport {NAME}=4\nllama-server -m a.gguf"),
        ("a.sh", "docker run llama.cpp -m a.gguf\n", f"docker run -e {NAME}=4 llama.cpp -m a.gguf\n"),
        (
            "a.service",
            "[Service]\r\n  ExecStart=llama-server -m a.gguf\r\n",
            f"[Service]\r\n  Environment={NAME}=4\r\n  ExecStart=llama-server -m a.gguf\r\n",
        ),
    ],
)
def test_the_variable_is_set_as_that_kind_of_file_sets_them(tmp_path, name, before, after):
    settings = settings_with(tmp_path / name, before)
    changed = settings.with_change(settings.names[0], STREAMS)
    assert changed.text == after
    assert f"{NAME}=4" in settings.diff_to(changed, settings.names[0])


@pytest.mark.parametrize(
    ("name", "above", "statement"),
    [
        ("a.sh", "# see `man`,\n", "llama-server -m a.gguf"),
        ("a.sh", "#!/bin/sh\n", "cd /srv && \\\n  llama-server -m a.gguf"),
        ("a.sh", "#!/bin/sh\n", "cd /srv &&  # or stop\n\n  llama-server -m a.gguf"),
        ("a.sh", "A=(\n  llama-server -m a.gguf\n)\n", '"${A[@]}"'),
        ("a.sh", "", 'A=(\n  -m a.gguf\n); >log llama-server "${A[@]}"'),
        ("a.service", "[Service]\nDescription=a,\n", "ExecStart=\\\n# mine\n  llama-server -m a.gguf\n"),
        ("a.bat", "cd C:\\llm\\\n", "@llama-server -m a.gguf"),
        ("a.bat", "\ufeff", 'cd C:\\llm && start "a" ^\n  llama-server -m a.gguf'),
        ("a.ps1", "cd C:\\llm\\\n", "Start-Process `\n  llama-server -ArgumentList '-m', 'a.gguf'"),
        ("a.ps1", "param($Port = 1);", "llama-server -m a.gguf"),
        ("a.ps1", "# a | b\n", "echo y |\n  llama-server -m a.gguf"),
    ],
)
def test_its_line_goes_above_the_whole_statement(tmp_path, name, above, statement):
    lines = {"a.sh": "export {}=4", "a.service": "Environment={}=4", "a.bat": 'set "{}=4"', "a.ps1": "$env:{} = '4'"}
    settings = settings_with(tmp_path / name, above + statement)
    assert settings.with_change(settings.names[0], STREAMS).text == f"{above}{lines[name].format(NAME)}\n{statement}"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ini", "[a]\nmodel = a.gguf\n"),
        ("a.sh", "sudo -u llm llama-server -m a.gguf"),
        ("a.sh", "if [ ! -f a.gguf ]; then\n  exit\nfi; llama-server -m a.gguf"),
        ("a.sh", f"{NAME}=64 llama-server -m a.gguf"),
        ("a.yaml", f"{SWAP}    env: &both [A=1]\n  b:\n    cmd: llama-server -m b.gguf\n    env: *both\n"),
        ("a.yaml", f"x: &base\n  env: [A=1]\n{SWAP}    <<: *base\n"),
        ("a.yaml", f"{SWAP}    env:\n"),
    ],
)
def test_where_it_would_not_reach_just_that_server_it_is_left_to_the_user(tmp_path, name, text):
    settings = settings_with(tmp_path / name, text)
    with pytest.raises(RefusedError) as caught:
        settings.with_change(settings.names[0], STREAMS)
    assert caught.value.fix == f"Set the server's variable {NAME}=4."


def test_an_exported_command_and_llama_swaps_entry_have_it(tmp_path):
    (program := tmp_path / "llama-server").write_text(f"#!/bin/sh\necho ${NAME}\n")
    program.chmod(0o755)
    result = streaming_result(program=program)
    assert subprocess.check_output(["sh", "-c", specdec.export(result).text], text=True) == "4\n"
    (entry,) = yaml.safe_load(specdec.export(result, "llama-swap").text)["models"].values()
    assert (entry["env"], entry["cmd"].split()[0]) == ([f"{NAME}=4"], str(program))


@pytest.mark.parametrize("server", sorted(SERVERS.keys() - {"llama-server", "llama-swap"}))
def test_any_other_server_is_refused(server):
    with pytest.raises(RefusedError, match=f"can't express the variable {NAME}=4"):
        specdec.export(streaming_result(), server)


@pytest.mark.parametrize("assignment", ["LD_PRELOAD=4", f"{NAME}=x"])
def test_a_shared_result_sets_no_other_variable_without_permission(assignment):
    result = streaming_result()
    result.trial("dflash-4").command[1] = assignment
    with pytest.raises(InputError) as caught:
        specdec.export(result)
    assert "--allow programs" in caught.value.fix


@pytest.mark.parametrize("name", ["config.yaml", "start.sh"])
def test_it_is_measured_on_the_entry_and_written_with_the_drafter(model, tmp_path, name):
    file, _ = paced_entry(tmp_path, model, name=name, unstreamed=3)
    drafter, options = model.with_name("drafter"), {"n_max": 3, "passes": 3, "prompts": SHORT["prompts"]}
    result = specdec.sweep(drafter, from_file=file, vary={"stream-batch": [4]}, **options)
    assert result.recommendation.trial == "dflash-3"
    specdec.export(result, into=file, yes=True)
    entry = open_settings(file).entry(None)
    assert (entry.environment[NAME], "draft-dflash" in entry.drafting) == ("4", True)


def test_its_value_is_a_number(model):
    with pytest.raises(InputError, match="stream-batch is a number"):
        specdec.sweep(model.with_name("drafter"), target=model, vary={"stream-batch": ["$(x)"]})
