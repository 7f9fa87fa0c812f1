"""A saved recipe has its lock, and runs for someone whose models lie elsewhere."""

import shutil
import tomllib

import pytest

import specdec
from specdec.errors import InputError, RefusedError
from specdec.results.result_file import keep_result
from tests.support import cli
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import forget_what_was_written, make_drafter
from tests.support.paced_build import paced_build
from tests.support.results import make_result


@pytest.fixture
def saved(tmp_path):
    drafter = lettered_drafter(tmp_path / "models" / "drafter", block_size=4)
    model, build = lettered_target(tmp_path / "models" / "model.gguf"), paced_build(tmp_path / "build")
    (tmp_path / "repo").mkdir()
    (prompts := tmp_path / "repo" / "p.txt").write_text("Count to ten.")
    recipe = prompts.with_name("r.toml")
    result = specdec.sweep(drafter, model, server=build.path, n_max=2, passes=2, prompts=prompts, save_recipe=recipe)
    return recipe, build, result


@pytest.fixture
def moved(saved, tmp_path, monkeypatch):
    folder = (tmp_path / "models").rename(tmp_path / "elsewhere")
    monkeypatch.setenv("SPECDEC_HOME", str(tmp_path / "another cache"))
    return {"target": (folder / "model.gguf").rename(folder / "mine.gguf"), "drafter": folder / "drafter"}


def test_the_sweep_that_saved_it_is_not_repeated(saved):
    recipe, build, result = saved
    starts = len(build.starts())
    ran = cli.specdec_json("run", "r.toml", "--locked", "--server", build.path, cwd=recipe.parent)
    assert (ran["created"], ran["changes"], len(build.starts())) == (result.created, [], starts)
    again = cli.specdec("run", recipe, "--fresh", "--verbose", "--server", build.path)
    assert "The engine's log of none: " in again.stderr


def test_a_folder_of_prompts_is_pinned_as_one_and_may_hold_no_link_outside(saved, tmp_path):
    recipe, build, _ = saved
    (folder := recipe.with_name("asked")).mkdir()
    recipe.with_name("p.txt").rename(folder / "my secret.txt")
    recipe.write_text(recipe.read_text().replace("p.txt", "asked"))
    specdec.run(recipe, server=build.path)
    assert "secret" not in recipe.with_suffix(".lock").read_text()
    (folder / "more.txt").write_text("Count to five.")
    with pytest.raises(RefusedError, match=r"differs from r\.lock"):
        specdec.run(recipe, server=build.path)
    (folder / "more.txt").rename(tmp_path / "private.txt")
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")
    with pytest.raises((InputError, RefusedError), match="outside the recipe's folder"):
        specdec.run(recipe, server=build.path)


def test_a_run_ends_in_its_verdict_and_says_once_what_it_keeps(saved):
    recipe, build, _ = saved
    recipe.write_text(recipe.read_text() + '[publish]\nexport = ["llama-server", "router-ini", "llama-swap"]\n')
    done = cli.specdec("run", recipe, "--server", build.path, "--yes")
    assert done.stdout.split("\n\n")[-1].startswith("Drafting pays here")
    assert done.stderr.count("outlast the caches") == 1, done.stderr


def test_a_locked_run_says_that_it_matched(saved):
    recipe, build, _ = saved
    assert "match r.lock" in cli.specdec("run", recipe, "--locked", "--server", build.path).stdout


def test_a_run_that_needed_no_measuring_is_the_last_result(saved):
    recipe, build, _ = saved
    keep_result(make_result("/other.gguf"))
    assert "sweep" in specdec.run(recipe, server=build.path).skipped
    assert specdec.report().sections[0].title == "model.gguf"


@pytest.fixture
def published(saved):
    recipe, build, _ = saved
    recipe.write_text(recipe.read_text() + '[publish]\nexport = ["router-ini"]\n')
    specdec.run(recipe, server=build.path)
    return recipe.parent / "out" / "r", lambda **options: specdec.run(recipe, server=build.path, **options)


@pytest.mark.parametrize("name", ["router.ini", "report.html", "result.json"])
def test_an_edited_output_stops_the_run(published, name):
    folder, run = published
    (folder / name).write_text(text := (folder / name).read_text().replace("\n", "\n ", 3))
    with pytest.raises(InputError, match="was changed after specdec wrote it"):
        run()
    assert (folder / name).read_text() == text


def test_outputs_without_a_record_stop_no_run_and_are_not_lost(published, home):
    folder, run = published
    (folder / "router.ini").write_text(text := (folder / "router.ini").read_text() + "[mine]\n")
    forget_what_was_written(home)
    for options in ({"dry_run": True}, {}, {}):
        run(**options)
    assert sorted(file.name for file in folder.glob("*.bak")) == ["report.html.1.bak", "router.ini.1.bak"]
    assert (folder / "router.ini.1.bak").read_text() == text


def test_an_edited_recipe_is_not_saved_over(tiny_target, tmp_path):
    drafter, recipe = make_drafter(tmp_path / "drafter"), tmp_path / "r.toml"
    specdec.convert(drafter, tiny_target, save_recipe=recipe)
    recipe.write_text(text := recipe.read_text() + "# Ask Ann before changing this.\n")
    with pytest.raises(InputError, match="was changed after specdec wrote it"):
        specdec.convert(drafter, tiny_target, save_recipe=recipe)
    assert recipe.read_text() == text


