import json
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

import specdec
from specdec.errors import InputError, RefusedError
from specdec.exports.deployment import comments
from specdec.exports.table import SERVERS
from specdec.results.result import Estimate, steps_of
from tests.support import cli
from tests.support.exllama import wide_drafter
from tests.support.models import DEMO, header_of
from tests.support.results import COMMIT, HOSTILE, LOSING, drafting_by, make_result, saved, words_seen_by_sh
from tests.support.variants import as_dflash2

TARGET = "/models/My Model-Q4_K_M.gguf"


def on_exllama(result):
    result.engine.name = "exllamav3"
    for trial in result.trials:
        trial.command, trial.settings = [], trial.settings | {"tap-shift": 1}
    return result


def test_the_command_is_the_measured_one_and_nothing_else_is_printed(tmp_path):
    result = make_result(engine_flags=["-c", "8192", "--chat-template-kwargs", '{"a":\t1}'], settings={"p-min": 0.5})
    done = cli.specdec("export", saved(result, tmp_path / "r.json"), "--for", "llama-server", "--allow", "flags")
    assert shlex.split(done.stdout) == result.trial("dflash-4").command
    assert "temperature 0" in done.stderr


def with_notes(exported):
    """Where the format has no comments, they are shown beside it."""
    return exported.text if SERVERS[exported.server].has_comments else comments(exported.notes)


@pytest.mark.parametrize("server", SERVERS)
def test_settings_say_that_their_gain_was_measured_greedily(server):
    result = make_result()
    assert "# Measured at temperature 0." in with_notes(specdec.export(result, server))
    assert "temperature" not in specdec.export(result, server, trial="none").text
    result.workload.temperature = 0.7
    assert "temperature" not in specdec.export(result, server).text


def test_without_a_gain_the_baseline_is_exported_and_the_best_drafting_trial_named():
    exported = specdec.export(make_result(speeds=LOSING), "ollama")
    assert "DRAFT" not in exported.text and "draft_num_predict 0" in exported.text
    assert any("--trial dflash-4" in note for note in exported.notes)


def test_the_ini_has_every_flag_under_its_long_name():
    flags = ["-c", "4096", "--mlock", "-ot", "a=CPU", "-ot", "b=CPU", "--seed", "-1"]
    text = specdec.export(make_result(engine_flags=flags, settings={"split-mode": "tensor"}), "router-ini").text
    assert text.partition("\n")[2] == (
        f"[My-Model-Q4_K_M]\nmodel = {TARGET}\nspec-draft-model = /models/d.gguf\nspec-type = draft-dflash\n"
        "spec-draft-n-max = 4\nctx-size = 4096\nmlock = true\noverride-tensor = a=CPU,b=CPU\nseed = -1\n"
        "split-mode = tensor\n"
    )


def test_llama_swap_gets_the_command_and_its_port():
    result = make_result()
    (entry,) = yaml.safe_load(specdec.export(result, "llama-swap").text)["models"].values()
    program, *flags = result.trial("dflash-4").command
    assert shlex.split(entry["cmd"]) == [program, "--port", "${PORT}", *flags]


@pytest.mark.parametrize("server", SERVERS)
def test_only_other_engines_are_marked(server):
    exported = specdec.export(make_result(engine_flags=["-c", "4096", "--mlock"]), server)
    is_same_engine = server in ("llama-server", "router-ini", "llama-swap")
    assert exported.measured == is_same_engine
    assert with_notes(exported).startswith("# Not measured on") != is_same_engine
    assert ("not carried over: --mlock" in with_notes(exported)) != is_same_engine


def test_settings_pass_between_llama_cpp_and_ik():
    result = make_result(settings={"p-min": 0.75, "cache-type": "q8_0"})
    ik = specdec.export(result, "ik").command
    shared = ["-c", "4096", "-np", "1", "-ctk", "q8_0", "-ctv", "q8_0"]
    assert ik[1:] == ["-m", TARGET, "-md", "/models/d.gguf", "--spec-type", "dflash:n_max=4,p_min=0.75", *shared]
    result.engine.name, result.trial("dflash-4").command = "ik_llama.cpp", ik
    assert specdec.export(result, "ik").measured
    drafting = ["--spec-type", "draft-dflash", "--spec-draft-n-max", "4", "--spec-draft-p-min", "0.75"]
    assert specdec.export(result, "llama-server").command[5:] == [*drafting, *shared]


