"""Prompt formats, options and warnings, without an engine."""

import json
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from specdec.engines.protocol import Candidate, Measurement, Reply, Request, Setting
from specdec.errors import InputError, OutOfMemoryError
from specdec.tuning import plan, workload
from specdec.tuning.doubts import find_doubts, is_looping
from specdec.tuning.evidence import Evidence, Visit
from specdec.tuning.fitting import fit_experts
from specdec.tuning.prompts import Prompt, load_prompts
from specdec.tuning.result import Sample
from specdec.tuning.runner import Runner
from specdec.tuning.schedule import Order

USER = {"role": "user", "content": "Hi"}
DFLASH = [Candidate("dflash", "dflash", 15)]


@pytest.mark.parametrize(
    "entry",
    [
        "Hi",
        {"prompt": "Hi"},
        {"messages": [USER, {"role": "assistant", "content": "Hello"}]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]},
        {"custom_id": "1", "body": {"messages": [USER]}},
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]},
        {"question_id": 1, "turns": ["Hi", "And then?"]},
    ],
)
@pytest.mark.parametrize("name", ["p.json", "p.jsonl"])
def test_prompt_formats(tmp_path, entry, name):
    text = json.dumps([entry] * 2, indent=1) if name == "p.json" else f"{json.dumps(entry)}\n\n" * 2
    (tmp_path / name).write_text(text)
    assert load_prompts(tmp_path / name) == [Prompt((USER,))] * 2


@pytest.mark.parametrize(
    ("text", "named"),
    [('"Hi"\n{"prompt": \n', "line 2"), ('"Hi"\n{"other": 1}\n', "line 2"), ("[1]", "entry 1"), ("\n", "no prompts")],
)
def test_a_bad_prompt_is_named(tmp_path, text, named):
    (tmp_path / "p.jsonl").write_text(text)
    with pytest.raises(InputError, match=named):
        load_prompts(tmp_path / "p.jsonl")


def test_a_long_file_is_sampled_across_its_categories():
    prompts = [Prompt((USER,), category) for category in "abcdef" for _ in range(80)]
    assert sorted(prompt.category for prompt in workload.sample_prompts(prompts)) == sorted("abcdef" * 4)


def test_what_users_type():
    assert plan.parse_n_max("1-3, 8") == [1, 2, 3, 8]
    assert [plan.parse_budget(text) for text in ("90", "1.5 min", "2H")] == [90, 90, 7200]
    typed = plan.parse_variations(["p_min=0, 0.5", "--tensor-split=1,1|3,1", "no-mmap=true,false"])
    assert typed == {"p-min": [0, 0.5], "tensor-split": ["1,1", "3,1"], "no-mmap": [True, False]}
    for parse, text in ((plan.parse_n_max, "4-2"), (plan.parse_budget, "soon"), (plan.parse_variations, ["p-min"])):
        with pytest.raises(InputError):
            parse(text)


def test_an_option_multiplies_only_the_trials_that_it_concerns():
    settings = plan.make_plan([*DFLASH, Candidate("ngram", "ngram", 16)], [2], {"p-min": [0, 0.5]}).settings
    assert [setting.id for setting in settings] == ["none", "dflash-2,p-min=0", "dflash-2,p-min=0.5", "ngram-2"]


def test_the_fewest_expert_layers_that_fit_are_found_for_each_method():
    """A stand-in, since a CPU has no memory limit that moving experts would relieve."""

    @contextmanager
    def start(setting):
        if setting.options["n-cpu-moe"] < 17 + setting.n_max:
            raise OutOfMemoryError("full")
        yield SimpleNamespace(generate=lambda request: None)

    settings = plan.make_plan(DFLASH, [2, 4], {"n-cpu-moe": ["auto"]})
    fitted = fit_experts(settings, SimpleNamespace(start=start), 40, Request((), 8))
    assert [setting.options["n-cpu-moe"] for setting in fitted.settings] == [17, 21, 21]


def test_loops_are_told_from_lists():
    assert is_looping("Well. " + "I am not sure about that. " * 8 + "I am")
    assert not is_looping("".join(f"{i}. Take the next step.\n" for i in range(30)))


@pytest.mark.parametrize(
    ("sample", "visit", "expected"),
    [
        ({}, {}, None),
        ({"looping": True}, {}, "repeats itself"),
        ({"text_digest": "other"}, {}, "Greedy output differs"),
        ({"seconds": 2}, {}, "slowed"),
        ({}, {"others_cpu_share": 0.9}, "busy"),
        ({}, {"throttled": True}, "throttled"),
        ({}, {"placement": "20/31 layers on GPU"}, "placed the target differently"),
    ],
)
def test_each_warning_has_its_cause(sample, visit, expected):
    evidence = Evidence(plan.make_plan(DFLASH, [2], {}), 1)
    counts = {"prompt": 0, "prompt_tokens": 9, "prompt_seconds": 1, "tokens": 99, "timed_tokens": 98}
    for number, name in enumerate(["none", "dflash-2"] * 2):
        odd = number == 3
        made = Sample(start=number // 2, **counts, **{"seconds": 1, "text_digest": "same"} | (sample if odd else {}))
        extra = {"placement": "31/31 layers on GPU"} | (visit if odd else {})
        evidence.add(Visit(trial=name, pass_number=number // 2, seconds=1, samples=[made], **extra))
    warnings = list(find_doubts(evidence, evidence.comparison(), repeatable=True))
    assert [expected in warning for warning in warnings] == ([True] if expected else [])


@pytest.mark.parametrize(
    ("text", "tokens", "is_same"),
    [("one two", 8, True), ("one two three four", 8, True), ("one too", 8, False), ("one two", 5, False)],
)
def test_an_answer_that_is_only_cut_elsewhere_is_the_same_answer(text, tokens, is_same):
    def start(setting):
        counts = {"prompt_tokens": 1, "prompt_seconds": 1, "timed_tokens": 4, "seconds": 1}
        said, count = (text, tokens) if setting.id == "second" else ("one two three", 8)
        reply = Reply(said, Measurement(tokens=count, **counts))
        return nullcontext(SimpleNamespace(generate=lambda request: reply, placement=None))

    runner = Runner(SimpleNamespace(start=start), [Request((USER,), 8)])
    first, second = (runner.visit(Order(Setting(name, "none", 0), 0, [0])).samples[0] for name in ("first", "second"))
    assert (first.text_digest == second.text_digest) == is_same
