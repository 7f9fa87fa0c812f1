"""The commands for vLLM and SGLang, read by those servers. SPECDEC_TEST_<SERVER>_PYTHON names a Python that has one."""

import json
import os
import subprocess

import pytest

import specdec
from tests.support.hub import Hub
from tests.support.models import DEMO, ROOT, copy_metadata, write_json
from tests.support.published import PAIRS
from tests.support.results import HOSTILE, drafting_by, make_result, words_seen_by_sh
from tests.support.variants import as_dflash2, as_dspark, copy_of

# Each server's name for the method, and the class of model that it chooses for the drafter.
DRAFTING = {
    "dflash": {"vllm": ("dflash", "DFlashDraftModel"), "sglang": ("DFLASH", "DFlashDraftModel")},
    "dflash2": {"vllm": ("dflash", "DFlash2DraftModel"), "sglang": ("DFLASH", "DFlash2DraftModel")},
    "dspark": {"vllm": ("dspark", "Qwen3DSparkModel"), "sglang": ("DSPARK", "DSparkDraftModel")},
    "draft": {"vllm": ("draft_model", "LlamaForCausalLM"), "sglang": ("STANDALONE", "LlamaForCausalLM")},
    "mtp": {"vllm": ("mtp", "Qwen3_5MTP"), "sglang": ("EAGLE", "Qwen3_5ForCausalLMMTP")},
}


def publish_models(hub, smol_folder, folder):
    """Each model's repository and commit."""
    with_head = copy_metadata(smol_folder, folder / "with-head")
    write_json(with_head / "config.json", PAIRS["Qwen3.5"].target)
    folders = {"target": smol_folder, "draft": smol_folder, "mtp": with_head, "dflash": DEMO}
    folders |= {"dflash2": as_dflash2(copy_of(DEMO, folder / "2")), "dspark": as_dspark(copy_of(DEMO, folder / "s"))}
    # The repositories' names say nothing, since the servers guess a method from them.
    return {
        name: [f"lab/m{index}", hub.publish(f"lab/m{index}", copy_metadata(path, folder / f"m{index}"))]
        for index, (name, path) in enumerate(folders.items())
    }


def exported_commands(server, models):
    def command(method, target, drafter=None, trial=None):
        result = drafting_by(make_result(engine_flags=["-c", "8192", "-np", "2"]), method, drafter)
        result.inputs["target"].reference = target
        return words_seen_by_sh(specdec.export(result, server, trial=trial).text)

    named = {name: "@".join(filter(None, model)) for name, model in models.items()}
    commands = {method: command(method, named["target"], named[method]) for method in DRAFTING if method != "mtp"}
    return commands | {
        "mtp": command("mtp", named["mtp"]),
        "none": command("dflash", named["target"], trial="none"),
        "folders": command("dflash", named["target folder"], named["drafter folder"]),
        "misspelt flag": [*commands["dflash"], "--speculative-n-max", "4"],
        "other commit": command("dflash", named["target"], f"{models['dflash'][0]}@{'0' * 40}"),
    }


@pytest.fixture(scope="module", params=["vllm", "sglang"])
def parsed(request, smol_folder, tmp_path_factory):
    """The server, the models, and what it read from each command."""
    server, variable = request.param, f"SPECDEC_TEST_{request.param.upper()}_PYTHON"
    if not os.environ.get(variable):
        pytest.skip(f"{variable} names no Python with {server}")
    folder = tmp_path_factory.mktemp("models")
    odd = folder / HOSTILE.replace("/", "")
    with Hub(folder / "hf-home") as hub:
        models = publish_models(hub, smol_folder, folder)
        models["target folder"] = [str(copy_metadata(smol_folder, odd / "t")), None]
        models["drafter folder"] = [str(copy_of(DEMO, odd / "d")), None]
        subprocess.run(
            [os.environ[variable], ROOT / "tests" / "support" / "parsers", server, folder / "read.json"],
            input=json.dumps(exported_commands(server, models)),
            env=os.environ | hub.env | {"VLLM_TARGET_DEVICE": "cpu", "DO_NOT_TRACK": "1"},
            text=True,
            check=True,
        )
    return server, models, json.loads((folder / "read.json").read_text())


@pytest.mark.parametrize("method", DRAFTING)
def test_the_server_reads_the_measured_models_and_draft_length(parsed, method):
    server, models, read = parsed
    name, architecture = DRAFTING[method][server]
    assert read[method] == {
        "target": models["mtp" if method == "mtp" else "target"],
        "drafter": models[method],
        "method": name,
        "architecture": architecture,
        "n_max": 4,
        "context": 4096,
        "slots": 2,
    }


def test_the_baseline_does_not_draft(parsed):
    _, models, read = parsed
    assert read["none"] == {"target": models["target"], "context": 4096, "slots": 2}


def test_folders_with_odd_names_are_found(parsed):
    _, models, read = parsed
    assert [read["folders"][role][0] for role in ("target", "drafter")] == [
        models[f"{role} folder"][0] for role in ("target", "drafter")
    ]


@pytest.mark.parametrize("fault", ["misspelt flag", "other commit"])
def test_the_server_would_notice_a_wrong_command(parsed, fault):
    assert "error" in parsed[2][fault]
