"""Which engine takes which option."""

import pytest
from typer.testing import CliRunner

import specdec
from specdec.cli.main import app
from specdec.engines import registry
from specdec.errors import InputError
from specdec.toolchain import hardware
from tests.engines.toy import ToyAdapter
from tests.support import cli
from tests.support.exllama import wide_drafter
from tests.support.models import DEMO, DEMO_EXL3


@pytest.mark.parametrize(("options", "message"), [({"bits": 4}, "--quant"), ({"python": "python"}, "--python")])
def test_another_engines_option_is_refused(options, message, smol_gguf):
    with pytest.raises(InputError, match=message):
        specdec.sweep(DEMO, smol_gguf, engine="llama-server", **options)


def test_verify_and_sweep_both_choose_exllama_for_a_drafter_written_for_it(exllama_target, tmp_path):
    drafter = specdec.convert(wide_drafter(tmp_path / "drafter"), exllama_target, to="exl3", bits=16).output
    assert specdec.verify(drafter, exllama_target).engine == "exllamav3"
    assert specdec.sweep(drafter, exllama_target, n_max=[2], passes=2).engine.name == "exllamav3"


def test_self_contained_is_refused_on_exllama(exllama, exllama_target):
    done = cli.specdec("sweep", DEMO_EXL3, "--target", exllama_target, "--self-contained", "--n-max", 2, "--passes", 2)
    assert done.returncode == 2, done.stdout
    assert "--self-contained" in done.stderr
    assert exllama.calls("load") == []


def test_a_varied_key_without_effect_is_named_and_makes_no_trials(build, gguf_target):
    recipe = gguf_target.with_name("recipe.toml")
    recipe.write_text(
        f'format = 1\ntarget = "./{gguf_target.name}"\n[sweep]\nmethods = ["ngram"]\nn_max = [4]\npasses = 2\n'
        "vary = { p-min = [0, 0.5] }\n"
    )
    done = cli.specdec("run", recipe, "--server", build.path, "--json")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("--vary p-min is unused") == 1
    assert len(build.starts()) == 4 and not any("p-min" in word for start in build.starts() for word in start)


def test_a_held_gpu_is_named_before_the_first_start(build, gguf_target, monkeypatch):
    holder = hardware.GpuHolder(pid=7, name="llama-swap", memory_bytes=9 * 10**9)
    use = hardware.GpuUse(index=0, name="RTX 3060", used_bytes=10**10, memory_bytes=12 * 10**9, holders=[holder])
    monkeypatch.setattr(hardware, "gpu_use", lambda: [use])
    heard = []
    with specdec.listening(lambda event: heard.append((event.message, len(build.starts())))):
        specdec.sweep(target=gguf_target, server=build.path, n_max=2, passes=2, prompts=["Hi"])
    assert [starts for message, starts in heard if "llama-swap (pid 7, 9.0 GB)" in message] == [0]


def test_an_engine_is_one_file_and_one_row(gguf_target, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "ADAPTERS", [ToyAdapter(), *registry.ADAPTERS])

    def command(*arguments, status=0):
        done = CliRunner().invoke(app, list(map(str, arguments)))
        assert done.exit_code == status, done.output
        return done.output

    result, recipe = tmp_path / "result.json", tmp_path / "recipe.toml"
    sweep = ["sweep", "--target", gguf_target, "--engine", "toy", "--n-max", "1,3", "--passes", 2]
    assert "with ngram-3, whole requests run at 1.60x" in command(*sweep, "-o", result, "--save-recipe", recipe)
    assert "wind up the toy" in command("run", recipe, "--dry-run")
    assert "toy --draft 3" in command("report", result)
    assert "--bits can't be used with toy" in command(*sweep, "--bits", 4, status=2)
