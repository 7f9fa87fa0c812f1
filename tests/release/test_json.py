"""What --json prints, for the commands that need no engine."""

import shutil

import pytest

import specdec
from tests.release.recording import assert_as_released, field_names, neutral
from tests.support import cli
from tests.support.dialects import in_dialect
from tests.support.exllama import StandIn, wide_drafter, wide_target
from tests.support.fake_builds import CURRENT, fake_build
from tests.support.models import DEMO, DEMO_EXL3, ROOT, SMOL, SMOL_REPO, copy_metadata, save_weights
from tests.support.tiny_models import with_mtp_head

# A name, the exit code and the command line, run in a folder that holds these models.
COMMANDS = [
    ("inspect-drafter", 0, "inspect demo"),
    ("inspect-exl3", 0, "inspect demo-exl3"),
    ("inspect-target", 0, "inspect smol"),
    ("fetch", 0, "fetch demo -t smol"),
    ("verify", 0, "verify demo -t smol --deep"),
    ("verify-matched", 0, f"verify with-card -t {SMOL}"),
    ("verify-incompatible", 1, "verify demo -t wide"),
    ("convert-incompatible", 1, "convert demo -t wide"),
    ("convert", 0, "convert demo -t smol -o new.gguf"),
    ("inspect-gguf", 0, "inspect demo.gguf"),
    ("verify-gguf", 0, "verify demo.gguf -t smol --source demo"),
    ("verify-gguf-incompatible", 1, "verify fork.gguf -t smol"),
    ("repair", 0, "repair fork.gguf -t smol -o mended.gguf"),
    ("verify-exl3", 0, "verify demo-exl3 -t wide"),
    ("verify-exl3-incompatible", 1, "verify demo-exl3 -t smol"),
    ("convert-exl3", 0, "convert wide-drafter -t wide --to exl3 --tap-shift 1 -o new-exl3"),
]
GGUF_REPO = "unsloth/Qwen3.6-35B-A3B-MTP-GGUF"
SETUPS = ["dflash-against-mtp-two-gpus", "exl3-27b", "experts-on-cpu-128k", "mtp-12gb-ik", "two-engine-versions"]


@pytest.fixture(autouse=True)
def no_server_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture(scope="module")
def models(smol_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(DEMO, folder / "demo", ignore=shutil.ignore_patterns("README.md"))
    shutil.copytree(DEMO, folder / "with-card")
    (folder / "with-card" / "README.md").write_text(f"---\nbase_model: {SMOL_REPO}\n---\n")
    shutil.copytree(DEMO_EXL3, folder / "demo-exl3")
    # The Hub's cache holds whichever files were asked for before.
    (folder / "smol").mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(smol_folder / name, folder / "smol")
    wide_target(folder / "smol", folder / "wide")
    wide_drafter(folder / "wide-drafter")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECDEC_HOME", str(tmp_path_factory.mktemp("home")))
        specdec.convert(folder / "demo", folder / "smol", output=folder / "demo.gguf")
    in_dialect(folder / "demo.gguf", folder / "fork.gguf", "dflash-draft")
    return folder


@pytest.mark.parametrize(("name", "status", "line"), COMMANDS, ids=[name for name, _, _ in COMMANDS])
def test_values(name, status, line, models, tmp_path, monkeypatch):
    StandIn(tmp_path / "site", monkeypatch)
    printed = cli.specdec_json(*line.split(), status=status, cwd=models)
    assert_as_released(f"json/{name}", neutral(printed, {models: "/models"}))


@pytest.mark.parametrize("verb", ["doctor", "cache"])
def test_field_names(verb, tmp_path):
    fake_build(tmp_path, CURRENT)
    names = field_names(cli.specdec_json(verb))
    if verb == "doctor":  # what these lists hold depends on the machine; the returned types cover their fields
        names["findings"].clear()
        names["hardware"]["gpus"].clear()
    assert_as_released(f"json/{verb}", names)


@pytest.mark.parametrize("recipe", ["demo", "published/qwen3-4b", *(f"setups/{name}" for name in SETUPS)])
def test_dry_runs(recipe, models, hub, tmp_path):
    """Small models stand under the names that the recipes use."""
    shipped = "demo-135m" if recipe == "demo" else recipe  # the release's demo
    copy = shutil.copy(ROOT / "recipes" / f"{shipped}.toml", tmp_path / f"{recipe.rpartition('/')[2]}.toml")
    shutil.copytree(models / "demo", tmp_path / "demo" / DEMO.name)
    smol = copy_metadata(models / "smol", tmp_path / "smol")
    save_weights(smol / "model.safetensors", {"model.norm.weight": [1.0] * 576})
    repo, commit = SMOL.split("@")
    hub.commits[repo, commit] = commit, hub.commits[repo, hub.publish(repo, smol)][1]
    hub.publish("Qwen/Qwen3-4B", smol)
    hub.publish("z-lab/Qwen3-4B-DFlash-b16", DEMO)
    for name in ("Qwen3.6-27B", "Qwen3.6-35B-A3B"):
        hub.publish(f"Qwen/{name}", smol)
        hub.publish(f"z-lab/{name}-DFlash", DEMO)
    weights = with_mtp_head(tmp_path / "mtp.gguf", models / "demo.gguf").read_bytes()
    hub.publish(GGUF_REPO, **{f"model-UD-{quant}.gguf": weights for quant in ("Q4_K_M", "IQ4_XS")})
    shutil.copytree(smol, tmp_path / "Qwen3.6-27B-exl3-3.5bpw")
    printed = cli.specdec_json("run", copy, "--dry-run", "--allow", "programs", env=hub.env)
    assert_as_released(f"json/run-{recipe.rpartition('/')[2]}", neutral(printed, {tmp_path: "/recipes"}))