def test_the_other_gguf_engine_gets_a_drafter_that_it_can_load(smol_gguf):
    assert "specdec repair /models/d.gguf" in specdec.export(make_result(), "ik").text
    result = make_result(smol_gguf, specdec.convert(DEMO, smol_gguf).output)
    drafter = specdec.export(result, "ik").command[4]
    assert header_of(Path(drafter)).require("general.architecture", str) == "dflash-draft"


def test_of_several_builds_the_trials_own_counts_as_measured():
    result = make_result()
    result.engine.name, result.trial("none").engine = "several engines", "ik_llama.cpp"
    servers = ("ik", "llama-swap", "llama-server")
    assert [specdec.export(result, server, trial="none").measured for server in servers] == [True, True, False]


def test_vllm_and_sglang_get_the_original_drafter_and_their_own_count():
    result = make_result()
    result.inputs["target"].reference = f"lab/X@{COMMIT}"
    vllm, sglang = (words_seen_by_sh(specdec.export(result, server).text) for server in ("vllm", "sglang"))
    assert vllm[:5] == ["vllm", "serve", "lab/X", "--revision", COMMIT]
    config = {"method": "dflash", "model": "lab/X-DFlash", "revision": COMMIT, "num_speculative_tokens": 4}
    assert json.loads(vllm[-1]) == config
    assert sglang[-8:] == [
        *("--speculative-algorithm", "DFLASH", "--speculative-draft-model-path", "lab/X-DFlash"),
        *("--speculative-draft-model-revision", COMMIT, "--speculative-num-draft-tokens", "5"),
    ]


@pytest.mark.parametrize(
    ("method", "vllm_method", "sglang_flags"),
    [
        ("dflash2", "dflash", {"algorithm": "DFLASH"}),
        ("dspark", "dspark", {"algorithm": "DSPARK", "dspark-block-size": "4"}),
        ("draft", "draft_model", {"algorithm": "STANDALONE", "num-steps": "4", "eagle-topk": "1"}),
        ("mtp", "mtp", {"algorithm": "NEXTN", "num-steps": "4", "eagle-topk": "1"}),
    ],
)
def test_vllm_and_sglang_draft_by_each_method_from_the_measured_commit(method, vllm_method, sglang_flags):
    drafter = {} if method == "mtp" else {"model": "lab/D"}
    result = drafting_by(make_result(), method, drafter and f"lab/D@{COMMIT}")
    result.inputs["target"].reference = f"lab/X@{COMMIT}"
    vllm, sglang = (specdec.export(result, server).command for server in ("vllm", "sglang"))
    assert json.loads(vllm[-1]) == {"method": vllm_method, "revision": COMMIT, "num_speculative_tokens": 4} | drafter
    given = {flag.removeprefix("--speculative-"): value for flag, value in pairwise(sglang) if "--spec" in flag}
    assert given.pop("draft-model-path", None) == drafter.get("model")
    assert given == sglang_flags | {"draft-model-revision": COMMIT, "num-draft-tokens": "5"}


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_a_repositorys_subfolder_is_not_passed_off_as_a_repository(server):
    result = make_result()
    result.inputs["target"].reference = f"lab/X/bf16@{COMMIT}"
    assert "TARGET" in specdec.export(result, server).command
    with pytest.raises(RefusedError, match="original safetensors"):
        specdec.export(drafting_by(result, "dflash", f"lab/X/dflash@{COMMIT}"), server)


def test_ollama_gets_the_context_of_one_request():
    text = specdec.export(make_result(engine_flags=["-c", "8192", "-np", "2", "-t", "3"]), "ollama").text
    assert "OLLAMA_NUM_PARALLEL=2" in text
    assert [line for line in text.splitlines() if not line.startswith("#")] == [
        *(f'FROM "{TARGET}"', "DRAFT /models/d.gguf"),
        *("PARAMETER draft_num_predict 4", "PARAMETER num_ctx 4096", "PARAMETER num_thread 3"),
    ]


