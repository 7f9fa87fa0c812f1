"""llama-cpp-python. The real one runs if SPECDEC_TEST_LLAMA_PYTHON names a Python that has it."""

import os
import subprocess
import venv

import pytest

import specdec
from specdec.engines.llama_python import arguments
from specdec.engines.llama_python.engine import measure
from specdec.errors import ExternalError, InputError
from tests.support.models import DEMO, write_json
from tests.support.servers import ONE_THREAD

PYTHON = os.environ.get("SPECDEC_TEST_LLAMA_PYTHON")
real = pytest.mark.skipif(not PYTHON, reason="SPECDEC_TEST_LLAMA_PYTHON names no Python with llama-cpp-python")


@real
def test_prompt_lookup_is_swept_and_the_command_loads_it(smol_gguf, tmp_path):
    # Longer than one batch, which is where the library's own room for logits ends.
    write_json(tmp_path / "prompts.json", ["Say this five times: the cat sat on the mat."])
    flags = [*ONE_THREAD, "-b", "32"]
    workload = {"prompts": tmp_path / "prompts.json", "max_tokens": 24, "passes": 2, "engine_flags": flags}
    result = specdec.sweep(target=smol_gguf, python=PYTHON, n_max=[4], **workload)
    plain, lookup = result.trials
    assert (result.engine.name, plain.error, lookup.error) == ("llama-cpp-python", None, None)
    assert plain.acceptance_rate is None and 0 < lookup.acceptance_rate <= 1
    assert all(sample.prompt_tokens > 32 for sample in lookup.samples)
    typed = "print('drafts', llm.draft_model.num_pred_tokens)\n"
    assert "drafts 4" in subprocess.run(lookup.command, input=typed, capture_output=True, text=True, check=True).stdout


@real
def test_what_the_library_would_ignore_or_cant_do_is_explained(smol_gguf):
    with pytest.raises(InputError, match="n_cpu_moe"):
        specdec.sweep(target=smol_gguf, python=PYTHON, vary={"n-cpu-moe": [1, 2]})
    with pytest.raises(ExternalError, match="context"):
        specdec.sweep(target=smol_gguf, python=PYTHON, n_max=[2], depth=600, context=64, engine_flags=ONE_THREAD)


def test_dflash_is_refused_with_the_way_to_run_it(smol_gguf):
    with pytest.raises(InputError, match=r"no DFlash(.|\n)*llama-server"):
        specdec.sweep(DEMO, smol_gguf, engine="llama-cpp-python")


def test_an_environment_without_it_gets_the_install_command(smol_gguf, tmp_path):
    venv.create(tmp_path / "bare", symlinks=os.name != "nt")
    with pytest.raises(InputError, match=r"bare.* -m pip install llama-cpp-python"):
        specdec.sweep(target=smol_gguf, python=tmp_path / "bare")


def test_drafts_are_accepted_as_far_as_the_answer_follows_them():
    drafts = [(1, [11, 12, 99]), (4, [98]), (5, [15, 16, 17])]  # the answer ends inside the last one
    counts = measure(
        {
            "tokens": [10, 11, 12, 13, 14, 15, 16],
            "drafts": drafts,
            "prompt_tokens": 3,
            "prompt_seconds": 1,
            "seconds": 1,
        }
    )
    assert (counts.rounds, counts.drafted, counts.accepted, counts.accepted_at) == (3, 7, 3, [2, 1, 0])


def test_flags_become_arguments():
    given = arguments.from_flags(["-ngl", "-1", "--flash-attn", "-ctk", "Q8_0", "--use_mmap=false", "-tb", "2"])
    assert given == {"n_gpu_layers": -1, "flash_attn": True, "type_k": 8, "use_mmap": False, "n_threads_batch": 2}


@pytest.mark.parametrize("words", [["8"], ["-ctk", "q3"], ["-fa", "auto"]])
def test_bad_flags_are_refused(words):
    with pytest.raises(InputError):
        arguments.from_flags(words)
