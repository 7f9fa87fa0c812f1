"""tune from end to end, on a stand-in whose speeds are known. tests/search has its choices; the real server is last."""

import json
import shlex
import shutil

import pytest

import specdec
from specdec.errors import InputError
from specdec.results.result_file import read_result
from tests.support import cli, tiny_models
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import make_drafter
from tests.support.paced_build import paced_build
from tests.support.servers import ONE_THREAD
from tests.support.serving_build import hollow_gguf

QUESTIONS = ["Count to ten.", "Name a fruit.", "Say hello."]
EDITS = ["Please edit this.", "Now edit that.", "And edit more."]
LOSING = {"each_token": 0.9, "drafting": 1.0}


@pytest.fixture(autouse=True)
def few_turns(monkeypatch):
    monkeypatch.setattr("specdec.measure.runner.MOST_TURNS", 3)


@pytest.fixture
def model(tmp_path):
    """With a drafter beside it."""
    folder = tmp_path / "models"
    lettered_drafter(folder / "drafter", block_size=4)
    return lettered_target(folder / "Tiny-1B.gguf")


@pytest.fixture
def tune(model, tmp_path):
    def run(pace=None, **options):
        build = paced_build(tmp_path / f"build{len(list(tmp_path.glob('build*')))}", **pace or {})
        usual = {"model": model, "server": build.path, "prompts": QUESTIONS, "budget": "1h", "max_tokens": 100}
        return specdec.tune(**usual | options), build

    return run


def entry(tmp_path, model, flags="", **pace):
    build = paced_build(tmp_path / "build", **pace)
    file = tmp_path / "config.yaml"
    file.write_text(f"models:\n  mine:\n    cmd: {build.path} --port ${{PORT}} -m {model} -c 400 {flags}\n")
    return file, build


def test_it_finds_the_drafter_and_its_best_length_and_confirms_only_that(tune, tmp_path):
    result, build = tune(output=tmp_path / "result.json")
    assert [trial.id for trial in result.trials] == ["none", "dflash-2"]
    assert (result.recommendation.trial, result.recommendation.verdict) == ("dflash-2", "faster")
    assert result.trials[1].speedup == pytest.approx(1.96 / 1.7, rel=0.02)
    estimates = {row.id: row.estimated_speedup for row in result.estimates}
    assert (estimates["dflash-1"], estimates["ngram-8"]) == pytest.approx((1.6 / 1.45, 1), rel=0.02)
    assert result.reasons == ["A round of dflash-2 yields 1.9 tokens in the time of 1.7 without drafting."]
    assert read_result(tmp_path / "result.json").recommendation == result.recommendation
    assert ["llama-quantize" in each.reason for each in result.untried if each.what == "4 bits"] == [True]

    confirming = build.starts()[-sum(len(trial.speed_by_start) for trial in result.trials) :]
    assert ["draft-dflash" in start for start in confirming] == [False, True, True, False, True, False]


def test_a_head_is_cut_by_no_text_and_p_min_is_tried_on_it(tune, tmp_path):
    (tmp_path / "wordy").mkdir()
    wordy = hollow_gguf(tmp_path / "wordy" / "model.gguf")
    drafter = make_drafter(wordy.with_name("drafter"), vocab_size=32, block_size=4)
    said = [[{"role": "user", "content": f"Q{n}"}, {"role": "assistant", "content": "t1 t2"}] for n in range(30)]
    logged = [{"messages": messages} for messages in said]  # answers of the user's, which no head may reveal
    result, _ = tune({"cut_head_saves": 0.8, "foresight": 0.8}, model=wordy, drafter=drafter, prompts=logged)
    chosen = result.trial(result.recommendation.trial)
    assert (chosen.id, result.inputs[chosen.drafter_input].head.chosen_from) == ("dflash-cut-3,p-min=0.5", "nothing")


def test_on_edits_ngrams_are_stacked_on_the_drafter(tune):
    result, _ = tune(prompts=EDITS)
    chosen = result.trial(result.recommendation.trial)
    assert (chosen.id, chosen.stack) == ("ngram-simple+dflash-2", ["ngram-simple"])
    assert "--spec-ngram-simple-size-m 8" in specdec.export(result, "llama-server").text
    assert chosen.speedup == pytest.approx(2 * 1.96 / 1.7, rel=0.03)


def test_without_a_drafter_it_tries_ngrams_and_says_what_it_could_not(tune, model):
    shutil.rmtree(model.with_name("drafter"))
    idle, _ = tune()
    assert (idle.recommendation.verdict, idle.recommendation.best_drafting) == ("inconclusive", "ngram-8")
    assert "Not tried: drafters that only a search of the Hub" in " ".join(idle.warnings)
    assert tune(prompts=EDITS)[0].recommendation.method.startswith("ngram")


def test_a_download_that_is_not_agreed_to_leaves_the_verdict_open(tune, monkeypatch):
    monkeypatch.setattr("specdec.formats.description.Model.download_bytes", 10**9)
    result, _ = tune()
    assert (result.recommendation.verdict, result.next_step) == ("inconclusive", "download")
    assert "drafter, since it needs a download of 1.0 GB" in " ".join(result.warnings)
    assert tune(yes=True)[0].recommendation.trial == "dflash-2"


