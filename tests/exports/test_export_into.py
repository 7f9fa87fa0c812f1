"""export --into: which entry it takes, and that it writes only what was measured on that very entry."""

import re
from pathlib import Path

import pytest

import specdec
from specdec.errors import InputError, RefusedError, SpecdecError
from tests.commands.test_tune import EDITS, LOSING, QUESTIONS
from tests.exports.test_applying import SHORT, replace_in, requests_to
from tests.support import cli, results
from tests.support.entries import entry_file, paced_entry
from tests.support.paced_build import paced_build
from tests.support.results import COMMIT, make_result, saved
from tests.support.serving_build import hollow_gguf

PROPOSED = "This is written only if it measures faster on {} itself."


@pytest.fixture
def proposed(tmp_path):
    """A dry run, which starts nothing."""

    def run(text, result=None, file="models.ini", **options):
        (tmp_path / file).write_text(text)
        try:
            return specdec.export(result or make_result("/m.gguf"), into=tmp_path / file, dry_run=True, **options)
        finally:
            assert (tmp_path / file).read_text() == text and not list(tmp_path.glob("*.bak"))

    return run


def changed_lines(exported):
    return [line for line in exported.diff.splitlines()[2:] if not line.startswith("@@")]


def test_a_dry_run_shows_the_proposal_for_the_entry_that_loads_the_model(tmp_path):
    text = "[other]\nm = /other.gguf\n[daily]\nm = /m.gguf\nc = 2048\nspec-draft-n-max = 9\n"
    (file := tmp_path / "models.ini").write_text(text)
    done = cli.specdec("export", saved(make_result("/m.gguf"), tmp_path / "r.json"), "--into", file, "--dry-run")
    assert done.stdout.splitlines()[3:-1] == [
        *("-spec-draft-n-max = 9", "+spec-draft-n-max = 4"),
        *("+spec-draft-model = /models/d.gguf", "+spec-type = draft-dflash"),
    ]
    assert PROPOSED.format("daily") in done.stderr and file.read_text() == text


@pytest.mark.parametrize(
    ("hub_name", "file", "reference"),
    [
        ("lab/Y-GGUF:Q8_0", "/cache/Y-Q8_0.gguf", f"lab/Y-GGUF/Y-Q8_0.gguf@{COMMIT}"),
        ("lab/Y-GGUF:Q4_K_M", f"/hub/models--lab--Y-GGUF/snapshots/{COMMIT}/Y-Q4_K_M.gguf", None),
        ("lab/Y-GGUF", f"/hub/models--lab--Y-GGUF/snapshots/{COMMIT}/Y-Q4_K_M.gguf", None),
    ],
)
def test_an_entry_is_found_by_its_hub_name(proposed, hub_name, file, reference):
    result = make_result(file)
    result.inputs["target"].reference = reference or file
    assert proposed(f"[y]\nhf-repo = {hub_name}\n", result).name == "y"


def test_an_entry_is_found_through_the_environment_and_its_own_id(proposed, monkeypatch):
    monkeypatch.setenv("MODELS", "/models")
    text = 'macros:\n  dir: "${env.MODELS}"\nmodels:\n  daily:\n    cmd: llama-server -m ${dir}/${MODEL_ID}/x.gguf\n'
    assert proposed(text, make_result("/models/daily/x.gguf"), "a.yaml").name == "daily"


def test_two_entries_of_one_model_need_a_name(proposed):
    with pytest.raises(InputError, match="a and as b"):
        proposed("[a]\nm = /m.gguf\n[b]\nm = /m.gguf\n")


def test_another_model_is_not_replaced_for_having_the_targets_name(proposed):
    text = "[m]\nmodel = /old/big.gguf\n"
    with pytest.raises(InputError, match=r"loads /old/big\.gguf"):
        proposed(text)
    assert not any("/m.gguf" in line or line[0] == "-" for line in changed_lines(proposed(text, name="m")))


@pytest.mark.parametrize(
    ("text", "server"),
    [
        ("[a]\nm = /m.gguf\n", "router-ini"),
        ("models:\n  a:\n    cmd: llama-server -m /m.gguf\n", "llama-swap"),
        ("llama-server -m /m.gguf\n", "llama-server"),
    ],
)
def test_the_content_tells_the_server_where_the_suffix_does_not(proposed, text, server):
    assert proposed(text, file="config").server == server


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("", {}, "nothing tells what kind"),
        ("[a]\nm = /m.gguf\n", {"server": "ollama"}, "can't update a file for ollama"),
        ("[a]\nm = /m.gguf\n", {"server": "llama-swap"}, "can't be read as llama-swap's YAML"),
        ("models:\n  a:\n    cmd: docker run -m /m.gguf\n", {}, "starts docker"),
    ],
)
def test_a_file_that_cannot_take_the_settings_is_left_alone(proposed, text, options, said):
    with pytest.raises(InputError, match=said):
        proposed(text, file="config", **options)


