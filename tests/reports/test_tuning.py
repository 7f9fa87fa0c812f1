"""Reports of what tune found, on a stand-in whose speeds are known."""

import csv
import html
import io

import pytest

import specdec
from specdec.commands.report import render
from specdec.results.result import Estimate
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import make_drafter
from tests.support.paced_build import paced_build
from tests.support.results import make_result
from tests.support.serving_build import hollow_gguf

QUESTIONS = ["Count to ten.", "Name a fruit.", "Say hello."]


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    monkeypatch.setattr("specdec.measure.runner.MOST_TURNS", 3)
    lettered_drafter(tmp_path / "models" / "drafter", block_size=4)
    model = lettered_target(tmp_path / "models" / "model.gguf")

    def run(flags, **pace):
        build = paced_build(tmp_path / "build", **pace)
        (file := tmp_path / "config.yaml").write_text(
            f"models:\n  mine:\n    cmd: {build.path} -m {model} -c 400 {flags}\n"
        )
        return specdec.tune(from_file=file, prompts=QUESTIONS, budget="1h", max_tokens=100)

    return run


def test_reasons_estimates_and_the_baseline_are_in_every_form(tuned, tmp_path):
    result = tuned("", each_token=0.9, drafting=1.0)
    made = specdec.report()
    texts = {form: html.unescape(render(made, form)) for form in ("md", "html", "csv")}
    assert len(result.reasons) > 1
    for text in texts.values():
        assert all(reason in text for reason in result.reasons)
        assert "against current, the server's own setting, which does not draft" in text
        assert str(tmp_path) not in text
    costs = {row.id: row.estimated_round_cost for row in result.estimates}
    assert costs["ngram-8"] is None and costs["dflash-3"]
    for form in ("md", "html"):
        measured, _, estimated = texts[form].partition("Estimated from short runs")
        assert "Recommended, as it runs now" in texts[form] and "(estimated)" not in measured
        assert all(f"{name} (estimated)" in estimated for name in costs)
        assert f"≈{costs['dflash-3']:.2f}" in estimated
    rows = [row for row in csv.DictReader(io.StringIO(texts["csv"])) if row["estimated"] == "true"]
    assert {row["trial"]: float(row["estimated_round_cost"] or 0) or None for row in rows} == costs
    assert {(row["baseline"], row["tokens_per_second"]) for row in rows} == {("current", "")}
    for form in texts:  # each is still known for a report
        for _ in range(2):
            specdec.report(output=tmp_path / f"report.{form}")


def test_a_gain_over_other_drafting_is_not_called_one_over_none(tuned):
    result = tuned("--spec-type ngram-mod")
    made = specdec.report([result, result])
    section = made.sections[0]
    assert section.headline.startswith("Another setting beats your present setting: with dflash-2")
    assert section.reasons[0].endswith("drafts by ngram-mod.")
    assert f"whole requests run at {result.whole_requests}" in section.headline
    assert "faster (dflash-2 against current)" in render(made, "md")


def test_a_variant_that_won_is_named_as_what_it_is(tuned, tmp_path):
    target = hollow_gguf(tmp_path / "wordy.gguf")
    drafter = make_drafter(tmp_path / "wordy-drafter", vocab_size=32, block_size=4)
    build = paced_build(tmp_path / "build", cut_head_saves=0.8)
    result = specdec.tune(target, drafter=drafter, server=build.path, prompts=QUESTIONS, budget="1h")
    setup = specdec.report(result).sections[0].setup
    assert [label for label in setup if "Drafter" in label] == ["Drafter"]
    assert "with its head cut" in setup["Drafter"]


def test_an_estimated_stack_keeps_its_methods():
    result, figures = make_result(), {"estimated_speedup": 1.3, "estimated_accepted_length": 2}
    result.estimates = [Estimate(id="ngram-mod+dflash-3", method="dflash", n_max=3, stack=["ngram-mod"], **figures)]
    assert specdec.report(result).sections[0].trials[-1].method == "ngram-mod+dflash"


def test_if_the_present_setting_fails_no_other_is_called_the_baseline():
    result = make_result()
    result.trials.insert(0, result.trial("none").model_copy(update={"id": "current", "error": "it crashed"}))
    result.recommendation.baseline = None
    (section,) = specdec.report(result).sections
    assert (section.baseline, "the baseline failed" in section.headline) == (None, True)