def won_with_p_min(estimated):
    """As tune leaves it: one trial that drafts, and estimates of each length without p-min."""
    result = make_result()
    winner = result.trial("dflash-4")
    winner.series, winner.settings = "dflash,p-min=0.5", {"p-min": 0.5}
    winner.command += ["--spec-draft-p-min", "0.5"]
    winner.speedup, winner.speedup_interval, winner.speed_by_start = 1.4, (1.3, 1.5), []
    result.trials, result.recommendation.leader = [result.trial("none"), winner], winner.id
    common = {"method": "dflash", "estimated_accepted_length": 2}
    result.estimates = [
        Estimate(id=f"{series}-{n}", series=series, n_max=n, estimated_speedup=speedup, **common)
        for series, n, speedup in [*(("dflash", *item) for item in estimated.items()), ("another", 7, 9.0)]
    ]
    return result


def test_a_server_without_p_min_gets_the_length_that_is_best_without_it():
    result = won_with_p_min({1: 1.1, 2: 1.25, 4: 1.2})
    exported = specdec.export(result, "ollama")
    assert (exported.n_max, exported.measured) == (2, False)
    assert "draft_num_predict 2\n" in exported.text and "p-min 0.5" in exported.text and "1.25x" in exported.text
    assert specdec.export(result, "vllm").n_max == 2
    assert specdec.export(result, "ik").n_max == 4
    with pytest.raises(RefusedError, match="can't express --spec-draft-p-min"):
        specdec.export(result, "ollama", trial="dflash-4")


def test_drafting_that_pays_only_with_p_min_is_not_exported_without_it():
    with pytest.raises(RefusedError, match=r"(?s)does not pay without.*0\.90x"):
        specdec.export(won_with_p_min({1: 0.9, 2: 0.8}), "ollama")


def test_without_other_figures_the_length_is_that_of_the_drafts_that_p_min_left():
    result = won_with_p_min({})
    for sample in result.trial("dflash-4").samples:
        sample.drafted = 3 * steps_of(sample)
    assert specdec.export(result, "ollama").n_max == 3


def test_tabbyapi_gets_the_measured_folders_and_caches():
    result = on_exllama(make_result("/m/27B", "/d/x-exl3", ["--ctx-size", "1000"], settings={"cache-type": "q4"}))
    result.inputs["drafter"].file = "/d/the-other-tap-shift"
    exported = specdec.export(result, "tabbyapi")
    assert exported.measured
    assert yaml.safe_load(exported.text) == {
        "model": {"model_dir": "/m", "model_name": "27B", "max_seq_len": 1000, "cache_size": 1024, "cache_mode": "Q4"},
        "draft_model": {
            "draft_mode": "model",
            "draft_model_dir": "/d",
            "draft_model_name": "x-exl3",
            "draft_num_tokens": 4,
        },
    }


@pytest.mark.parametrize(
    ("server", "changes", "named"),
    [
        ("router-ini", {"target": "/m/#1/a.gguf"}, "#1"),
        ("router-ini", {"drafter": "/m/a;b.gguf"}, "a;b"),
        ("router-ini", {"target": "/m/a\n[b]\nc.gguf"}, "[b]"),
        ("router-ini", {"engine_flags": ["--control-vector-layer-range", "1", "2"]}, "layer-range"),
        ("llama-swap", {"target": "/m/${env.HF_TOKEN}.gguf"}, "HF_TOKEN"),
        ("llama-swap", {"target": "/m/a\nb.gguf"}, "b.gguf"),
        ("ollama", {"target": '/m/a"b.gguf'}, "b.gguf"),
        ("ollama", {"settings": {"spec-draft-n-min": 2}}, "n-min"),
        ("vllm", {"engine_flags": ["--draft-p-min", "0.5"]}, "p-min"),
        ("ik", {"settings": {"split-mode": "tensor"}}, "split-mode"),
        ("tabbyapi", {"settings": {"cache-type": "iq4_nl"}}, "iq4_nl"),
        ("tabbyapi", {"settings": {"draft-cache-type": "q5_0"}}, "draft cache of 5,5"),
        ("llama-server", {"synthetic": True}, "synthetic"),
    ],
)
def test_what_a_format_cannot_express_is_refused(server, changes, named):
    with pytest.raises(RefusedError) as refusal:
        specdec.export(make_result(**changes), server, allow="flags")
    assert named in refusal.value.message


def test_files_of_the_wrong_format_are_refused():
    with pytest.raises(RefusedError, match="loads GGUF"):
        specdec.export(on_exllama(make_result("/m/27B", "/d/x")), "llama-server")
    result = make_result()
    result.inputs["drafter"].reference = "/models/d.gguf"
    with pytest.raises(RefusedError, match="original safetensors"):
        specdec.export(result, "vllm")


