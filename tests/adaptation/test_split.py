import json

import pytest

from specdec import progress
from specdec.adaptation.split import split_prompts
from specdec.engines.options import parse_options
from specdec.errors import InputError
from tests.support.adapting import varied_prompts


def split_of(prompts, **options):
    return split_prompts(parse_options(prompts=prompts, **options))


def texts(requests):
    return [request.messages[-1]["content"] for request in requests]


def own_texts(split):
    return texts(request for request, is_general in split.training if not is_general)


@pytest.mark.parametrize(
    "question",
    [
        lambda topic: f"Tell me all about {topic}",
        lambda topic: "".join(chr(0x4E00 + ord(letter)) for letter in topic),  # no spaces
        lambda topic: "You review code for a bank, and name each fault with its line. " * 20 + topic,
    ],
)
def test_no_near_duplicate_of_a_held_out_prompt_is_learnt_from(question):
    topics = [f"{topic} {topic[::-1]}" for topic in varied_prompts(60)]
    topic_of = {question(topic) + ending: topic for topic in topics for ending in ("", "!", " Thanks")}
    split = split_of([*topic_of, *topic_of])
    held_out, learnt = ({topic_of[text] for text in each} for each in (texts(split.held_out), own_texts(split)))
    assert len(held_out) == len(split.held_out) == 24
    assert learnt == set(topics) - held_out


def test_the_split_does_not_hang_on_the_files_order():
    prompts = varied_prompts(40)
    assert split_of(prompts) == split_of(prompts[::-1])


def test_general_text_is_mixed_in_and_judged_on_other_general_text():
    split = split_of(varied_prompts(200))
    general = texts(request for request, is_general in split.training if is_general)
    assert len(general) == len(split.training) // 5
    assert not set(general) & set(texts(split.general))


def test_requests_have_the_sampling_and_thinking_that_will_be_served(tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text("\n".join(json.dumps({"prompt": prompt, "top_p": 0.9}) for prompt in varied_prompts(30)))
    split = split_of(log, temperature=0.6, thinking=False)
    assert {request.temperature for request in (*split.judged, *(each for each, _ in split.training))} == {0.6}
    assert {request.thinking for request in split.requests} == {False}
    assert {request.top_p for request in split.held_out} == {0.9}


def test_few_prompts_are_warned_of_and_too_few_refused():
    events = []
    with progress.listening(events.append):
        split_of(varied_prompts(30))
    assert [event.kind for event in events if "24 to learn from. That is few" in event.message] == ["warning"]
    with pytest.raises(InputError, match=r"too few prompts(.|\n)*Of 10 different"):
        split_of(varied_prompts(10) * 50)
