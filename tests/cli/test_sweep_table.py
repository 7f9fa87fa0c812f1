"""A sweep's result as the terminal shows it."""

import shlex

import pytest

import specdec
from specdec import storage
from specdec.cli.result_tables import render_sweep
from specdec.cli.terminal import Terminal
from specdec.commands.report import render
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.protocol import Setting
from specdec.results.result import Estimate
from specdec.toolchain.llamacpp.binary import named_server
from tests.support.results import NOISY, make_result


@pytest.fixture
def shown(capsys):
    def lines(result):
        render_sweep(Terminal(as_json=False), result)
        return capsys.readouterr().out.splitlines()

    return lines


def test_a_long_name_leaves_the_figures_within_80_columns(shown):
    result = make_result()
    result.recommendation.ties = []
    stack = result.trial("dflash-8")
    stack.id, stack.stack = "ngram-mod+dflash-8,spec-ngram-mod-n-match=12", ["ngram-mod"]
    lines = shown(result)
    rows = [line for line in lines if line.startswith(("trial ", "none ", "[4] "))]
    assert max(map(len, rows)) <= 80 and f"[4] {stack.id}" in rows
    assert [line[:3] for line in lines if "% mixed" in line] == ["[4]"]


def test_an_open_question_ends_with_the_verdict_and_what_may_settle_it(shown):
    result = make_result(speeds=NOISY | {"dflash-4": [45, 25]})
    result.recommendation.ties = ["none", "dflash-8"]
    facts = {"method": "dflash", "series": "dflash", "estimated_accepted_length": 2}
    result.estimates = [Estimate(id=f"dflash-{n}", n_max=n, estimated_speedup=1 / n, **facts) for n in range(9, 16)]
    lines = shown(result)
    assert [line.split()[0] for line in lines if "~" in line] == ["dflash-9"]
    verdict = " ".join("\n".join(lines).rpartition("\n\n")[2].split())
    assert verdict.startswith("Drafting was not shown to pay") and "too few to tell it from dflash-8." in verdict
    assert verdict.endswith("raise --budget or --passes.")


def test_a_guess_is_in_neither_the_table_nor_the_report(shown):
    result = make_result()
    facts = {"method": "dflash", "series": "dflash", "estimated_accepted_length": 2}
    result.estimates = [
        Estimate(id=f"dflash-{n}", n_max=n, estimated_speedup=9 / n, is_guessed=n == 9, **facts) for n in (9, 10)
    ]
    assert [line.split()[0] for line in shown(result) if "~" in line] == ["dflash-10"]
    report = render(specdec.report(result), "md")
    assert ("dflash-9" in report, "dflash-10" in report) == (False, True)


def test_a_gain_ends_with_its_command_unless_that_names_a_cached_file(shown):
    result = make_result()
    text = "\n".join(shown(result))
    assert shlex.split(text.partition("Run:")[2].replace("\\\n", "")) == result.trial("dflash-4").command
    assert shown(make_result(drafter=storage.cache_path("drafters", "d.gguf")))[-1].strip() == "specdec export"


def test_a_varied_length_stands_once_in_the_command(build, gguf_target):
    setting = Setting("any", "ngram", 4, options={"spec-ngram-simple-size-n": 12})
    command = LlamaServer(named_server(build.path), gguf_target, [], 512).command(setting)
    assert command.count("--spec-ngram-simple-size-n") == 1 and command[-1] == "12"
