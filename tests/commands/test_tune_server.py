"""tune on a whole server: its threads, all its entries, a later check, a recipe, and a long context."""

import json
import shutil
import tomllib

import pytest

import specdec
from specdec.entries.settings_file import open_settings
from specdec.errors import InputError
from specdec.toolchain.llamacpp.flags import values_of
from tests.commands import test_tune
from tests.commands.test_tune import LOSING, QUESTIONS, entry
from tests.support import cli
from tests.support.models import DEMO
from tests.support.paced_build import paced_build

model, few_turns = test_tune.model, test_tune.few_turns
QUICK = {"prompts": QUESTIONS, "budget": "1h", "max_tokens": 100}


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("specdec.engines.llamacpp.adapter.psutil.cpu_count", lambda logical=True: 2)
    monkeypatch.setattr("specdec.toolchain.hardware.usable_cores", lambda: 2)


@pytest.mark.parametrize(("pace", "drafts"), [({}, True), (LOSING, False)])
def test_apply_writes_the_threads_with_or_without_a_drafter(model, tmp_path, pace, drafts):
    file, _ = entry(tmp_path, model, "-t 1", threads=2, **pace)
    tuning = specdec.tune(from_file=file, apply=True, **QUICK)
    values = values_of(open_settings(file).entry(None).flags)
    assert (tuning.change.is_written, "--spec-type" in values, values["--threads"]) == (True, drafts, "2")
    assert tuning.verdict.from_server.speedup == pytest.approx(1.9, rel=0.03)


def test_where_no_drafter_is_found_the_users_own_drafting_meets_none(model, tmp_path):
    shutil.rmtree(model.with_name("drafter"))
    file, _ = entry(tmp_path, model, "--spec-type ngram-simple")
    tuning = specdec.tune(from_file=file, **QUICK)
    assert [trial.id for trial in tuning.trials] == ["current", "none"]


def test_the_users_own_drafting_stays_while_its_threads_change(model, tmp_path):
    file, _ = entry(tmp_path, model, "-t 1 --spec-type ngram-mod", threads=2)
    tuning = specdec.tune(from_file=file, apply=True, budget="1h", max_tokens=100)
    assert (tuning.verdict.trial, "ngram-mod" in file.read_text()) == ("current,threads=2", True)
    assert tuning.change.is_written


def test_a_flag_that_is_typed_as_the_entry_has_it_is_not_tuned(model, tmp_path):
    file, _ = entry(tmp_path, model, "-t 1", threads=2)
    assert specdec.tune(from_file=file, apply=True, engine_flags=["-t", "1"], **QUICK).verdict.trial == "dflash-2"
    assert "-t 1" in file.read_text()


def several_entries(tmp_path, model):
    good, losing = paced_build(tmp_path / "good"), paced_build(tmp_path / "losing", **LOSING)
    commands = {
        "chat": f"{good.path} -m {model} -c 400",
        "embed": f"{good.path} -m {model} --embeddings",
        "gone": f"{good.path} -m {tmp_path / 'gone.gguf'}",
        "slow": f"{losing.path} -m {model} -c 400",
    }
    file = tmp_path / "config.yaml"
    file.write_text("models:\n" + "".join(f"  {name}:\n    cmd: {command}\n" for name, command in commands.items()))
    return file, good


def test_all_goes_on_after_an_interruption_and_ends_with_one_table(model, tmp_path):
    def interrupt(event):
        if event.message.startswith("Entry 4"):
            raise KeyboardInterrupt

    file, good = several_entries(tmp_path, model)
    (prompts := tmp_path / "prompts.json").write_text(json.dumps(QUESTIONS))
    with specdec.listening(interrupt), pytest.raises(KeyboardInterrupt):
        specdec.tune_all(file, apply=True, prompts=str(prompts), budget="1h")
    starts = len(good.starts())
    done = cli.specdec("tune", "--from", file, "--all", "--apply", "--prompts", prompts, "--budget", "1h")
    table = done.stdout.split("\n\n")[-2].splitlines()
    outcomes = {line.split()[0]: line.split()[-1] for line in table[1:]}
    assert outcomes == {"chat": "changed", "embed": "skipped", "gone": "error", "slow": "no-gain"}
    assert (len(good.starts()), done.returncode, file.read_text().count("draft-dflash")) == (starts, 2, 1)


@pytest.mark.parametrize(
    ("pace", "status"), [({}, 0), ({"acceptance": 0.2}, 1), ({"acceptance": 0.0, "drafting": 0, "each_token": 0}, 1)]
)
def test_a_check_fails_once_the_drafter_is_useless(model, tmp_path, pace, status):
    drafter = specdec.convert(model.with_name("drafter"), model).output
    file, _ = entry(tmp_path, model, f"-md {drafter} --spec-type draft-dflash --spec-draft-n-max 2", **pace)
    done = cli.specdec("tune", "--from", file, "--check")
    assert (done.returncode, "check has failed" in done.stdout) == (status, bool(status)), done.stderr


@pytest.mark.parametrize(("flags", "words"), [("", "does not draft"), ("--spec-type ngram-mod", "own prompts")])
def test_a_check_needs_something_that_it_can_judge(model, tmp_path, flags, words):
    with pytest.raises(InputError, match=words):
        specdec.tune(from_file=entry(tmp_path, model, flags)[0], check=True)


def test_a_saved_recipe_repeats_what_was_found_without_the_entrys_secrets(model, tmp_path):
    file, build = entry(tmp_path, model, "-t 1 --api-key hunter2 --temp 0.5", threads=2, foresight=0.8)
    tuning = specdec.tune(from_file=file, save_recipe=(recipe := tmp_path / "found.toml"), budget="1h")
    sweep = tomllib.loads(recipe.read_text())["sweep"]
    assert (sweep["engine_flags"], sweep["temperature"]) == (["-c", "400", "--threads", "2"], 0.5)
    assert (sweep["vary"], "hunter2" in recipe.read_text()) == ({"p-min": [0.5]}, False)
    repeated = specdec.run(recipe, locked=True, server=build.path).result.verdict
    assert repeated.whole_requests.speedup == pytest.approx(tuning.verdict.from_drafting.speedup, rel=0.02)


def test_at_a_depth_each_drafter_reads_the_context_once(llama_server, smol_gguf, tmp_path):
    events, drafter = [], specdec.convert(DEMO, smol_gguf).output
    file = tmp_path / "start.sh"
    file.write_text(f"{llama_server} -m {smol_gguf} -c 1024 -t 1 -md {drafter} --spec-type draft-dflash --temp 0\n")
    with specdec.listening(events.append):
        result = specdec.tune(from_file=file, check=True, depth=600, prompts=QUESTIONS[:2], budget=1, max_tokens=24)
    assert sum(event.kind == "start" and event.message == "Filling the context" for event in events) == 2
    assert all(sample.prompt_tokens < 40 for trial in result.trials for sample in trial.samples)
    options = {"depth": 600, "prompts": QUESTIONS[:2], "max_tokens": 24, "passes": 2, "engine_flags": ["-t", "1"]}
    unsaved = specdec.sweep(drafter, smol_gguf, server=llama_server, n_max=3, **options).trial("dflash-3")
    assert result.trial("current").acceptance_rate == pytest.approx(unsaved.acceptance_rate, abs=0.03)
