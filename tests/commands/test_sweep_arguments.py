"""`specdec.sweep` takes what the command takes, in the forms that Python has for it."""

import inspect
import re
from itertools import pairwise

import pytest
import typer

import specdec
from specdec.cli.main import app
from tests.support import cli
from tests.support.models import DEMO_EXL3, write_json
from tests.support.openai_server import stand_in
from tests.support.serving_build import hollow_gguf


def values_of(flag, starts):
    return {value for arguments in starts for name, value in pairwise(arguments) if name == flag}


def test_sweep_takes_python_as_the_command_does(exllama_target, environment):
    specdec.sweep(DEMO_EXL3, exllama_target, python=environment / "bin" / "python", n_max=[2], passes=2)
    assert (environment / "used").exists()


def test_sweep_takes_url_as_the_command_does(tmp_path):
    write_json(tmp_path / "prompts.json", ["Count to two."])
    with stand_in("vllm") as server:
        result = specdec.sweep(url=server.url, prompts=tmp_path / "prompts.json", passes=2)
    assert server.requests
    assert [trial.error for trial in result.trials] == [None]


def test_sweep_takes_draft_model_as_the_command_does(build, gguf_target, tmp_path):
    small = hollow_gguf(tmp_path / "small.gguf")
    specdec.sweep(target=gguf_target, server=build.path, draft_model=small, n_max=[2], passes=2)
    assert values_of("-md", build.starts()) == {str(small)}


def test_a_varied_key_may_have_underscores_in_python(build, gguf_target):
    specdec.sweep(target=gguf_target, server=build.path, vary={"cache_type": ["f16", "q8_0"]}, n_max=[2], passes=2)
    assert values_of("--cache-type-k", build.starts()) == {"f16", "q8_0"}


def test_a_varied_key_may_have_underscores_in_a_recipe(build, gguf_target, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        f'target = "{gguf_target.name}"\n[sweep]\nn_max = [2]\npasses = 2\nvary = {{ cache_type = ["f16", "q8_0"] }}\n'
    )
    cli.specdec_json("run", recipe, "--server", build.path)
    assert values_of("--cache-type-k", build.starts()) == {"f16", "q8_0"}


def test_n_max_may_be_one_number(build, gguf_target):
    result = specdec.sweep(target=gguf_target, server=build.path, n_max=4, passes=2)
    assert [trial.n_max for trial in result.trials] == [0, 4]


def test_prompts_may_be_a_list(build, gguf_target, tmp_path):
    prompts = ["Count to two.", "Mend this:\n\ntotal = 0"]
    write_json(tmp_path / "prompts.json", prompts)
    options = {"target": gguf_target, "server": build.path, "n_max": [2], "passes": 2}
    from_file = specdec.sweep(prompts=tmp_path / "prompts.json", **options).workload
    from_list = specdec.sweep(prompts=prompts, **options).workload
    assert (from_list.prompts, from_list.prompts_digest) == (2, from_file.prompts_digest)


def test_an_unknown_keyword_is_refused_as_no_such_option(build, gguf_target):
    with pytest.raises(specdec.SpecdecError, match=r"(?i)no such option") as refusal:
        specdec.sweep(target=gguf_target, server=build.path, top_q=40)
    assert refusal.value.exit_code == 2
    assert re.search(r"top[-_]q", str(refusal.value))


@pytest.mark.parametrize("keyword", ["drafter", "draft_model", "server", "python", "url"])
def test_a_recipes_plural_is_shown_its_keyword(keyword):
    with pytest.raises(specdec.SpecdecError, match="no such option") as refusal:
        specdec.sweep(**{f"{keyword}s": "a"})
    assert refusal.value.fix == f"Did you mean {keyword}?"


@pytest.mark.parametrize("verb", ["sweep", "tune", "adapt", "convert", "export", "run"])
def test_a_function_has_a_keyword_for_each_flag_and_no_other(verb):
    flags = {parameter.name for parameter in typer.main.get_command(app).commands[verb].params}
    keywords = inspect.signature(getattr(specdec, verb)).parameters.keys()
    other_functions = {"dry_run", "every_entry"} if verb == "tune" else set()  # preview and tune_all
    assert keywords - {"engine_flags"} == flags - {"as_json", "verbose", *other_functions}
