"""What tune hands the user, a changed entry or a command, on a stand-in whose speeds are known."""

import json
import re
import shlex
from pathlib import Path

import pytest

import specdec
from specdec.entries.settings_file import open_settings
from specdec.errors import InputError, RefusedError
from specdec.toolchain.llamacpp.flags import values_of
from tests.commands.test_tune import LOSING, QUESTIONS
from tests.support import cli
from tests.support.entries import paced_entry
from tests.support.lettered import lettered_target
from tests.support.paced_build import paced_build

SHORT = {"prompts": QUESTIONS, "budget": "1h"}


def requests_to(build):
    return [*map(json.loads, build.path.with_name("requests").read_text().splitlines())]


def when(words, action):
    return specdec.listening(lambda event: event.kind == "start" and words in event.message and action())


def replace_in(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_apply_changes_the_drafting_once(model, tmp_path):
    file, build = paced_entry(tmp_path, model, "--temp 0.5 --spec-type ngram-mod")
    before, shown = file.read_text(), specdec.tune(from_file=file, **SHORT)
    assert (shown.recommendation.baseline, shown.change.is_written, file.read_text()) == ("current", False, before)
    assert shown.trial("current").command[3:] == ["--spec-type", "ngram-mod", "-c", "400", "--temp", "0.5"]
    assert {(request["temperature"], request["top_k"]) for request in requests_to(build)} == {(0.5, 40)}
    assert shown.command[:5] == ["specdec", "tune", "--from", str(file), "--apply"]

    starts = len(build.starts())
    change = specdec.tune(from_file=file, apply=True, **SHORT).change
    assert len(build.starts()) == starts + 2  # to ask the old entry what it offers, and to try the new one
    assert (change.is_written, change.diff, Path(change.backup).read_text()) == (True, shown.change.diff, before)
    after = file.read_text()
    assert ("-c 400" in after, "draft-dflash" in after, "ngram" in after, "-np" in after) == (True, True, False, False)
    assert values_of(open_settings(file).entry(None).flags)["--spec-draft-model"] in build.starts()[-1]
    again = specdec.tune(from_file=file, apply=True, **SHORT)
    assert (again.recommendation.trial, again.change, file.read_text()) == ("current", None, after)


@pytest.mark.parametrize("name", ["models.ini", "start.sh"])
def test_an_ini_with_its_server_named_and_a_script_are_changed_too(model, tmp_path, name):
    file, build = paced_entry(tmp_path, model, name=name)
    assert specdec.tune(from_file=file, server=build.path if name == "models.ini" else None, apply=True, **SHORT).change
    values = values_of(open_settings(file).entry(None).flags)
    assert (values["--ctx-size"], values["--spec-type"], values["--spec-draft-n-max"]) == ("400", "draft-dflash", "2")


def test_drafting_that_loses_is_taken_out(model, tmp_path):
    drafter = specdec.convert(model.with_name("drafter"), model, output=tmp_path / "mine.gguf").output
    file, _ = paced_entry(tmp_path, model, f"-md {drafter} --spec-type draft-dflash", **LOSING)
    assert specdec.tune(from_file=file, apply=True, **SHORT).recommendation.trial == "none"
    assert "draft" not in file.read_text().partition(model.name)[2]


@pytest.mark.parametrize(
    ("flags", "pace", "cause", "step"),
    [
        ("", {"prompt_slowdown": 10}, "slow-prompts", None),
        ("", {"context_left": 0.5}, "capacity", "set-context"),
        ("", {"reasons_for": 10**6}, "reasoning", "longer-answers"),
        ("-np 2", {"busy_slowdown": 1.5}, "load", "state-load"),
    ],
)
def test_a_gain_that_would_not_be_the_users_is_written_by_neither_command(model, tmp_path, flags, pace, cause, step):
    file, _ = paced_entry(tmp_path, model, flags, **pace)
    before, out = file.read_text(), tmp_path / "result.json"
    tuned = specdec.tune(from_file=file, apply=True, output=out, **SHORT)
    assert tuned.trial(tuned.verdict.leader).speedup > 1.1
    assert (tuned.verdict.cause, tuned.next_step, tuned.change) == (cause, step, None)
    assert json.loads(out.read_text())["recommendation"]["verdict"] != "faster"
    try:
        assert specdec.export(out, into=file).diff == ""
    except RefusedError as refusal:
        assert tuned.verdict.headline in refusal.detail
    with pytest.raises(RefusedError, match="verdict allows no change"):
        specdec.export(out, into=file, trial=tuned.verdict.leader)
    assert file.read_text() == before and not list(tmp_path.glob("*.bak"))


def test_a_loss_with_all_slots_busy_does_not_count_once_the_load_is_stated(model, tmp_path):
    file, _ = paced_entry(tmp_path, model, "-np 2", busy_slowdown=1.5)
    assert specdec.tune(from_file=file, apply=True, concurrency=2, **SHORT).change is None
    change = specdec.tune(from_file=file, apply=True, concurrency=1, **SHORT).change
    assert change.is_written and "all 2 slots busy" in change.proof


def test_answers_that_loop_change_nothing(model, tmp_path, monkeypatch):
    monkeypatch.setattr("specdec.engines.llamacpp.session.said_in", lambda message: ("and so on, " * 60, ""))
    file, _ = paced_entry(tmp_path, model)
    assert specdec.tune(from_file=file, apply=True, **SHORT).verdict.cause == "looping"
    assert "draft" not in file.read_text().partition(model.name)[2]


def test_the_users_n_grams_are_not_taken_out_on_prompts_that_are_not_theirs(model, tmp_path):
    file, _ = paced_entry(tmp_path, model, "--spec-type ngram-mod")
    tuned = specdec.tune(from_file=file, apply=True, budget="1h")
    assert tuned.verdict.outcome == "faster" and "ngram-mod" in file.read_text()


@pytest.mark.parametrize(("old", "new"), [("Tiny-1B", "Other-1B"), ("-c 400", "-c 65536 -np 8")])
def test_an_entry_that_changed_during_the_measurement_is_left_alone(model, tmp_path, old, new):
    file, _ = paced_entry(tmp_path, model)
    lettered_target(model.with_name("Other-1B.gguf"))
    expected = file.read_text().replace(old, new)
    with when("pass 2", lambda: replace_in(file, old, new)), pytest.raises(RefusedError, match="changed since"):
        specdec.tune(from_file=file, apply=True, **SHORT)
    assert file.read_text() == expected


def test_an_edit_that_has_no_bearing_is_kept_beside_the_change(model, tmp_path):
    file, _ = paced_entry(tmp_path, model, "--api-key old-key")
    with when("pass 2", lambda: replace_in(file, "old-key", "new-key")):
        specdec.tune(from_file=file, apply=True, **SHORT)
    assert "new-key" in file.read_text() and "draft-dflash" in file.read_text()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"context_left": 1.0', '"context_left": 0.5', "context goes from 400 to 200"),
        ('"crashes_with": null', '"crashes_with": "draft-dflash"', "llama-server exited"),
    ],
)
def test_a_new_entry_that_does_not_serve_as_the_old_one_is_not_written(model, tmp_path, old, new, said):
    file, build = paced_entry(tmp_path, model)
    before = file.read_text()
    with when("Trying the new", lambda: replace_in(build.path, old, new)), pytest.raises(RefusedError, match=said):
        specdec.tune(from_file=file, apply=True, **SHORT)
    assert file.read_text() == before and not list(tmp_path.glob("*.bak"))