def test_without_a_baseline_the_user_must_choose():
    result = make_result()
    result.trial("none").error, result.recommendation.baseline = "it crashed", None
    with pytest.raises(RefusedError, match="--trial among: dflash-2"):
        specdec.export(result)
    assert specdec.export(result, trial="dflash-2").n_max == 2


@pytest.mark.parametrize("verb", [specdec.export, specdec.report, specdec.run])
def test_an_unknown_users_home_is_just_a_missing_path(verb):
    with pytest.raises(InputError, match="no-such-user"):
        verb("~no-such-user/x")


def test_only_a_measured_trial_is_exported():
    result = make_result()
    result.trial("dflash-8").error = "it ran out of memory"
    result.estimates = [
        Estimate(id="dflash-5", method="dflash", n_max=5, estimated_speedup=2, estimated_accepted_length=2)
    ]
    with pytest.raises(RefusedError, match="out of memory"):
        specdec.export(result, trial="dflash-8")
    with pytest.raises(InputError, match="only estimated"):
        specdec.export(result, trial="dflash-5")
    with pytest.raises(InputError, match="none, dflash-2"):
        specdec.export(result, trial="4")


def test_a_hostile_name_stays_text_for_every_server():
    name = HOSTILE.replace("/", "").replace(";", "")
    path = f"/m/{name}.gguf"
    result = make_result(path, path, ["--alias", HOSTILE.replace(";", "")])
    result.inputs["drafter"].reference = f"/m/{name}"
    texts = {server: specdec.export(result, server, allow="flags").text for server in SERVERS if server != "ollama"}
    assert words_seen_by_sh(texts["llama-server"]) == result.trial("dflash-4").command
    assert words_seen_by_sh(texts["ik"])[2] == path
    assert json.loads(words_seen_by_sh(texts["vllm"])[-1])["model"] == f"/m/{name}"
    assert f"/m/{name}" in words_seen_by_sh(texts["sglang"])
    assert f"\nmodel = {path}\n" in texts["router-ini"]
    (entry,) = yaml.safe_load(texts["llama-swap"])["models"].values()
    assert path in shlex.split(entry["cmd"])
    tabby = yaml.safe_load(specdec.export(on_exllama(make_result(f"/m/{name}", "/d/x")), "tabbyapi").text)
    assert tabby["model"]["model_name"] == name


@pytest.mark.parametrize(
    "content",
    [
        make_result().model_dump_json().replace('"top_p":1.0', '"top_p":NaN'),
        "",
        "[]",
        '{"format": 2}',
        '{"trials": 3}',
        "model = 1",
    ],
    ids=len,
)
def test_a_file_that_is_no_result_gets_one_message(tmp_path, content):
    (tmp_path / "r.json").write_text(content)
    assert "r.json" in cli.specdec_json("export", tmp_path / "r.json", status=2)["error"]["message"]


def test_a_dflash2_sweep_on_exllama_exports_to_tabbyapi(exllama_target, tmp_path):
    result = specdec.sweep(as_dflash2(wide_drafter(tmp_path / "drafter")), exllama_target, bits=16, n_max=[2], passes=2)
    assert result.recommendation.method == "dflash2"
    draft = yaml.safe_load(specdec.export(result, "tabbyapi").text)["draft_model"]
    assert (draft["draft_mode"], draft["draft_num_tokens"]) == ("model", 2)


def test_a_dspark_sweep_exports_to_ik():
    result = drafting_by(make_result(), "dspark", "lab/X-DSpark")
    assert "--spec-type dspark:n_max=4" in specdec.export(result, "ik").text


def test_ollama_runs_dflash2_as_it_does_dflash():
    text = specdec.export(drafting_by(make_result(), "dflash2", "lab/X-DFlash2"), "ollama").text
    assert "\nDRAFT /models/d.gguf\nPARAMETER draft_num_predict 4\n" in text


@pytest.mark.parametrize("server", SERVERS)
def test_a_result_of_llama_serve_exports_as_one_of_llama_server(server):
    result = make_result(program="/opt/llama")
    for trial in result.trials:
        trial.command.insert(1, "serve")
    expected = specdec.export(make_result(), server).text.replace("/opt/llama-server", "/opt/llama serve")
    assert specdec.export(result, server).text == expected
