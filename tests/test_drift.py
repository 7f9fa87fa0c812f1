"""What one command, engine or form of an option does, and another should do too. The marked ones don't yet."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
import yaml

import specdec
from tests.support import cli, servers
from tests.support.exllama import StandIn, wide_drafter, wide_target
from tests.support.models import DEMO, DEMO_EXL3, write_json
from tests.support.openai_server import stand_in
from tests.support.results import drafting_by, make_result, saved
from tests.support.serving_build import IK, ServingBuild, hollow_gguf
from tests.support.variants import as_dflash2

BRIEFLY = ("--n-max", 2, "--passes", 2)


@pytest.fixture
def build(tmp_path):
    return ServingBuild(tmp_path / "build")


@pytest.fixture
def gguf_target(tmp_path):
    return hollow_gguf(tmp_path / "target.gguf")


@pytest.fixture
def exllama(tmp_path, monkeypatch):
    return StandIn(tmp_path / "site", monkeypatch)


@pytest.fixture
def exllama_target(exllama, smol_folder, tmp_path):
    return wide_target(smol_folder, tmp_path / "target")


@pytest.fixture
def environment(tmp_path):
    """A folder whose bin/python is this one, and leaves the file `used` there."""
    folder = tmp_path / "venv"
    python = folder / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/sh\ntouch {shlex.quote(str(folder / "used"))}\nexec {shlex.quote(sys.executable)} "$@"\n'
    )
    python.chmod(0o755)
    return folder


@pytest.fixture
def result_without_drafting(gguf_target, tmp_path):
    """The file of a sweep in which every drafting trial failed, and two threads were twice as fast as one."""
    build, file = ServingBuild(tmp_path / "build", crashes_with="--spec-type"), tmp_path / "result.json"
    specdec.sweep(target=gguf_target, server=build.path, n_max=[2], passes=2, vary={"threads": [1, 2]}, output=file)
    speeds = {t["id"]: t["tokens_per_second"] for t in json.loads(file.read_text())["trials"] if not t["error"]}
    assert speeds == pytest.approx({"none,threads=1": 50, "none,threads=2": 100})
    return file


def values_of(flag, starts):
    return {value for arguments in starts for name, value in pairwise(arguments) if name == flag}


@pytest.mark.xfail(strict=True, reason="TabbyAPI's table of methods lacks dflash2")
def test_a_dflash2_sweep_on_exllama_exports_to_tabbyapi(exllama_target, tmp_path):
    result = specdec.sweep(as_dflash2(wide_drafter(tmp_path / "drafter")), exllama_target, bits=16, n_max=[2], passes=2)
    assert result.recommendation.method == "dflash2"
    draft = yaml.safe_load(specdec.export(result, "tabbyapi").text)["draft_model"]
    assert (draft["draft_mode"], draft["draft_num_tokens"]) == ("model", 2)


@pytest.mark.xfail(strict=True, reason="the export's table of methods lacks dspark, which ik_llama.cpp runs")
def test_a_dspark_sweep_exports_to_ik():
    result = drafting_by(make_result(), "dspark", "lab/X-DSpark")
    assert "--spec-type dspark:n_max=4" in specdec.export(result, "ik").text


@pytest.mark.xfail(strict=True, reason="ik_llama.cpp's help is not searched for the opposite flag")
def test_a_switch_varied_to_false_is_turned_off_on_ik(gguf_target, tmp_path):
    ik = ServingBuild(tmp_path / "ik", f"{IK}--cont-batching\n--no-cont-batching\n")
    vary = {"cont-batching": [True, False]}
    result = specdec.sweep(target=gguf_target, server=ik.path, n_max=[2], passes=2, vary=vary)
    assert result.engine.name == "ik_llama.cpp"
    for trial in result.trials:
        expected = "--cont-batching" if trial.settings["cont-batching"] else "--no-cont-batching"
        assert [word for word in trial.command if word.endswith("cont-batching")] == [expected]
    assert any("--no-cont-batching" in arguments for arguments in ik.starts())


@pytest.mark.xfail(strict=True, reason="only broken connections are tried again")
def test_a_header_is_read_though_the_hub_is_busy_once(hub):
    hub.publish("org/drafter", DEMO)
    hub.busy_once = lambda name, count: name == "model.safetensors"
    cli.specdec_json("inspect", "org/drafter", env=hub.env)
    assert hub.busy_once is None


@pytest.mark.xfail(strict=True, reason="only broken connections are tried again")
def test_a_download_finishes_though_the_hub_is_busy_once(hub, smol_folder):
    weights = (DEMO / "model.safetensors").read_bytes()
    hub.publish("org/drafter", DEMO)
    hub.busy_once = lambda name, count: name == "model.safetensors" and count > len(weights) / 2
    fetched = cli.specdec_json("fetch", "org/drafter", "--target", smol_folder, env=hub.env)
    assert hub.busy_once is None
    assert Path(fetched["drafter"]["files"][-1]).read_bytes() == weights


@pytest.mark.xfail(strict=True, reason="builds that are compared without drafting skip the engine's guards")
@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        pytest.param(["--context", 131072, "--", "-c", 512], "--context", id="context"),
        pytest.param(["--concurrency", 4, "--", "-np", 1], "--concurrency", id="slots"),
        pytest.param(["--engine", "llama-cpp-python"], "llama-cpp-python", id="engine"),
    ],
)
def test_what_is_refused_for_one_build_is_refused_for_two(arguments, named, build, gguf_target, tmp_path):
    other = ServingBuild(tmp_path / "other")
    for builds in (["--server", build.path], ["--server", build.path, "--server", other.path]):
        done = cli.specdec("sweep", "--target", gguf_target, "--passes", 2, *builds, *arguments)
        assert done.returncode == 2, f"{len(builds) // 2} builds: {done.stdout}"
        assert named in done.stderr
    assert build.starts() == other.starts() == []


@pytest.mark.xfail(strict=True, reason="the keyword is only known as pythons")
def test_sweep_takes_python_as_the_command_does(exllama_target, environment):
    specdec.sweep(DEMO_EXL3, exllama_target, python=environment / "bin" / "python", n_max=[2], passes=2)
    assert (environment / "used").exists()


@pytest.mark.xfail(strict=True, reason="the keyword is only known as urls")
def test_sweep_takes_url_as_the_command_does(tmp_path):
    write_json(tmp_path / "prompts.json", ["Count to two."])
    with stand_in("vllm") as server:
        result = specdec.sweep(url=server.url, prompts=tmp_path / "prompts.json", passes=2)
    assert server.requests
    assert [trial.error for trial in result.trials] == [None]


@pytest.mark.xfail(strict=True, reason="the keyword is only known as draft_models")
def test_sweep_takes_draft_model_as_the_command_does(build, gguf_target, tmp_path):
    small = hollow_gguf(tmp_path / "small.gguf")
    specdec.sweep(target=gguf_target, server=build.path, draft_model=small, n_max=[2], passes=2)
    assert values_of("-md", build.starts()) == {str(small)}


@pytest.mark.xfail(strict=True, reason="only the command line turns a varied key's underscores into dashes")
def test_a_varied_key_may_have_underscores_in_python(build, gguf_target):
    specdec.sweep(target=gguf_target, server=build.path, vary={"cache_type": ["f16", "q8_0"]}, n_max=[2], passes=2)
    assert values_of("--cache-type-k", build.starts()) == {"f16", "q8_0"}


@pytest.mark.xfail(strict=True, reason="only the command line turns a varied key's underscores into dashes")
def test_a_varied_key_may_have_underscores_in_a_recipe(build, gguf_target, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        f'target = "{gguf_target.name}"\n[sweep]\nn_max = [2]\npasses = 2\nvary = {{ cache_type = ["f16", "q8_0"] }}\n'
    )
    cli.specdec_json("run", recipe, "--server", build.path)
    assert values_of("--cache-type-k", build.starts()) == {"f16", "q8_0"}


@pytest.mark.xfail(strict=True, reason="sweep takes an unquantised drafter written for ExLlamaV3 to llama.cpp")
def test_verify_and_sweep_both_choose_exllama_for_a_drafter_written_for_it(exllama_target, tmp_path):
    drafter = specdec.convert(wide_drafter(tmp_path / "drafter"), exllama_target, to="exl3", bits=16).output
    assert specdec.verify(drafter, exllama_target).engine == "exllamav3"
    assert specdec.sweep(drafter, exllama_target, n_max=[2], passes=2).engine.name == "exllamav3"


@pytest.mark.xfail(strict=True, reason="the option is dropped in silence")
def test_self_contained_is_refused_on_exllama(exllama, exllama_target):
    done = cli.specdec("sweep", DEMO_EXL3, "--target", exllama_target, "--self-contained", *BRIEFLY)
    assert done.returncode == 2, done.stdout
    assert "--self-contained" in done.stderr
    assert exllama.calls("load") == []


@pytest.mark.xfail(strict=True, reason="the option is dropped in silence")
def test_varying_p_min_is_refused_with_ngrams_alone(build, gguf_target):
    arguments = ["--server", build.path, "--methods", "ngram", "--vary", "p-min=0,0.5", *BRIEFLY]
    done = cli.specdec("sweep", "--target", gguf_target, *arguments)
    assert done.returncode == 2, done.stdout
    assert "p-min" in done.stderr
    assert build.starts() == []


@pytest.mark.xfail(strict=True, reason="for ExLlamaV3, --python must name the program itself")
@pytest.mark.parametrize(("verb", "arguments"), [("sweep", BRIEFLY), ("convert", ())], ids=["sweep", "convert"])
def test_python_may_name_an_environment_for_exllama(verb, arguments, exllama_target, environment, tmp_path):
    drafter = wide_drafter(tmp_path / "drafter")
    cli.specdec_json(verb, drafter, "--target", exllama_target, "--bits", 4, "--python", environment, *arguments)
    assert (environment / "used").exists()


@pytest.mark.xfail(strict=True, reason="the first baseline is recommended, however slow")
def test_the_fastest_baseline_is_recommended_when_all_drafting_fails(result_without_drafting):
    assert json.loads(result_without_drafting.read_text())["recommendation"]["trial"] == "none,threads=2"


@pytest.mark.xfail(strict=True, reason="the headline takes the baselines for builds that were not told apart")
def test_a_report_does_not_deny_a_faster_baseline_when_all_drafting_fails(result_without_drafting):
    (section,) = cli.specdec_json("report", result_without_drafting)["sections"]
    assert not re.search(r"nothing\b[^.]*\bfaster", section["headline"], re.IGNORECASE)
    assert section["recommended"] == "none,threads=2"


@pytest.mark.xfail(strict=True, reason="the watchdog ends the child's process group, not its whole session")
def test_a_grandchild_in_a_group_of_its_own_ends_when_specdec_is_killed(gguf_target, tmp_path):
    program, pid_file = tmp_path / "llama-server", tmp_path / "pid"
    script = (
        "import pathlib, subprocess, sys\n"
        "child = subprocess.Popen(['sleep', '60'], process_group=0)\n"  # as ninja starts a compiler
        "pathlib.Path(sys.argv[1]).write_text(str(child.pid))\n"
        "child.wait()\n"
    )
    program.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, '-c', script, str(pid_file)])}\n")
    program.chmod(0o755)
    pid_file.touch()
    with subprocess.Popen(cli.command("sweep", "--target", gguf_target, "--server", program)) as sweep:
        try:
            grandchild = psutil.Process(int(servers.wait_for(pid_file.read_text, 30)))
        finally:
            sweep.kill()
    try:
        servers.wait_for(lambda: servers.has_ended(grandchild), 6)
    finally:
        with suppress(psutil.NoSuchProcess):
            grandchild.kill()


@pytest.mark.xfail(strict=True, reason="n_max must be a string or a list")
def test_n_max_may_be_one_number(build, gguf_target):
    result = specdec.sweep(target=gguf_target, server=build.path, n_max=4, passes=2)
    assert [trial.n_max for trial in result.trials] == [0, 4]


@pytest.mark.xfail(strict=True, reason="report takes only paths")
@pytest.mark.parametrize("in_a_list", [False, True], ids=["alone", "in a list"])
def test_report_takes_a_result_as_export_does(in_a_list, tmp_path):
    result = make_result()
    (from_file,) = specdec.report(saved(result, tmp_path / "result.json")).sections
    (section,) = specdec.report([result] if in_a_list else result).sections
    assert (section.headline, section.trials) == (from_file.headline, from_file.trials)


@pytest.mark.xfail(strict=True, reason="prompts must be a path")
def test_prompts_may_be_a_list(build, gguf_target, tmp_path):
    prompts = ["Count to two.", "Mend this:\n\ntotal = 0"]
    write_json(tmp_path / "prompts.json", prompts)
    options = {"target": gguf_target, "server": build.path, "n_max": [2], "passes": 2}
    from_file = specdec.sweep(prompts=tmp_path / "prompts.json", **options).workload
    from_list = specdec.sweep(prompts=prompts, **options).workload
    assert (from_list.prompts, from_list.prompts_digest) == (2, from_file.prompts_digest)


@pytest.mark.xfail(strict=True, reason="the value is blamed, as if the option existed")
def test_an_unknown_keyword_is_refused_as_no_such_option(build, gguf_target):
    with pytest.raises(specdec.SpecdecError, match=r"(?i)no such option") as refusal:
        specdec.sweep(target=gguf_target, server=build.path, top_q=40)
    assert refusal.value.exit_code == 2
    assert re.search(r"top[-_]q", str(refusal.value))