def test_a_file_that_cannot_be_written_is_refused_before_the_wait(model, tmp_path):
    file, build = paced_entry(tmp_path, model)
    file.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        specdec.tune(from_file=file, apply=True, **SHORT)
    assert build.starts() == []


def test_an_entry_that_was_measured_with_other_options_is_not_offered_for_change(model, tmp_path):
    file, _ = paced_entry(tmp_path, model)
    tuned = specdec.tune(from_file=file, temperature=0, budget="1h")
    assert (tuned.verdict.outcome, tuned.change) == ("faster", None)
    assert tuned.command == ["specdec", "tune", "--from", str(file), "--apply", "--budget", "1h"]


def test_llama_swaps_filters_reach_the_requests_and_its_neighbours_are_named(model, tmp_path):
    file, build = paced_entry(tmp_path, model)
    filters = {
        "setParams": {"presence_penalty": 1.5, "temperature": 0.3},
        "setParamsByID": {"${MODEL_ID}:quick": {"chat_template_kwargs": {"enable_thinking": False}}},
    }
    rest = "  other: {cmd: llama-server}\ngroups:\n  both: {swap: false, members: [mine, other]}\n"
    file.write_text(f"{file.read_text()}    filters: {json.dumps(filters)}\n{rest}")
    events = []
    with specdec.listening(events.append):
        tuned = specdec.tune(from_file=file, name="mine:quick", apply=True, **SHORT)
    answered = (request for request in requests_to(build) if "ignore_eos" not in request)  # not the single rounds
    sent = {(r["presence_penalty"], r["temperature"], str(r["chat_template_kwargs"])) for r in answered}
    assert sent == {(1.5, 0.3, "{'enable_thinking': False}")}
    assert (tuned.change.name, tuned.change.is_written) == ("mine", True)
    assert any("may run mine beside other" in event.message for event in events)


