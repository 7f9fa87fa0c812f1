"""Builds against each other. SPECDEC_TEST_OTHER_SERVER may name a second real one; else ours runs under two names."""

import os

import pytest

import specdec
from specdec.engines import builds
from specdec.errors import InputError
from tests.support import cli
from tests.support.fake_builds import CURRENT, fake_build
from tests.support.models import DEMO
from tests.support.servers import ONE_THREAD
from tests.support.serving_build import ServingBuild


@pytest.fixture
def two_names(llama_server, tmp_path, monkeypatch):
    monkeypatch.setattr(builds, "_TOKENS", 12)
    (tmp_path / "llama-server").symlink_to(llama_server)
    return [llama_server, tmp_path / "llama-server"]


def test_builds_run_the_prompt_five_times_against_the_first(two_names, smol_gguf):
    servers = [os.environ.get("SPECDEC_TEST_OTHER_SERVER", two_names[0]), two_names[1]]
    result = specdec.sweep(target=smol_gguf, server=servers, engine_flags=ONE_THREAD)
    first, second = result.trials
    assert [trial.command[0] for trial in result.trials] == [*map(str, servers)]
    assert (result.recommendation.baseline, first.speedup) == (first.id, 1)
    assert len(first.speed_by_start) == len(second.speed_by_start) == 5
    assert "f5e6915c2" in second.settings["engine"]


def test_builds_can_be_compared_while_drafting(two_names, smol_gguf):
    result = specdec.sweep(DEMO, smol_gguf, server=two_names, n_max=[3], passes=2, engine_flags=ONE_THREAD)
    first, second = result.trials
    assert [(trial.method, trial.n_max, trial.error) for trial in result.trials] == [("dflash", 3, None)] * 2
    assert first.mean_accepted_length == second.mean_accepted_length >= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "named twice"),
        ({"max_tokens": 64}, "fixed prompt"),
        ({"n_max": [4]}, "one setting"),
        ({"drafter": DEMO, "n_max": [2, 4]}, "one setting"),
    ],
)
def test_what_a_comparison_cant_honour_is_refused(options, message, smol_gguf, tmp_path):
    with pytest.raises(InputError, match=message):
        specdec.sweep(target=smol_gguf, server=[fake_build(tmp_path / "a", CURRENT)] * 2, **options)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        pytest.param(["--context", 131072, "--", "-c", 512], "--context", id="context"),
        pytest.param(["--concurrency", 4, "--", "-np", 1], "--concurrency", id="slots"),
        pytest.param(["--engine", "llama-cpp-python"], "llama-cpp-python", id="engine"),
    ],
)
def test_what_is_refused_for_one_build_is_refused_for_two(arguments, named, build, gguf_target, tmp_path):
    other = ServingBuild(tmp_path / "other")
    for named_builds in (["--server", build.path], ["--server", build.path, "--server", other.path]):
        done = cli.specdec("sweep", "--target", gguf_target, "--passes", 2, *named_builds, *arguments)
        assert done.returncode == 2, f"{len(named_builds) // 2} builds: {done.stdout}"
        assert named in done.stderr
    assert build.starts() == other.starts() == []
