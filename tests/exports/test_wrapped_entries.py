"""Entries behind a wrapper, in a container or of a service's user are measured as they start, and can be changed."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

import specdec
from specdec.entries.entry import entry_of
from specdec.entries.settings_file import open_settings
from specdec.errors import ExternalError, InputError, RefusedError
from specdec.exports import placing
from specdec.exports.deployment import choose_deployment
from specdec.toolchain.llamacpp.flags import last_value, values_of
from tests.exports.test_applying import SHORT
from tests.support.container_engine import IMAGE, ContainerEngine
from tests.support.entries import entry_file, paced_entry
from tests.support.paced_build import paced_build
from tests.support.serving_build import LLAMA_CPP, ServingBuild


def container_entry(folder, model, mount=None, image=IMAGE, **pace):
    build = paced_build(folder / "build", **pace)
    engine = ContainerEngine(folder / "engine", build)
    mount = mount or f"{model.parent}:/models:ro"
    start = f"{engine.path} run --name chat -p 8080:8080 --gpus all -e TOKEN=hunter2 -v {mount} {image}"
    return entry_file(folder / "config.yaml", f"-m /models/{model.name} -c 400", start), engine


@pytest.fixture
def served(model, tmp_path):
    """The model in a folder of its own, and its drafter elsewhere."""
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / model.name).write_bytes(model.read_bytes())
    return folder / model.name, {"drafter": model.with_name("drafter"), **SHORT}


def test_every_start_is_behind_the_wrapper_which_stays_in_the_file(model, tmp_path):
    wrapper, build = tmp_path / "taskset", paced_build(tmp_path / "build")
    wrapper.write_text(f'#!/bin/sh\necho "$2" >> {shlex.quote(str(tmp_path / "cores"))}\nshift 2\nexec "$@"\n')
    wrapper.chmod(0o755)
    file = entry_file(tmp_path / "start.sh", f"-m {model} -c 400", f"{wrapper} -c 0-3 {build.path}")

    assert specdec.tune(from_file=file, apply=True, **SHORT).change.is_written
    assert (tmp_path / "cores").read_text().split() == ["0-3"] * len(build.starts())
    assert open_settings(file).entry(None).wrapper == (str(wrapper), "-c", "0-3")


def test_a_container_is_measured_in_its_image_and_gets_its_drafter_beside_its_model(served, tmp_path):
    model, options = served
    file, engine = container_entry(tmp_path, model)
    shown = specdec.tune(from_file=file, **options)
    assert ("/models/" in shown.change.diff, [*model.parent.iterdir()]) == (True, [model])

    assert specdec.tune(from_file=file, apply=True, **options).change.is_written
    drafter = Path(values_of(open_settings(file).entry(None).flags)["--spec-draft-model"])
    assert (drafter.parent, (model.parent / drafter.name).stat().st_mode & 0o777) == (Path("/models"), 0o644)
    runs = engine.calls("run")
    assert last_value(runs[-1], "--spec-draft-model") == str(drafter)
    assert last_value(runs[-1], "-p") == "127.0.0.1:{0}:{0}".format(last_value(runs[-1], "--port"))
    assert all("--gpus" in run and not {"chat", "8080:8080", "TOKEN=hunter2"} & {*run} for run in runs)
    assert {last_value(run, "--name") for run in runs} == {call[-1] for call in engine.calls("rm")}


def test_a_new_entry_that_does_not_serve_leaves_no_drafter_behind(served, tmp_path):
    model, options = served
    file, engine = container_entry(tmp_path, model)
    specdec.tune(from_file=file, **options)
    before = file.read_text()

    def break_engine(event):
        if event.message == "Trying the new entry":
            engine.path.write_text("#!/bin/sh\nexit 1\n")

    with specdec.listening(break_engine), pytest.raises(RefusedError, match="did not serve"):
        specdec.tune(from_file=file, apply=True, **options)
    assert (file.read_text(), [*model.parent.iterdir()]) == (before, [model])


def test_a_container_that_mounts_only_its_model_has_no_place_for_a_drafter(served, tmp_path):
    model, options = served
    file, _ = container_entry(tmp_path, model, mount=f"{model}:/models/{model.name}")
    with pytest.raises(RefusedError, match="no folder from which"):
        specdec.tune(from_file=file, apply=True, **options)


@pytest.mark.parametrize(
    ("entry", "options", "kind", "words"),
    [
        ({"mount": "named:/models"}, {}, InputError, "named volume"),
        ({"image": "example/llama.cpp:gone"}, {}, ExternalError, "does not have the image"),
        ({}, {"server": "/opt/llama-server"}, InputError, "its own image"),
    ],
)
def test_a_container_that_cannot_be_measured(model, tmp_path, entry, options, kind, words):
    with pytest.raises(kind, match=words):
        specdec.tune(from_file=container_entry(tmp_path, model, **entry)[0], **options, **SHORT)


def test_a_services_drafter_goes_beside_its_model_and_over_no_other_file(served, tmp_path):
    model, options = served
    result = specdec.tune(from_file=paced_entry(tmp_path, model)[0], **options)
    entry = replace(entry_of(["llama-server", "-m", str(model)], {}), user="the-service")
    deployment = choose_deployment(result, None, None)
    (place,) = placing.as_if_placed(deployment, entry).kept.values()
    Path(place).write_text("the user's own")
    (other,) = placing.as_if_placed(deployment, entry).kept.values()

    assert (placing.is_confined(entry), placing.is_confined(replace(entry, user=None))) == (True, False)
    assert (Path(place).parent, Path(other).parent, os.path.lexists(other)) == (model.parent, model.parent, False)


@pytest.mark.parametrize(
    ("flags", "mode"), [("--no-mmap", "none"), ("--mlock", "mmap+mlock"), ("--no-mmap --mlock", "mlock")]
)
def test_a_dropped_flag_is_named_with_its_successor(model, tmp_path, flags, mode):
    build = ServingBuild(tmp_path / "build", f"{LLAMA_CPP}--load-mode MODE\n")
    file = entry_file(tmp_path / "models.ini", f"-m {model} {flags}")
    with pytest.raises(InputError, match=flags.split()[0]) as caught:
        specdec.tune(from_file=file, server=build.path, **SHORT)

    assert (f"--load-mode {mode} " in caught.value.fix, build.starts()) == (True, [])
    assert f"--load-mode {mode} " in specdec.preview(from_file=file).notes[-1]