def test_no_output_holds_the_entrys_secrets(model, tmp_path, home):
    file, build = paced_entry(tmp_path, model, "--api-key hunter2 -hft hunter3")
    file.write_text(f"{file.read_text()}    env: [HF_TOKEN=hunter4]\n")
    runs = [
        cli.specdec("tune", "--from", file, "--budget", "1h", "--verbose"),
        cli.specdec("tune", "--from", file, "--budget", "1h", "--json"),
        cli.specdec("export", "--into", file, "--dry-run", "--json"),
        cli.specdec("export", "--into", file),
    ]
    assert ["draft-dflash" in run.stdout for run in runs] == [True] * 4
    assert "whole requests run at" in runs[-1].stdout and "The new entry started" in runs[-1].stdout
    stored = [path.read_text(errors="replace") for path in home.rglob("*") if path.is_file()]
    assert "hunter" not in "".join([*(run.stdout + run.stderr for run in runs), *stored, json.dumps(build.starts())])
    assert file.read_text().count("hunter") == 3


def test_the_command_for_a_model_is_the_measured_one_and_outlasts_the_cache(model, tmp_path, home):
    build, saved = paced_build(tmp_path / "build"), tmp_path / "saved.json"
    options = ["--server", build.path, "--budget", "1h", "--json", "--", "--alias", "mine"]
    saved.write_text(cli.specdec("tune", model, *options).stdout)
    tuned = json.loads(saved.read_text())
    command = tuned["command"]
    drafting = ["--spec-type", "draft-dflash", "--spec-draft-n-max", "2"]
    assert command == [str(build.path), "-m", str(model), "-md", command[4], *drafting, "--alias", "mine"]
    assert command == next(trial["command"] for trial in tuned["trials"] if trial["id"] == "dflash-2")
    assert {request["temperature"] for request in requests_to(build)} == {0.8}  # as the command samples
    specdec.cache(clear="all")
    assert Path(command[4]).is_file() and not Path(command[4]).is_relative_to(home / "v1")
    assert shlex.split(cli.specdec("export", saved).stdout) == command


def test_the_terminal_names_what_was_not_tried_and_why(model, tmp_path):
    done = cli.specdec("tune", model, "--server", paced_build(tmp_path / "build").path, "--budget", "1h")
    assert re.search(r"Not tried: 4 bits, since [^:]*llama-quantize", " ".join(done.stdout.split())), done.stdout


def test_what_was_asked_of_the_requests_is_in_the_command(model, tmp_path):
    tuned = specdec.tune(model, server=paced_build(tmp_path / "build").path, temperature=0, thinking=False, **SHORT)
    assert tuned.command[-4:] == ["--temp", "0", "--chat-template-kwargs", '{"enable_thinking": false}']
