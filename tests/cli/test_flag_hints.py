"""What people type out of habit gets the right spelling."""

import shlex
import tomllib

import pytest
from typer.testing import CliRunner

import specdec
from specdec.cli.main import app
from specdec.errors import InputError
from specdec.toolchain.python import EXTRAS
from tests.support import cli
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import ROOT


def typed(line):
    return CliRunner().invoke(app, shlex.split(line), prog_name="specdec")


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lettered_drafter(tmp_path / "drafter")
    lettered_target(tmp_path / "model.gguf")
    lettered_target(tmp_path / "small.gguf")


@pytest.mark.parametrize("command", ["", "tune", "sweep", "run", "verify", "engine install"])
def test_help_is_h_too(command):
    done = typed(f"{command} -h")
    assert (done.exit_code, done.output) == (0, typed(f"{command} --help").output)


@pytest.mark.parametrize("command", ["tune m", "sweep d --target m", "run r.toml"])
@pytest.mark.parametrize("flag", ["-ngl 99", "--ctx-size 8192", "-t 4", "-t4", "-ts 1,1", "-ot exps=CPU", "--mlock"])
def test_an_engines_flag_is_shown_in_its_place(command, flag):
    done = typed(f"{command} {flag} --yes")
    assert (done.exit_code, done.output.endswith(f" -- {flag}\n")) == (2, True)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        *(
            (f"{command} {flag} m", "Use --target.")
            for command in ("sweep", "run")
            for flag in ("-m", "-hf", "--model")
        ),
        *((f"tune {flag} m", "specdec tune MODEL") for flag in ("-m", "-hf", "--model", "--target", "-t")),
        *((f"{command} m -md d", "Use --drafter.") for command in ("tune", "run")),
        ("sweep -md d", "without a flag, or a small model"),
        ("sweep --drafter=d", "without a flag, or a small model"),
        ("tune m d", "a drafter with --drafter"),
        ("sweep --draft-max 4", "Use --n-max."),
        ("tune m --temp 0.7", "Use --temperature."),
        ("tune m --top-k 40", "-- --top-k 40"),
        ("tune m --n-max 4", "specdec sweep has --n-max"),
        ("sweep --apply", "specdec tune has --apply"),
        ("sweep --promts p", "Did you mean --prompts?"),
        ("sweep --port 8080", "Leave it out"),
        ("sweep --chat-template-file t", "-- --chat-template-file"),
    ],
)
def test_a_flag_of_another_program_or_command(line, advice):
    done = typed(line)
    assert (done.exit_code, advice in done.output) == (2, True), done.output


@pytest.mark.parametrize(
    ("line", "whole"),
    [
        ("model.gguf -- -c 64 --spec-type ngram-mod", "model.gguf -- -c 64"),
        ("model.gguf -- --spec-draft-n-max 4 --port 80 --api-key hunter2", "model.gguf"),
        ("model.gguf -- -m model.gguf", "model.gguf"),
        ("-- -m model.gguf -md small.gguf -t 1", "model.gguf --drafter small.gguf -- -t 1"),
        ("model.gguf --top-p 0.9 --yes", "model.gguf --yes -- --top-p 0.9"),
        ("model.gguf --n-max 4 -ngl 0 --temp 0.5", "model.gguf --temperature 0.5 -- -ngl 0"),
        ("--target model.gguf --max-token=8", "model.gguf --max-tokens 8"),
        ("-t model.gguf", "model.gguf"),
        ("model.gguf small.gguf", "model.gguf --drafter small.gguf"),
    ],
)
def test_tunes_refusal_ends_with_a_whole_command_that_is_taken(models, line, whole):
    done = typed(f"tune {line}")

    assert (done.exit_code, done.output.rpartition("Try: ")[2]) == (2, f"specdec tune {whole}\n")
    assert typed(f"tune --dry-run {whole}").exit_code == 0


def test_an_address_leads_to_the_command_that_times_it():
    assert typed("tune --url http://gpu-box:8080").output.endswith(": specdec sweep --url http://gpu-box:8080\n")


@pytest.mark.parametrize(
    "words", ["-t4", "-t 4", "-yt 4", "-ytx", "--target=x", "-t x --system -ngl --top-k -1", "-t x -- -ngl 9 -t 4"]
)
def test_what_the_parser_takes_is_left_alone(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "4").mkdir()
    assert "not a length of time" in typed(f"sweep --budget never {words}").output


def test_json_has_the_advice_too():
    assert "-- -ngl 99" in cli.specdec_json("tune", "m", "-ngl", 99, status=2)["error"]["message"]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("sweep model.gguf", "name it with --target"),
        ("sweep drafter model.gguf", "name it with --target"),
        ("sweep small.gguf -t model.gguf", "name it with --draft-model"),
        ("sweep model.gguf -t drafter", "specdec sweep DRAFTER --target MODEL"),
        ("sweep -t model.gguf --draft-model drafter", "Name it as the drafter, without a flag"),
        ("tune drafter", "specdec tune MODEL --drafter DRAFTER"),
    ],
)
def test_a_model_in_the_others_place(models, line, advice):
    done = typed(line)
    assert (done.exit_code, advice in done.output) == (2, True), done.output


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("recipe.toml", specdec.run),
        ("result.json", specdec.report),
        ("result.json", lambda file: specdec.export(file, "llama-server")),
        ("prompts.txt", lambda file: specdec.sweep(target="x", prompts=file)),
        ("config.yaml", lambda file: specdec.tune(from_file=file)),
    ],
)
def test_a_mistyped_file_gets_the_one_beside_it(name, call, tmp_path):
    (tmp_path / name).write_text("x")
    with pytest.raises(InputError) as caught:
        call(tmp_path / name[1:])
    assert caught.value.fix == f"Did you mean {tmp_path / name}?"


def test_so_does_a_folder_that_looks_like_a_repository(models, hub):
    assert cli.specdec_json("inspect", "draftr", env=hub.env, status=2)["error"]["fix"] == "Did you mean drafter?"


def test_the_list_of_drafters_ends_with_the_next_step(models, hub):
    assert cli.specdec("fetch", "-t", "model.gguf", env=hub.env).stdout.endswith(": specdec tune model.gguf\n")


def test_an_extra_is_advised_as_it_is_declared():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {extra: declared[extra] for extra in EXTRAS} == EXTRAS