def test_a_varied_setting_is_proposed_too_but_not_the_sweeps_other_flags(proposed):
    result = make_result("/m.gguf", settings={"n-cpu-moe": 20, "mlock": False})
    lines = changed_lines(proposed("[a]\nm = /m.gguf\nncmoe = 30\nmlock = true\nc = 9\n", result))
    assert {"+ncmoe = 20", "+; mlock = true"} <= {*lines} and not any("4096" in line for line in lines)


@pytest.mark.parametrize("speeds", [results.LOSING, results.NOISY])
def test_without_a_gain_nothing_is_proposed_unless_a_trial_is_named(proposed, speeds):
    text, result = "[a]\nm = /m.gguf\nspec-type = draft-dflash\n", make_result("/m.gguf", speeds=speeds)
    with pytest.raises(RefusedError, match="verdict allows no change"):
        proposed(text, result)
    assert "+spec-draft-n-max = 2" in changed_lines(proposed(text, result, trial="dflash-2"))


@pytest.mark.parametrize(
    ("drafting", "named"),
    [
        ("spec-type = ngram-mod", "ngram-mod"),
        ("spec-type = draft-mtp", "mtp"),
        ("spec-type = draft-dflash\nmd = /adapted.gguf", "adapted.gguf"),
    ],
)
def test_the_users_drafting_is_replaced_only_on_their_own_prompts(proposed, drafting, named):
    with pytest.raises(RefusedError, match=f"take out the entry's {named},.*\nAdd --prompts"):
        proposed(f"[a]\nm = /m.gguf\n{drafting}\n")
    assert proposed(f"[a]\nm = /m.gguf\n{drafting}\n", prompts=QUESTIONS).warnings == [PROPOSED.format("a")]


def sweep(model, build, **options):
    usual = {"server": build.path, "n_max": 2, "passes": 2, "prompts": QUESTIONS}
    return specdec.sweep(model.with_name("drafter"), model, **usual | options)


def drafts(file):
    return "draft-dflash" in file.read_text()


def test_a_result_about_the_entry_is_written_after_one_start(model, tmp_path):
    file, build = paced_entry(tmp_path, model)
    tuned = specdec.tune(from_file=file, **SHORT)
    starts, exported = len(build.starts()), specdec.export(into=file)
    assert drafts(file) and len(build.starts()) == starts + 1
    assert (exported.diff, exported.verdict) == (tuned.change.diff, tuned.verdict)


@pytest.mark.parametrize("name", ["config.yaml", "models.ini"])
def test_a_plain_sweeps_setting_is_measured_on_the_entry_as_it_is_served(model, tmp_path, name):
    file, build = paced_entry(tmp_path, model, "--temp 0.5", name)
    result = sweep(model, build)
    earlier, exported = len(requests_to(build)), specdec.export(result, into=file, prompts=["Mine.", "Also mine."])
    assert drafts(file) and "4096" not in file.read_text()
    assert (exported.verdict.outcome, exported.notes) == ("faster", [])
    later = requests_to(build)[earlier:]
    assert {request["temperature"] for request in later} == {0.5} and later[-1]["max_tokens"] == 192
    assert "ine." in later[-1]["messages"][0]["content"]
    starts = len(build.starts())
    assert specdec.export(result, into=file).diff == "" and len(build.starts()) == starts


def test_a_setting_that_gained_elsewhere_and_loses_on_the_entry_is_not_written(model, tmp_path):
    file, _ = paced_entry(tmp_path, model, **LOSING)
    result = sweep(model, paced_build(tmp_path / "other"))
    with pytest.raises(RefusedError, match="does not pay"):
        specdec.export(result, into=file)
    assert not drafts(file)


def test_figures_of_an_engine_that_was_replaced_are_not_used(model, tmp_path):
    file, build = paced_entry(tmp_path, model)
    specdec.tune(from_file=file, **SHORT)
    replace_in(build.path, '"each_token": 0.25', '"each_token": 1.25')
    with pytest.raises(RefusedError, match="does not pay"):
        specdec.export(into=file)
    assert not drafts(file)


def test_the_users_prompts_decide_even_if_the_result_is_about_the_entry(model, tmp_path):
    file, _ = paced_entry(tmp_path, model, "--spec-type ngram-mod")
    tuned = specdec.tune(from_file=file, **SHORT)
    assert tuned.verdict.may_apply
    with pytest.raises(RefusedError, match="Nothing is faster than your present setting"):
        specdec.export(tuned, into=file, prompts=EDITS)
    assert not drafts(file)


