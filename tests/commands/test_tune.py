"""tune's choices and verdicts, on a stand-in whose speeds are known. The real server's part is at the end."""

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
    monkeypatch.setattr("specdec.measure.round_timing.MOST_TURNS", 3)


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
    assert result.reasons == ["A round of dflash-2 costs 1.7 plain tokens and yields 1.9."]
    assert read_result(tmp_path / "result.json").recommendation == result.recommendation

    confirming = build.starts()[-sum(len(trial.speed_by_start) for trial in result.trials) :]
    served = result.trials[1].command[1:]
    assert [start[: len(served)] == served for start in confirming] == [False, True, True, False, False, True]


@pytest.mark.parametrize(("saves", "chosen"), [(0.8, "dflash-cut-2"), (0.0, "dflash-2")])
def test_a_variant_is_kept_only_if_it_measures_better(tune, saves, chosen, tmp_path):
    (tmp_path / "wordy").mkdir()
    wordy = hollow_gguf(tmp_path / "wordy" / "model.gguf")
    drafter = make_drafter(wordy.with_name("drafter"), vocab_size=32, block_size=4)
    result, _ = tune({"cut_head_saves": saves}, model=wordy, drafter=drafter)
    assert result.recommendation.trial == chosen
    head = result.inputs[result.trial(chosen).drafter_input].head
    assert (head and head.chosen_from) == ("nothing" if saves else None)


def test_on_edits_ngrams_are_stacked_on_the_drafter(tune):
    result, _ = tune(prompts=EDITS)
    chosen = result.trial(result.recommendation.trial)
    assert (chosen.id, chosen.stack) == ("ngram-simple+dflash-2", ["ngram-simple"])
    assert "--spec-ngram-simple-size-m 8" in specdec.export(result, "llama-server").text
    assert chosen.speedup == pytest.approx(2 * 1.96 / 1.7, rel=0.03)


@pytest.mark.parametrize(
    ("pace", "words", "step"),
    [
        (LOSING, "Rounds cost too much here", None),
        ({"acceptance": 0.25}, "A better drafter could", "better-drafter"),
    ],
)
def test_a_loss_has_its_reason(tune, pace, words, step):
    result, _ = tune(pace)
    assert (result.recommendation.trial, result.recommendation.verdict, result.next_step) == ("none", "no-gain", step)
    assert [reason for reason in result.reasons if reason.startswith(words)]
    assert "N-grams find too little" in result.reasons[-1]


def test_single_rounds_that_mislead_decide_nothing(tune):
    result, _ = tune({"answer_slowdown": 1.2})
    assert (result.recommendation.trial, result.recommendation.verdict) == ("none", "inconclusive")
    assert [warning for warning in result.warnings if "estimates mislead" in warning]


def test_without_a_drafter_it_tries_ngrams_and_says_what_it_could_not(tune, model):
    shutil.rmtree(model.with_name("drafter"))
    idle, _ = tune()
    assert (idle.recommendation.verdict, idle.recommendation.best_drafting) == ("no-gain", "ngram-8")
    assert "Not tried: drafters that only a search of the Hub" in " ".join(idle.warnings)
    assert tune(prompts=EDITS)[0].recommendation.method.startswith("ngram")


def test_a_download_that_is_not_agreed_to_leaves_the_verdict_open(tune, monkeypatch):
    monkeypatch.setattr("specdec.search.candidates._download_bytes", lambda model: 10**9)
    result, _ = tune()
    assert (result.recommendation.verdict, result.next_step) == ("inconclusive", "download")
    assert "drafter: it needs a download of 1.0 GB" in " ".join(result.warnings)
    assert tune(yes=True)[0].recommendation.trial == "dflash-2"


def test_real_rounds_correct_single_ones_before_the_choice(tune):
    """As on a GPU, where single rounds cost almost twice what they do in an answer."""
    result, _ = tune({"drafting": 1.2, "answer_slowdown": 0.5})
    assert result.recommendation.verdict == "faster"
    assert not [warning for warning in result.warnings if "mislead" in warning]


def test_a_drafter_that_slows_every_step_is_not_flattered(tune):
    result, _ = tune({"burden": 1.5})
    assert not [warning for warning in result.warnings if "mislead" in warning]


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


def test_an_interrupted_run_repeats_no_start(model, tmp_path):
    build = paced_build(tmp_path / "build")
    options = {"server": build.path, "prompts": QUESTIONS, "budget": "1h", "max_tokens": 100}

    def interrupt(event):
        if event.kind == "start" and event.message == "Measuring none, pass 2":
            raise KeyboardInterrupt

    with specdec.listening(interrupt), pytest.raises(KeyboardInterrupt):
        specdec.tune(model, **options)
    before = len(build.starts())
    assert specdec.tune(model, **options).recommendation.trial == "dflash-2"
    assert len(build.starts()) - before == 3  # what was left of three passes


def test_apply_changes_the_drafting_once(model, tmp_path):
    file, build = entry(tmp_path, model, "--temp 0.5 --spec-type ngram-mod")
    before, options = file.read_text(), {"from_file": file, "prompts": QUESTIONS, "budget": "1h"}
    shown = specdec.tune(**options)
    assert (shown.recommendation.baseline, shown.change.is_written, file.read_text()) == ("current", False, before)
    assert shown.trial("current").command[-4:] == ["--spec-type", "ngram-mod", "-c", "400"]
    requests = map(json.loads, build.path.with_name("requests").read_text().splitlines())
    assert {(request["temperature"], request["top_k"]) for request in requests} == {(0.5, 40)}

    starts = len(build.starts())
    assert specdec.tune(**options, apply=True).change.is_written
    assert len(build.starts()) == starts + 1  # the new entry's own
    after = file.read_text()
    assert ("-c 400" in after, "draft-dflash" in after, "ngram" in after, "-np" in after) == (True, True, False, False)
    again = specdec.tune(**options, apply=True)
    assert (again.recommendation.trial, again.change, file.read_text()) == ("current", None, after)


def test_a_gain_that_the_prompt_eats_is_not_applied(model, tmp_path):
    file, _ = entry(tmp_path, model, prompt_slowdown=10)
    before, result = file.read_text(), specdec.tune(from_file=file, apply=True, prompts=QUESTIONS, budget="1h")
    assert (result.recommendation.verdict, result.whole_requests.speedup < 1) == ("faster", True)
    assert (result.change, file.read_text()) == (None, before)


def test_drafting_that_loses_is_taken_out(model, tmp_path):
    drafter = specdec.convert(model.with_name("drafter"), model, output=tmp_path / "mine.gguf").output
    file, _ = entry(tmp_path, model, f"-md {drafter} --spec-type draft-dflash", **LOSING)
    assert specdec.tune(from_file=file, apply=True, prompts=QUESTIONS, budget="1h").recommendation.trial == "none"
    assert "draft" not in file.read_text().partition(model.name)[2]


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
        ({"from_file": "y", "apply": True, "engine_flags": ["-t", "1"]}, "as it will be served"),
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
