"""Sweeps and recipes that compare heads. The stand-in server answers "One two" to everything."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import specdec
from specdec.engines.options import parse_options
from specdec.errors import InputError, RefusedError
from specdec.formats.description import CONTROL
from specdec.formats.gguf_values import INT32, STRING, array
from specdec.own_files import sha256_of
from specdec.search.sweep import prepared_sweep
from specdec.workload.prompts import load_prompts
from tests.support.heads import ids_in
from tests.support.lettered import TOKENS, lettered_drafter, lettered_target
from tests.support.models import rewrite_gguf, write_json

# The lettered target's 100 tokens, some of them made words. Its other tokens are single bytes, which always stay.
WORDS = ["ab", "cd", *(f"x{letter}" for letter in "abcdefghijklmnopqrstuvwyz"), "ne"]
KEPT = [token for token in TOKENS if token[0].islower() and len(token) == 1]
VOCABULARY = [*TOKENS[:2], *KEPT, "Ġ", *(f"<{n}>" for n in range(len(TOKENS) - len(KEPT) - len(WORDS) - 3)), *WORDS]
ROWS = 3 + len(KEPT) + 2
BRIEF = {"n_max": 2, "passes": 2}


@pytest.fixture
def pair(tmp_path):
    types = [CONTROL if token.startswith("<|") else 1 for token in VOCABULARY]
    words = {"tokenizer.ggml.tokens": array(STRING, VOCABULARY), "tokenizer.ggml.token_type": array(INT32, types)}
    target = rewrite_gguf(lettered_target(tmp_path / "letters.gguf"), tmp_path / "target.gguf", words)
    return lettered_drafter(tmp_path / "drafter"), target


def words_of(file):
    return {VOCABULARY[token] for token in ids_in(file)} & set(WORDS)


def drafters_of(pair, build, **options):
    with prepared_sweep(parse_options(drafter=pair[0], target=pair[1], server=build.path, **options), False) as sweep:
        return {s.series: s.drafter for s in sweep.prepared.plan.settings if s.n_max}, sweep.prepared.inputs


def measured_and_not(count=30):
    """Questions, and the numbers of those that a sweep sends and of the others."""
    questions = [f"Q{number:02}" for number in range(count)]
    sent = {prompt.messages[0]["content"] for prompt in load_prompts(questions)}
    return questions, *([n for n in range(count) if (questions[n] in sent) == wanted] for wanted in (True, False))


def test_heads_and_types_combine_and_reach_reports_and_exports(pair, build):
    result = specdec.sweep(*pair, server=build.path, quant="q8_0,f16", draft_vocab=f"full,{ROWS}", **BRIEF)
    names = [f"dflash-{quant}{head}" for head in ("", f"-{ROWS}rows") for quant in ("q8_0", "f16")]
    assert [trial.id for trial in result.trials] == ["none", *(f"{name}-2" for name in names)]
    heads = [result.inputs[trial.drafter_input].head for trial in result.trials[1:]]
    assert [head and (head.rows, head.chosen_from) for head in heads] == [None, None, *[(ROWS, "nothing")] * 2]
    assert all(f" {name} " in result.notes[0] for name in names)

    cut = result.trials[-1]
    assert len(ids_in(cut.drafter)) == ROWS
    assert Path(cut.drafter).name in specdec.export(result, trial=cut.id).text
    assert f"head of {ROWS} rows" in " ".join(specdec.export(result, "vllm", trial=cut.id).notes)


def test_a_gguf_is_cut_too_and_a_cut_one_is_named_by_its_rows(pair, build):
    whole, cut = (specdec.convert(*pair, draft_vocab=rows).output for rows in ("full", ROWS))
    for drafters, options in (([whole], {"draft_vocab": ["full", ROWS]}), ([whole, cut], {})):
        files, _ = drafters_of((drafters, pair[1]), build, **options)
        assert list(files) == ["dflash", f"dflash-{ROWS}rows"]
        assert ids_in(files[f"dflash-{ROWS}rows"]) == ids_in(cut)


def test_no_row_comes_from_a_measured_question_or_answer(pair, build):
    questions, sent, others = measured_and_not()
    entries = [{"prompt": f"{question} xa,xa", "response": "xb,xb"} for question in questions]
    for number in others:
        entries[number] = {"prompt": f"{questions[number]} xy", "response": "xz"}
    turns = [("user", entries[sent[0]]["prompt"]), ("assistant", "xc,xc," * 9), ("user", "xd,xd," * 9)]
    entries[others[0]] = {"messages": [{"role": role, "content": text} for role, text in turns]}
    entries[others[1]]["response"] = "xb,xb"
    files, inputs = drafters_of(pair, build, draft_vocab=ROWS + 4, prompts=entries)
    assert words_of(*files.values()) == {"xy", "xz"}
    assert inputs["drafter"].head.chosen_from == "prompts" and not build.starts()


@pytest.mark.parametrize("prompts", [None, [{"prompt": "xa", "response": "xb"}]], ids=["built-in", "all measured"])
def test_without_other_prompts_the_rows_suit_no_text_and_nothing_is_generated(pair, build, prompts):
    files, inputs = drafters_of(pair, build, draft_vocab=ROWS, prompts=prompts)
    assert not words_of(*files.values()) and not build.starts()
    assert inputs["drafter"].head.chosen_from == "nothing"


def test_rows_from_generated_answers_are_saved_and_pinned(pair, build, tmp_path, monkeypatch):
    questions, _, others = measured_and_not()
    write_json(prompts := tmp_path / "prompts.json", questions)
    recipe, asked = tmp_path / "r.toml", {"prompts": prompts, "draft_vocab": f"full,{ROWS}", **BRIEF}
    result = specdec.sweep(*pair, server=build.path, save_recipe=recipe, **asked)
    requests = map(json.loads, (build.path.parent / "requests").read_text().splitlines()[: len(others)])
    assert [request["messages"][0]["content"] for request in requests] == [questions[number] for number in others]
    assert result.inputs["drafter-2"].head.chosen_from == "generated answers"
    assert words_of(result.trials[-1].drafter) == {"ne"}

    (rows,) = tmp_path.glob(f"r.{ROWS}rows-*.json")
    monkeypatch.setenv("SPECDEC_HOME", str(tmp_path / "another cache"))
    ran = specdec.run(recipe, server=build.path)
    assert [trial.id for trial in ran.result.trials] == [trial.id for trial in result.trials]
    assert sha256_of(Path(result.trials[-1].drafter)) in ran.outputs.values()
    assert tomllib.loads(recipe.with_suffix(".lock").read_text())["inputs"]["rows"]["files"] == {
        rows.name: sha256_of(rows)
    }
    write_json(rows, json.loads(rows.read_text())[:-1])
    with pytest.raises(RefusedError, match="inputs rows"):
        specdec.run(recipe, server=build.path)


def test_a_recipe_measures_the_heads_that_it_locks(pair, build, tmp_path, monkeypatch):
    write_json(tmp_path / "measured.json", ["Say xa"])
    write_json(tmp_path / "text.json", [{"prompt": "Say xa", "response": "xb"}, {"prompt": "xy", "response": "xz"}])
    shutil.copy(pair[1], tmp_path / "weights.gguf")
    (recipe := tmp_path / "r.toml").write_text(
        'drafter = "drafter"\ntarget = "target.gguf"\ntarget_weights = "weights.gguf"\n'
        f'[convert]\ndraft_vocab = ["full", {ROWS + 2}]\nprompts = "text.json"\n'
        '[sweep]\nprompts = "measured.json"\nn_max = [2]\npasses = 2\n[publish]\nreport = ["md"]\n'
    )
    ran = specdec.run(recipe, server=build.path)
    measured = [trial.drafter for trial in ran.result.trials[1:]]
    assert [sha256_of(Path(file)) for file in measured] == list(ran.outputs.values())
    assert words_of(measured[1]) == {"xy", "xz"}
    assert f"head cut to {ROWS + 2} rows" in (tmp_path / "out" / "r" / "report.md").read_text()

    monkeypatch.setenv("SPECDEC_HOME", str(tmp_path / "another cache"))
    assert specdec.run(recipe, server=build.path, locked=True).outputs == ran.outputs
    write_json(tmp_path / "text.json", ["xc"])
    with pytest.raises(RefusedError, match="inputs head_prompts"):
        specdec.run(recipe, server=build.path)


def test_a_head_that_cannot_be_made_is_refused_before_an_engine_is_looked_for(pair, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="can't be cut to 100 rows"):
        specdec.sweep(*pair, draft_vocab=100)
    with pytest.raises(InputError, match="--draft-vocab applies to a drafter"):
        specdec.sweep(target=pair[1], draft_vocab=50)
