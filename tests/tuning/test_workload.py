"""Which prompts a sweep sends."""

from specdec.tuning import workload
from specdec.tuning.prompts import Prompt

USER = {"role": "user", "content": "Hi"}


def test_a_long_file_is_sampled_across_its_categories():
    prompts = [Prompt((USER,), category) for category in "abcdef" for _ in range(80)]
    assert sorted(prompt.category for prompt in workload.sample_prompts(prompts)) == sorted("abcdef" * 4)
