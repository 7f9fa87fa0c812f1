"""Lock files, and running recipes."""

import json
import os
import shutil
import tomllib
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import yaml

import specdec
from specdec import storage
from specdec.errors import InputError, RefusedError
from specdec.recipe import outputs
from specdec.recipe.inputs import open_inputs
from specdec.recipe.job import Job
from specdec.recipe.reading import read_recipe
from specdec.sources.intended_target import find_intended_targets
from specdec.sources.source import LocalSource
from specdec.toolchain.llamacpp import binary
from tests.support import cli
from tests.support.exllama import StandIn, wide_drafter, wide_target
from tests.support.fake_builds import CURRENT, fake_build
from tests.support.models import (
    DEMO,
    DEMO_EXL3,
    SMOL,
    edit_json,
    forget_what_was_written,
    header_of,
    make_drafter,
    write_json,
)
from tests.support.openai_server import stand_in, vllm_metrics
from tests.support.results import make_result
from tests.support.servers import ONE_THREAD


@pytest.fixture
def local(tiny_target, tmp_path):
    folder = tmp_path / "my repo"
    make_drafter(folder / "drafter")
    shutil.copytree(tiny_target, folder / "target")
    (folder / "r.toml").write_text('drafter = "drafter"\ntarget = "target"\n[convert]\nquant = "f16"\n')
    return folder / "r.toml"


@pytest.fixture
def published(hub, tiny_target, tmp_path):
    """The drafter's card names its target."""
    hub.publish("lab/Tiny", tiny_target, **{"model.safetensors": bytes(1000)})
    card = {"README.md": b"---\nbase_model: lab/Tiny\n---\n"}
    hub.publish("lab/Tiny-DFlash", make_drafter(tmp_path / "first"), **card)
    (tmp_path / "here").mkdir()
    (recipe := tmp_path / "here" / "r.toml").write_text('drafter = "lab/Tiny-DFlash"\n')
    return recipe, lambda: hub.publish("lab/Tiny-DFlash", make_drafter(tmp_path / "second", scale=0.1), **card)


def gguf_hash(recipe):
    (file,) = (recipe.parent / "out" / "r").glob("*.gguf")
    return storage.file_sha256(file)


def lock_of(recipe):
    return tomllib.loads(recipe.with_suffix(".lock").read_text())


def test_a_copy_with_an_empty_cache_rebuilds_the_same_bytes_though_the_hub_has_moved(hub, published, tmp_path):
    recipe, publish_again = published
    cli.specdec_json("run", recipe, env=hub.env)
    commit = publish_again()
    copy = shutil.copytree(recipe.parent, tmp_path / "elsewhere", ignore=shutil.ignore_patterns("out")) / "r.toml"
    empty = hub.env | {name: str(tmp_path / name) for name in ("SPECDEC_HOME", "HF_HOME", "HF_HUB_CACHE")}
    cli.specdec_json("run", copy, "--locked", env=empty)
    assert [gguf_hash(copy)] == [gguf_hash(recipe)] == list(lock_of(recipe)["outputs"].values())

    shutil.rmtree(copy.parent / "out")
    cli.specdec_json("run", copy, "--locked", env=empty | {"HF_HUB_OFFLINE": "1"})
    assert gguf_hash(copy) == gguf_hash(recipe)

    changes = cli.specdec_json("run", copy, "--update", env=empty)["changes"]
    assert lock_of(copy)["inputs"]["drafter"]["commit"] == commit and gguf_hash(copy) != gguf_hash(recipe)
    assert [change.partition(":")[0] for change in changes] == [
        *("inputs drafter commit", "inputs drafter model.safetensors", "outputs Tiny-DFlash-Q8_0.gguf")
    ]


def test_a_dry_run_gives_sizes_and_does_nothing(hub, published, tmp_path):
    recipe, _ = published
    fetch, _, convert = cli.specdec_json("run", recipe, "--dry-run", env=hub.env)["steps"]
    weights = (tmp_path / "first" / "model.safetensors").stat().st_size
    assert fetch["download_bytes"] == weights and not convert["done"]
    assert list(recipe.parent.iterdir()) == [recipe] and not list((tmp_path / "hf-home").rglob("*.safetensors"))

    (output,) = cli.specdec_json("run", recipe, env=hub.env)["outputs"]
    made = (tmp_path / output).stat()
    assert convert["disk_bytes"] == pytest.approx(2 * made.st_size, rel=0.25)
    again = cli.specdec_json("run", recipe, env=hub.env)
    assert again["skipped"] == [step["name"] for step in again["steps"]]
    assert (tmp_path / output).stat().st_mtime_ns == made.st_mtime_ns

    (card,) = (recipe.parent / "out" / "r").glob("*.README.md")
    assert yaml.safe_load(card.read_text().split("---")[1])["base_model"] == ["lab/Tiny", "lab/Tiny-DFlash"]
    assert "| lab/Tiny-DFlash at " in card.read_text() and str(tmp_path) not in card.read_text()
    card.rename(card.with_name("README.md"))
    assert [found.repo for found in find_intended_targets(LocalSource(card.parent))] == ["lab/Tiny"]