def test_auto_gives_a_trial_to_each_thing_that_was_asked_for(model, tmp_path):
    options = {"server": paced_build(tmp_path / "build").path, "prompts": QUESTIONS, "max_tokens": 100}
    result = specdec.sweep(
        model.with_name("drafter"), model, quant="q8_0,f16", methods="ngram-mod", n_max="auto", **options
    )
    assert [trial.id for trial in result.trials] == ["none", "dflash-q8_0-2", "dflash-f16-2", "ngram-mod"]
    assert {row.n_max for row in result.estimates} == {1, 3}


def test_a_drafter_that_fails_leaves_no_false_verdict(tune, home):
    events = []
    with specdec.listening(events.append):
        result, _ = tune({"crashes_with": "draft-dflash"})
    assert result.recommendation.verdict == "inconclusive"
    assert {trial.method for trial in result.trials if trial.error} == {"dflash"}
    named = [event.message.rpartition(": ")[2] for event in events if event.kind == "note" and "log" in event.message]
    assert "failed to load" in (home / named[0]).read_text()


def test_an_entry_that_sets_its_slots_must_gain_with_all_of_them_busy(model, tmp_path):
    file, _ = entry(tmp_path, model, "-c 8000 -np 8", busy_slowdown=2)
    result = specdec.tune(from_file=file, prompts=[f"Say {number}." for number in range(9)], budget="1h")
    assert (result.verdict.cause, result.load.requests) == ("load", 8)
    assert result.verdict.under_load.speedup == pytest.approx(1.96 / 1.7 / 2, rel=0.03)
    for trial in result.load.trials:
        assert len(trial.speed_by_start) >= 3
        assert len({sample.prompt for sample in trial.samples if sample.start == 1}) == 8


def test_a_rebuilt_engine_is_measured_anew(model, tmp_path):
    file, build = entry(tmp_path, model)
    options = {"from_file": file, "prompts": QUESTIONS, "budget": "1h"}
    assert specdec.tune(**options).verdict.outcome == "faster"
    starts = len(build.starts())
    assert specdec.tune(**options).verdict.outcome == "faster"
    assert len(build.starts()) == starts + 1  # only to ask what it offers
    build.path.write_text(build.path.read_text().replace('"each_token": 0.25', '"each_token": 1.25'))
    assert specdec.tune(**options).verdict.trial == "current"


def test_usual_lengths_that_are_cut_get_a_note(model, tmp_path):
    events = []
    with specdec.listening(events.append):
        specdec.sweep(model.with_name("drafter"), model, server=paced_build(tmp_path / "build").path, passes=2)
    assert [event for event in events if "at most 3 tokens, so the usual lengths 2,4,8" in event.message]


def test_a_sweep_starts_from_an_entry_too_and_keeps_its_secrets(model, tmp_path):
    file, build = entry(tmp_path, model, "--api-key hunter2\n    env: [HF_TOKEN=hunter3]")
    result = specdec.sweep(model.with_name("drafter"), from_file=file, n_max="1,2", passes=2, prompts=QUESTIONS)
    assert [trial.id for trial in result.trials] == ["current", "dflash-1", "dflash-2"]
    assert (result.recommendation.baseline, result.engine.flags) == ("current", ["-c", "400"])
    assert "hunter" not in result.model_dump_json() + json.dumps(build.starts())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "no model"),
        ({"model": "x", "apply": True}, "--apply"),
        ({"model": "x", "name": "mine"}, "--name"),
        ({"model": "x", "from_file": "y"}, "takes the model"),
    ],
)
def test_options_that_contradict_each_other(options, words):
    with pytest.raises(InputError, match=words):
        specdec.tune(**options)


@pytest.mark.parametrize(
    ("pace", "verdict", "verb"),
    [
        ({}, "Drafting pays", "-m"),
        (LOSING, "Drafting does not", "tune"),
        ({"acceptance": 0.25}, "Drafting does not", "adapt"),
    ],
)
def test_the_verdict_comes_last_with_one_command(model, tmp_path, pace, verdict, verb):
    build = paced_build(tmp_path / "build", **pace)
    done = cli.specdec("tune", model.name, "--server", build.path, "--budget", "1h", "--verbose", cwd=model.parent)
    assert done.returncode == 0, done.stderr
    assert "First estimate" in done.stderr
    assert "The engine's log of none: " in done.stderr
    assert all(len(line) <= 80 or str(tmp_path.parent) in line for line in done.stdout.splitlines())
    last = done.stdout.rpartition("\n\n")[2]
    assert last.startswith(verdict)
    command = shlex.split(last[last.index("\n    ") :].replace("\\\n", ""))
    assert command[:2] == ["specdec" if pace else str(build.path), verb]
    assert cli.specdec("report").returncode == 0


@pytest.mark.parametrize("method", ["dflash", "draft", "mtp"])
def test_the_real_server_gives_single_rounds_of_every_length(method, llama_server, smol_gguf, model, tmp_path):
    if method != "dflash":
        model = tiny_models.with_mtp_head(tmp_path / "mtp.gguf", smol_gguf)
    drafting = {"dflash": {"drafter": model.with_name("drafter")}, "draft": {"draft_model": model, "methods": "draft"}}
    options = {"prompts": QUESTIONS[:1], "max_tokens": 24, "budget": 1, "engine_flags": [*ONE_THREAD, "--ignore-eos"]}
    result = specdec.sweep(target=model, n_max="auto", server=llama_server, **drafting.get(method, {}), **options)
    assert [(trial.method, trial.error) for trial in result.trials] == [("none", None), (method, None)]
    timed = [row.n_max for row in result.estimates if row.estimated_round_cost]
    assert sorted([*timed, result.trials[1].n_max]) == [*range(1, 4 if method == "dflash" else 17)]
