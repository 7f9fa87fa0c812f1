"""What is recommended when trials fail."""

import json
import re

import pytest

import specdec
from tests.support import cli
from tests.support.serving_build import ServingBuild


@pytest.fixture
def result_without_drafting(gguf_target, tmp_path):
    """The file of a sweep in which every drafting trial failed, and two threads were twice as fast as one."""
    build, file = ServingBuild(tmp_path / "build", crashes_with="--spec-type"), tmp_path / "result.json"
    specdec.sweep(target=gguf_target, server=build.path, n_max=[2], passes=2, vary={"threads": [1, 2]}, output=file)
    speeds = {t["id"]: t["tokens_per_second"] for t in json.loads(file.read_text())["trials"] if not t["error"]}
    assert speeds == pytest.approx({"none,threads=1": 50, "none,threads=2": 100})
    return file


def test_the_fastest_baseline_is_recommended_when_all_drafting_fails(result_without_drafting):
    assert json.loads(result_without_drafting.read_text())["recommendation"]["trial"] == "none,threads=2"


def test_a_report_does_not_deny_a_faster_baseline_when_all_drafting_fails(result_without_drafting):
    (section,) = cli.specdec_json("report", result_without_drafting)["sections"]
    assert not re.search(r"nothing\b[^.]*\bfaster", section["headline"], re.IGNORECASE)
    assert section["recommended"] == "none,threads=2"