def test_local_models_give_the_same_bytes_from_another_folder(local, tmp_path, monkeypatch):
    specdec.run(local)
    copy = shutil.copytree(local.parent, tmp_path / "elsewhere", ignore=shutil.ignore_patterns("out")) / "r.toml"
    monkeypatch.setenv("SPECDEC_HOME", str(tmp_path / "empty"))
    specdec.run(copy, locked=True)
    assert gguf_hash(copy) == gguf_hash(local)
    assert str(tmp_path) not in local.with_suffix(".lock").read_text()


def test_a_recipe_inside_its_drafters_folder_holds_in_a_clone_of_another_name(local):
    (recipe := local.parent / "drafter" / "r.toml").write_text('drafter = "."\ntarget = "../target"\n')
    specdec.run(recipe)
    copy = shutil.copytree(recipe.parent, local.parent / "clone", ignore=shutil.ignore_patterns("out")) / "r.toml"
    specdec.run(copy, locked=True)
    assert gguf_hash(copy) == gguf_hash(recipe)


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def replace_in(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("locked", [True, False])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda r: flip_last_byte(r.parent / "drafter" / "model.safetensors"), "inputs drafter model.safetensors"),
        (lambda r: edit_json(r.parent / "target" / "config.json", note=1), "inputs target config.json"),
        (lambda r: (r.parent / "target" / "generation_config.json").unlink(), "inputs target generation_config.json"),
        (lambda r: replace_in(r.with_suffix(".lock"), gguf_hash(r), "0" * 64), "outputs drafter-F16.gguf"),
    ],
)
def test_a_change_is_named_and_nothing_is_overwritten(local, change, named, locked):
    specdec.run(local)
    change(local)
    before = lock_of(local), gguf_hash(local)
    with pytest.raises(RefusedError, match=named):
        specdec.run(local, locked=locked)
    assert (lock_of(local), gguf_hash(local)) == before
    assert any(named in change for change in specdec.run(local, update=True).changes)
    specdec.run(local, locked=True)


def test_an_edited_recipe_moves_the_lock_unless_it_is_locked(local):
    with pytest.raises(InputError, match="does not exist"):
        specdec.run(local, locked=True)
    specdec.run(local)
    replace_in(local, "f16", "bf16")
    assert cli.specdec_json("run", local, "--locked", status=1)["changes"] == ["settings convert.quant: f16 -> bf16"]
    specdec.run(local)
    assert list(lock_of(local)["outputs"]) == ["drafter-BF16.gguf"]


def test_a_damaged_output_is_rebuilt_and_another_tool_version_only_reported(local):
    (output,) = specdec.run(local).outputs
    good = gguf_hash(local)
    flip_last_byte(local.parent / output)
    changed = (local.parent / output).read_bytes()
    replace_in(local.with_suffix(".lock"), f'specdec = "{specdec.__version__}"', 'specdec = "0.0.1"')
    assert specdec.run(local, locked=True).changes == [f"tools specdec: 0.0.1 -> {specdec.__version__}"]
    assert gguf_hash(local) == good and lock_of(local)["tools"]["specdec"] == "0.0.1"
    assert (local.parent / f"{output}.1.bak").read_bytes() == changed  # it may have been an edit


def test_a_drafter_that_the_lock_pins_is_replaced_without_a_record(local, home):
    local.write_text(local.read_text() + 'output = "d.gguf"\n')
    specdec.run(local)
    forget_what_was_written(home)
    replace_in(local, "f16", "f32")
    specdec.run(local)
    assert [gguf_hash(local)] == list(lock_of(local)["outputs"].values()) and not list(local.parent.rglob("*.bak"))


def test_a_read_only_lock_stops_only_a_run_that_would_change_it(local):
    specdec.run(local)
    local.with_suffix(".lock").chmod(0o444)
    specdec.run(local)
    replace_in(local, "f16", "f32")
    with pytest.raises(InputError, match="read-only"):
        specdec.run(local)


