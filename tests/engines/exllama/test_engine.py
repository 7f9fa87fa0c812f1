"""Sweeps on a stand-in for ExLlamaV3: the plumbing, and the faults that a GPU can't be made to show."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import specdec
from specdec.engines.exllama.adapter import read_chat
from specdec.engines.exllama.worker import render_chat
from specdec.engines.options import parse_options
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError, InputError, RefusedError
from specdec.formats.reader import read_target
from specdec.search.sweep import prepared_sweep
from specdec.sources.resolve import open_source
from specdec.workload.requests import Request
from tests.support import cli
from tests.support.exllama import wide_drafter, wide_target
from tests.support.models import DEMO_EXL3, edit_json

MESSAGES = ({"role": "user", "content": "Say <b>日本語</b> {{ twice }}."},)


pytestmark = pytest.mark.usefixtures("exllama")


@pytest.fixture(scope="module")
def target(smol_folder, tmp_path_factory):
    return wide_target(smol_folder, tmp_path_factory.mktemp("models") / "target")


def sweep(drafter, target, **options):
    return specdec.sweep(drafter, target, **{"n_max": "2,4", "passes": 2, **options})


def test_an_exl3_drafter_runs_as_it_is_and_the_target_is_loaded_once(target, exllama):
    result = sweep(DEMO_EXL3, target)
    trial = result.trial("dflash-4")
    assert (result.engine.name, trial.drafter, trial.settings) == ("exllamav3", str(DEMO_EXL3), {"tap-shift": 0})
    assert (trial.mean_accepted_length, trial.acceptance_rate) == (2, 0.25)
    assert trial.accepted_at == pytest.approx([2 / 3, 1 / 3, 0, 0])
    assert (trial.tokens_per_second, trial.speedup) == pytest.approx((60, 2))
    assert exllama.calls("load").count("target") == 1
    assert exllama.calls("unload") == ["demo-exl3"]  # for the baseline's second pass


@pytest.mark.parametrize("better", [0, 1])
def test_an_open_tap_shift_is_measured_both_ways(target, exllama, tmp_path, better):
    exllama.be(better=better)
    result = sweep(wide_drafter(tmp_path / "drafter"), target, bits=4, n_max="4")
    assert result.recommendation.trial == f"dflash-shift{better}-4"
    config = json.loads(Path(result.trial(result.recommendation.trial).drafter, "config.json").read_text())
    assert config["dflash_config"]["tap_shift"] == better
    [advice] = result.notes
    assert f"2.00 tokens a round with tap_shift {better}, and 1.67" in advice
    assert advice.endswith(f"--tap-shift {better}")


def test_a_recipe_converts_sweeps_and_says_how_to_pin(target, tmp_path):
    wide_drafter(tmp_path / "drafter")
    (tmp_path / "r.toml").write_text(
        f'drafter = "drafter"\ntarget = "{target}"\n[convert]\nto = "exl3"\nbits = 4.0\n'
        '[sweep]\nn_max = [4]\npasses = 2\n[publish]\nexport = ["tabbyapi"]\n'
    )
    done = cli.specdec("run", tmp_path / "r.toml")
    assert done.returncode == 0, done.stderr
    assert "--tap-shift 0" in done.stdout
    (exported,) = (tmp_path / "out" / "r").glob("*.y*ml")
    assert "draft_num_tokens: 4" in exported.read_text()


def test_a_pin_that_an_old_version_ignores_is_kept_all_the_same(target, exllama):
    exllama.be("1.4.9", ignores_tap_shift=True)
    trial = sweep(DEMO_EXL3, target).trial("dflash-2")
    assert trial.error is None
    assert trial.drafter != str(DEMO_EXL3)


def test_a_trial_that_would_read_other_layers_fails(target, exllama):
    exllama.be("9.0.0", ignores_tap_shift=True)
    assert "[2, 11, 20, 28]" in sweep(DEMO_EXL3, target, methods="ngram").trial("dflash-2").error


def test_a_crash_or_a_lack_of_memory_costs_one_trial(target, exllama):
    exllama.be(faults={"2": "crash", "3": "memory"})
    errors = {trial.id: trial.error for trial in sweep(DEMO_EXL3, target, n_max="2,3,4").trials}
    assert "signal 11" in errors.pop("dflash-2")
    assert "memory ran out" in errors.pop("dflash-3")
    assert errors == {"none": None, "dflash-4": None}


def test_a_hung_engine_is_ended_and_the_next_setting_runs(target, exllama):
    exllama.be(faults={"2": "hang"})
    request = Request(MESSAGES, 8)
    with prepared_sweep(parse_options(drafters=DEMO_EXL3, target=target), False) as ready:
        engine = ready.prepared.engine
        with pytest.raises(ExternalError, match="did not answer"), engine.start(Setting("a", "ngram", 2)) as session:
            session.generate(replace(request, timeout=0.2))
        with engine.start(Setting("b", "ngram", 3)) as session:
            assert session.generate(request).measurement.drafted == 9


def test_cache_types_reach_the_engine(target, exllama):
    sweep(DEMO_EXL3, target, n_max="2", vary={"cache-type": ["FP16", "q4"], "draft-cache-type": ["q6"]})
    assert set(exllama.calls("cache")) == {"target 16", "target 4", "demo-exl3 6"}


@pytest.mark.parametrize(
    "options",
    [{"vary": {"p-min": [0.5]}}, {"vary": {"cache-type": ["q5_1"]}}, {"engine_flags": ["-ngl"]}, {"quant": "f16"}],
)
def test_settings_of_other_engines_are_refused_before_any_work(target, exllama, options):
    with pytest.raises(InputError, match="ExLlamaV3"):
        sweep(DEMO_EXL3, target, **options)
    assert exllama.calls("load") == []


def test_a_target_that_would_crash_the_kernels_is_refused(target, tmp_path):
    narrow = shutil.copytree(target, tmp_path / "narrow")
    edit_json(narrow / "config.json", hidden_size=576)
    with pytest.raises(RefusedError, match="multiple of 128"):
        sweep(None, narrow, engine="exllamav3")


def test_a_draft_model_with_other_token_ids_is_refused(target, tmp_path):
    other = shutil.copytree(target, tmp_path / "other")
    tokenizer = json.loads((other / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    ids |= {token: len(ids) + 99 - number for token, number in ids.items() if number >= 100}
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(RefusedError, match="token ids"):
        sweep(None, target, engine="exllamav3", draft_model=other)


THINKING = """{{ bos_token }}
{% for message in messages %}
    {% if tools %}{% break %}{% endif %}
    {%- generation %}{{ message | tojson }}{% endgeneration -%}
{% endfor %}
{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}"""


@pytest.mark.parametrize(("template", "thinking"), [(None, None), (THINKING, None), (THINKING, False)])
def test_prompts_are_rendered_as_transformers_renders_them(smol_folder, template, thinking):
    from transformers import AutoTokenizer

    chat = read_chat(read_target(open_source(smol_folder)))
    switches = {} if thinking is None else {"enable_thinking": thinking}
    expected = AutoTokenizer.from_pretrained(smol_folder).apply_chat_template(
        list(MESSAGES), chat_template=template, tokenize=False, add_generation_prompt=True, **switches
    )
    assert (
        render_chat(template or chat.template, Request(MESSAGES, 8, thinking=thinking).chat_fields(), chat.tokens)
        == expected
    )
