"""What a sweep refuses or asks about before it spends anything, and what it keeps to itself."""

import os

import pytest

import specdec
from specdec.conversion.gguf import target as gguf_target
from specdec.errors import InputError
from tests.support import cli
from tests.support.cli import specdec_json
from tests.support.models import DEMO, SMOL, SWA, make_drafter


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"n_max": "16"}, "can't draft 16"),
        ({"n_max": "two"}, "not a list of draft lengths"),
        ({"quant": "q9"}, "not a GGUF type"),
        ({"engine_flags": ["--host", "localhost"]}, "--host"),
        ({"engine_flags": ["--spec_draft_n_max", "3"]}, "sweep takes --n-max"),
        ({"engine_flags": ["--spec-type=ngram-simple"]}, "--spec-type"),
        ({"vary": {"temperature": [0, 2]}}, "own --temperature"),
        ({"concurrency": 3, "engine_flags": ["-np", "1"]}, "fewer slots"),
        ({"context": 8192, "engine_flags": ["-c", "512"]}, "both set the context"),
        ({"prompts": "~nobody-at-all/p.txt"}, "can't be read"),
        ({"system": "caf\udce9", "n_max": "16"}, "can't draft 16"),
        ({"prompts": "absent.json"}, "can't be read"),
        ({"output": DEMO / "config.json"}, "no record of writing it"),
        ({"server": "./absent"}, "not a program"),
    ],
)
def test_bad_input(smol_gguf, options, named):
    with pytest.raises(InputError, match=named):
        specdec.sweep(DEMO, smol_gguf, **options)


def test_a_refused_sweep_writes_nothing(smol_gguf, tmp_path):
    other, pipe, recipe = tmp_path / "package.json", tmp_path / "pipe", tmp_path / "r.toml"
    other.write_text('{"scripts": {"specdec": "run"}}')
    os.mkfifo(pipe)
    for options in ({"output": other}, {"output": pipe}, {"engine_flags": ["--hf-token", "secret"]}):
        with pytest.raises(InputError):
            specdec.sweep(DEMO, smol_gguf, save_recipe=recipe, **options)
    assert (recipe.exists(), pipe.is_fifo()) == (False, True)


def test_conversion_options_are_refused_for_a_ready_file(smol_gguf):
    with pytest.raises(InputError, match="--causal"):
        specdec.sweep(specdec.convert(DEMO, smol_gguf).output, smol_gguf, causal=True)


def test_a_target_without_weights(tiny_target, tmp_path):
    with pytest.raises(InputError, match="holds no weights"):
        specdec.sweep(make_drafter(tmp_path / "drafter"), tiny_target)


def test_a_build_needs_consent(smol_gguf, home):
    error = specdec_json("sweep", DEMO, "--target", smol_gguf, env={"PATH": "/usr/bin:/bin"}, status=2)["error"]
    assert "10 minutes" in error["detail"]
    assert "--yes" in error["fix"]
    assert not list(home.glob("*/engines/*"))


def test_a_large_target_needs_consent(internet, monkeypatch):
    monkeypatch.setattr(gguf_target, "_ASK_ABOVE_BYTES", 10**8)
    questions = []
    with pytest.raises(InputError, match="agreement"):
        specdec.sweep(DEMO, SMOL, yes=lambda question: bool(questions.append(question)))
    assert "269.1 MB" in questions[0]


def test_a_token_reaches_no_log_result_or_lock(hub, llama_server, smol_gguf, home, tmp_path):
    token, folder = "hf_" + "s3cret" * 6, tmp_path / "recipe"
    hub.publish("org/drafter", SWA)
    folder.mkdir()
    (folder / "prompts.txt").write_text("Count from 1 to 20.")
    options = ["--server", llama_server, "--prompts", folder / "prompts.txt", "--max-tokens", 8, "--passes", 2]
    saving = ["--n-max", 2, "-o", folder / "result.json", "--save-recipe", folder / "r.toml", "--", "-t", 1]
    env = hub.env | {"HF_TOKEN": token}
    runs = [
        cli.specdec("sweep", "org/drafter", "--target", smol_gguf, *options, *saving, env=env),
        cli.specdec("run", folder / "r.toml", "--server", llama_server, "--allow", "paths", env=env),
        cli.specdec("fetch", "org/absent", env=env),
    ]
    assert [done.returncode for done in runs] == [0, 0, 2], [done.stderr for done in runs]
    assert (folder / "r.lock").is_file()
    files = [path for place in (folder, home) for path in place.rglob("*") if path.is_file()]
    assert not [path for path in files if token.encode() in path.read_bytes()]
    assert not [done.args for done in runs if token in done.stdout + done.stderr]
