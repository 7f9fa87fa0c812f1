"""vLLM itself, on a GPU. It runs if SPECDEC_TEST_VLLM_SERVER names the `vllm` program.

SPECDEC_TEST_SMOL may name a local copy of SmolLM2-135M-Instruct, for a machine without the Hub.
"""

import os

import pytest

import specdec
from tests.support.models import DATA, DEMO, SMOL
from tests.support.results import drafting_by, make_result, words_seen_by_sh
from tests.support.servers import serving
from tests.support.variants import copy_of

SERVER = os.environ.get("SPECDEC_TEST_VLLM_SERVER")
pytestmark = pytest.mark.skipif(not SERVER, reason="SPECDEC_TEST_VLLM_SERVER names no vllm program")

# The authors' dflash 0.1.0 on the demo pair: data/prompts.json, greedy, 128 tokens, n-max 4.
REFERENCE_LENGTH = 1.962
# So that two servers fit beside each other, and start without compiling.
MODEST = ["--host", "127.0.0.1", "--gpu-memory-utilization", "0.2", "--enforce-eager"]


@pytest.fixture(scope="module")
def urls(internet, tmp_path_factory):
    """Of the exported baseline and the exported dflash-4."""
    result = drafting_by(make_result(), "dflash", str(copy_of(DEMO, tmp_path_factory.mktemp("my models") / "a b")))
    result.inputs["target"].reference = os.environ.get("SPECDEC_TEST_SMOL", SMOL)

    def start(trial):
        _, *arguments = words_seen_by_sh(specdec.export(result, "vllm", trial=trial).text)
        return serving([SERVER, *arguments, *MODEST], seconds=600)

    with start("none") as plain, start("dflash-4") as drafting:
        yield [str(plain.base_url), str(drafting.base_url)]


@pytest.mark.parametrize("concurrency", [1, 4])
def test_the_exported_command_drafts_as_well_as_the_authors_code(urls, concurrency):
    result = specdec.sweep(url=urls, prompts=DATA / "prompts.json", max_tokens=128, passes=2, concurrency=concurrency)
    plain, drafting = result.trials
    print(result.engine.version, plain.tokens_per_second, drafting.model_dump(exclude={"samples"}), result.warnings)
    assert (plain.error, drafting.error) == (None, None)
    assert (result.engine.name, plain.method, result.recommendation.baseline) == ("vLLM", "none", plain.id)
    assert drafting.n_max == len(drafting.accepted_at) == 4
    assert drafting.mean_accepted_length == pytest.approx(REFERENCE_LENGTH, rel=0.05)
