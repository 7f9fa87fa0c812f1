"""Generated results go to everything that reads a verdict, and all of them must say the same."""

import csv
import html
import io
import json
import random
import typing
from collections import Counter
from contextlib import suppress

import pytest
import typer

import specdec
from specdec import storage
from specdec.cli.result_tables import render_tuning, show_sweep
from specdec.cli.terminal import Terminal
from specdec.commands.report import render
from specdec.commands.tune import conclude
from specdec.entries.isolation import fingerprint
from specdec.entries.settings_file import open_settings
from specdec.errors import RefusedError
from specdec.exports.applying import Update
from specdec.quoting import markdown_text
from specdec.recipe.schema import RequireTable, missed_requirements
from specdec.results.result import Cause, Load, MeasuredEntry, Served, Skipped
from specdec.results.result_file import read_result, write_result
from specdec.results.verdict import judge, judged
from tests.support.entries import entry_file
from tests.support.results import make_result, set_speeds
from tests.support.serving_build import hollow_gguf

SERVED = Served(context=4096, slots=2)
FLAWS = ["looping", "reasoning", "seen", "capacity", "load", "fault", "crash", "alone", "untried", "ngrams"]


def some_speeds(chance, trials, level):
    noise = chance.choice([0.002, 0.002, 0.002, 0.2])
    means = [1, *(level * chance.uniform(0.9, 1) for _ in trials[1:])]
    return {
        trial.id: [30 * mean * chance.lognormvariate(0, noise) for _ in range(2)]
        for trial, mean in zip(trials, means, strict=True)
    }


def some_result(chance, result, flaws):
    """`result` is about an entry. Its figures become random, and it gets these flaws."""
    baseline, *rivals = trials = result.trials
    level, prompt_speed = chance.choice([0.7, 1.02, 1.4, 1.4, 2, 2]), chance.choice([500, 500, 500, 500, 50])
    set_speeds(trials, some_speeds(chance, trials, level), {trial.id: prompt_speed for trial in rivals})
    advice = result.recommendation
    advice.leader = advice.best_drafting = max(rivals, key=lambda trial: trial.speedup).id
    result.load = Load(requests=2, trials=[trial.model_copy(deep=True) for trial in trials])
    steady = {trial.id: [20, 20.01] if "load" in flaws else [40, 40.02] for trial in rivals}
    set_speeds(result.load.trials, {baseline.id: [30, 30.01]} | steady)
    for trial in rivals:
        trial.has_seen_prompts = "seen" in flaws
        trial.served = Served(context=2048 if "capacity" in flaws else 4096, slots=2)
        for sample in trial.samples:
            sample.looping, sample.reasoning_share = "looping" in flaws, float("reasoning" in flaws)
            if "fault" in flaws and trial.id != advice.leader:
                sample.accepted, sample.drafted, sample.rounds = 0, 400, 100
    result.untried = [Skipped(what="a drafter", reason="it is far away", might_win=True)] if "untried" in flaws else []
    if "ngrams" in flaws:
        baseline.method = "ngram-mod"
    if "crash" in flaws:
        baseline.error, advice.baseline, advice.leader = "it crashed", None, None
    elif "alone" in flaws:
        result.trials, advice.leader, advice.best_drafting, advice.trial = [baseline], None, None, baseline.id
        baseline.method = "none"
    return judged(result)


@pytest.fixture
def about_entry(build, gguf_target, tmp_path):
    file = entry_file(tmp_path / "config.yaml", f"-m {gguf_target} -np 2", build.path)
    result = make_result(gguf_target, hollow_gguf(tmp_path / "d.gguf"), ["-np", "2"], build.path)
    result.trials[0].id = result.recommendation.baseline = "current"
    for model in result.inputs.values():
        model.stamp = storage.stamp(tmp_path / model.file)
    own = fingerprint(open_settings(file).entry(None), [])
    result.entry = MeasuredEntry(served=SERVED, fingerprint=own, must_gain_under_load=True)
    return result, file


def printed(capsys, show, *arguments, as_json=False):
    with suppress(typer.Exit):
        show(Terminal(as_json=as_json), *arguments)
    return " ".join(capsys.readouterr().out.split())


def unless_refused(action, *arguments, **options):
    with suppress(RefusedError):
        return action(*arguments, **options)


def show_tuning(terminal, tuning, file):
    terminal.show(tuning, lambda *arguments: render_tuning(*arguments, file))


def test_no_two_readers_of_a_verdict_disagree(about_entry, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Terminal, "table", lambda *_, **__: None)  # they take most of the time, and hold no verdict
    (template, file), chance, causes = about_entry, random.Random(22), Counter()
    for flaws in [[], [], [], *([flaw] for flaw in FLAWS)] * 5 + [chance.sample(FLAWS, 2) for _ in range(15)]:
        result = some_result(chance, template.model_copy(deep=True), flaws)
        verdict = judge(result)
        causes[verdict.cause] += 1
        is_faster, gain = verdict.outcome == "faster", verdict.whole_requests and verdict.whole_requests.speedup
        if is_faster:
            assert result.trial(verdict.trial).request_seconds < result.trials[0].request_seconds
            assert {*flaws} <= {"fault", "untried", "ngrams"}
        assert verdict.may_apply == (is_faster and "ngrams" not in flaws)

        write_result(saved := tmp_path / "result.json", result)
        assert read_result(saved).verdict == verdict
        tuning = conclude(result, {"model": None, "from_file": file, "name": None, "apply": False, "yes": False})
        for arguments in ((show_sweep, result), (show_tuning, tuning, str(file))):
            assert verdict.headline in printed(capsys, *arguments)
            fields = json.loads(printed(capsys, *arguments, as_json=True))
            assert fields["verdict"] == verdict.model_dump(mode="json")
            assert [fields["recommendation"][key] for key in ("verdict", "trial")] == [verdict.outcome, verdict.trial]
        assert ("Run:" in printed(capsys, show_sweep, result)) == is_faster
        assert (tuning.whole_requests, "--apply" in tuning.command) == (verdict.whole_requests, verdict.may_apply)

        report = specdec.report(saved)
        assert f"**Verdict: {verdict.outcome}.** {markdown_text(verdict.headline)}" in render(report, "md")
        assert f"{verdict.outcome.replace('-', ' ')}.</b> {verdict.headline}" in html.unescape(render(report, "html"))
        (row,) = (row for row in csv.DictReader(io.StringIO(render(report, "csv"))) if row["recommended"] == "true")
        cells = [row[key] for key in ("verdict", "trial", "headline", "whole_requests_speedup")]
        assert cells == [verdict.outcome, verdict.trial, verdict.headline, str(gain or "")]

        for floor in (1, 1.3):
            is_met = not [*missed_requirements(RequireTable(speedup=floor), result)]
            assert is_met == (is_faster and gain >= floor)

        exported = unless_refused(specdec.export, saved)
        assert (exported and exported.trial) == (None if "crash" in flaws else verdict.trial)
        assert bool(exported and "draft-dflash" in exported.text) == is_faster
        applied = unless_refused(Update(open_settings(file), write=False, consent=False).apply, result, None)
        into = unless_refused(specdec.export, saved, into=file, dry_run=True)
        assert (bool(applied), bool(tuning.change), bool(into and into.verdict)) == (verdict.may_apply,) * 3
        assert bool(into and into.diff) == is_faster  # without `may_apply`, as a proposal to measure
    assert causes.keys() == {*typing.get_args(Cause)}
