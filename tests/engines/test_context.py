"""Prompts against the target's context."""

from dataclasses import replace

import pytest

import specdec
from specdec.engines.context import context_on
from specdec.engines.options import parse_options
from specdec.errors import InputError
from specdec.formats.reader import read_target
from specdec.sources.resolve import open_source
from specdec.workload.workload import Workload

LONG = "word " * 9000
THOUGHT = [{"role": "assistant", "content": f"<think>{LONG}</think>Yes."}, {"role": "user", "content": "Why?"}]


@pytest.fixture(scope="module")
def target(smol_folder):
    return read_target(open_source(smol_folder))  # it holds 8192 tokens


def context(target, **options):
    parsed = parse_options(**{"prompts": ["Hi"]} | options)
    return context_on(target, Workload(parsed), parsed)


@pytest.mark.parametrize(
    "options",
    [
        {"depth": 9000},
        {"depth": 2**22},
        {"prompts": ["Hi", LONG]},
        {"prompts": ["日本語" * 10**6]},
        {"system": LONG},
        {"depth": 3000, "context": 2048},
        {"depth": 3000, "engine_flags": ["-c", "2048"]},
    ],
)
def test_a_prompt_that_can_not_fit_is_refused(target, options):
    with pytest.raises(InputError, match=r"entry \d of the list does not fit .*context of (8,192|2,048) tokens"):
        context(target, **options)


@pytest.mark.parametrize(
    ("options", "tokens"),
    [
        ({}, 4096),
        ({"depth": 8000}, 8192),
        ({"prompts": ["international " * 7000]}, 8192),
        ({"prompts": [{"messages": THOUGHT}]}, 8192),
        ({"max_tokens": 2**20}, 8192),
        ({"depth": 9000, "context": 16384}, 16384),
        ({"depth": 9000, "engine_flags": ["-c", "16384"]}, 12288),
        ({"depth": 9000, "engine_flags": ["--rope-scale", "4"]}, 12288),
        ({"depth": 9000, "vary": "ctx-size=4096,16384"}, 12288),
    ],
)
def test_a_prompt_that_may_fit_gets_a_context_that_the_target_can_use(target, options, tokens):
    assert context(target, **options) == tokens


def test_tokens_of_several_words_are_allowed_for(target):
    vocabulary = replace(target.vocabulary, tokens=[*target.vocabulary.tokens, "ĠwordĠword"])
    assert context(replace(target, vocabulary=vocabulary), prompts=[LONG]) == 8192


def test_no_server_is_started_for_a_prompt_that_can_not_fit(build, gguf_target):
    with pytest.raises(InputError, match="does not fit"):
        specdec.sweep(target=gguf_target, server=build.path, depth=9000, context=4096)
    assert not build.starts()