def test_a_named_trial_without_drafting_takes_out_drafting_that_loses(model, tmp_path):
    drafter = specdec.convert(model.with_name("drafter"), model, output=tmp_path / "mine.gguf").output
    file, build = paced_entry(tmp_path, model, f"-md {drafter} --spec-type draft-dflash", **LOSING)
    specdec.export(sweep(model, build), into=file, trial="none", prompts=QUESTIONS)
    assert not drafts(file) and "mine.gguf" not in file.read_text()


@pytest.mark.parametrize(
    ("options", "trial", "flags"),
    [
        ({"methods": "ngram", "n_max": 3}, "ngram-3", "ngram-simple --spec-ngram-simple-size-n 3"),
        ({"methods": "dflash+ngram-mod"}, "ngram-mod+dflash-2", "ngram-mod,draft-dflash"),
        ({"vary": "p-min=0,0.5"}, "dflash-2,p-min=0.5", "--spec-draft-p-min 0.5"),
    ],
)
def test_what_is_written_is_the_trial_that_was_named(model, tmp_path, options, trial, flags):
    file, build = paced_entry(tmp_path, model)
    result = sweep(model, build, **options)
    shown = specdec.export(result, into=file, trial=trial, dry_run=True)
    written = specdec.export(result, into=file, trial=trial, prompts=EDITS)
    assert sorted(changed_lines(written)) == sorted(changed_lines(shown))
    assert flags in " ".join(file.read_text().split())


def test_a_drafter_that_does_not_fit_the_named_entrys_model_is_not_written(model, tmp_path):
    file, build = paced_entry(tmp_path, hollow_gguf(tmp_path / "other-vocabulary.gguf"))
    result = sweep(model, build)
    with pytest.raises(SpecdecError, match=r"(?i)vocabulary|tokens"):
        specdec.export(result, into=file, name="mine")
    assert not drafts(file)


def test_a_new_entry_is_written_only_once_it_has_served(model, tmp_path):
    build, file = paced_build(tmp_path / "build"), tmp_path / "new.yaml"
    result, sound = sweep(model, build), build.path.read_text()
    replace_in(build.path, '"crashes_with": null', '"crashes_with": "draft-dflash"')
    with pytest.raises(RefusedError, match="did not serve"):
        specdec.export(result, into=file)
    assert not file.exists()
    build.path.write_text(sound)
    exported = specdec.export(result, into=file, prompts=QUESTIONS)
    assert drafts(file) and exported.backup is None and exported.proof.startswith("The new entry started")
    assert ["is a new entry" in exported.warnings[0], "--prompts is not used" in exported.warnings[1]] == [True, True]


def test_a_strangers_program_is_started_only_with_permission(model, tmp_path, home, monkeypatch):
    theirs, ours = paced_build(tmp_path / "theirs"), paced_build(tmp_path / "ours")
    result = sweep(model, theirs)
    for mark in (home / "measured").iterdir():
        mark.unlink()
    starts = len(theirs.starts())
    with pytest.raises(InputError, match=f"run the program {theirs.path}.*\n.*--allow programs"):
        specdec.export(result, into=tmp_path / "new.yaml")
    monkeypatch.setenv("SPECDEC_LLAMA_SERVER", str(ours.path))
    specdec.export(result, into=(ini := entry_file(tmp_path / "models.ini", f"-m {model}")))
    assert drafts(ini) and len(theirs.starts()) == starts
    assert specdec.export(result, into=tmp_path / "new.yaml", allow="programs").proof


@pytest.mark.parametrize(
    ("is_cached", "harm", "said"),
    [
        (True, "zero", "is damaged"),
        (True, "delete", "no longer in"),
        (False, "zero", "damaged"),
        (False, "delete", "missing"),
    ],
)
def test_no_settings_name_a_drafter_that_is_damaged_or_gone(model, tmp_path, is_cached, harm, said):
    file, build = paced_entry(tmp_path, model)
    own = specdec.convert(model.with_name("drafter"), model, output=None if is_cached else tmp_path / "d.gguf").output
    result = specdec.sweep(own, model, server=build.path, n_max=2, passes=2, prompts=QUESTIONS)
    drafter, starts = Path(result.trials[1].drafter), len(build.starts())
    data = drafter.read_bytes()
    drafter.unlink()
    if harm == "zero":
        drafter.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    for options in ({}, {"into": file}, {"into": file, "dry_run": True}, {"into": tmp_path / "new.ini"}):
        with pytest.raises(InputError, match=re.escape(said)):
            specdec.export(result, **options)
    assert not drafts(file) and len(build.starts()) == starts
    assert specdec.export(result, trial="none").command
