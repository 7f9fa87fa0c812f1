"""What the server at hand can run."""

import os

import pytest

import specdec
from specdec.toolchain.llamacpp.source_tree import COMMIT
from tests.support.cli import specdec as run
from tests.support.dialects import in_dialect
from tests.support.fake_builds import CURRENT, OLD, OLD_IK, fake_build
from tests.support.findings import checks
from tests.support.models import edit_json


def test_a_target_whose_states_llama_cpp_keeps_to_itself(original, tiny_target, tmp_path):
    edit_json(tiny_target / "config.json", architectures=["Qwen2ForCausalLM"])
    assert checks(specdec.verify(original, tiny_target)) == {"hidden-states"}
    newer = fake_build(tmp_path / "newer", CURRENT)
    assert checks(specdec.verify(original, tiny_target, server=newer), "warning") == {"hidden-states"}
    assert specdec.verify(original, tiny_target, engine="ik").compatible


def test_the_server_that_specdec_built_is_known_when_named(original, tiny_target, tmp_path):
    edit_json(tiny_target / "config.json", architectures=["Qwen2ForCausalLM"])
    own = fake_build(tmp_path / "own", CURRENT.replace("(def)", f"(build 0, commit {COMMIT})"))
    assert checks(specdec.verify(original, tiny_target, server=own)) == {"hidden-states"}


def test_the_users_server_decides(sound, tiny_target, tmp_path):
    for_forks = in_dialect(sound, tmp_path / "fork.gguf", "dflash-draft")
    fork = fake_build(tmp_path / "fork", OLD_IK + "types: dflash")
    assert checks(specdec.verify(for_forks, tiny_target, server=fork)) == set()
    assert checks(specdec.verify(sound, tiny_target, server=fork)) == {"dialect"}
    old = fake_build(tmp_path / "old", OLD)
    assert checks(specdec.verify(sound, tiny_target, server=old)) == {"engine"}
    done = run("verify", sound, "--target", tiny_target, env={"PATH": f"{tmp_path / 'old'}{os.pathsep}{os.defpath}"})
    assert (done.returncode, "warning [engine]" in done.stdout) == (0, True)


@pytest.mark.skipif(
    "SPECDEC_TEST_OLD_SERVER" not in os.environ, reason="SPECDEC_TEST_OLD_SERVER names no old llama-server"
)
def test_a_real_build_from_before_dflash_is_too_old(sound, tiny_target):
    done = run("verify", sound, "--target", tiny_target, "--server", os.environ["SPECDEC_TEST_OLD_SERVER"])
    print(done.stdout)
    assert (done.returncode, "is too old" in done.stdout, "specdec engine install" in done.stdout) == (1, True, True)
