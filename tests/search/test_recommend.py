"""What is recommended when trials fail."""

import json
import re

import pytest

import specdec
from specdec.engines import registry
from specdec.engines.adapter import Prepared
from specdec.engines.plan import make_plan
from specdec.engines.protocol import Candidate, Reply
from specdec.results.result import Measurement, SweepResult
from specdec.results.verdict import judge
from tests.engines.toy import Toy, ToyAdapter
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
    (section,) = cli.specdec_json("report", result_without_drafting)["sections"]
    assert not re.search(r"nothing\b[^.]*\bfaster", section["headline"], re.IGNORECASE)
    assert section["recommended"] == "none,threads=2"


@pytest.mark.parametrize(("accepted", "verdict"), [(0, "inconclusive"), (15, "no-gain")])
def test_acceptance_near_zero_is_a_fault_and_no_verdict(gguf_target, monkeypatch, accepted, verdict):
    def prepare(self, options, models, context, consent):
        return Prepared(Toy(), make_plan([Candidate("dflash", "dflash", 15)], [2], {}), {})

    def generate(self, request):
        drafts = {"drafted": 50, "accepted": accepted, "rounds": 25} if self._n_max else {}
        times = {"prompt_seconds": 1, "seconds": 1 + self._n_max}
        return Reply("Yes.", Measurement(prompt_tokens=8, tokens=41, timed_tokens=40, **times, **drafts))

    monkeypatch.setattr(registry, "ADAPTERS", [ToyAdapter()])
    monkeypatch.setattr(ToyAdapter, "prepare", prepare)
    monkeypatch.setattr(Toy, "generate", generate)
    result = specdec.sweep(target=gguf_target, engine="toy", passes=3)
    assert result.recommendation.verdict == verdict
    assert any("dflash-2" in line and "specdec verify" in line for line in result.warnings) == (not accepted)

    stored = result.model_dump()
    stored["recommendation"]["verdict"] = "no-gain"
    assert judge(SweepResult.model_validate(stored)).outcome == verdict