def test_a_lock_cannot_redirect_a_download_or_be_another_programs_file(local):
    specdec.run(local)
    replace_in(local.with_suffix(".lock"), 'name = "drafter"', 'name = "drafter"\ncommit = "../../x"')
    with pytest.raises(InputError, match=r"damaged at inputs\.drafter\.commit"):
        specdec.run(local)
    local.with_suffix(".lock").write_text("version = 1\n")
    with pytest.raises(InputError, match="not specdec's lock file"):
        specdec.run(local, update=True)


def test_a_damaged_cache_is_not_taken_for_a_change(local, home):
    specdec.run(local)
    good = gguf_hash(local)
    for mode in ("locked", "update"):
        flip_last_byte(next(home.rglob("*.gguf")))
        assert specdec.run(local, **{mode: True}).changes == []
        assert gguf_hash(local) == good


def test_pins_outlast_a_moved_target_and_a_new_place_in_the_recipe(hub, published, tiny_target):
    recipe, publish_again = published
    cli.specdec_json("run", recipe, env=hub.env)
    pinned = lock_of(recipe)["inputs"]["drafter"]["commit"]
    hub.publish("lab/Tiny", **{"README.md": b"It has moved."})
    assert cli.specdec_json("run", recipe, "--locked", env=hub.env)["changes"] == []

    publish_again()
    make_drafter(recipe.parent / "mine")
    recipe.write_text('drafter = ["./mine", "lab/Tiny-DFlash"]\ntarget = "lab/Tiny"\n')
    cli.specdec_json("run", recipe, env=hub.env)
    assert lock_of(recipe)["inputs"]["drafter-2"]["commit"] == pinned


@pytest.mark.parametrize(
    ("name", "problem"),
    [("mine.gguf", "no record of writing it"), ("r.toml", "inputs"), ("r.lock", "two of this run's outputs")],
)
def test_the_drafter_replaces_no_file_of_the_users(local, name, problem):
    (local.parent / "mine.gguf").write_text("mine")
    (local.parent / "out").mkdir()
    (local.parent / "out" / "r").symlink_to(local.parent)
    local.write_text(text := local.read_text() + f'output = "{name}"\n')
    with pytest.raises(InputError, match=problem):
        specdec.run(local, folder=local.parent)
    assert (local.read_text(), (local.parent / "mine.gguf").read_text()) == (text, "mine")
    assert not local.with_suffix(".lock").exists()