def test_a_sweep_is_refused_before_it_measures_if_its_recipe_was_edited(saved, tmp_path):
    recipe, build, _ = saved
    recipe.write_text(text := recipe.read_text() + "[require]\nspeedup = 1.1\n")
    pair, starts = (tmp_path / "models" / "drafter", tmp_path / "models" / "model.gguf"), len(build.starts())
    with pytest.raises(InputError, match="was changed after specdec wrote it"):
        specdec.sweep(*pair, server=build.path, n_max=3, passes=2, save_recipe=recipe)
    assert (recipe.read_text(), len(build.starts())) == (text, starts)


def test_a_conversion_is_pinned_anew_each_time_it_is_saved(tiny_target, tmp_path):
    drafter, recipe = make_drafter(tmp_path / "drafter"), tmp_path / "r.toml"
    for quant in ("f16", "bf16"):
        made = specdec.convert(drafter, tiny_target, quant=quant, output=tmp_path / f"{quant}.gguf", save_recipe=recipe)
        ran = specdec.run(recipe, locked=True)
        assert (list(ran.outputs.values()), ran.changes) == ([specdec.storage.file_sha256(tmp_path / made.output)], [])


def test_another_programs_lock_is_kept(tiny_target, tmp_path):
    (lock := tmp_path / "uv.lock").write_text("version = 1\n")
    events = []
    with specdec.listening(events.append):
        specdec.convert(make_drafter(tmp_path / "drafter"), tiny_target, save_recipe=tmp_path / "uv.toml")
    assert (lock.read_text(), "not pinned" in events[-1].message) == ("version = 1\n", True)


def test_copies_under_other_names_run_as_locked(saved, moved):
    recipe, build, _ = saved
    before = recipe.with_suffix(".lock").read_text()
    with pytest.raises(InputError, match="name it with --drafter"):
        specdec.run(recipe, server=build.path)
    for locked in (True, False):
        ran = specdec.run(recipe, locked=locked, server=build.path, **moved)
        assert (ran.changes, ran.result.inputs["target"].file) == ([], str(moved["target"]))
    assert list(ran.outputs.values()) == list(tomllib.loads(before)["outputs"].values())
    assert recipe.with_suffix(".lock").read_text() == before


@pytest.mark.parametrize("file", ["mine.gguf", "drafter/model.safetensors"])
def test_a_copy_that_differs_in_one_bit_is_refused(saved, moved, file):
    recipe, build, _ = saved
    data = (changed := moved["target"].parent / file).read_bytes()
    changed.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(RefusedError, match=r"is not the model that r\.lock pins"):
        specdec.run(recipe, server=build.path, **moved)
    assert not (recipe.parent / "out").exists()


def test_without_a_lock_a_copy_is_unchecked_and_not_pinned(saved, moved):
    recipe, build, _ = saved
    recipe.with_suffix(".lock").unlink()
    done = cli.specdec("run", recipe, "--server", build.path, "-t", moved["target"], "--drafter", moved["drafter"])
    assert (done.returncode, done.stderr.count("mine.gguf is unchecked")) == (0, 1)
    assert not recipe.with_suffix(".lock").exists()


def test_a_locked_run_takes_no_copy_that_the_lock_has_no_hash_for(saved, moved):
    recipe, build, _ = saved
    lock = recipe.with_suffix(".lock")
    lock.write_text("".join(line for line in lock.read_text().splitlines(True) if not line.startswith('"model.gguf"')))
    with pytest.raises(RefusedError, match=r"no hash for mine\.gguf"):
        specdec.run(recipe, locked=True, server=build.path, **moved)


def test_a_copy_of_a_model_on_the_hub_needs_no_hub(hub, tiny_target, tmp_path):
    hub.publish("lab/Tiny", tiny_target, **{"model.safetensors": bytes(1000)})
    make_drafter(tmp_path / "drafter")
    (recipe := tmp_path / "r.toml").write_text('drafter = "./drafter"\ntarget = "lab/Tiny"\n')
    cli.specdec_json("run", recipe, env=hub.env)
    copy = ["--target", shutil.copytree(tiny_target, tmp_path / "copy")]
    offline = hub.env | {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_CACHE": str(tmp_path / "empty"),
    }
    (change,) = cli.specdec_json("run", recipe, *copy, env=offline)["changes"]
    assert change.startswith("outputs ")
    assert (
        "without --locked" in cli.specdec_json("run", recipe, *copy, "--locked", env=offline, status=1)["error"]["fix"]
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": ".", "update": True}, "--update pins"),
        ({"target_weights": "."}, "Use --target"),
        ({"drafter": [".", "."]}, "once for each"),
        ({"target": "lab/Tiny"}, "not on this machine"),
    ],
)
def test_a_copy_that_cannot_take_effect(options, words, tmp_path):
    (recipe := tmp_path / "r.toml").write_text('drafter = "./drafter"\n')
    with pytest.raises(InputError, match=words):
        specdec.run(recipe, **options)
