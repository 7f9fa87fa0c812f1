"""Which prompts a sweep sends."""

from specdec.tuning import workload
from specdec.tuning.options import parse_options
from specdec.tuning.prompts import Prompt

USER = {"role": "user", "content": "Hi"}


def test_a_long_file_is_sampled_across_its_categories():
    prompts = [Prompt((USER,), category) for category in "abcdef" for _ in range(80)]
    assert sorted(prompt.category for prompt in workload.sample_prompts(prompts)) == sorted("abcdef" * 4)


def test_unmeasured_prompts_are_the_rest_with_their_answers():
    entries = [{"prompt": f"Q{number % 40}", "response": f"A{number % 40}"} for number in range(80)]
    sent = {request.messages[0]["content"] for request in workload.Workload(parse_options(prompts=entries)).requests}
    rest = {prompt.messages[0]["content"]: prompt.answers for prompt in workload.unmeasured_prompts(entries)}
    assert rest == {f"Q{number}": (f"A{number}",) for number in range(40) if f"Q{number}" not in sent}