def test_an_allowed_output_in_the_home_folder_is_written_and_kept_current(local, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    local.write_text(local.read_text() + 'output = "~/d.gguf"\n')
    specdec.run(local, allow="paths")
    replace_in(local, "f16", "f32")
    assert specdec.run(local, allow="paths").outputs == {
        str(tmp_path / "d.gguf"): storage.file_sha256(tmp_path / "d.gguf")
    }
    assert {tensor.dtype for tensor in header_of(tmp_path / "d.gguf").tensors.values()} == {"F32"}


def test_a_dry_run_counts_the_build_that_the_quantiser_needs(local, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for quant, builds in (("f16", False), ("q4_k_m", True)):
        replace_in(local, "f16", quant)
        assert ("build llama-server" in [step.name for step in specdec.run(local, dry_run=True).steps]) == builds


def test_a_sweep_on_the_fork_converts_what_only_the_fork_runs(local, tmp_path, monkeypatch):
    sizes = {"q": 64, "k": 32, "v": 32, "o": 64}
    biases = {f"layers.{i}.self_attn.{name}_proj.bias": (size,) for i in (0, 1) for name, size in sizes.items()}
    make_drafter(local.parent / "drafter", tensors=biases, attention_bias=True)
    local.write_text(local.read_text() + "[sweep]\n")
    fork = fake_build(tmp_path / "ik", "--port N\n--run-time-repack")

    def job():
        recipe = read_recipe(local)
        return Job(recipe, local.parent, open_inputs(recipe, local.parent, {}), [fork], [], [])

    (output,) = outputs.make_outputs(job(), False)
    assert "blk.0.attn_q.bias" in header_of(output.made).tensors
    replace_in(local, "f16", "q4_k_m")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    with pytest.raises(InputError, match="Building llama-server"):  # the fork's quantiser won't do
        outputs.make_outputs(job(), False)


@pytest.fixture
def swept(local, tmp_path, monkeypatch):
    """A recipe whose sweep gives a stored result, on a build that only describes itself."""
    gguf = specdec.convert(local.parent / "drafter", local.parent / "target").output
    prepared = SimpleNamespace(engine=SimpleNamespace(info=lambda: make_result().engine))
    sweep = SimpleNamespace(prepared=prepared, measure=lambda: make_result(drafter=gguf))
    monkeypatch.setattr("specdec.commands.run.prepared_sweep", lambda *_: nullcontext(sweep))
    monkeypatch.setenv(binary.SERVER_VARIABLE, str(fake_build(tmp_path / "one", CURRENT)))
    local.write_text(local.read_text() + "[sweep]\n")
    return local


@pytest.mark.parametrize("changed", ["build", "library", "template", "weights"])
def test_a_finished_sweep_is_measured_again_after_a_change(swept, tmp_path, monkeypatch, changed):
    other = fake_build(tmp_path / "other", CURRENT)
    files = {
        "library": tmp_path / "one" / "libggml-cpu.so.0",
        "template": tmp_path / "chat.jinja",
        "weights": swept.parent / "drafter" / "model.safetensors",
    }
    files["library"].write_text("code")
    files["template"].write_text("text")

    def is_skipped():
        ran = specdec.run(swept, update=True, engine_flags=["--chat-template-file", str(files["template"])])
        assert ran.skipped == [step.name for step in ran.steps if step.done]
        return "sweep" in ran.skipped

    assert [is_skipped(), is_skipped()] == [False, True]
    if changed == "build":
        monkeypatch.setenv(binary.SERVER_VARIABLE, str(other))
    else:
        status = files[changed].stat()
        flip_last_byte(files[changed])
        os.utime(files[changed], ns=(status.st_atime_ns, status.st_mtime_ns))  # as cp -p or an archive leaves it
    assert [is_skipped(), is_skipped()] == [False, True]


@pytest.mark.parametrize("name", ["report.html", "router.ini", "drafter-F16.gguf", "report.html/r.json"])
def test_one_output_does_not_replace_another(swept, name):
    swept.write_text(swept.read_text() + f'output = "{name}"\n[publish]\nexport = ["router-ini"]\n')
    with pytest.raises(InputError, match="two of this run's outputs"):
        specdec.run(swept)
    assert not (swept.parent / "out").exists()


@pytest.mark.parametrize("name", ["report.html", "router.ini"])
def test_a_file_of_the_users_in_the_default_folder_is_kept(swept, name):
    swept.write_text(swept.read_text() + '[publish]\nexport = ["router-ini"]\n')
    (file := swept.parent / "out" / "r" / name).parent.mkdir(parents=True)
    file.write_text("mine")
    with pytest.raises(InputError, match="another --folder"):
        specdec.run(swept)
    assert file.read_text() == "mine"


def test_a_servers_own_settings_in_the_chosen_folder_are_kept(swept, tmp_path):
    swept.write_text(swept.read_text() + '[publish]\nexport = ["router-ini"]\n')
    (settings := tmp_path / "router.ini").write_text("[mine]\n")
    with pytest.raises(InputError, match="export --into"):
        specdec.run(swept, folder=tmp_path)
    assert settings.read_text() == "[mine]\n"
    settings.unlink()
    for _ in range(2):
        assert str(settings) in specdec.run(swept, folder=tmp_path, output=tmp_path / "result.json").files


@pytest.mark.parametrize(("to", "engine"), [("gguf", "exllamav3"), ("exl3", "llama-server")])
def test_a_sweep_measures_the_format_that_is_converted(local, to, engine):
    replace_in(local, 'quant = "f16"', f'to = "{to}"\n[sweep]\nengine = "{engine}"')
    with pytest.raises(InputError, match=f"converts to {to}, but its sweep runs"):
        specdec.run(local, dry_run=True)


@pytest.fixture
def exl3(smol_folder, tmp_path, monkeypatch):
    StandIn(tmp_path / "site", monkeypatch)
    wide_target(smol_folder, tmp_path / "target")
    return tmp_path / "r.toml"


def test_a_tap_shift_applies_to_a_drafter_that_is_quantised_already(exl3):
    exl3.write_text(
        f'drafter = "{DEMO_EXL3}"\ntarget = "target"\n[convert]\ntap_shift = 1\n[sweep]\nn_max = [2]\npasses = 2'
    )
    assert [trial.settings for trial in specdec.run(exl3).result.trials if trial.n_max] == [{"tap-shift": 1}]


def test_an_exl3_folder_keeps_no_earlier_shards_and_replaces_no_other_model(exl3, tmp_path):
    exl3.write_text('drafter = "sharded"\ntarget = "target"\n[convert]\nbits = 16\noutput = "d"\n')
    wide_drafter(tmp_path / "sharded", shards=2)
    specdec.run(exl3, folder=tmp_path / "models")
    replace_in(exl3, "sharded", wide_drafter(tmp_path / "whole").name)
    specdec.run(exl3, folder=tmp_path / "models")
    assert [file.name for file in (tmp_path / "models" / "d").glob("*.safetensors*")] == ["model.safetensors"]

    replace_in(exl3, '"d"', '"sharded"')
    with pytest.raises(InputError, match="no record of writing it"):
        specdec.run(exl3, folder=tmp_path)
    assert len(list((tmp_path / "sharded").glob("*.safetensors"))) == 2


def test_a_running_server_is_pinned_and_is_no_faster_than_itself(tmp_path):
    write_json(tmp_path / "p.json", ["Count."])
    with stand_in("vllm", {"/metrics": vllm_metrics()}) as server:
        url = server.url.replace("//", "//ann:word@")
        (recipe := tmp_path / "r.toml").write_text(
            f'[sweep]\nurls = ["{url}"]\nprompts = "p.json"\npasses = 2\n[require]\nspeedup = 1\nacceptance = 0.4\n'
        )
        assert specdec.run(recipe, allow="urls").failures == ["speedup must be at least 1, but it was not measured"]
        assert json.loads(lock_of(recipe)["settings"]["sweep.urls"]) == [server.url]
        replace_in(recipe, url, f"{url}#acme/model")
        with pytest.raises(RefusedError, match=r"settings sweep\.urls"):
            specdec.run(recipe, allow="urls", locked=True)
        replace_in(recipe.with_suffix(".lock"), '"sweep.urls"', "# an older lock has none")
        specdec.run(recipe, allow="urls", locked=True)


def test_a_sweep_is_published_kept_and_held_to_its_floors(llama_server, smol_gguf, tmp_path):
    write_json(tmp_path / "prompts.json", ["Count from 1 to 20."])
    (recipe := tmp_path / "r.toml").write_text(
        f'drafter = "{DEMO}"\ntarget = "{SMOL}"\ntarget_weights = "{smol_gguf}"\n'
        f'[sweep]\nn_max = [2]\nprompts = "prompts.json"\nmax_tokens = 16\npasses = 2\nengine_flags = {ONE_THREAD}\n'
        '[publish]\nexport = ["router-ini"]\ntrial = "dflash-2"\n[require]\nacceptance = 0.01\n'
    )
    first = cli.specdec_json("run", recipe, "--server", llama_server)
    assert [path.rpartition("/")[2] for path in first["files"]] == ["result.json", "report.html", "router.ini"]
    assert "spec-draft-n-max = 2" in (tmp_path / "out" / "r" / "router.ini").read_text()
    assert storage.file_sha256(tmp_path / first["trials"][1]["drafter"]) == gguf_hash(recipe)

    replace_in(recipe, "acceptance = 0.01", "acceptance = 0.01\nspeedup = 50")
    second = cli.specdec_json("run", recipe, "--locked", "--server", llama_server, status=1)
    assert second["trials"] == first["trials"] and len(second["skipped"]) == len(second["steps"])
    assert [failure[:27] for failure in second["failures"]] == ["speedup must be at least 50"]

    replace_in(recipe.with_suffix(".lock"), 'engine = "llama.cpp', 'engine = "older')
    with pytest.raises(RefusedError, match="engine: older"):
        specdec.run(recipe, locked=True, server=llama_server)
    write_json(tmp_path / "prompts.json", ["Another prompt."])
    with pytest.raises(RefusedError, match=r"inputs prompts prompts\.json"):
        specdec.run(recipe, server=llama_server)


def test_flags_that_a_recipe_has_no_use_for_are_named(local):
    assert "engine flags have no effect" in cli.specdec("run", local, "--dry-run", "--", "-t", "1").stderr


def test_the_command_that_repeats_a_conversion_names_its_server(local, llama_server):
    saving = ["--server", llama_server, "--save-recipe", local.parent / "saved.toml"]
    done = cli.specdec("convert", local.parent / "drafter", "--target", local.parent / "target", *saving)
    assert f"--server{llama_server}" in "".join(done.stderr.split())
