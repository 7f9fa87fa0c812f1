"""ik_llama.cpp. The real one runs if SPECDEC_TEST_IK_SERVER names its llama-server."""

import os

import pytest

import specdec
from specdec.engines.llamacpp.ik import IkServer
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError, InputError
from specdec.toolchain.llamacpp.binary import Binary
from tests.support.fake_builds import OLD_IK, fake_build
from tests.support.models import DEMO, write_json
from tests.support.servers import ONE_THREAD
from tests.support.serving_build import IK, ServingBuild
from tests.support.tiny_models import with_mtp_head

SERVER = os.environ.get("SPECDEC_TEST_IK_SERVER")
real = pytest.mark.skipif(not SERVER, reason="SPECDEC_TEST_IK_SERVER names no ik_llama.cpp server")
NEW_IK = "--port N\n--run-time-repack\n--spec-type SPEC[:k=v,...]\n types: none, draft, dflash, mtp, ngram-simple\n"


@pytest.fixture
def short(tmp_path):
    write_json(tmp_path / "prompts.json", ["Say this five times: the cat sat on the mat."])
    return {"prompts": tmp_path / "prompts.json", "max_tokens": 24, "passes": 2, "engine_flags": ONE_THREAD}


@real
def test_a_real_sweep_counts_rounds_and_leaves_no_log_behind(smol_gguf, short, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = specdec.sweep(DEMO, smol_gguf, server=SERVER, methods="dflash,ngram", n_max=[3], **short)
    assert result.engine.name == "ik_llama.cpp"
    assert [(trial.id, trial.error) for trial in result.trials] == [
        ("none", None),
        ("dflash-3", None),
        ("ngram-3", None),
    ]
    for trial in result.trials[1:]:
        assert len(trial.accepted_at) == 3
        assert trial.mean_accepted_length == pytest.approx(1 + sum(trial.accepted_at))
        assert trial.mean_accepted_length > 1
    assert not list(tmp_path.glob("*.log"))


@real
def test_p_min_shortens_mtp_drafts(smol_gguf, short, tmp_path):
    with_mtp_head(tmp_path / "mtp.gguf", smol_gguf)
    vary = {"p-min": [0, 0.99], "cache-type": ["q8_0"], "fit": [True]}
    result = specdec.sweep(target=tmp_path / "mtp.gguf", server=SERVER, methods="mtp", n_max=[3], vary=vary, **short)
    eager, wary = (sum(sample.drafted for sample in trial.samples) for trial in result.trials[1:])
    assert eager > wary > 0


@real
def test_a_drafter_in_llama_cpps_dialect_is_rewritten(smol_gguf, short):
    converted = specdec.convert(DEMO, smol_gguf).output
    result = specdec.sweep(converted, smol_gguf, server=SERVER, n_max=[3], **short)
    trial = result.trial("dflash-3")
    assert trial.mean_accepted_length > 1
    assert trial.drafter != str(converted) == result.inputs["drafter"].reference


@pytest.mark.parametrize(
    ("answer", "drafting"),
    [
        (NEW_IK, "--spec-type mtp:n_max=3,p_min=0.75"),
        (OLD_IK, "--multi-token-prediction --draft-max 3 --draft-p-min 0.75"),
    ],
)
def test_a_build_gets_the_flags_of_its_own_age(answer, drafting, tmp_path):
    engine = IkServer(Binary(fake_build(tmp_path / "ik", answer), "test"), tmp_path / "m.gguf", [], 4096)
    setting = Setting("trial", "mtp", 3, options={"p-min": 0.75, "cache-type": "q8_0", "fit": True})
    assert " ".join(engine.command(setting)).endswith(f"{drafting} --cache-type-k q8_0 --cache-type-v q8_0 --fit")


def test_a_build_without_dflash_is_refused(smol_gguf, tmp_path):
    with pytest.raises(ExternalError, match=r"ik_llama\.cpp without DFlash"):
        specdec.sweep(DEMO, smol_gguf, server=fake_build(tmp_path / "ik", OLD_IK))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine_flags": ["--spec-autotune"]}, "what the sweep controls"),
        ({"vary": {"p-min": [0, 0.5]}}, "only for MTP"),
        ({"concurrency": 2}, "one request at a time"),
    ],
)
def test_what_it_would_not_honour_is_refused(options, message, smol_gguf, tmp_path):
    with pytest.raises(InputError, match=message):
        specdec.sweep(DEMO, smol_gguf, server=fake_build(tmp_path / "ik", NEW_IK), **options)


def test_a_switch_varied_to_false_is_turned_off_on_ik(gguf_target, tmp_path):
    ik = ServingBuild(tmp_path / "ik", f"{IK}--cont-batching\n--no-cont-batching\n")
    vary = {"cont-batching": [True, False]}
    result = specdec.sweep(target=gguf_target, server=ik.path, n_max=[2], passes=2, vary=vary)
    assert result.engine.name == "ik_llama.cpp"
    for trial in result.trials:
        expected = "--cont-batching" if trial.settings["cont-batching"] else "--no-cont-batching"
        assert [word for word in trial.command if word.endswith("cont-batching")] == [expected]
    assert any("--no-cont-batching" in arguments for arguments in ik.starts())
