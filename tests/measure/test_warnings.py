"""What makes a sweep's figures less sure."""

import calendar
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from specdec.engines import plan
from specdec.engines.live.chat import read_stream
from specdec.engines.protocol import Candidate, Reply, Setting
from specdec.measure.measurements import Measurements, Run, RunSpec
from specdec.measure.runner import Runner
from specdec.measure.warnings import find_warnings, is_looping
from specdec.results.result import Measurement, Sample
from specdec.workload.requests import Request

USER = {"role": "user", "content": "Hi"}
DFLASH = [Candidate("dflash", "dflash", 15)]


SONNET = "In the quiet of the night I wander,\nThinking of the days gone by.\n"
NO_LOOPS = {
    "steps": "".join(f"{i}. Take the next step.\n" for i in range(30)),
    "table": "| Number | Square | Cube |\n|---|---|---|\n" + "".join(f"| {i} | {i**2} | {i**3} |\n" for i in range(20)),
    "wide table": f"| {'Name':40} | {'Size':30} |\n|{'-' * 42}|{'-' * 32}|\n"
    + "".join(f"| {name:40} | {len(name):<30} |\n" for name in ("Ash", "Birch", "Cedar", "Oak", "Willow", "Yew")),
    "list": "".join(f"- {day}: a walk in the morning, then work.\n" for day in calendar.day_name),
    "code": "".join(
        f"    def get_{name}(self):\n        return self._values.get('{name}', None)\n\n"
        for name in ("name", "size", "colour", "owner", "weight", "price", "age")
    ),
}


@pytest.mark.parametrize(
    "text",
    [
        "Well. " + "I am not sure about that. " * 8 + "I am",
        SONNET + "".join(f"And in the silence, I find my peace{end}\n" for end in ",.,;,.,.") + "So ends my song.",
    ],
)
def test_an_answer_that_repeats_a_line_is_looping(text):
    assert is_looping(text)


@pytest.mark.parametrize("kind", NO_LOOPS)
def test_tables_lists_and_code_are_not_looping(kind):
    assert not is_looping(NO_LOOPS[kind])


@pytest.mark.parametrize(
    ("sample", "run", "expected"),
    [
        ({}, {}, None),
        ({"looping": True}, {}, "line 7 of the prompts repeats itself"),
        ({"text_digest": "other"}, {}, "Greedy output differs"),
        ({"seconds": 2}, {}, "slowed"),
        ({}, {"others_cpu_share": 0.9}, "busy"),
        ({}, {"throttled": True}, "throttled"),
        ({}, {"placement": "20/31 layers on GPU"}, "placed the target differently"),
    ],
)
def test_each_warning_has_its_cause(sample, run, expected):
    measurements = Measurements(plan.make_plan(DFLASH, [2], {}).settings)
    counts = {"prompt": 0, "prompt_tokens": 9, "prompt_seconds": 1, "tokens": 99, "timed_tokens": 98}
    for number, name in enumerate(["none", "dflash-2"] * 2):
        odd = number == 3
        made = Sample(start=number // 2, **counts, **{"seconds": 1, "text_digest": "same"} | (sample if odd else {}))
        extra = {"placement": "31/31 layers on GPU"} | (run if odd else {})
        measurements.add(Run(trial=name, pass_number=number // 2, seconds=1, samples=[made], **extra))
    warnings = list(find_warnings(measurements, ["line 7", "line 9"], repeatable=True))
    assert [expected in warning for warning in warnings] == ([True] if expected else [])


def test_room_for_a_drafter_is_no_flaw():
    measurements = Measurements(plan.make_plan(DFLASH, [2], {}).settings)
    counts = {"prompt": 0, "prompt_tokens": 9, "prompt_seconds": 1, "tokens": 99, "timed_tokens": 98, "seconds": 1}
    for start in range(2):
        for name, place in (("none", "31/31 layers on GPU"), ("dflash-2", "20/31 layers on GPU")):
            made = Sample(start=start, text_digest="same", **counts)
            measurements.add(Run(trial=name, pass_number=start, seconds=1, samples=[made], placement=place))
    assert list(find_warnings(measurements, ["line 7", "line 9"], repeatable=True)) == []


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

    runner = Runner(SimpleNamespace(start=start, command=lambda setting: []), [Request((USER,), 8)])
    first, second = (runner.run(RunSpec(Setting(name, "none", 0), 0, [0])).samples[0] for name in ("first", "second"))
    assert (first.text_digest == second.text_digest) == is_same


@pytest.mark.parametrize(
    ("message", "share"),
    [
        ({"content": "Four."}, 0),
        ({"content": None, "reasoning_content": "Let me see"}, 1),
        ({"content": "x", "reasoning": "abc"}, 0.75),
        ({"content": "\n<think>Let me see"}, 1),
        ({"content": "Hm</think>Four, yes."}, 0.5),
        ({"reasoning_content": "Hm", "tool_calls": [{"function": {"name": "open", "arguments": "{}"}}]}, 0.25),
    ],
)
def test_the_share_of_reasoning(message, share):
    timings = {"prompt_n": 1, "prompt_ms": 1, "predicted_n": 9, "predicted_ms": 1}
    assert read_stream([(0, {"choices": [{"delta": message}], "timings": timings})]).reasoning_share == share


@pytest.mark.parametrize(("shares", "is_warned"), [((1, 0.9), True), ((1, 0), False)])
def test_answers_that_are_nearly_all_reasoning_are_warned_of(shares, is_warned):
    measurements = Measurements(plan.make_plan(DFLASH, [2], {}).settings)
    same = {"start": 0, "prompt_tokens": 9, "prompt_seconds": 1, "tokens": 99, "timed_tokens": 98, "seconds": 1}
    samples = [Sample(**same, prompt=i, text_digest="", reasoning_share=share) for i, share in enumerate(shares)]
    measurements.add(Run(trial="none", pass_number=0, seconds=1, samples=samples))
    warnings = find_warnings(measurements, ["line 7", "line 9"], repeatable=True)
    assert any("95% of the measured tokens were reasoning" in line for line in warnings) == is_warned
